"""Rewrites that leave a tape's effect the same, whichever model and optimiser it came from."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from sweeplaw_trainers.engine.tape.recording import Call, is_random, memory
from sweeplaw_trainers.engine.tape.recycling import reusing_memory

aten = torch.ops.aten


def rewrite(calls: list[Call], inputs: Sequence[Tensor]) -> list[Call]:
    return streamlined(_without_constants(_without_unused(calls), inputs))


def streamlined(calls: list[Call]) -> list[Call]:
    calls = [each for call in calls for each in _as_stacked_product(call)]
    return reusing_memory(_with_products_folded(calls))


def _as_stacked_product(call: Call) -> list[Call]:
    """One run's products as stacks of one, so that the rules for stacks serve them too."""
    if call.op not in (aten.mm.default, aten.addmm.default) or call.kwargs:
        return [call]
    *biases, left, right = call.args
    product = Call(aten.bmm.default, (left[None], right[None]), {}, call.result[None])
    return [product, *(Call(aten.add_.Tensor, (call.result, bias), {}, None) for bias in biases)]


def _created(calls: Iterable[Call]) -> set[int]:
    return {place for call in calls for place in call.creates}


def _without_unused(calls: list[Call]) -> list[Call]:
    unneeded = _created(calls)
    kept = []
    for call in reversed(calls):
        # Even an unused draw moves its generator on.
        if not call.writes <= unneeded or is_random(call.op):
            kept.append(call)
            unneeded -= call.reads
    return kept[::-1]


def _without_constants(calls: list[Call], inputs: Sequence[Tensor]) -> list[Call]:
    """Drop the calls whose results, still in memory from the recording, can never differ."""
    varying = set(map(memory, inputs)).union(*(call.changes for call in calls))
    kept = []
    for call in calls:
        if (call.reads | call.writes) & varying or is_random(call.op):
            kept.append(call)
            varying |= call.writes
    return kept


class _Index:
    """Where each piece of memory is read and changed, so that a deep network's tape takes linear time."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self.readers: dict[int, list[int]] = defaultdict(list)
        self._changers: dict[int, list[int]] = defaultdict(list)
        for at, call in enumerate(calls):
            for place in call.reads:
                self.readers[place].append(at)
            for place in call.changes:
                self._changers[place].append(at)

    def changed_between(self, places: Iterable[int], after: int, until: int) -> bool:
        return any(after < at <= until for place in places for at in self._changers[place])


def _with_products_folded(calls: list[Call]) -> list[Call]:
    """Turn `target.mul_(β).add_(a @ b)` into one matrix kernel, so that a @ b never reaches memory."""
    index, kept = _Index(calls), dict(enumerate(calls))
    for start, product in enumerate(calls):
        users = index.readers[memory(product.result)] if product.op is aten.bmm.default else ()
        if len(users) != 1 or (factors := _factors_added(product, calls[end := users[0]])) is None:
            continue
        target = calls[end].args[0]
        if memory(target) in product.reads or index.changed_between(product.reads, start, end - 1):
            continue
        scales = {"alpha": calls[end].kwargs.get("alpha", 1), "beta": 1}
        if _only_scales(calls[end - 1], target):
            scales["beta"] = kept.pop(end - 1).args[1]
        kept[end] = Call(aten.baddbmm_.default, (target, *factors), scales, None)
        del kept[start]
    return list(kept.values())


def _factors_added(product: Call, user: Call) -> tuple[Tensor, Tensor] | None:
    """The two matrices whose product `user` adds to a tensor, if that is what it does."""
    if user.op is not aten.add_.Tensor or user.changes & product.creates:
        return None
    target, term = user.args
    left, right = product.args
    if target.shape != term.shape or target.dtype != term.dtype:
        return None
    if _same_view(term, product.result):
        return left, right
    return (right.mT, left.mT) if _same_view(term, product.result.mT) else None


def _only_scales(call: Call, target: Tensor) -> bool:
    return (
        call.op is aten.mul_.Tensor and _same_view(call.args[0], target) and isinstance(call.args[1], float)
    )


def _same_view(first: Tensor, second: Tensor) -> bool:
    same_start = memory(first) == memory(second) and first.storage_offset() == second.storage_offset()
    return bool(same_start) and _layout(first) == _layout(second)


def _layout(tensor: Tensor) -> tuple[object, ...]:
    strides = [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]
    return tensor.dtype, tensor.shape, strides
