"""The metrics that a run reports."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import starmap
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from sweeplaw_trainers.engine.recipe import Recipe, logits_of
from sweeplaw_trainers.tasks.base import Examples, Task

_USUAL_KERNELS = nullcontext()
_MOST_KEPT_OUTPUTS = 2**28


class Evaluation(NamedTuple):
    metrics: dict[str, float]
    test_mistakes: Tensor | None
    """For each test example of a classification, its predicted class minus its own, modulo the classes."""

    @property
    def is_finite(self) -> bool:
        """A metric of the user's own may be undefined for a sound model."""
        return all(
            math.isfinite(value) for name, value in self.metrics.items() if name.partition("_")[2] == "loss"
        )


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    module.eval()
    try:
        yield
    finally:
        module.train()


def score(task: Task, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The summed loss, and each example's errors."""
    task.check(outputs, targets)
    return task.loss(outputs, targets), task.errors(outputs, targets)


@torch.no_grad()
def evaluate(
    module: nn.Module,
    task: Task,
    splits: Mapping[str, Examples],
    heartbeat: Callable[[], None] = lambda: None,
    kernels: AbstractContextManager[object] = _USUAL_KERNELS,
    copying: bool = False,
    recipe: Recipe | None = None,
) -> Evaluation:
    """Over the whole of each split. The module is called, and its outputs scored, within `kernels`.

    With `copying` it gets copies of the inputs, which it may then write to.
    """

    def call(inputs: Tensor, targets: Tensor) -> tuple[Any, Tensor | None]:
        heartbeat()
        with kernels:
            inputs = inputs.clone() if copying else inputs
            return (
                recipe.call(module, inputs, targets.clone() if copying else targets)
                if recipe
                else (module(inputs), None)
            )

    def score_piece(inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        outputs = logits_of(call(inputs, targets)[0])
        with kernels:
            loss, errors = score(task, outputs, targets)
        return loss[None], errors[None]

    with evaluating(module):
        if not (recipe and (recipe.has_loss or recipe.metrics)):
            return evaluate_each(score_piece, task, splits)[0]
        each = [_by_recipe(call, task, recipe, name, examples) for name, examples in splits.items()]
        return Evaluation(
            {name: value for own in each for name, value in own.metrics.items()}, each[-1].test_mistakes
        )


def _by_recipe(
    call: Callable[[Tensor, Tensor], tuple[Any, Tensor | None]],
    task: Task,
    recipe: Recipe,
    split: str,
    examples: Examples,
) -> Evaluation:
    """The user's loss and metrics, beside the task's own wherever the outputs suit those."""
    scores, losses, kept = [], [], []
    for inputs, targets in task.pieces(examples):
        returned, loss = call(inputs, targets)
        outputs = logits_of(returned)
        # A model that takes its targets may shift them, so the task cannot judge its outputs.
        with suppress(ValueError) if recipe.has_loss else nullcontext():
            scores += [] if recipe.returns_loss else [score(task, outputs, targets)]
        if loss is not None and (count := task.count(targets)):
            losses.append(loss.double() * count)
        if recipe.metrics:
            kept.append(outputs)
            if (
                len(kept) * sum(each.numel() for each in tree_leaves(outputs) if isinstance(each, Tensor))
                > _MOST_KEPT_OUTPUTS
            ):
                raise ValueError(
                    f"the outputs on {split} are too many to keep for `metrics`; lower eval_size"
                )
    scored = ((loss[None], errors[None]) for loss, errors in scores)
    usual = (
        evaluate_each(lambda *_: next(scored), task, {split: examples})[0] if scores else Evaluation({}, None)
    )
    own = {"loss": sum(losses) / task.count(examples.targets)} if recipe.has_loss else {}
    whole = (
        tree_map(lambda *pieces: torch.cat(pieces) if getattr(pieces[0], "ndim", 0) else pieces[0], *kept)
        if kept
        else None
    )
    own |= {
        name: metric(whole, recipe.as_given(examples.targets).clone())
        for name, metric in recipe.metrics.items()
    }
    return usual._replace(
        metrics=usual.metrics | {f"{split}_{name}": float(value) for name, value in own.items()}
    )


def evaluate_each(
    score_piece: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]],
    task: Task,
    splits: Mapping[str, Examples],
) -> list[Evaluation]:
    """Of runs whose `score`s lie along a first dimension. The host waits for the device once."""
    numbers, mistakes = [], None
    for name, examples in splits.items():
        losses, parts = zip(*starmap(score_piece, task.pieces(examples)), strict=True)
        loss, errors = torch.stack(losses).sum(0, dtype=torch.float64), torch.cat(parts, 1)
        own = loss, task.count(examples.targets), *task.sums(errors, examples.targets)
        numbers += [each.expand_as(loss) for each in own]
        if name == "test" and task.classifies:
            mistakes = errors % task.shape.outputs
    evaluations = []
    for run, by_split in enumerate(torch.stack(numbers, 1).unflatten(1, (len(splits), -1)).tolist()):
        metrics: dict[str, float] = {}
        for name, (summed_loss, count, *sums) in zip(splits, by_split, strict=True):
            metrics |= task.metrics(name, summed_loss / count, count, sums)
        evaluations.append(Evaluation(metrics, None if mistakes is None else mistakes[run]))
    return evaluations
