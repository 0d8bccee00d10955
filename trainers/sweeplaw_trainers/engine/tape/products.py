"""Other ways to multiply stacks of matrices on a CPU.

MKL, torch's usual library, leaves AVX-512 unused on some chips where OpenBLAS and oneDNN do not.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg.blas import sgemm
from torch import Tensor

from sweeplaw_trainers.engine.tape.recording import Call, Kernel, in_turn

aten = torch.ops.aten

# Below these counts of multiply-adds for one matrix, the extra calls cost more than they can save.
_LEAST_TO_TRANSPOSE = 30_000
_LEAST_FOR_ONEDNN = 1_000_000
_LARGEST_UNPACKED = 1_000_000
"""Up to this count OpenBLAS multiplies the matrices where they lie, which is faster than copying them."""
_THINNEST_PIECE = 8
_MOST_MATRICES = 128
_NARROW = 16


def product_kernels(call: Call) -> dict[str, Callable[[], Kernel]]:
    if call.op is aten.bmm.default:
        (left, right), target, scales = call.args, call.result, {"beta": 0, "alpha": 1}
    elif call.op is aten.baddbmm_.default:
        (target, left, right), scales = call.args, {"beta": 1, "alpha": 1, **call.kwargs}
    else:
        return {}
    if target.stride(2) != 1:
        left, right, target = right.mT, left.mT, target.mT
    (count, rows, depth), columns = left.shape, right.shape[2]
    multiply_adds = rows * depth * columns
    kernels: dict[str, Callable[[], Kernel]] = {}
    if call.op is aten.bmm.default:
        kernels["numpy"] = lambda: partial(np.matmul, left.numpy(), right.numpy(), target.numpy())
        if columns < _NARROW and multiply_adds >= _LEAST_TO_TRANSPOSE:
            kernels["transposed"] = partial(_transposed, left, right, target)
    if multiply_adds >= _LEAST_FOR_ONEDNN and torch.backends.mkldnn.is_available():
        kernels["onednn"] = partial(_onednn_kernel, left, right, target, **scales)
    # SciPy would write to a copy of any other target.
    if count <= _MOST_MATRICES and target[0].is_contiguous():
        pieces = -(-multiply_adds // (0.95 * _LARGEST_UNPACKED))
        cuts = {
            "whole": (rows, depth),
            "by rows": (-(-rows // pieces), depth),
            "by depth": (rows, -(-depth // pieces)),
        }
        for name, sizes in cuts.items():
            if name == "whole" or (pieces > 1 and min(sizes) >= _THINNEST_PIECE):
                kernels[name] = partial(_openblas_kernel, left, right, target, *map(int, sizes), **scales)
    return kernels


def _transposed(left: Tensor, right: Tensor, target: Tensor) -> Kernel:
    """A result with few columns, such as logits, fills vector registers better on its side."""
    on_its_side = target.new_empty(target.mT.shape)
    return in_turn(
        [partial(torch.bmm, right.mT, left.mT, out=on_its_side), partial(target.copy_, on_its_side.mT)]
    )


def through_onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear layer."""
    # oneDNN ignores a bias's stride.
    bias = None if bias is None else bias.expand(len(weight)).contiguous()
    return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, "none", [], "")


def _onednn_kernel(left: Tensor, right: Tensor, target: Tensor, beta: float, alpha: float) -> Kernel:
    matrices = list(zip(left, right.mT, target, strict=True))

    def kernel() -> None:
        for inputs, weight, own_target in matrices:
            result = through_onednn(inputs, weight)
            if alpha != 1:
                result.mul_(alpha)
            if beta:
                torch.add(result, own_target, alpha=beta, out=own_target)
            else:
                own_target.copy_(result)

    return kernel


def _openblas_kernel(
    left: Tensor, right: Tensor, target: Tensor, rows: int, depth: int, beta: float, alpha: float
) -> Kernel:
    """In pieces of so many rows and such a depth. Fortran sees matrices transposed, so the factors swap."""
    kernels: list[Kernel] = []
    for first, second, result in zip(left.numpy(), right.numpy(), target.numpy(), strict=True):
        for top, start in product(range(0, len(first), rows), range(0, len(second), depth)):
            a, turn_a = _for_fortran(second[start : start + depth])
            b, turn_b = _for_fortran(first[top : top + rows, start : start + depth])
            kept = 1 if start else beta
            kernels.append(
                partial(sgemm, alpha, a, b, kept, result[top : top + rows].T, turn_a, turn_b, True)
            )
    return in_turn(kernels)


def _for_fortran(matrix: NDArray[Any]) -> tuple[NDArray[Any], bool]:
    """The matrix's transpose, or itself and a request to transpose it: whichever lies by columns."""
    return (matrix.T, False) if matrix.strides[1] == matrix.itemsize else (matrix, True)
