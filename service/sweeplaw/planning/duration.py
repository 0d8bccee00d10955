"""How long a sweep will take on the present cluster, from its runs' work and the paces measured so far."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from sweeplaw.records import Cluster, Duration
from sweeplaw.spec.model import SweepSpec
from sweeplaw.store.submission import NewRun
from sweeplaw_trainers.contract.budgets import budget_of
from sweeplaw_trainers.contract.registry import registered
from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.contract.stages import stages_of
from sweeplaw_trainers.runners import runner_of

Paces = Callable[[str], Mapping[str, tuple[float, float]]]
"""For a kind of run, by device, some work and the seconds that it took."""

SECONDS_PER_PACK = 0.2
"""To prepare the data, build the models, and choose and record a way to step them."""
_SECONDS_TO_START = 0.5
_PRIOR_WORK = 5.0
"""A built-in model's estimate on a CPU counts as much as so many measured seconds."""
_SHARE_WITH_STOPPING = 0.45
_OUT_OF_USE = ("draining", "drained", "leaving", "unusable")
_DOUBT, _DOUBT_OF_A_GUESS = 2.0, 3.0


class Unknown(Exception):
    """Why there is no estimate."""


class Kind(NamedTuple):
    """Runs whose seconds are taken to be in proportion to their work."""

    key: str
    is_modelled: bool
    """Whether that work is itself an estimate of seconds on a CPU."""


def kind_of(config: Config, pack_key: str) -> Kind:
    """A user's model has a kind for each shape. A pack's key changes with the user's code."""
    runner = runner_of(config)
    if not runner.is_opaque and (model := registered().models.get(config["model"])) and model.size:
        return Kind(config["model"], True)
    return Kind(hashlib.sha256(f"{pack_key}{config.get(str(runner.key))}".encode()).hexdigest()[:24], False)


def budget_work(config: Config) -> float:
    """Of a loop or a program: the steps or epochs that it names for its last stage, or else 1."""
    budgets = [budget.amount for each in stages_of(config)[-2:] if (budget := budget_of(each))]
    return budgets[-1] - sum(budgets[:-1]) if budgets else 1


def estimate_duration(
    spec: SweepSpec,
    runs: Sequence[NewRun],
    remaining_fractions: Mapping[str, float],
    repeats: float,
    cluster: Cluster,
    paces: Paces,
    rivals: int,
) -> Duration:
    """Estimate the time for `repeats` times the work of `runs`, beside `rivals` other sweeps.

    `remaining_fractions` scales the work of partly trained runs, by identity. Raises Unknown.
    """
    slots = _slots(spec, cluster, rivals)
    total, longest, is_a_guess = 0.0, 0.0, bool(spec.early_stopping)
    for kind, (works, packs) in _works(runs, remaining_fractions).items():
        measured = paces(kind.key)
        speeds = {device: _speed(kind, device, measured.get(device)) for device in slots}
        if not (speed := sum(slots[device] * own for device, own in speeds.items())):
            raise Unknown(_why_unknown(spec, kind))
        # A search's later rounds are smaller than its first, so each of their runs is a pack.
        starts = packs + (repeats - 1) * len(works) if packs else 0
        total += (repeats * sum(works) + SECONDS_PER_PACK * starts) / speed
        longest = max(longest, max(works) / max(speeds.values()))
        is_a_guess |= not kind.is_modelled
    seconds = _SECONDS_TO_START + max(total * (_SHARE_WITH_STOPPING if spec.early_stopping else 1), longest)
    doubt, most = _DOUBT_OF_A_GUESS if is_a_guess else _DOUBT, clock_seconds(spec, cluster) or math.inf
    estimate, low, high = (min(seconds * each, most) for each in (1, 1 / doubt, doubt))
    return Duration(estimate=estimate, low=low, high=high)


def clock_seconds(spec: SweepSpec, cluster: Cluster) -> float | None:
    """When its budget in time would end it, with every GPU to itself."""
    gpus = sum(
        node.devices for node in cluster.nodes if node.device == "gpu" and node.state not in _OUT_OF_USE
    )
    by_gpus = spec.max_gpu_hours * 3600 / gpus if spec.max_gpu_hours and gpus else None
    return min(filter(None, [spec.max_seconds, by_gpus]), default=None)


def _slots(spec: SweepSpec, cluster: Cluster, rivals: int) -> dict[str, float]:
    """By device, how many of its packs train at once."""
    asked, slots = spec.resources, Counter[str]()
    for node in cluster.nodes:
        if node.slots and node.state not in _OUT_OF_USE and (node.device == "gpu" or not asked.gpu):
            each = asked.cpu if node.device == "cpu" else max(asked.gpu * node.slots / node.devices, 1)
            slots[node.device] += int(
                node.slots // (1 if asked.gpu is True and node.device == "gpu" else each)
            )
    if slots.total() < asked.nodes:
        raise Unknown("the cluster has no worker that could train it")
    at_once = min(slots.total() / asked.nodes / (1 + rivals), asked.max_workers or math.inf)
    return {device: count * at_once / slots.total() for device, count in slots.items() if count}


def _works(
    runs: Sequence[NewRun], remaining_fractions: Mapping[str, float]
) -> dict[Kind, tuple[list[float], int]]:
    """Of each training, and how many packs the engine has to start for them."""
    by_pack: dict[str, dict[str, NewRun]] = defaultdict(dict)
    for run in sorted(runs, key=lambda run: run.work):
        by_pack[run.pack_key][run.lineage] = run
    found: dict[Kind, tuple[list[float], int]] = {}
    for pack_key, trainings in by_pack.items():
        config = next(iter(trainings.values())).config
        is_opaque = runner_of(config).is_opaque
        works, packs = found.get(kind := kind_of(config, pack_key), ([], 0))
        works += [
            (budget_work(run.config) if is_opaque else run.work) * remaining_fractions.get(run.identity, 1)
            for run in trainings.values()
        ]
        found[kind] = works, packs + (not is_opaque)
    return found


def _speed(kind: Kind, device: str, measured: tuple[float, float] | None) -> float:
    """The work that one slot does in a second, or 0 where that is not known."""
    work, seconds = measured or (0, 0)
    prior = _PRIOR_WORK if kind.is_modelled and device == "cpu" else 0
    return (work + prior) / (seconds + prior) if seconds + prior else 0


def _why_unknown(spec: SweepSpec, kind: Kind) -> str:
    what = "program" if spec.command else "loop" if spec.trainer else "model"
    return f"nothing is known of this {what}{' on a GPU' * kind.is_modelled} until its first run ends"
