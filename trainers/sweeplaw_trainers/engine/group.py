"""The runs that are in memory together: step them, audit them, and let each leave when it is done."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from time import perf_counter

import torch

from sweeplaw_trainers.catalog.plugins import Plugins
from sweeplaw_trainers.contract.allowance import Allowance
from sweeplaw_trainers.contract.data import RawData
from sweeplaw_trainers.contract.runs import Routed, Turn
from sweeplaw_trainers.engine.audit import Audit, steps_to_audit
from sweeplaw_trainers.engine.batches import resident_splits, some_of
from sweeplaw_trainers.engine.drawing import batches_of
from sweeplaw_trainers.engine.forward import set_gpu_precision
from sweeplaw_trainers.engine.heartbeat import SECONDS_APART, Heartbeat
from sweeplaw_trainers.engine.lone import LoneStepper
from sweeplaw_trainers.engine.measuring import TrainApart
from sweeplaw_trainers.engine.member import Member, next_batches
from sweeplaw_trainers.engine.progress import Family, PackProgress
from sweeplaw_trainers.engine.reporting import Reporter
from sweeplaw_trainers.engine.roster import Roster
from sweeplaw_trainers.engine.strategy import Stepper, Strategy, fastest_on_a_cpu, fastest_on_a_gpu
from sweeplaw_trainers.engine.update import denormals_flushed

_BURST_GROWTH = 8
_TIMED_BURSTS = 2
_TIMED_STEPS = 3

type Source = RawData | Callable[[], RawData]
"""The data, or a function that loads it for each group."""


class ResidentGroup:
    def __init__(
        self,
        device: str,
        progress: PackProgress,
        allowance: Allowance,
        plugins: Plugins,
        train_apart: TrainApart,
    ) -> None:
        self._train_apart = train_apart
        self._device = torch.device(device)
        self._is_on_a_gpu = self._device.type == "cuda"
        self._progress, self._allowance, self._plugins = progress, allowance, plugins
        self.roster = Roster(progress, plugins)
        self._heartbeat = Heartbeat(self.roster, progress, allowance.checkpoint_seconds)
        self._latest: tuple[object, Stepper] | None = None
        self._is_fast = self._is_new = False
        """Of the latest stepper. A new one has taken no step."""
        self._evaluates_stacked = False
        self._refusal: str | None = None
        """What was last raised by a strategy that could not take the model."""

    def train(self, source: Source, families: Sequence[Family], strategy: Strategy | None) -> None:
        """Some of the first families."""
        self._heartbeat.beat()
        data, config = source() if callable(source) else source, families[0][0].config
        if self._is_on_a_gpu:
            set_gpu_precision(config)
        splits = resident_splits(data, config, str(self._device))
        train, roster, allowance = splits["train"], self.roster, self._allowance
        self._batches = batches_of(data, train, config, families[0][0].seed, len(families))
        splits = {name: some_of(each, config.get("eval_size")) for name, each in splits.items()}
        self._reporter = Reporter(
            roster,
            self._heartbeat,
            self._progress,
            allowance.stopping,
            self._train_apart,
            splits,
            self._plugins.why_not_fresh,
        )
        roster.fill(families, data, train, self._batches, allowance.memory, self._welcome)
        self._progress.channel.emit(Turn(tuple(roster.suspects)))
        if not roster.proof:
            self._reporter.report_due(roster.live)
            while roster.live:
                self._batch_size = roster.live[0].stage.batch_size
                self._train_until_one_leaves(LoneStepper(roster.live, self._batches))
        elif roster.live:
            with denormals_flushed():
                strategy = strategy or self._fastest_strategy()
                for part in strategy.parts(roster.live):
                    while part := _live(part):
                        self._train_until_one_leaves(self._stepper(strategy, part))

    def _fastest_strategy(self) -> Strategy:
        if self._is_on_a_gpu:
            return fastest_on_a_gpu(self.roster.live, self._seconds_per_step, self._allowance.memory)
        return fastest_on_a_cpu(self.roster.live, self._seconds_per_step)

    def _welcome(self, member: Member) -> None:
        self._reporter.report_due([member])
        self._heartbeat.beat()

    def _stepper(self, strategy: Strategy, part: Sequence[Member]) -> Stepper:
        """For those of the part that have its smallest batch size."""
        self._batch_size = min(member.stage.batch_size for member in part)
        members = [each for each in part if each.stage.batch_size == self._batch_size]
        # The last one that was timed is often the one that goes on, and no other has moved its tensors since.
        if self._latest and (self._latest[0], self._latest[1].members) == (
            (strategy, self._batch_size),
            members,
        ):
            return self._latest[1]
        self._latest = None
        try:
            stepper = strategy.stepper(members, self._batches)
        except Exception as error:
            # vmap refuses a model in many ways. A real fault comes again on the plain path.
            what = "stacked" if strategy.stack != 1 and members[1:] else "recorded"
            self._refusal = f"its step could not be {what}: {_in_brief(error)}"
            stepper = replace(strategy, stack=None).stepper(members, self._batches)
        self._latest = (strategy, self._batch_size), stepper
        self._is_fast = self._is_new = strategy.channels_last or not isinstance(stepper, LoneStepper)
        self._evaluates_stacked = self._is_on_a_gpu and self._is_fast and strategy.stack != 1
        run_ids = tuple(run_id for member in members for run_id in member.evaluations_due)
        if self._is_fast:
            reason = f"{self.roster.proof}, but {self._refusal}" if self._refusal else str(self.roster.proof)
            self._progress.route(Routed(run_ids, "fast", reason))
        else:
            self._progress.route(
                Routed(run_ids, "plain", self._refusal or "no other path would have been faster")
            )
        return stepper

    def _is_whole(self, stepper: Stepper) -> bool:
        return all(
            each.evaluations_due and each.stage.batch_size == self._batch_size for each in stepper.members
        )

    def _seconds_per_step(self, strategy: Strategy) -> float:
        """One run's step under a strategy, timed on its first part. The steps count as training."""
        part = next(strategy.parts(self.roster.live), None)
        if part is None:
            return math.inf
        stepper = self._stepper(strategy, part)
        bursts = range(_TIMED_BURSTS + self._is_new)
        timings = [self._burst(stepper, _TIMED_STEPS) for _ in bursts if self._is_whole(stepper)]
        return min(timings) / len(stepper.members)

    def _train_until_one_leaves(self, stepper: Stepper) -> None:
        steps = 1
        while self._is_whole(stepper):
            seconds = self._burst(stepper, steps)
            steps = max(1, min(steps * _BURST_GROWTH, int(SECONDS_APART / seconds)))

    def _burst(self, stepper: Stepper, most_steps: int) -> float:
        """Step up to the next evaluation or audit, make any that is due, and return one step's seconds."""
        self._heartbeat.beat()
        self._heartbeat.save_if_due()
        members = stepper.members
        steps = min(most_steps, *(member.steps_to_evaluation for member in members))
        steps = int(min(steps, *(member.stage.stop - member.step for member in members)))
        forks = (fork - member.step for member in members for fork in member.forks.values())
        steps = min(steps, self._batches.most_steps(len(members) * self._batch_size), *forks)
        until_audit = list(map(steps_to_audit, members)) if self._is_fast else []
        if self._is_new:
            # Each recording is audited at once, on one of its members.
            until_audit[0], self._is_new = 0, False
        batches = next_batches(members, steps := max(min([steps, *until_audit]), 1), self._batches)
        audits = {
            members[at]: Audit(members[at], batches[0, at], self._batches)
            for at, until in enumerate(until_audit)
            if until == 0
        }
        started = perf_counter()
        stepper.advance(batches)
        if self._is_on_a_gpu:
            torch.cuda.synchronize(self._device)
        seconds = perf_counter() - started
        for member, audit in audits.items():
            if tensor := audit.differing_tensor():
                reason = f"at step {member.step + 1:,} the fast path changed {tensor} unlike a plain step"
                self.roster.leave_fast_path([member], reason)
        for member in members:
            member.step += steps
            member.seconds += seconds / len(members)
        self._reporter.report_due(members, self._evaluates_stacked)
        return seconds / steps


def _live(members: Iterable[Member]) -> list[Member]:
    return [member for member in members if member.evaluations_due]


def _in_brief(error: Exception) -> str:
    """Its first sentence."""
    return (str(error).strip() or type(error).__name__).partition("\n")[0].partition(". ")[0][:200]
