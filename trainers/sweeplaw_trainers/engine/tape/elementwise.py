"""Elementwise kernels and sums from NumPy and SciPy: cheaper to call than torch's, or with wider vectors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg.blas import saxpy
from torch import Tensor

from sweeplaw_trainers.engine.tape.recording import Call, Kernel, in_turn

aten = torch.ops.aten
Array = NDArray[np.float32]

_UFUNCS: dict[Any, np.ufunc] = {
    aten.add.Tensor: np.add,
    aten.add_.Tensor: np.add,
    aten.cos.default: np.cos,
    aten.div.Tensor: np.divide,
    aten.exp.default: np.exp,
    aten.mul.Tensor: np.multiply,
    aten.mul_.Tensor: np.multiply,
    aten.sin.default: np.sin,
    aten.sqrt.default: np.sqrt,
    aten.tanh.default: np.tanh,
}


def elementwise_kernels(call: Call) -> dict[str, Callable[[], Kernel]]:
    way: Callable[..., Kernel] | None = None
    if not call.kwargs:
        way = partial(_ufunc, _UFUNCS[call.op]) if call.op in _UFUNCS else _OTHERS.get(call.op)
    elif call.op is aten.add_.Tensor and _lie_alike(*call.args):
        way = partial(_add_scaled, call.kwargs["alpha"])
    target = call.args[0] if call.result is None else call.result
    return {"numpy": lambda: way(*_arrays((target, *call.args)))} if way else {}


def _arrays(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_arrays, value))
    return value.numpy() if isinstance(value, Tensor) else value


def _ufunc(ufunc: np.ufunc, target: Array, *operands: Array | float) -> Kernel:
    return partial(ufunc, *(np.asarray(each, np.float32) for each in operands), target)


def _relu(target: Array, inputs: Array) -> Kernel:
    return partial(np.maximum, inputs, np.zeros((), np.float32), out=target)


def _relu_backward(target: Array, gradient: Array, outputs: Array, threshold: float) -> Kernel:
    active = np.empty_like(outputs, bool)
    return in_turn(
        [
            partial(np.greater, outputs, np.array(threshold, np.float32), active),
            partial(np.multiply, gradient, active, target),
        ]
    )


def _sum(target: Array, terms: Array, dims: tuple[int, ...] | None, keep: bool = False) -> Kernel:
    return partial(np.add.reduce, terms, dims if dims and terms.ndim else None, None, target, keep)


def _join(target: Array, pieces: tuple[Array, ...], dim: int = 0) -> Kernel:
    return partial(np.concatenate, pieces, dim, target)


def _lie_alike(target: Tensor, term: object) -> bool:
    """Whether both are one stretch of memory, in the same order."""
    same = isinstance(term, Tensor) and (target.shape, target.stride()) == (term.shape, term.stride())
    return (
        same and target.permute(sorted(range(target.dim()), key=target.stride, reverse=True)).is_contiguous()
    )


def _add_scaled(alpha: float, target: Array, _: Array, term: Array) -> Kernel:
    return partial(saxpy, term.ravel("K"), target.ravel("K"), target.size, alpha)


_OTHERS: dict[Any, Callable[..., Kernel]] = {
    aten.cat.default: _join,
    aten.relu.default: _relu,
    aten.sum.dim_IntList: _sum,
    aten.threshold_backward.default: _relu_backward,
}
