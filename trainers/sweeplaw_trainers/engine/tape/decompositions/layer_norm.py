"""Layer norm over short rows. torch's own spends most of its time on setting up each row's sums."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_LONGEST_ROW = 128


def forward(
    inputs: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> Callable[[], tuple[Tensor, ...]] | None:
    def by_products() -> tuple[Tensor, ...]:
        rows, averaging = inputs.reshape(-1, shape[0]), torch.full((shape[0], 1), 1 / shape[0])
        mean = rows.mm(averaging)
        centred = rows - mean
        scale = (centred * centred).mm(averaging).add_(eps).rsqrt()
        outputs = centred.mul_(scale)
        outputs = outputs if weight is None else outputs.mul_(weight)
        outputs = outputs if bias is None else outputs.add_(bias)
        return outputs.view(inputs.shape), *(each.view(*inputs.shape[:-1], 1) for each in (mean, scale))

    return by_products if len(shape) == 1 and 0 < shape[0] <= _LONGEST_ROW else None
