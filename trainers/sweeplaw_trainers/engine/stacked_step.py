"""One step of stacked runs, on tensors that never move, so that its kernels can be replayed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.func import vmap
from torch.nn.attention import SDPBackend, sdpa_kernel

from sweeplaw_trainers.engine.batches import Batches
from sweeplaw_trainers.engine.forward import forward_pass
from sweeplaw_trainers.engine.layouts import lay_out
from sweeplaw_trainers.engine.member import Member, next_batches
from sweeplaw_trainers.engine.stack import Stack
from sweeplaw_trainers.engine.substitutes import for_recording
from sweeplaw_trainers.engine.update import Coefficients, Part, clipped, gradients_of, parts_of, update


class StackedStep:
    """For proven models."""

    def __init__(self, members: Sequence[Member], train: Batches, channels_last: bool) -> None:
        self.members = members
        self._train = train
        lay_out(members, train, channels_last, inputs_first=train.device.type == "cpu")
        self._stack = Stack(members)
        self._coefficients, self._changing, self._current = _coefficients(members, train.device)
        self._batch = next_batches(members, 1, train)[0]  # (members, batch)
        self.inputs = [self._batch, self._current]
        """What `loading` changes between steps."""

    def loading(self, batches: Tensor) -> Iterator[int]:
        """Put each step's batch and coefficients in place, and yield how many steps ahead it is."""
        rows = self._changing_values(len(batches)).unbind() if self._changing else ()
        for ahead, batch in enumerate(batches.unbind()):
            self._batch.copy_(batch)
            if rows:
                self._current.copy_(rows[ahead])
            yield ahead

    def _changing_values(self, steps: int) -> Tensor:
        """(steps, coefficients, members), sent to the device in one transfer."""
        table = np.empty((steps, *self._current.shape), np.float32)
        for column, member in enumerate(self.members):
            own = member.coefficients(steps)
            for row, (group, name) in enumerate(self._changing):
                table[:, row, column] = own[group][name]
        return torch.from_numpy(table).to(self._train.device)

    def __call__(self) -> None:
        first = self.members[0]
        inputs, targets = (
            each.unflatten(0, self._batch.shape) for each in self._train.gather(self._batch.flatten())
        )
        gradients: dict[str, Tensor] = {}
        for part in parts_of(first, inputs, targets):
            for name, each in gradients_of(first, self._forward(part), part, self._stack.weights).items():
                gradients[name] = gradients[name] + each if name in gradients else each
        if most := first.run.config.get("clip_norm"):
            gradients = clipped(gradients, most)
        for number, group in enumerate(first.groups):
            update(group.rule, self._stack.targets(number, gradients), self._coefficients[number])

    def _forward(self, part: Part) -> tuple[Tensor, ...]:
        first = self.members[0]

        def forward(tensors: dict[str, Tensor], inputs: Tensor, targets: Tensor) -> tuple[Tensor, ...]:
            return forward_pass(first, partial(first.call_with, tensors), inputs, targets)

        with for_recording(stacked := len(self.members) > 1):
            if stacked:
                # Only a tape can draw each run's numbers from its own generator.
                randomness = "error" if part.inputs.is_cuda else "different"
                # vmap has no rule for some of the fused attention kernels, and takes others to be random.
                with sdpa_kernel(SDPBackend.MATH):
                    return vmap(forward, randomness=randomness)(
                        self._stack.tensors, part.inputs, part.targets
                    )
            # vmap would split fused kernels, such as batch norm's, and refuses some models.
            tensors = {name: each.squeeze(0) for name, each in self._stack.tensors.items()}
            return tuple(each[None] for each in forward(tensors, part.inputs[0], part.targets[0]))

    @contextmanager
    def undone(self) -> Iterator[None]:
        state = self._stack.memory
        saved = [tensor.clone() for tensor in state]
        try:
            yield
        finally:
            for tensor, value in zip(state, saved, strict=True):
                tensor.copy_(value)


def _coefficients(
    members: Sequence[Member], device: torch.device
) -> tuple[list[Coefficients], list[tuple[int, str]], Tensor]:
    """Each group's, the keys of those that change from step to step, and the tensor whose rows those are."""
    own = [member.coefficients(1) for member in members]
    values = {
        (group, name): [each[group][name] for each in own]
        for group, names in enumerate(own[0])
        for name in names
    }
    changing = [key for key, each in values.items() if any(map(np.ndim, each))]
    current = torch.ones(len(changing), len(members), device=device)
    found = {
        key: each[0] if len(set(each)) == 1 else torch.tensor(each, dtype=torch.float32, device=device)
        for key, each in values.items()
        if key not in changing
    } | dict(zip(changing, current, strict=True))
    return (
        [{name: found[group, name] for name in names} for group, names in enumerate(own[0])],
        changing,
        current,
    )
