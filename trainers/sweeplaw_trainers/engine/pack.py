"""Training a pack: a resident group at a time, and in parts where a run raises or the memory runs out."""

import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from sweeplaw_trainers.catalog import builtin_catalog
from sweeplaw_trainers.catalog.plugins import Plugins
from sweeplaw_trainers.contract.allowance import Allowance
from sweeplaw_trainers.contract.data import DataShape, RawData, Split
from sweeplaw_trainers.contract.runs import Channel, Ended, Event, Point, Routed, Run, Stopped
from sweeplaw_trainers.engine.group import ResidentGroup, Source
from sweeplaw_trainers.engine.progress import Family, PackProgress
from sweeplaw_trainers.engine.strategy import Strategy


class DeviceLost(Exception):
    """Every later call to the GPU would fail in this process, as after a device-side assert."""


class _Failure(NamedTuple):
    traceback: str
    """As text, since an exception would keep the group's tensors alive."""
    suspects: list[str]
    was_proven: bool


def train_pack(
    runs: Sequence[Run],
    data: Source,
    device: str,
    channel: Channel,
    strategy: Strategy | None = None,
    allowance: Allowance | None = None,
    plugins: Plugins | None = None,
    is_fresh: Callable[[], bool] = lambda: True,
) -> None:
    """Train runs that share a pack key. Proven ones take the given strategy, or else the fastest.

    It returns with runs unfinished once the process no longer `is_fresh`. Raises DeviceLost.
    """
    progress, plugins = PackProgress(runs, channel), plugins or Plugins()
    parts = [list(progress.unfinished)]
    train_apart = partial(_train_apart, data, device)
    with suppress(Stopped):
        while parts:
            if not (families := progress.families(parts[-1])):
                parts.pop()
                continue
            group = ResidentGroup(device, progress, allowance or Allowance(), plugins, train_apart)
            failure = _attempt(group, data, families, strategy)
            del group  # Its tensors must not stay beside the next group's.
            if failure:
                parts += _after_failure(progress, failure, device, can_go_on=is_fresh())
            if progress.unfinished and not (device_answers(device) and is_fresh()):
                return


def device_answers(device: str) -> bool:
    try:
        if device.startswith("cuda"):
            torch.cuda.synchronize(device)
    except RuntimeError:
        return False
    return True


def _attempt(
    group: ResidentGroup, data: Source, families: Sequence[Family], strategy: Strategy | None
) -> _Failure | None:
    try:
        group.train(data, families, strategy)
    except (Exception, SystemExit):
        suspects = group.roster.suspects or [run.id for run in families[0]]
        return _Failure(traceback.format_exc(), suspects, bool(group.roster.proof))
    return None


def _after_failure(
    progress: PackProgress, failure: _Failure, device: str, *, can_go_on: bool
) -> list[list[str]]:
    """Halves to try apart. That finds the run at fault, and a size that the memory holds."""
    families = progress.families(failure.suspects)
    run_ids = tuple(run.id for family in families for run in family)
    if len(families) > 1 and not device_answers(device):
        # The scheduler's ever smaller packs will find the run at fault.
        raise DeviceLost(failure.traceback)
    if not failure.was_proven:
        for run_id in run_ids:
            progress.end(Ended(run_id, "failed", failure.traceback))
    elif len(families) == 1 or not can_go_on:
        # Only what the plain loop raises is a run's own failure.
        reason = f"the fast path raised {failure.traceback.strip().splitlines()[-1][:200]}"
        progress.route(Routed(run_ids, "plain", reason, for_good=True))
    middle = len(families) // 2
    return [[run.id for family in half for run in family] for half in (families[middle:], families[:middle])]


def warm_up(device: str) -> None:
    """Train a toy pack on blank images. Raises where the device cannot train."""
    config = builtin_catalog().resolve(
        {"image_size": 2, "width": 2, "train_size": 2, "batch_size": 2, "steps": 1}
    )
    blank = Split(np.zeros((2, 1, 4, 4), np.uint8), np.zeros(2, np.uint8))
    data = RawData(blank, blank, blank, DataShape((1, 4, 4), 10))
    train_pack(
        [Run(str(seed), config, seed) for seed in range(2)], data, device, outcome := _Outcome(), Strategy(2)
    )
    if outcome.error:
        raise RuntimeError(f"cannot train on {device}:\n{outcome.error}")


def _train_apart(data: Source, device: str, run: Run, heartbeat: Callable[[], None]) -> dict[str, float]:
    train_pack([run], data, device, outcome := _Outcome(heartbeat))
    heartbeat()
    return outcome.metrics


@dataclass
class _Outcome:
    """The channel of a pack that no scheduler follows."""

    heartbeat: Callable[[], None] = lambda: None
    metrics: dict[str, float] = field(default_factory=dict)
    error: str | None = None

    def emit(self, event: Event) -> None:
        if isinstance(event, Point):
            self.metrics = event.metrics
        elif isinstance(event, Ended) and event.state != "completed":
            self.metrics, self.error = {}, self.error or event.error

    def keep_going(self, resumable: bool = True) -> bool:
        self.heartbeat()
        return True
