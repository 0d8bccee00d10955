"""The backward pass and the optimiser's update, the same for one run and for a stack of them."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from sweeplaw_trainers.contract.registry import UpdateRule
from sweeplaw_trainers.engine.member import Member
from sweeplaw_trainers.optim.schedules import SHRINK

Coefficients = Mapping[str, float | Tensor]


class Target(NamedTuple):
    weight: Tensor
    gradient: Tensor
    slots: Sequence[Tensor]


class Part(NamedTuple):
    """Of a batch whose gradient is accumulated. Its tensors are (runs, examples, …)."""

    inputs: Tensor
    targets: Tensor
    share: float | Tensor | None
    """Of each run's loss. None for a whole batch."""


def parts_of(like: Member, inputs: Tensor, targets: Tensor) -> list[Part]:
    """Each counts by its examples or tokens, so that they add up to the whole batch's gradient."""
    if (count := int(like.run.config.get("accumulation", 1))) == 1:
        return [Part(inputs, targets, None)]
    pairs = list(zip(inputs.chunk(count, 1), targets.chunk(count, 1), strict=True))
    if like.recipe.has_loss or not like.task.reads_tokens:
        return [Part(*pair, pair[0].shape[1] / inputs.shape[1]) for pair in pairs]
    tokens = torch.vmap(like.task.count)
    return [Part(*pair, tokens(pair[1]) / tokens(targets).clamp(min=1)) for pair in pairs]


def stand_in_for_loss(like: Member, results: Sequence[Tensor], part: Part) -> Tensor:
    """A number with the loss's gradient. `results` are as `forward_pass` gives them, for each of the runs."""
    terms = list(results if like.recipe.has_loss else results[1:])
    terms = [(each if part.share is None else each * part.share).sum() for each in terms]
    if not like.recipe.has_loss:
        # A view, since the model may have hooks of its own on what it returns.
        outputs = results[0].view_as(results[0])
        # Passing this gradient as grad_outputs would make torch import sympy, which slows a worker's start.
        of_outputs = like.task.gradient(outputs.detach(), part.targets)
        if part.share is not None:
            of_outputs = of_outputs * _by_run(part.share, of_outputs)
        outputs.register_hook(lambda _: of_outputs)
        terms.insert(0, outputs.sum())
    return sum(terms[1:], terms[0])


def gradients_of(
    like: Member, results: Sequence[Tensor], part: Part, weights: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Of the weights that were used."""
    gradients = torch.autograd.grad(
        stand_in_for_loss(like, results, part), list(weights.values()), allow_unused=True
    )
    return {name: each for name, each in zip(weights, gradients, strict=True) if each is not None}


@torch.no_grad()
def clipped(gradients: Mapping[str, Tensor], most: float) -> dict[str, Tensor]:
    """Each run's, as `clip_grad_norm_` leaves them."""
    squares = [
        each.square().sum(list(range(1, each.dim()))) if each.dim() > 1 else each.square()
        for each in gradients.values()
    ]
    factor = (most / (torch.stack(squares).sum(0).sqrt() + 1e-6)).clamp(max=1)
    return {name: each * _by_run(factor, each) for name, each in gradients.items()}


@torch.no_grad()
def update(rule: UpdateRule, targets: Iterable[Target], coefficients: Coefficients) -> None:
    for weight, gradient, slots in targets:
        own = {name: _by_run(value, weight) for name, value in coefficients.items()}
        if SHRINK in own:
            weight.mul_(own.pop(SHRINK))
        rule.function(weight, gradient, *slots, **own)


def _by_run(value: float | Tensor, stacked: Tensor) -> float | Tensor:
    return value.view(-1, *[1] * (stacked.dim() - 1)) if isinstance(value, Tensor) else value


_flushing = threading.local()


@contextmanager
def denormals_flushed(flushed: bool = True) -> Iterator[None]:
    """Momentum on a dead input decays into denormals, which many CPUs compute slowly."""
    before, _flushing.on = getattr(_flushing, "on", False), flushed
    torch.set_flush_denormal(flushed)
    try:
        yield
    finally:
        _flushing.on = before
        torch.set_flush_denormal(before)
