"""Rules that scale each weight's step, as `torch.optim` defines them and with its defaults."""

from typing import TYPE_CHECKING, Any

from sweeplaw_trainers.contract.registry import update_rule
from sweeplaw_trainers.optim.arithmetic import (
    Decay,
    Epsilon,
    Memory,
    Rate,
    add_scaled,
    average_squares,
    decayed,
)

if TYPE_CHECKING:
    from torch import Tensor


@update_rule("adagrad", slots=1)
def adagrad(
    weight: "Tensor",
    gradient: "Tensor",
    squares: "Tensor",
    lr: Rate = 0.01,
    eps: Epsilon = 1e-10,
    weight_decay: Decay = 0.0,
) -> None:
    """AdaGrad."""
    gradient = decayed(gradient, weight, weight_decay)
    squares.addcmul_(gradient, gradient)
    add_scaled(weight, gradient / squares.sqrt().add_(eps), lr, sign=-1)


@update_rule("adadelta", slots=2)
def adadelta(
    weight: "Tensor",
    gradient: "Tensor",
    squares: "Tensor",
    step_squares: "Tensor",
    lr: Rate = 1.0,
    rho: Memory = 0.9,
    eps: Epsilon = 1e-6,
    weight_decay: Decay = 0.0,
) -> None:
    """AdaDelta."""
    gradient = decayed(gradient, weight, weight_decay)
    average_squares(squares, gradient, rho)
    step = ((step_squares + eps) / (squares + eps)).sqrt_().mul_(gradient)
    average_squares(step_squares, step, rho)
    add_scaled(weight, step, lr, sign=-1)


@update_rule("rmsprop", slots=1)
def rmsprop(
    weight: "Tensor",
    gradient: "Tensor",
    squares: "Tensor",
    lr: Rate = 0.01,
    alpha: Memory = 0.99,
    eps: Epsilon = 1e-8,
    weight_decay: Decay = 0.0,
) -> None:
    """RMSProp."""
    gradient = decayed(gradient, weight, weight_decay)
    average_squares(squares, gradient, alpha)
    add_scaled(weight, gradient / squares.sqrt().add_(eps), lr, sign=-1)


def _bias_corrected(count: Any, lr: Any, beta1: float, beta2: float, eps: float, **_: Any) -> dict[str, Any]:
    """Folded into lr and eps, so that the corrections cost no pass over the weights."""
    root = (1 - beta2**count) ** 0.5
    return {"lr": lr * root / (1 - beta1**count), "eps": eps * root}


@update_rule("adam", slots=2, by_step=_bias_corrected)
def adam(
    weight: "Tensor",
    gradient: "Tensor",
    mean: "Tensor",
    squares: "Tensor",
    lr: Rate = 0.001,
    beta1: Memory = 0.9,
    beta2: Memory = 0.999,
    eps: Epsilon = 1e-8,
    weight_decay: Decay = 0.0,
) -> None:
    """Adam."""
    gradient = decayed(gradient, weight, weight_decay)
    mean.lerp_(gradient, 1 - beta1)
    average_squares(squares, gradient, beta2)
    add_scaled(weight, mean / squares.sqrt().add_(eps), lr, sign=-1)


@update_rule("adamw", slots=2, by_step=_bias_corrected, decoupled=True)
def adamw(
    weight: "Tensor",
    gradient: "Tensor",
    mean: "Tensor",
    squares: "Tensor",
    lr: Rate = 0.001,
    beta1: Memory = 0.9,
    beta2: Memory = 0.999,
    eps: Epsilon = 1e-8,
    weight_decay: Decay = 0.01,
) -> None:
    """Adam with decoupled weight decay."""
    adam(weight, gradient, mean, squares, lr, beta1, beta2, eps, weight_decay)
