"""Saving a member and going on from there. The seed and the step give the data order and random numbers."""

import io
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch

from sweeplaw_trainers import state
from sweeplaw_trainers.catalog.plugins import Plugins
from sweeplaw_trainers.contract.runs import Saved
from sweeplaw_trainers.engine.evaluation import Evaluation
from sweeplaw_trainers.engine.member import Member
from sweeplaw_trainers.state import CannotRestore, CannotSave, State
from sweeplaw_trainers.state.seeding import seed_everything


class TensorCheckpointer:
    """For a built-in model, whose tensors are all that changes."""

    obstacle: str | None = None
    """Why it cannot be saved."""

    def __init__(self, member: Member) -> None:
        self._member = member

    def save(self) -> Saved | None:
        member = self._member
        model = {name: _copied(tensor) for name, tensor in member.module_tensors.items()}
        return _saved(member, model=model, optimizer=_slots(member))

    def restore(self, saved: Saved) -> None:
        member, parts = self._member, _loaded(saved)
        # Schema 0001 kept one list, in the order of `state`.
        values = parts.get("unnamed") or [
            *(parts["model"][name] for name in member.module_tensors),
            *(slot for name in member.slots for slot in parts["optimizer"][name]),
        ]
        for tensor, value in zip(member.state, values, strict=True):
            tensor.detach().copy_(value)


class ObjectCheckpointer:
    """For a user's model or dataset, which may keep state in any Python object. Make it before any step."""

    def __init__(self, member: Member, plugins: Plugins, dataset: Callable[..., object] | None) -> None:
        self._member, self._plugins = member, plugins
        self._device = member.state[0].device.type
        self._late_modules = plugins.imported_since()
        around = State([dataset, *self._late_modules], apart=[plugins.state])
        self.own = State(
            [member.module, *member.parameters.values(), *filter(None, [member.optimizer])],
            apart=[plugins.state, around],
        )
        self._changed_by_building = {(1, place) for place in plugins.state.changes()}
        self.obstacle: str | None = None
        try:
            state.check_readable(self.own)
        except CannotSave as error:
            self.obstacle = str(error)
        self.plain: str | None = None
        """Why it has taken the plain path. Without that, only its parameters and buffers have changed."""
        self.trace: tuple[int, dict[str, float]] | None = None
        """The step and the metrics of the latest evaluation, once any has changed the model."""

    def evaluated(self, evaluate: Callable[[], Evaluation], is_proven: bool) -> Evaluation:
        """If an evaluation changes the model, the runs that did not ask for it leave the member."""
        member = self._member
        if self.trace and self.trace[0] == member.step:
            return Evaluation(self.trace[1], None)
        # A proven pack's modules are looked at once for all its members.
        apart, watched = (self.own.apart, [self.own]) if is_proven else ((), [self.own, *self.own.apart])
        before = None if self.trace else State([root for each in watched for root in each.roots], apart)
        seed_everything(member.evaluation_seed)
        evaluation = evaluate()
        if not (before and before.is_unchanged()):
            self.trace = member.step, evaluation.metrics
            if not is_proven:
                keep_only(
                    member, [key for key, due in member.evaluations_due.items() if due[0] == member.step]
                )
                self.plain = self.plain or "an evaluation changes its state"
        return evaluation

    def save(self) -> Saved | None:
        member = self._member
        try:
            objects = self._objects()
        except CannotSave as error:
            self.obstacle = str(error)
            return None
        progress: dict[str, object] = {
            "missed": dict(member.missed),
            "trace": self.trace,
            "plain": self.plain,
        }
        progress["run_ids"] = list(member.evaluations_due)
        return _saved(member, objects=objects, optimizer=_slots(member), progress=progress)

    def _objects(self) -> torch.Tensor:
        if modules := [each for each in self._plugins.imported_since() if each not in self._late_modules]:
            raise CannotSave(f"it imports {modules[0].__name__} as it trains")
        content = state.save(self.own, self._device, self._changed_by_building, rearranged=not self.plain)
        # torch.save would spell bytes out as text.
        return torch.frombuffer(bytearray(content), dtype=torch.uint8)

    def restore(self, saved: Saved) -> None:
        """Raises CannotRestore before it changes anything."""
        member, parts = self._member, _loaded(saved)
        # Tensors alone do not say what state the model's other objects were in.
        if "objects" not in parts:
            raise CannotRestore
        content = parts["progress"]
        # Another run has other evaluations, and would not have come to a state that they changed.
        heirs = content["run_ids"] if content["trace"] else list(member.evaluations_due)
        if member.run.id not in heirs:
            raise CannotRestore
        state.restore(self.own, self._device, parts["objects"].numpy().tobytes())
        keep_only(member, heirs)
        self.plain, self.trace, member.missed = content["plain"], content["trace"], Counter(content["missed"])
        for name, values in parts["optimizer"].items():
            member.slots[name] = [value.to(member.parameters[name].device) for value in values]


type Checkpointer = TensorCheckpointer | ObjectCheckpointer


def keep_only(member: Member, run_ids: Sequence[str]) -> None:
    """The member's other runs are left for a training of their own."""
    member.evaluations_due = {key: due for key, due in member.evaluations_due.items() if key in run_ids}


def _copied(tensor: torch.Tensor) -> torch.Tensor:
    """A view would be saved with the whole stack that it is a part of."""
    return tensor.detach().to("cpu", copy=True)


def _slots(member: Member) -> dict[str, list[torch.Tensor]]:
    return {name: list(map(_copied, own)) for name, own in member.slots.items()}


def _saved(member: Member, **parts: object) -> Saved:
    files = {name: io.BytesIO() for name in parts}
    for name, part in parts.items():
        torch.save(part, files[name])
    member.saved_step = member.step
    return Saved(member.step, {name: file.getvalue() for name, file in files.items()})


def _loaded(saved: Saved) -> dict[str, Any]:
    return {name: torch.load(io.BytesIO(part), weights_only=True) for name, part in saved.parts.items()}
