"""Several runs' tensors as one set, with the runs along the first dimension."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor

from sweeplaw_trainers.engine.member import Member
from sweeplaw_trainers.engine.update import Target

# Up to this many numbers, a weight's update costs more in calls than in arithmetic.
_SMALL_ON_A_CPU, _SMALL_ON_AN_ACCELERATOR = 2**14, 2**19


class Stack:
    """Each member's tensors become views of its slice, so that a member is always up to date."""

    def __init__(self, members: Sequence[Member]) -> None:
        first, states = members[0], [member.named_state for member in members]
        largest = (_SMALL_ON_A_CPU if first.state[0].is_cpu else _SMALL_ON_AN_ACCELERATOR) // len(members)
        self._groups = first.groups
        small = {
            name
            for name, each in first.weights.items()
            if each.dtype == torch.float32 and each.numel() <= largest
        }
        self._small = [
            [name for name in each.names if name in small and not each.rule.others_take]
            for each in first.groups
        ]
        """For each group. A rule for matrices needs their shapes."""
        self.memory: list[Tensor] = []
        """All that a step may change, in few pieces."""
        self._state: dict[str, list[Tensor]] = defaultdict(list)
        for name in set(states[0]).difference(*self._small):
            self._join(states, [name])
        self._small_state = [self._join(states, names) if names else [] for names in self._small]
        self.tensors = {name: self._state[name][0] for name in first.module_tensors}
        self.weights = {name: self.tensors[name].requires_grad_() for name in first.weights}

    def _join(self, states: Sequence[Mapping[str, Sequence[Tensor]]], names: Sequence[str]) -> list[Tensor]:
        """One matrix for the named tensors of all members, and one for each of the optimiser's slots."""
        wholes = []
        for kind in range(len(states[0][names[0]])):
            whole, parts = _end_to_end([[state[name][kind] for name in names] for state in states])
            wholes.append(whole)
            for name, part in zip(names, parts, strict=True):
                self._state[name].append(part)
        self.memory += wholes
        return wholes

    def targets(self, group: int, gradients: Mapping[str, Tensor]) -> Iterator[Target]:
        """A group's small weights come as one."""
        together = self._small[group] if gradients.keys() >= set(self._small[group]) else []
        for name in sorted((gradients.keys() & self._groups[group].names).difference(together)):
            weight, *slots = self._state[name]
            yield Target(weight, gradients[name], slots)
        if together:
            weight, *slots = self._small_state[group]
            pieces = [_as_rows(gradients[name], like=self.weights[name]) for name in together]
            yield Target(weight, torch.cat(pieces, 1), slots)


def _end_to_end(rows: Sequence[Sequence[Tensor]]) -> tuple[Tensor, list[Tensor]]:
    """A matrix that holds a row of tensors in each row, and a view of it for each column of tensors."""
    sizes = [tensor.numel() for tensor in rows[0]]
    whole = rows[0][0].new_empty(len(rows), sum(sizes))
    parts = []
    for piece, column in zip(whole.split(sizes, 1), zip(*rows, strict=True), strict=True):
        layout = torch.empty_like(column[0], device="meta")
        parts.append(piece.as_strided((len(rows), *layout.shape), (whole.stride(0), *layout.stride())).data)
        for tensor, own in zip(column, parts[-1], strict=True):
            tensor.data = own.copy_(tensor.detach())
    return whole, parts


def _as_rows(stacked: Tensor, like: Tensor) -> Tensor:
    """Each run's numbers, in the order in which `like` keeps them in memory."""
    order = sorted(range(1, like.dim()), key=like.stride, reverse=True)
    return stacked.permute(0, *order).reshape(len(stacked), -1)
