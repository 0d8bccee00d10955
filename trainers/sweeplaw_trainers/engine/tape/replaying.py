"""Recorded calls as the cheapest Python callables that write to the same memory."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Generator, Tensor

from sweeplaw_trainers.engine.tape.choosing import fastest_kernel
from sweeplaw_trainers.engine.tape.recording import MASK, Call, Kernel, in_turn

aten = torch.ops.aten

# torch's own bindings cost about half as much to call as `torch.ops`. These take the same arguments.
_BINDINGS: dict[Any, Callable[..., object]] = {
    aten.add.out: torch.add,
    aten.add_.Tensor: Tensor.add_,
    aten.addcmul_.default: Tensor.addcmul_,
    aten.baddbmm_.default: Tensor.baddbmm_,
    aten.bmm.out: torch.bmm,
    aten.cat.out: torch.cat,
    aten.copy_.default: Tensor.copy_,
    aten.div.out: torch.div,
    aten.lerp_.Scalar: Tensor.lerp_,
    aten.sqrt.out: torch.sqrt,
    aten.index_select.out: torch.index_select,
    aten.mul.out: torch.mul,
    aten.mul_.Tensor: Tensor.mul_,
    aten.relu.out: partial(torch.clamp_min, min=0),
    aten.scatter_add_.default: Tensor.scatter_add_,
    aten.sum.IntList_out: torch.sum,
    aten._softmax.out: torch._softmax,
}


_UNFILLED = {aten.empty.memory_format, aten.empty_like.default, aten.new_empty.default}
# Their own `out` variants fill a new tensor, and then copy that.
_ZEROS = {aten.new_zeros.default, aten.zeros.default, aten.zeros_like.default}


@torch.inference_mode()
def replayer(calls: Sequence[Call], generators: Sequence[Generator]) -> Kernel:
    kernels: list[Kernel] = []
    for call in calls:
        if call.op is MASK and generators[1:]:
            masks = zip(call.result, generators, strict=True)
            kernels += [
                partial(mask.bernoulli_, call.args[1], generator=generator) for mask, generator in masks
            ]
        elif call.op not in _UNFILLED:
            kernels.append(fastest_kernel(call, _kernel(call)))
    return in_turn(kernels)


def _kernel(call: Call) -> Kernel:
    args = _with_scalar_as_tensor(call)
    if call.result is None:
        return partial(_BINDINGS.get(call.op, call.op), *args, **call.kwargs)
    if call.op in _ZEROS:
        return call.result.zero_
    if call.op is aten.slice_backward.default:
        gradient, _, *where = args
        return in_turn([call.result.zero_, partial(aten.slice.Tensor(call.result, *where).copy_, gradient)])
    if call.op is aten.clone.default:
        return partial(call.result.copy_, *args)
    # A loss that is reduced to one number first fills its target with every term.
    is_a_loss = call.op.overloadpacket.__name__.endswith("_loss")
    if isinstance(call.result, Tensor) and not is_a_loss and (found := _out_variant(call.op)):
        op, out_name = found
        return partial(_BINDINGS.get(op, op), *args, **call.kwargs, **{out_name: call.result})
    return partial(_compute_and_copy, call)


def _with_scalar_as_tensor(call: Call) -> tuple[Any, ...]:
    """torch would otherwise wrap a factor in a new tensor, and convert that, on every call."""
    if call.op in (aten.mul_.Tensor, aten.add_.Tensor) and isinstance(call.args[1], float):
        target, factor = call.args
        if target.dtype == torch.float32:
            return target, target.new_tensor(factor)
    return call.args


@cache
def _out_variant(op: Any) -> tuple[Any, str] | None:
    """The overload that takes the same arguments and one more to write to, with that one's name."""
    wanted = [(argument.name, argument.type) for argument in op._schema.arguments]
    for name in op.overloadpacket.overloads():
        overload = getattr(op.overloadpacket, name)
        declared = overload._schema.arguments
        if declared and declared[-1].is_out and [(each.name, each.type) for each in declared[:-1]] == wanted:
            return overload, declared[-1].name
    return None


def _compute_and_copy(call: Call) -> None:
    fresh = call.op(*call.args, **call.kwargs)
    pairs = [(call.result, fresh)] if isinstance(fresh, Tensor) else zip(call.result, fresh, strict=True)
    for kept, value in pairs:
        if isinstance(kept, Tensor):
            kept.copy_(value)
