"""Runs a registered `@trainer`: any loop, in any framework."""

import operator
import os
import pickle
import sys
import time
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sweeplaw_trainers.catalog import Entry, Parameters, complete
from sweeplaw_trainers.contract.allowance import Allowance
from sweeplaw_trainers.contract.budgets import budget_of
from sweeplaw_trainers.contract.metrics import LONGEST_NAME, MOST_METRICS, MOST_POINTS
from sweeplaw_trainers.contract.registry import registered
from sweeplaw_trainers.contract.runs import (
    Channel,
    Checkpoint,
    Config,
    Ended,
    Point,
    Rewound,
    Run,
    Saved,
    Started,
    Stopped,
    Turn,
    as_text,
)
from sweeplaw_trainers.contract.stages import STAGES, stages_of
from sweeplaw_trainers.runners.base import Job, Runner, RunPlan
from sweeplaw_trainers.runners.opaque import (
    TURN_SECONDS,
    Divergence,
    state_at_the_end,
)
from sweeplaw_trainers.state.seeding import seed_everything

_STAGES_DONE = "stages"


class _Pruned(BaseException):
    pass


class _Diverged(BaseException):
    pass


class Report:
    """A loop's line to sweeplaw. A call may raise a BaseException that ends the run: let it through."""

    def __init__(self, run: Run, channel: Channel, allowance: Allowance, device: str) -> None:
        self._run, self._channel, self._allowance = run, channel, allowance
        self.device = device
        """Where the loop is to train: `cuda` or `cpu`."""
        self.cores = int(os.environ.get("OMP_NUM_THREADS", 1))
        """How many it may keep busy, as with a data loader's workers."""
        self._step = run.saved.step - 1 if run.saved else None
        self._current: dict[str, float] = {}
        self._latest: dict[str, float] = {}
        self._points = 0
        self._divergence = Divergence(self._allowance.objective)
        self._unsent: Saved | None = None
        self._saved = run.saved
        self._sent_at = time.monotonic()
        self.restored: Any = pickle.loads(run.saved.parts["state"]) if run.saved else None
        """What the run last gave to `save`, if it is going on from there, and otherwise None."""

    def __call__(
        self, metrics: Mapping[str, Any] | None = None, /, step: int | None = None, **named: Any
    ) -> None:
        """Record metrics. `step` is one more than the last by default, and calls with equal steps add up."""
        values = {**metrics, **named} if metrics else named
        for name, value in values.items():
            if type(value) is not float or name not in self._latest:
                values[_name(name)] = _number(name, value)
        step = (self._step or 0) + 1 if step is None else operator.index(step)
        if not (self._step or 0) <= step < 2**62:
            raise ValueError(
                f"step must not fall below {self._step or 0}, and is {step}; count over the whole run"
            )
        self._points += step != self._step
        self._current = self._current | values if step == self._step else values
        self._step, self._latest = step, self._latest | values
        if len(self._latest) > MOST_METRICS or self._points > MOST_POINTS:
            raise ValueError(f"a run may report {MOST_METRICS} metrics at {MOST_POINTS:,} steps; report less")
        self._channel.emit(point := Point(self._run.id, step, self._current))
        if self._divergence.is_shown_by(values):
            raise _Diverged
        if self._allowance.stopping and self._allowance.stopping.losers([point]):
            raise _Pruned
        self._obey(resumable=False)

    def save(self, state: Any) -> None:
        """Offer a checkpoint: anything that pickle takes. Call it after reporting the steps that it holds."""
        parts = {**(self._run.saved.parts if self._run.saved else {}), "state": pickle.dumps(state)}
        self._unsent = self._saved = Saved(0 if self._step is None else self._step + 1, parts)
        if time.monotonic() - self._sent_at >= self._allowance.checkpoint_seconds:
            self._send()
        self._obey(resumable=True)

    def _obey(self, *, resumable: bool) -> None:
        if not self._channel.keep_going(resumable):
            self._send()
            raise Stopped

    def _send(self) -> None:
        if self._unsent:
            self._channel.emit(Checkpoint((self._run.id,), self._unsent))
        self._unsent, self._sent_at = None, time.monotonic()

    def _hand_over(self, stages: int) -> Saved:
        """Its last checkpoint, from which the stage after so many goes on."""
        if self._saved is None:
            raise RuntimeError("under `search: pbt` a loop must call report.save(state) before it returns")
        self._unsent = saved = Saved(self._saved.step, {**self._saved.parts, _STAGES_DONE: b"%d" % stages})
        self._send()
        return saved

    def _finish(self, returned: Any) -> Ended:
        if not isinstance(returned, Mapping):
            is_reported = self._allowance.objective in self._latest
            returned = {"returned" if is_reported else self._allowance.objective: returned}
        # The run has finished, whatever else it hands back.
        if final := {name: value for name, value in returned.items() if _is_a_number(value)}:
            self._allowance = Allowance(objective=self._allowance.objective)
            self(final, step=self._step)
        return Ended(self._run.id, state_at_the_end(self._latest, self._allowance.objective))


