"""What a model must be like for its tensors to be moved, stacked and swapped unnoticed."""

from collections import Counter

import torch
from torch import Tensor, nn
from torch.nn.modules import module as every_module

from sweeplaw_trainers.engine.member import Member
from sweeplaw_trainers.state import State

_BUFFER_TYPES = (torch.float32, torch.int64, torch.bool)


def unprovable(member: Member, own: State) -> str | None:
    """Why no step of it need be watched. `own` is the state of its module."""
    if own.unreadable:
        return f"it holds a {own.unreadable}, which does not show what it holds"
    if any(
        table for name, table in vars(every_module).items() if name.startswith("_global_") and "hooks" in name
    ):
        return "a hook is set on all modules"
    for name, part in member.module.named_modules():
        if any(
            (part._forward_hooks, part._forward_pre_hooks, part._backward_hooks, part._backward_pre_hooks)
        ):
            return f"{name or 'it'} has a hook"
    for name, tensor in member.module_tensors.items():
        if flaw := _flaw(tensor, name in member.parameters):
            return f"{name} {flaw}"
    return _held_elsewhere(member, own)


def fingerprint(member: Member, own: State) -> str:
    """Equal for models that differ only in the values of their parameters and buffers."""
    layouts = [(each.shape, each.dtype, each.requires_grad) for each in member.module_tensors.values()]
    varying = {own.places.get(id(each), -1) for each in member.module_tensors.values()}
    groups = [(group.names, group.config["optimizer"]) for group in member.groups]
    return own.digest(atoms=True, ignored=varying) + str([layouts, groups])


def _flaw(tensor: Tensor, is_parameter: bool) -> str | None:
    if type(tensor) not in (Tensor, nn.Parameter) or tensor.layout is not torch.strided or not tensor.numel():
        return "is no ordinary dense tensor"
    if tensor.dtype not in ((torch.float32,) if is_parameter else _BUFFER_TYPES):
        return f"is of type {tensor.dtype}"
    if tensor._backward_hooks or tensor._post_accumulate_grad_hooks:
        return "has a gradient hook"
    return "is a buffer that needs a gradient" if tensor.requires_grad and not is_parameter else None


def _held_elsewhere(member: Member, own: State) -> str | None:
    """The fast path swaps the tensors in modules' own tables, and nowhere else."""
    names = {id(tensor): name for name, tensor in member.module_tensors.items()}
    tables = {id(table) for part in member.module.modules() for table in (part._parameters, part._buffers)}
    sharers = Counter(each.address for each in own.readings)
    for each in own.readings:
        if id(each.value) in names:
            if sharers[each.address] > 1:
                return f"{names[id(each.value)]} shares its memory with another tensor"
        elif isinstance(each.value, Tensor) and each.value.requires_grad:
            return "it holds a tensor that needs a gradient and is no parameter"
        if id(each.value) not in tables and (held := names.keys() & map(id, each.children)):
            return f"{names[held.pop()]} is also held outside its module"
    shared = next((name for key, name in names.items() if key not in own.places), None)
    return f"{shared} is shared with other runs" if shared else None
