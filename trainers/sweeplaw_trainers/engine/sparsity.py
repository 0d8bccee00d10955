"""A KL penalty that pulls each hidden unit's mean activation toward a target rate."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from sweeplaw_trainers.contract.runs import Config

_MARGIN = 1e-6
# How active a unit is, from 0 to 1. A ReLU has no top, so it is squashed.
_RATES: dict[type[nn.Module], Callable[[Tensor], Tensor]] = {
    nn.Sigmoid: lambda activations: activations,
    nn.Tanh: lambda activations: (activations + 1) / 2,
    nn.ReLU: torch.tanh,
}


def with_penalty(module: nn.Module, forward: Callable[[], Tensor], config: Config) -> tuple[Tensor, ...]:
    """The outputs of `forward`, which calls the module, and then the penalty if there is one."""
    if not (weight := float(config["sparsity_weight"])):
        return (forward(),)
    target, terms = float(config["sparsity_target"]), []
    entropy = -target * math.log(target) - (1 - target) * math.log1p(-target)

    def note(unit: nn.Module, _: object, activations: Tensor) -> None:
        rates = _RATES[type(unit)](activations)
        # A convolution's unit is a channel.
        rates = rates.mean((0, 2, 3)) if rates.dim() == 4 else rates.flatten(0, -2).mean(0)
        rates = rates * (1 - 2 * _MARGIN) + _MARGIN
        terms.append((-target * rates.log() - (1 - target) * (1 - rates).log() - entropy).sum())

    hooks = [each.register_forward_hook(note) for each in module.modules() if type(each) in _RATES]
    try:
        outputs = forward()
    finally:
        for hook in hooks:
            hook.remove()
    if not terms:
        raise ValueError("sparsity_weight needs a model with nn.ReLU, nn.Tanh or nn.Sigmoid modules")
    return outputs, weight * torch.stack(terms).sum()
