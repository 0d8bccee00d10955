"""A resident group's signs of life and checkpoints."""

import math
from collections.abc import Sequence
from time import perf_counter

from sweeplaw_trainers.contract.runs import Checkpoint, Stopped
from sweeplaw_trainers.engine.member import Member
from sweeplaw_trainers.engine.progress import PackProgress
from sweeplaw_trainers.engine.roster import Roster

SECONDS_APART = 0.05
"""The shortest gap between signs of life."""
_TRAINING_PER_SAVING = 20


class Heartbeat:
    def __init__(self, roster: Roster, progress: PackProgress, checkpoint_seconds: float) -> None:
        self._roster, self._progress = roster, progress
        self._checkpoint_seconds = checkpoint_seconds
        self._last_beat = -math.inf
        self._next_checkpoint = perf_counter() + checkpoint_seconds

    def beat(self, resumable: bool = True) -> None:
        """Save and raise Stopped if the channel says so. What cannot be saved does not make way."""
        if perf_counter() - self._last_beat < SECONDS_APART:
            return
        keep_going = self._progress.channel.keep_going
        if not keep_going(resumable and self._can_be_saved()):
            self._save_all()
            if self._can_be_saved() or not keep_going(False):
                raise Stopped
        self._last_beat = perf_counter()

    def show_life(self) -> None:
        """Where the group cannot stop."""
        self._progress.channel.keep_going(False)

    def save_if_due(self) -> None:
        if perf_counter() > self._next_checkpoint:
            self._save_all()

    def save(self, member: Member) -> None:
        checkpointer = self._roster.checkpointers[member]
        if member.step > member.saved_step and not checkpointer.obstacle and (saved := checkpointer.save()):
            self._progress.checkpoint(Checkpoint(tuple(member.evaluations_due), saved))

    def branch_off(self, member: Member, run_ids: Sequence[str]) -> None:
        """They go on from here in a later group, or without a checkpoint from where they last had one."""
        checkpointer, saved_step = self._roster.checkpointers[member], member.saved_step
        if member.step > saved_step and not checkpointer.obstacle and (saved := checkpointer.save()):
            self._progress.checkpoint(Checkpoint(tuple(run_ids), saved))
        member.saved_step = saved_step
        for run_id in run_ids:
            del member.evaluations_due[run_id]

    def _can_be_saved(self) -> bool:
        return not any(checkpointer.obstacle for checkpointer in self._roster.checkpointers.values())

    def _save_all(self) -> None:
        started = perf_counter()
        for member in self._roster.live:
            self.save(member)
        pause = max(self._checkpoint_seconds, _TRAINING_PER_SAVING * (perf_counter() - started))
        self._next_checkpoint = perf_counter() + pause