def _is_a_number(value: object) -> bool:
    try:
        _number("", value)
    except TypeError:
        return False
    return not isinstance(value, str | bytes)


def _name(name: object) -> str:
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= LONGEST_NAME):
        raise ValueError(
            f"a metric's name is one line of at most {LONGEST_NAME} characters, not {name!r:.80}"
        )
    return name


def _number(name: object, value: Any) -> float:
    try:
        return float(value.detach() if hasattr(value, "detach") else value)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"the metric {name!r:.80} must be one number, not {value!r:.80}") from None


class LoopRunner(Runner):
    name, key, selectors, is_opaque = "loop", "trainer", ("trainer",), True
    takes = ("env", "resources.cpu", "resources.gpus")

    @property
    def _entry(self) -> Entry:
        return self._inputs.catalog.entry("trainer", self._choices["trainer"][0])

    def declared(self) -> Parameters:
        return self._entry.parameters

    def resolve(self, values: Config) -> Config:
        if not self.declared():
            return values
        own = {name: values[name] for name in ("trainer", STAGES) if name in values}
        return own | complete(
            {name: values[name] for name in values if name not in own}, [self.declared()], ()
        )

    def changeable(self, config: Config) -> None:
        return None

    def metrics(self, config: Config) -> Sequence[str] | None:
        return self._entry.metrics

    def plan(self, config: Config) -> RunPlan:
        budget, modules = budget_of(config), (str(self._entry.module),)
        steps = int(budget.amount) if budget else 1
        return RunPlan(True, modules, version="", pack_key="", lineage=as_text(config), steps=steps)

    @staticmethod
    def train(job: Job) -> None:
        deadline = time.monotonic() + max(TURN_SECONDS, job.allowance.pack_seconds)
        for number, run in enumerate(job.runs):
            if not job.channel.keep_going() or time.monotonic() > deadline or (number and not job.is_fresh()):
                return
            job.channel.emit(Started(run.id))
            job.channel.emit(Turn((run.id,)))
            try:
                job.channel.emit(_run_loop(run, job))
            except Stopped:
                return


def _run_loop(run: Run, job: Job) -> Ended:
    try:
        return _run_stages(run, job) if STAGES in run.config else _call(run, job, run.seed)[1]
    except _Diverged:
        return Ended(run.id, "diverged")
    except _Pruned:
        return Ended(run.id, "pruned")
    except (Exception, SystemExit, KeyboardInterrupt):
        return Ended(run.id, "failed", traceback.format_exc())


def _call(run: Run, job: Job, seed: int) -> tuple[Report, Ended]:
    config = {name: value for name, value in run.config.items() if name not in ("trainer", STAGES)}
    config["seed"] = run.seed
    seed_everything(seed, with_torch="torch" in sys.modules)
    report = Report(run, job.channel, job.allowance, job.device)
    return report, report._finish(registered().trainers[run.config["trainer"]].call(config, config, report))


def _run_stages(run: Run, job: Job) -> Ended:
    """The loop is called for each stage that its checkpoint lacks, and goes on from what it last saved."""
    saved = run.saved
    done = int(saved.parts.get(_STAGES_DONE, 0)) if saved else 0
    for number, config in list(enumerate(stages_of(run.config)))[done:]:
        if saved and number > done:
            job.channel.emit(Rewound(run.id, saved.step))
        # With one seed for all, each stage would draw the same batches.
        seed = hash((run.seed, number)) % 2**32 if number else run.seed
        report, ended = _call(replace(run, config=config, saved=saved), job, seed)
        if ended.state != "completed":
            return ended
        saved = report._hand_over(number + 1)
    return Ended(run.id, "completed")
