"""Muon, as `torch.optim.Muon` defines it with `adjust_lr_fn="match_rms_adamw"`, but in float32."""

import math
from typing import TYPE_CHECKING

from sweeplaw_trainers.contract.registry import update_rule
from sweeplaw_trainers.optim.arithmetic import Decay, Epsilon, Memory, Rate, add_scaled

if TYPE_CHECKING:
    from torch import Tensor

_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.775, 2.0315), 5


@update_rule("muon", slots=1, decoupled=True, others_take="adamw")
def muon(
    weight: "Tensor",
    gradient: "Tensor",
    mean: "Tensor",
    lr: Rate = 0.001,
    momentum: Memory = 0.95,
    weight_decay: Decay = 0.1,
    beta1: Memory = 0.9,
    beta2: Memory = 0.999,
    eps: Epsilon = 1e-8,
) -> None:
    """Muon for hidden matrices, and AdamW for the rest, at one learning rate."""
    mean.lerp_(gradient, 1 - momentum)
    matrices = gradient.lerp(mean, momentum).flatten(2)
    # The factor gives a step the size of AdamW's.
    step = _orthogonalised(matrices) * (0.2 * math.sqrt(max(matrices.shape[1:])))
    add_scaled(weight, step.reshape(weight.shape), lr, sign=-1)


def _orthogonalised(matrices: "Tensor") -> "Tensor":
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices / matrices.square().sum((1, 2), keepdim=True).sqrt().clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = a * matrices + (b * gram + c * (gram @ gram)) @ matrices
    return matrices
