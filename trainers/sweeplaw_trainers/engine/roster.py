"""Who trains in a resident group: one run on the plain path, or any number whose model is proven."""

from collections.abc import Callable, Sequence

from sweeplaw_trainers.catalog.plugins import Plugins
from sweeplaw_trainers.contract.data import RawData
from sweeplaw_trainers.contract.registry import registered
from sweeplaw_trainers.contract.runs import Routed, Turn
from sweeplaw_trainers.engine.batches import Batches
from sweeplaw_trainers.engine.checkpointing import Checkpointer, ObjectCheckpointer, TensorCheckpointer
from sweeplaw_trainers.engine.drawing import DrawnBatches
from sweeplaw_trainers.engine.lone import LoneStepper
from sweeplaw_trainers.engine.member import Member, next_batches
from sweeplaw_trainers.engine.progress import Family, PackProgress
from sweeplaw_trainers.engine.proof import Watch, fingerprint, unprovable
from sweeplaw_trainers.state import CannotRestore
from sweeplaw_trainers.tasks.base import Examples

_COPIES_IN_MEMORY = 4  # A member's state, its gradients, its checkpoint, and the copy that audits it.


class Roster:
    def __init__(self, progress: PackProgress, plugins: Plugins) -> None:
        self._progress, self._plugins = progress, plugins
        self.checkpointers: dict[Member, Checkpointer] = {}
        self.proof: str | None = None
        """Why its members may take the fast path, if they may."""
        self._fingerprint: str | None = None
        self._building: Family = ()
        self._is_drawn = False

    @property
    def live(self) -> list[Member]:
        return [member for member in self.checkpointers if member.evaluations_due]

    @property
    def suspects(self) -> list[str]:
        """The runs that an exception can have come from."""
        return [run.id for run in self._building] or [
            key for each in self.live for key in each.evaluations_due
        ]

    def fill(
        self,
        families: Sequence[Family],
        data: RawData,
        examples: Examples,
        train: Batches,
        room: int,
        report_due: Callable[[Member], None],
    ) -> None:
        """With the first family, and as many of the next as share its proof and fit into `room` bytes."""
        self._is_drawn = isinstance(train, DrawnBatches)
        first = self._admit(families[0], data, examples)
        report_due(first)
        if not first.evaluations_due:
            return None
        if objection := self._objection(first, data) or self._prove(first, train):
            return self._keep_plain(first, objection)
        report_due(first)
        needed = _COPIES_IN_MEMORY * first.state_bytes
        for family in families[1 : max(room // needed, 1)]:
            if not (mate := self._admit_mate(family, data, examples)):
                break
            report_due(mate)
            if not self.proof:
                break
        return None

    def leave_fast_path(self, members: Sequence[Member], reason: str) -> None:
        """What they have done so far is in doubt, so they start again."""
        run_ids = tuple(run_id for member in members for run_id in member.evaluations_due)
        self._progress.restart(run_ids)
        self._progress.route(Routed(run_ids, "plain", reason, for_good=True))
        for member in members:
            member.evaluations_due.clear()

    def _admit(self, family: Family, data: RawData, examples: Examples) -> Member:
        self._building, run = family, family[0]
        self._progress.channel.emit(Turn(tuple(each.id for each in family)))
        member = Member(family, data.shape.resized(run.config.get("image_size")), examples)
        is_ours = registered().models[str(run.config["model"])].is_built_in and not (
            member.optimizer or self._is_drawn
        )
        checkpointer = (
            TensorCheckpointer(member)
            if is_ours
            else ObjectCheckpointer(
                member, self._plugins, None if data.lazy and data.lazy.is_pure else data.draw
            )
        )
        if run.saved:
            try:
                checkpointer.restore(run.saved)
            except CannotRestore:
                self._progress.restart([each.id for each in family])
                member.start_at(0)
        self.checkpointers[member], self._building = checkpointer, ()
        return member

    def _admit_mate(self, family: Family, data: RawData, examples: Examples) -> Member | None:
        """None where it must wait for a resident group of its own."""
        if family[0].plain:
            return None
        try:
            mate = self._admit(family, data, examples)
        except Exception:
            if not self._plugins.why_not_fresh():
                self._building = ()
                return None
            self.proof = None
            raise
        checkpointer = self.checkpointers[mate]
        if isinstance(checkpointer, TensorCheckpointer):
            return mate
        if objection := self._plugins.why_not_fresh():
            # The process suits no other run now, so those wait for another.
            self.checkpointers, self.proof = {mate: checkpointer}, None
            self._keep_plain(mate, objection)
        elif (
            checkpointer.plain
            or unprovable(mate, checkpointer.own)
            or fingerprint(mate, checkpointer.own) != self._fingerprint
        ):
            del self.checkpointers[mate]
            return None
        return mate

    def _objection(self, member: Member, data: RawData) -> str | None:
        checkpointer = self.checkpointers[member]
        if member.run.plain or isinstance(checkpointer, TensorCheckpointer):
            return member.run.plain
        if member.optimizer:
            return "its optimiser is not built in"
        if self._is_drawn:
            return "its dataset gives each example anew whenever it is read"
        return checkpointer.plain or self._plugins.why_not_fresh() or unprovable(member, checkpointer.own)

    def _prove(self, member: Member, train: Batches) -> str | None:
        """Why it cannot be proven, if so. A user's model takes its next step for this."""
        checkpointer = self.checkpointers[member]
        if isinstance(checkpointer, TensorCheckpointer):
            self.proof = "its model is built in"
            return None
        watch = Watch(member, checkpointer.own)
        LoneStepper([member], train, watch).advance(next_batches([member], 1, train))
        member.step += 1
        if objection := watch.verdict() or self._plugins.why_not_fresh():
            return objection
        self.proof = "its step is proven to be the same operators every time"
        self._fingerprint = fingerprint(member, checkpointer.own)
        return None

    def _keep_plain(self, member: Member, reason: str) -> None:
        checkpointer = self.checkpointers[member]
        if isinstance(checkpointer, ObjectCheckpointer):
            checkpointer.plain = reason
        if not member.run.plain:
            unsaved = f". It has no checkpoints: {checkpointer.obstacle}" if checkpointer.obstacle else ""
            self._progress.route(Routed(tuple(member.evaluations_due), "plain", reason + unsaved))
