"""Stochastic gradient descent, as `torch.optim.SGD` defines it."""

from typing import TYPE_CHECKING

from sweeplaw_trainers.contract.registry import update_rule
from sweeplaw_trainers.optim.arithmetic import Decay, Memory, Rate, add_scaled, decayed

if TYPE_CHECKING:
    from torch import Tensor


@update_rule("sgd", slots=1)
def sgd(
    weight: "Tensor",
    gradient: "Tensor",
    velocity: "Tensor",
    lr: Rate = 0.01,
    momentum: Memory = 0.0,
    weight_decay: Decay = 0.0,
) -> None:
    """Stochastic gradient descent, with momentum if it is given."""
    velocity.mul_(momentum).add_(gradient)
    add_scaled(velocity, weight, weight_decay)
    add_scaled(weight, velocity, lr, sign=-1)


@update_rule("nesterov", slots=1)
def nesterov(
    weight: "Tensor",
    gradient: "Tensor",
    velocity: "Tensor",
    lr: Rate = 0.01,
    momentum: Memory = 0.9,
    weight_decay: Decay = 0.0,
) -> None:
    """Stochastic gradient descent with Nesterov's momentum."""
    gradient = decayed(gradient, weight, weight_decay)
    velocity.mul_(momentum).add_(gradient)
    add_scaled(weight, gradient, lr, sign=-1)
    add_scaled(weight, velocity, lr * momentum, sign=-1)
