"""The kernels that a function runs, with the tensors they ran on."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

Kernel = Callable[[], object]
Decomposer = Callable[[Any, Sequence[Any]], Callable[[], Any] | None]
"""From an operator and its arguments to a function to record in its place, if there is a better one."""
MASK = torch.ops.aten.bernoulli.p
"""What dropout draws under vmap."""
_UNREPEATABLE = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class NotReplayable(Exception):
    """The function may run other kernels, or on other shapes, the next time."""


def in_turn(kernels: Sequence[Kernel]) -> Kernel:
    def run() -> None:
        for kernel in kernels:
            kernel()

    return kernels[0] if len(kernels) == 1 else run


def is_random(op: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in op.tags


def memory(tensor: Tensor) -> int:
    """What a tensor and all its views have in common."""
    return tensor.untyped_storage()._cdata


def tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


@dataclass(frozen=True, eq=False)
class Call:
    op: Any  # an ATen overload
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    result: Any  # what the kernel returns; None where it works in place

    @cached_property
    def reads(self) -> set[int]:
        return set(map(memory, tensors_in([*self.args, *self.kwargs.values()])))

    @cached_property
    def creates(self) -> set[int]:
        return set(map(memory, tensors_in(self.result))) - self.reads

    @cached_property
    def given(self) -> dict[str, Any]:
        """Its arguments by name."""
        names = (argument.name for argument in self.op._schema.arguments)
        return dict(zip(names, self.args, strict=False), **self.kwargs)

    @cached_property
    def changes(self) -> set[int]:
        written = [
            self.given.get(argument.name)
            for argument in self.op._schema.arguments
            if (argument.alias_info and argument.alias_info.is_write)
            # Batch norm's schema does not admit that it updates its running statistics.
            or argument.name in ("running_mean", "running_var")
        ]
        return set(map(memory, tensors_in(written)))

    @cached_property
    def writes(self) -> set[int]:
        return self.creates | self.changes


def described(value: Any) -> Hashable:
    """All of a call's arguments or results but the tensors' numbers."""
    if isinstance(value, list | tuple):
        return tuple(map(described, value))
    if isinstance(value, Tensor):
        return value.shape, *(
            step for size, step in zip(value.shape, value.stride(), strict=True) if size > 1
        )
    return value


class EagerDispatchMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # The default imports torch's compiler, which takes over a second.


class _Recorder(EagerDispatchMode):
    def __init__(self, runs: int, decomposer: Decomposer) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._runs, self._decomposer = runs, decomposer
        self.calls: list[Call] = []

    def __torch_dispatch__(
        self, op: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if _UNREPEATABLE.intersection(op.tags):
            raise NotReplayable(f"{op} depends on a tensor's values")
        if is_random(op) and not (self._runs == 1 or (self._runs and op is MASK)):
            raise NotReplayable(f"{op} cannot draw each run's numbers from its own generator")
        if function := self._decomposer(op, args):
            with self:
                return function()
        kwargs = kwargs or {}
        # A tensor's shape may be changed in place later, so each call keeps aliases of its own.
        own_args = _aliases(tuple(args))
        result = op(*args, **kwargs)
        if torch.Tag.inplace_view not in op.tags:
            call = Call(op, own_args, kwargs, _aliases(result))
            if call.writes:
                self.calls.append(call if call.creates else Call(op, own_args, kwargs, None))
        return result


def _aliases(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_aliases, value))
    return value.detach() if isinstance(value, Tensor) else value


def record(
    function: Callable[[], None], runs: int = 0, decomposer: Decomposer = lambda *_: None
) -> list[Call]:
    """The calls that write to memory. Views are left out: they stay valid, as no memory is freed."""
    recorder = _Recorder(runs, decomposer)
    with recorder:
        function()
    return recorder.calls
