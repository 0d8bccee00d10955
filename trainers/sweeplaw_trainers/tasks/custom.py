"""Targets that are left as they are, for a model that brings its own loss."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from sweeplaw_trainers.contract.data import DatasetUnavailable
from sweeplaw_trainers.tasks.base import Task

if TYPE_CHECKING:
    from torch import Tensor


class Custom(Task):
    has_a_loss = False

    @classmethod
    def encode(cls, split: str, targets: NDArray[Any], classes: NDArray[Any] | None) -> NDArray[Any]:
        if targets.dtype.kind not in "biuf":
            raise DatasetUnavailable(f"the targets of {split} must be numbers")
        return targets

    def check(self, outputs: Any, targets: Tensor) -> None:
        raise ValueError("the model must return its own loss, or be given one")

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        raise ValueError("a custom task has no loss")
