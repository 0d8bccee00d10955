"""A row of numbers for each example, by the squared error."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sweeplaw_trainers.tasks.base import Task

if TYPE_CHECKING:
    from torch import Tensor


class Regression(Task):
    metric_kinds = ("loss", "r2")

    def check(self, outputs: Any, targets: Tensor) -> None:
        """A model with one target may leave that dimension out."""
        shape = getattr(outputs, "shape", ())
        if shape[:1] != targets.shape[:1] or outputs.numel() != targets.numel():
            super().check(outputs, targets)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs.reshape(targets.shape) - targets).square().mean(-1).sum()

    def gradient(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs - targets.view(outputs.shape)).mul_(2 / targets.shape[1:].numel())

    def sums(self, errors: Tensor, targets: Tensor) -> list[Tensor]:
        return [targets.var(0, correction=0).mean()]

    def metrics(self, split: str, loss: float, count: float, sums: Sequence[float]) -> dict[str, float]:
        [variance] = sums
        return {f"{split}_loss": loss, f"{split}_r2": 1 - loss / variance if variance else 0.0}
