"""Evaluating a resident group's members when they are due, and ending their runs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial

from sweeplaw_trainers.contract import predictions
from sweeplaw_trainers.contract.allowance import Stopping
from sweeplaw_trainers.contract.runs import Ended, Point
from sweeplaw_trainers.contract.timeline import trunk_steps
from sweeplaw_trainers.engine.checkpointing import ObjectCheckpointer, TensorCheckpointer, keep_only
from sweeplaw_trainers.engine.evaluation import Evaluation, evaluate
from sweeplaw_trainers.engine.heartbeat import Heartbeat
from sweeplaw_trainers.engine.measuring import TrainApart, measure
from sweeplaw_trainers.engine.member import Member, with_finite_weights
from sweeplaw_trainers.engine.progress import PackProgress
from sweeplaw_trainers.engine.roster import Roster
from sweeplaw_trainers.engine.scale import scale_metrics
from sweeplaw_trainers.engine.stacked_evaluation import evaluate_stacked
from sweeplaw_trainers.engine.substitutes import for_evaluating
from sweeplaw_trainers.engine.taped_evaluation import TapedEvaluation, is_worth_taping
from sweeplaw_trainers.engine.weights import WeightSender
from sweeplaw_trainers.tasks.base import Examples

_SECONDS_WORTH_KEEPING = 1.0  # A longer run goes on from the end of one that took at least this long.


@dataclass(frozen=True)
class Reporter:
    roster: Roster
    heartbeat: Heartbeat
    progress: PackProgress
    stopping: Stopping | None
    train_apart: TrainApart
    splits: Mapping[str, Examples]
    why_not_fresh: Callable[[], str | None]

    @cached_property
    def _weights(self) -> WeightSender:
        return WeightSender(self.progress.channel)

    @cached_property
    def _taped(self) -> TapedEvaluation | None:
        live = self.roster.live
        return TapedEvaluation(live[0], self.splits) if is_worth_taping(live, self.splits) else None

    def report_due(self, members: Sequence[Member], stacked: bool = False) -> None:
        if due := [
            member for member in members if member.evaluations_due and member.steps_to_evaluation == 0
        ]:
            self._report(due, stacked)
        for member in members:
            if leaving := [run_id for run_id, fork in member.forks.items() if fork <= member.step]:
                self.heartbeat.branch_off(member, leaving)

    def _report(self, due: Sequence[Member], stacked: bool) -> None:
        """All are evaluated before any is judged, so that early stopping compares pack-mates."""
        # The proof of a user's model does not cover its evaluations.
        if stacked and due[1:] and isinstance(self.roster.checkpointers[due[0]], TensorCheckpointer):
            evaluations = dict(zip(due, evaluate_stacked(due, self.splits, self.heartbeat.beat), strict=True))
        else:
            evaluations = {member: self._evaluate(member) for member in due}
        if self.roster.proof:
            self._check_proof(due)
        finite = set(with_finite_weights([each for each in due if evaluations[each].is_finite]))
        reports = []
        for member, evaluation in evaluations.items():
            measured = self._measure(member) if member in finite else {}
            metrics = evaluation.metrics | scale_metrics(member)
            for run_id, steps in member.evaluations_due.items():
                if steps[0] == member.step:
                    point = Point(run_id, steps.popleft(), metrics | ({} if steps else measured))
                    reports.append((member, point))
        losers = self.stopping.losers(point for _, point in reports) if self.stopping else set()
        for member, point in reports:
            self.progress.point(point)
            ended: Ended | None = Ended(point.run_id, "diverged")
            if member in finite:
                ended = self._ending(member, evaluations[member], point.run_id, pruned=point.run_id in losers)
                self._weights.offer(member, point, is_last=ended is not None)
            if ended:
                del member.evaluations_due[point.run_id]
                self.progress.end(ended)

    def _evaluate(self, member: Member) -> Evaluation:
        checkpointer, kernels = (
            self.roster.checkpointers[member],
            for_evaluating() if self.roster.proof else nullcontext(),
        )
        run = partial(evaluate, member.module, member.task, self.splits, recipe=member.recipe)
        if not isinstance(checkpointer, ObjectCheckpointer):
            if self.roster.proof and self._taped:
                return self._taped(member, self.heartbeat.beat)
            return run(self.heartbeat.beat, kernels)
        # Halfway through an evaluation, a user's model is in no state to be saved.
        return checkpointer.evaluated(
            partial(run, self.heartbeat.show_life, kernels, copying=True), bool(self.roster.proof)
        )

    def _check_proof(self, evaluated: Sequence[Member]) -> None:
        """It covers steps, and holds only while nothing else changes the model."""
        checkpointers = [
            checkpointer
            for member in evaluated
            if isinstance(checkpointer := self.roster.checkpointers[member], ObjectCheckpointer)
        ]
        if checkpointers and (
            any(checkpointer.trace for checkpointer in checkpointers) or self.why_not_fresh()
        ):
            self.roster.leave_fast_path(self.roster.live, "an evaluation changes its state")

    def _measure(self, member: Member) -> dict[str, float]:
        """Where a run ends here."""
        ending = [run_id for run_id, steps in member.evaluations_due.items() if steps[-1] == member.step]
        if not (ending and "measures" in member.run.config):
            return {}
        checkpointer = self.roster.checkpointers[member]
        if in_place := isinstance(checkpointer, ObjectCheckpointer) and not self.roster.proof:
            keep_only(member, ending)
            checkpointer.obstacle = "it has been measured"
        # Measures cannot be saved half done, so they go on where the pack is only asked to make way.
        heartbeat = partial(self.heartbeat.beat, resumable=False)
        return measure(member, self.splits["train"], heartbeat, self.train_apart, on_a_copy=not in_place)

    def _ending(self, member: Member, evaluation: Evaluation, run_id: str, *, pruned: bool) -> Ended | None:
        if member.evaluations_due[run_id]:
            return Ended(run_id, "pruned") if pruned else None
        is_on_the_trunk = member.step <= trunk_steps(member.run.config)
        if (
            len(member.evaluations_due) == 1
            and is_on_the_trunk
            and member.worth_keeping(_SECONDS_WORTH_KEEPING)
        ):
            self.heartbeat.save(member)
        mistakes = evaluation.test_mistakes
        return Ended(
            run_id,
            "completed",
            mistakes=None if mistakes is None else predictions.encode(mistakes.cpu().numpy()),
        )
