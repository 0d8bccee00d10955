"""A model as a chain of weight matrices, which is what the norm-based measures are defined on."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from sweeplaw_trainers.measures import Undefined

LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
_SMALL, _SMALLER = 1e-30, 1e-60


@dataclass
class Link:
    layer: Any
    norm: Any = None

    @property
    def weight(self) -> Tensor:
        """With the batch norm that follows folded in."""
        weight = self.layer.weight.detach().double()
        if self.norm is None:
            return weight
        scale = (1 if self.norm.weight is None else self.norm.weight.detach()) / (
            self.norm.running_var + self.norm.eps
        ).sqrt()
        return weight * scale.double().view(-1, *[1] * (weight.dim() - 1))


def chain_of(module: nn.Module, inputs: Tensor) -> list[Link]:
    """Each layer's output is cut from the graph, so that what reaches the next layer shows where it
    came from.
    """
    links: list[Link] = []
    latest: Tensor | None = None
    last = inputs.clone().requires_grad_() if inputs.is_floating_point() else inputs

    def follow(part: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
        nonlocal last, latest
        _require_only(arguments[0], last)
        if isinstance(part, LAYERS):
            links.append(Link(part))
        elif (
            isinstance(part, _NORMS)
            and arguments[0] is latest
            and part.running_var is not None
            and not links[-1].norm
        ):
            links[-1].norm = part
        else:
            raise Undefined(
                f"its {type(part).__name__} is no linear layer, convolution, or batch norm right after one"
            )
        last = output.detach().requires_grad_()
        return (latest := last.clone())

    parts = [each for each in module.modules() if isinstance(each, _NORMS) or _has_own_weights(each)]
    hooks = [part.register_forward_hook(follow) for part in parts]
    try:
        with torch.enable_grad():
            _require_only(module(last.clone()), last)
    finally:
        for hook in hooks:
            hook.remove()
    if len({id(link.layer) for link in links}) < len(links) or not links:
        raise Undefined("it uses a layer twice, or has none")
    return links


def _has_own_weights(module: nn.Module) -> bool:
    return next(module.parameters(recurse=False), None) is not None


def _require_only(tensor: Tensor, source: Tensor) -> None:
    waiting, seen = [tensor.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [each for each, _ in node.next_functions]
            if getattr(node, "variable", source) is not source:
                raise Undefined(
                    "it is no plain chain of layers: it has a skip connection, a branch or other weights"
                )


def log_path_sum(module: nn.Module, inputs: Tensor, term: Callable[[Tensor], Tensor]) -> float:
    """The log of the sum over paths of the product of their weights' terms."""
    first, second = (_log_path_sum(module, inputs, term, size) for size in (_SMALL, _SMALLER))
    if not math.isclose(first, second, abs_tol=1e-6):
        raise Undefined(
            "it has paths only if its activations pass small positive values on, as ReLU and tanh do"
        )
    return first


@torch.no_grad()
def _log_path_sum(module: nn.Module, inputs: Tensor, term: Callable[[Tensor], Tensor], size: float) -> float:
    """One pass of ones.

    Each layer's output is scaled back to `size`, where tanh is linear and nothing overflows.
    """
    module, log_sum = copy.deepcopy(module).double(), 0.0

    def rescale(_: nn.Module, __: object, output: Tensor) -> Tensor:
        nonlocal log_sum
        largest = output.max().clamp_min(1e-300)
        log_sum += math.log(largest / size)
        return output * (size / largest)

    for link in chain_of(module, inputs.double()):
        link.layer.weight, link.layer.bias = nn.Parameter(term(link.weight)), None
        link.layer.register_forward_hook(rescale)
        if link.norm:
            link.norm.register_forward_hook(lambda _, arguments, __: arguments[0])
    outputs = module(torch.full_like(inputs[:1], size, dtype=torch.float64))
    return log_sum + float((outputs.sum() / size).log())
