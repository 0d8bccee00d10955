"""The second line of defence: whether a fast step changed each tensor as a plain step does."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress, product

import torch
from torch import Tensor

from sweeplaw_trainers.engine.batches import Batches
from sweeplaw_trainers.engine.lone import LoneStepper
from sweeplaw_trainers.engine.member import Member

_TOLERANCES_OF_CHANGE = {"float32": 1e-3, "tf32": 0.01, "bf16": 0.03}
_TOLERANCE_OF_VALUE = 1e-6
_NUDGES = {"float32": [2e-6, 2e-6, 2e-6, 1e-5, 1e-5], "tf32": [5e-4] * 3, "bf16": [4e-3] * 3}
"""By what shares weights are moved in turn, to learn how much rounding can change a step.

The larger ones are for long sums, whose rounding can tip a unit that the smaller ones leave alone.
"""
_TOLERANCE_OF_NOISE = 10
_MAGNIFIED = 5000
_TINY = 1e-3
"""As a share of the largest gradient."""
_FIRST_AUDIT, _AUDITS_APART, _MOST_STEPS_APART = 16, 16, 4096


def steps_to_audit(member: Member) -> int:
    """How many steps come before the next audited one. The last step of every run is audited too."""
    step = _FIRST_AUDIT
    while step <= member.step and step < _MOST_STEPS_APART:
        step *= _AUDITS_APART
    step *= member.step // step + 1
    return (
        min(step, *(due[-1] for due in member.evaluations_due.values()), *member.forks.values())
        - 1
        - member.step
    )


class Audit:
    """Made just before a fast step of the member on a batch of (examples,) indices."""

    def __init__(self, member: Member, batch: Tensor, train: Batches) -> None:
        self._member, self._batch, self._train = member, batch, train
        self._precision = str(member.run.config.get("precision", "float32"))
        self._before = _in_usual_layout(member.state)

    @torch.no_grad()
    def differing_tensor(self) -> str | None:
        """Call it after that step. Each tensor is held to its own scale, however small its gradient is."""
        plain = self._plain_change(self._before)
        fast = _differences(self._member.state, self._before)
        apart = _lengths(_differences(fast, plain))
        allowed = _TOLERANCES_OF_CHANGE[self._precision] * _lengths(plain) + _TOLERANCE_OF_VALUE * _lengths(
            self._before
        )
        # A run that has blown up is judged at its next evaluation.
        if not allowed.isfinite().all() or (apart <= allowed).all():
            return None
        gradients = self._gradients()
        for size, start in self._nudged_starts():
            # Rounding can tip a ReLU.
            noise = _lengths(_differences(self._plain_change(start), plain)).nan_to_num(torch.inf)
            allowed = allowed.maximum(_TOLERANCE_OF_NOISE * noise).maximum(
                self._allowed_for_rounding(gradients, size)
            )
            if (apart <= allowed).all() or noise.isinf().any():
                return None
        return self._member.state_names[int((apart <= allowed).int().argmin())]

    def _gradients(self) -> dict[str, Tensor]:
        """Of the latest plain step."""
        return {name: each.grad for name, each in self._member.weights.items() if each.grad is not None}

    def _allowed_for_rounding(self, gradients: Mapping[str, Tensor], nudge: float) -> Tensor:
        """A gradient that is tiny, and that a nudge moves by far more than its own share, is only rounding.

        A bias before a batch norm has such. Adam makes whole steps of it, so the weight may move in any way,
        but the gradient must stay tiny.
        """
        sizes = _lengths(list(gradients.values()))
        moves = _lengths(_differences(list(self._gradients().values()), list(gradients.values())))
        tiny = _TINY * sizes.max().item()
        share = min(_MAGNIFIED * nudge, 1 / 4)
        idle = set(compress(gradients, ((sizes < tiny) & (moves > share * sizes)).tolist()))
        of_tensors = [math.inf if name in idle else 0 for name in self._member.module_tensors]
        of_slots = [tiny * (name in idle) for name, slots in self._member.slots.items() for _ in slots]
        return sizes.new_tensor([*of_tensors, *of_slots])

    def _plain_change(self, start: Sequence[Tensor]) -> list[Tensor]:
        after = _in_usual_layout(start)
        with _holding(self._member.state, after), torch.enable_grad():
            LoneStepper([self._member], self._train).advance(self._batch[None, None])
        return _differences(after, start)

    def _nudged_starts(self) -> Iterator[tuple[float, list[Tensor]]]:
        """In opposite pairs, so that one of the two tips whatever is on the brink."""
        for (number, size), sign in product(enumerate(_NUDGES[self._precision]), (1, -1)):
            generator = torch.Generator().manual_seed(number)
            nudged = [
                value * (1 + sign * size * torch.randn(value.shape, generator=generator).to(value.device))
                if tensor.requires_grad
                else value
                for tensor, value in zip(self._member.state, self._before, strict=True)
            ]
            yield size, nudged


@contextmanager
def _holding(tensors: Sequence[Tensor], values: Sequence[Tensor]) -> Iterator[None]:
    """Afterwards each tensor is back in its own memory, which a recording may be using."""
    own = [tensor.data for tensor in tensors]
    try:
        for tensor, value in zip(tensors, values, strict=True):
            tensor.data = value
        yield
    finally:
        for tensor, value in zip(tensors, own, strict=True):
            tensor.data = value


def _in_usual_layout(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.detach().clone(memory_format=torch.contiguous_format) for tensor in tensors]


def _differences(firsts: Sequence[Tensor], seconds: Sequence[Tensor]) -> list[Tensor]:
    return list(torch._foreach_sub(_floats(firsts), _floats(seconds)))


def _lengths(tensors: Sequence[Tensor]) -> Tensor:
    return torch.stack(torch._foreach_norm(_floats(tensors)))


def _floats(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.float() for tensor in tensors]
