"""Operators that torch's CPU kernels are slow at for some shapes, written as other operators.

Each of `_FINDERS` takes an operator's arguments, and returns a function without any that gives the same
results, or None where it does not apply. Whether that is faster is for its caller to measure.

The functions run below autograd, where torch no longer breaks up `@`, or a `reshape` that copies.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from sweeplaw_trainers.engine.tape.decompositions import batch_norm, convolution, layer_norm
from sweeplaw_trainers.engine.tape.recording import tensors_in

aten = torch.ops.aten

_FINDERS: dict[Any, Callable[..., Callable[[], Any] | None]] = {
    aten.convolution.default: convolution.forward,
    aten.convolution_backward.default: convolution.backward,
    aten.native_batch_norm.default: batch_norm.forward,
    aten.native_batch_norm_backward.default: batch_norm.backward,
    aten.native_layer_norm.default: layer_norm.forward,
}


def decomposition(op: Any, args: Sequence[Any]) -> Callable[[], Any] | None:
    if op in _FINDERS and all(each.is_cpu and each.dtype is torch.float32 for each in tensors_in(args)):
        return _FINDERS[op](*args)
    return None
