"""Giving each result the memory of one that is no longer needed, which is likely still in the cache."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from sweeplaw_trainers.engine.tape.recording import Call, memory, tensors_in


def reusing_memory(calls: list[Call]) -> list[Call]:
    last_user = {place: call for call in calls for place in call.reads | call.creates}
    homes: dict[int, Tensor] = {}
    """For the memory of each live result, a tensor in the memory that it uses instead."""
    vacant: dict[object, list[Tensor]] = defaultdict(list)
    relocated = []
    for call in calls:
        spent = {place for place in call.reads if place in homes and last_user[place] is call}
        for result in tensors_in(call.result):
            if (place := memory(result)) not in call.creates or place in homes:
                continue
            if (taken := _overwritable(call, spent)) is not None:
                spent.remove(taken)
                homes[place] = homes[taken]
            else:
                homes[place] = vacant[_size(result)].pop() if vacant[_size(result)] else result
        relocated.append(_relocated_call(call, homes))
        for place in spent | {place for place in call.creates if last_user[place] is call}:
            vacant[_size(homes[place])].append(homes.pop(place))
    return relocated


def _size(tensor: Tensor) -> object:
    return tensor.device, tensor.dtype, tensor.untyped_storage().nbytes()


def _overwritable(call: Call, spent: set[int]) -> int | None:
    """The memory of an operand that an elementwise kernel can write its result over."""
    if torch.Tag.pointwise not in call.op.tags or not isinstance(call.result, Tensor):
        return None
    operands = list(tensors_in(call.args))
    places = list(map(memory, operands))
    for operand, place in zip(operands, places, strict=True):
        # torch takes two views for a partial overlap if any stride differs, even one of size 1.
        if place in spent and places.count(place) == 1 and _view(operand) == _view(call.result):
            return place
    return None


def _view(tensor: Tensor) -> object:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset()


def _relocated_call(call: Call, homes: Mapping[int, Tensor]) -> Call:
    kwargs = {name: _relocated(value, homes) for name, value in call.kwargs.items()}
    return Call(call.op, _relocated(call.args, homes), kwargs, _relocated(call.result, homes))


def _relocated(value: Any, homes: Mapping[int, Tensor]) -> Any:
    if isinstance(value, tuple | list):
        return tuple(_relocated(item, homes) for item in value)
    if isinstance(value, Tensor) and (home := homes.get(memory(value))) is not None:
        if home.dtype != value.dtype:
            home = value.new_empty(0).set_(home.untyped_storage())
        return home.as_strided(value.shape, value.stride(), value.storage_offset())
    return value
