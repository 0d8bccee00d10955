"""A class for each token of an example, as in language modelling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sweeplaw_trainers.contract.data import IGNORED, DatasetUnavailable
from sweeplaw_trainers.tasks.classification import Choosing

if TYPE_CHECKING:
    from torch import Tensor

_LARGEST_LOG = 700
_LARGEST_VOCABULARY = 10**7


class Tokens(Choosing):
    metric_kinds = (*Choosing.metric_kinds, "perplexity")
    reads_tokens = True
    ignored = IGNORED

    @classmethod
    def classes(cls, targets: Sequence[NDArray[Any]]) -> NDArray[Any]:
        if any(
            each.dtype.kind not in "biu" or each.ndim < 2 or each.max() >= _LARGEST_VOCABULARY
            for each in targets
        ):
            raise DatasetUnavailable(
                f"each example's targets must be a row of integers below {_LARGEST_VOCABULARY:,}"
            )
        return np.arange(1 + max(int(each.max()) for each in targets))

    @classmethod
    def encode(cls, split: str, targets: NDArray[Any], classes: NDArray[Any] | None) -> NDArray[Any]:
        assert classes is not None
        tokens = targets.astype(np.int64)
        if len(odd := tokens[(tokens != IGNORED) & ((tokens < 0) | (tokens >= len(classes)))]):
            raise DatasetUnavailable(
                f"{split} has the target {odd[0]}, outside a vocabulary of {len(classes):,}; "
                f"a target to leave out is {IGNORED}"
            )
        return tokens

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        from torch.nn import functional

        return functional.cross_entropy(
            outputs.flatten(0, -2), targets.flatten(), ignore_index=self.ignored, reduction="sum"
        )

    def count(self, targets: Tensor) -> Tensor:
        return (targets != self.ignored).sum()

    def gradient(self, outputs: Tensor, targets: Tensor) -> Tensor:
        counted = (targets != self.ignored).to(outputs.dtype)
        weights = counted / counted.sum(list(range(1, targets.dim())), keepdim=True).clamp(min=1)
        return self.minus_targets(outputs.softmax(-1), targets.clamp(min=0), -1).mul_(weights.unsqueeze(-1))

    def errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return ((outputs.argmax(-1) != targets) & (targets != self.ignored)).flatten(1).sum(1)

    def sums(self, errors: Tensor, targets: Tensor) -> list[Tensor]:
        return [errors.sum(1)]

    def metrics(self, split: str, loss: float, count: float, sums: Sequence[float]) -> dict[str, float]:
        perplexity = math.exp(min(loss, _LARGEST_LOG))
        return super().metrics(split, loss, count, sums) | {f"{split}_perplexity": perplexity}
