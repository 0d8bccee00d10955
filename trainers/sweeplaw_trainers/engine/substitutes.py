"""Other ways to compute some of torch's functions, put in their place while a proven model runs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from sweeplaw_trainers.engine.tape.choosing import USUAL, fastest
from sweeplaw_trainers.engine.tape.products import through_onednn

Function = Callable[..., Tensor]
_LEAST_NUMBERS = 10_000  # Choosing a kernel takes longer than computing with fewer.


class _Substituting(TorchFunctionMode):
    def __init__(self, substitutes: Mapping[Any, Function]) -> None:
        super().__init__()
        self._substitutes = substitutes

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        return function(*args, **kwargs) if kwargs else self._substitutes.get(function, function)(*args)


def for_recording(stacked: bool) -> TorchFunctionMode:
    # vmap's own linear layer multiplies each of its terms by 1.
    return _Substituting({functional.linear: _product_then_sum} if stacked else {})


def for_evaluating() -> TorchFunctionMode:
    """Where no gradient is needed, each call takes the kernel that measures fastest for its shapes."""
    return _Substituting(_FASTEST)


def _product_then_sum(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    outputs = inputs @ weight.t()
    return outputs if bias is None else outputs + bias


def _by_fastest(ways: Mapping[str, Function], *given: Tensor | None) -> Tensor:
    tensors = [each for each in given if each is not None]
    matrices = all(each.dim() > 1 for each in tensors[:2]) and all(each.dim() == 1 for each in tensors[2:])
    large = max(map(torch.numel, tensors)) >= _LEAST_NUMBERS
    if (
        not (matrices and large and all(map(_is_plain, tensors)))
        or torch.is_grad_enabled()
        or torch.is_autocast_enabled("cpu")
    ):
        return ways[USUAL](*given)
    key = (ways[USUAL], *((each.shape, each.stride()) for each in tensors))
    return ways[fastest(key, lambda: {name: partial(way, *given) for name, way in ways.items()})](*given)


def _is_plain(tensor: Tensor) -> bool:
    dense = type(tensor) in (Tensor, torch.nn.Parameter) and tensor.layout is torch.strided
    return dense and tensor.is_cpu and tensor.dtype is torch.float32


def _through_numpy(function: Callable[..., Any], *tensors: Tensor) -> Tensor:
    with np.errstate(all="ignore"):
        return torch.from_numpy(function(*(each.detach().numpy() for each in tensors)))


def _linear_through_numpy(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    outputs = _through_numpy(np.matmul, inputs.flatten(0, -2), weight.T).unflatten(0, inputs.shape[:-1])
    return outputs if bias is None else outputs.add_(bias)


def _argmax(tensor: Tensor, *dims: Any) -> Tensor:
    """NumPy's is vectorised, and torch's is not."""
    if _is_plain(tensor) and tensor.dim() > 1 and dims == (-1,):
        return _through_numpy(partial(np.argmax, axis=-1), tensor).contiguous()
    return tensor.argmax(*dims)


_OTHER_WAYS: dict[Any, dict[str, Function]] = {
    functional.linear: {"numpy": _linear_through_numpy}
    | ({"onednn": through_onednn} if torch.backends.mkldnn.is_available() else {}),
    Tensor.matmul: {"numpy": partial(_through_numpy, partial(np.matmul, order="C"))},
    torch.tanh: {"numpy": partial(_through_numpy, np.tanh)},
}
_FASTEST: dict[Any, Function] = {
    usual: partial(_by_fastest, {USUAL: usual, **ways}) for usual, ways in _OTHER_WAYS.items()
}
_FASTEST[Tensor.argmax] = _argmax
