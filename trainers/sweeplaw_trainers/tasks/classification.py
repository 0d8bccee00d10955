"""One class for each example, by cross-entropy or by the squared error against one-hot targets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from sweeplaw_trainers.contract.data import DatasetUnavailable
from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.tasks.base import Task, described

if TYPE_CHECKING:
    from torch import Tensor

MOST_CLASSES = 50_000


class Choosing(Task):
    """The model gives a logit for each choice, and the target is the right one's number."""

    metric_kinds: ClassVar[tuple[str, ...]] = ("loss", "accuracy", "error")

    def check(self, outputs: Any, targets: Tensor) -> None:
        shape: Sequence[int] = getattr(outputs, "shape", ())
        wanted = (*targets.shape, self.shape.outputs)
        if shape[:-1] != wanted[:-1] or shape[-1] < wanted[-1]:
            raise ValueError(f"the model must return logits of shape {wanted}, not {described(outputs)}")

    def minus_targets(self, probabilities: Tensor, targets: Tensor, dim: int) -> Tensor:
        """In place. The targets are smoothed for training alone."""
        if smoothing := self.config.get("label_smoothing"):
            return minus_one_hot(
                probabilities.sub_(smoothing / probabilities.shape[dim]), targets, dim, 1 - smoothing
            )
        return minus_one_hot(probabilities, targets, dim)

    def errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return outputs.argmax(-1) - targets

    def metrics(self, split: str, loss: float, count: float, sums: Sequence[float]) -> dict[str, float]:
        [wrong] = sums
        return {
            f"{split}_loss": loss,
            f"{split}_accuracy": (count - wrong) / count,
            f"{split}_error": wrong / count,
        }


class Classification(Choosing):
    classifies = True

    @classmethod
    def classes(cls, targets: Sequence[NDArray[Any]]) -> NDArray[Any]:
        classes = np.unique(np.concatenate(list(map(_labels, targets))))
        if not 2 <= len(classes) <= MOST_CLASSES:
            raise DatasetUnavailable(
                f"a classification has 2 to {MOST_CLASSES:,} classes, and this has {len(classes):,}"
            )
        return classes

    @classmethod
    def encode(cls, split: str, targets: NDArray[Any], classes: NDArray[Any] | None) -> NDArray[Any]:
        assert classes is not None
        labels = _labels(targets)
        numbers = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
        if len(unknown := labels[classes[numbers] != labels]):
            raise DatasetUnavailable(
                f"{split} gave the label {unknown[0]}, which was not among the classes; see `outputs`"
            )
        return numbers

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        from torch.nn import functional

        if self.config["loss"] == "squared":
            return minus_one_hot(outputs.clone(), targets, -1).square().mean(-1).sum()
        return functional.cross_entropy(outputs.T[None], targets[None], reduction="sum")

    def gradient(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.config["loss"] == "squared":
            return minus_one_hot(outputs.clone(), targets, -1).mul_(2 / outputs.shape[1:].numel())
        # With the classes outermost, softmax vectorises over the batch instead of over a handful of classes.
        return self.minus_targets(outputs.mT.softmax(-2), targets, -2).mul_(1 / targets.shape[-1]).mT

    def sums(self, errors: Tensor, targets: Tensor) -> list[Tensor]:
        return [errors.count_nonzero(1)]

    def metrics(self, split: str, loss: float, count: float, sums: Sequence[float]) -> dict[str, float]:
        metrics = super().metrics(split, loss, count, sums)
        if split == "test":
            # The exact mean over test labels that are as noisy as the training ones.
            error, classes = metrics["test_error"], self.shape.outputs
            noise = wrong_label_share(self.config, classes)
            metrics["noisy_test_error"] = error + noise * (1 - error - error / (classes - 1))
        return metrics

    def metric_names(self, splits: Sequence[str]) -> list[str]:
        names = super().metric_names(splits)
        if "test" in splits:
            names.append("noisy_test_error")
        return names


def wrong_label_share(config: Config, classes: int) -> float:
    """Labels are fully random where all but one in `classes` are wrong. More would inform again."""
    return min(float(config.get("label_noise", 0)), 1 - 1 / classes)


def minus_one_hot(values: Tensor, targets: Tensor, dim: int, height: float = 1) -> Tensor:
    """In place."""
    import torch

    places = targets.unsqueeze(dim)
    return values.scatter_add_(
        dim, places, torch.full(places.shape, -height, dtype=values.dtype, device=values.device)
    )


def _labels(targets: NDArray[Any]) -> NDArray[Any]:
    if targets.size != len(targets):
        raise DatasetUnavailable(
            "a classification has one label for each example; use floats for a regression"
        )
    return targets.ravel().astype(str) if targets.dtype == object else targets.ravel()
