"""Watching a step at three levels: Python's calls, torch's functions and ATen's operators."""

import gc
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from types import CodeType, FrameType, ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from sweeplaw_trainers.engine.member import Member
from sweeplaw_trainers.engine.proof.calls import is_pure, is_watched, name_of
from sweeplaw_trainers.engine.proof.operators import untested
from sweeplaw_trainers.engine.tape.recording import Call, EagerDispatchMode, is_random, memory, tensors_in
from sweeplaw_trainers.state import State

_SAME_FOR_EVERY_BATCH = {
    *("__len__", "dim", "ndim", "ndimension", "nelement", "numel", "shape", "size"),
    *("device", "dtype", "is_complex", "is_cpu", "is_cuda", "is_floating_point", "is_nested"),
    *("__setitem__", "_assert", "_set_grad_enabled", "backward"),
}
"""The functions that may give something other than tensors."""
_NUMBER_TYPES = {torch.float32, torch.int64, torch.int32, torch.uint8, torch.bool}
_FREE_TOOLS = (3, 4)
_IMPORT = sys.modules["importlib._bootstrap"]._find_and_load.__code__


class Watch:
    """Enter it around each pass of one plain step. It changes nothing that the step does."""

    def __init__(self, member: Member, own: State) -> None:
        self.objection: str | None = None
        self.operators: set[str] = set()
        self._thread = threading.get_ident()
        self._dtypes = _NUMBER_TYPES | (
            {torch.bfloat16} if member.run.config.get("precision") == "bf16" else set()
        )
        self._device = member.state[0].device.type
        self._weights = set(map(memory, member.parameters.values()))
        self._writable = set(map(memory, member.module_tensors.values())) - self._weights
        self._results: list[Any] = []  # Kept, so that no other tensor takes their memory.
        self._registered = set(map(id, member.module_tensors.values()))
        self._states = [State(own.roots, own.apart)]
        self._bindings: list[tuple[Mapping[str, object], str, object]] = []
        self._imports = 0
        """How many are under way. What an import runs is run once, and is no part of the step."""
        self._seen: set[CodeType] = set()

    def __enter__(self) -> None:
        with ExitStack() as stack:
            for level in (_Functions(self), _Operators(self), self._python()):
                stack.enter_context(level)
            self._levels = stack.pop_all()

    def __exit__(self, *_: object) -> None:
        self._levels.close()

    def verdict(self) -> str | None:
        """After the step: why it proves nothing, if so."""
        for state in self._states:
            if state.unreadable:
                self._refuse(f"it uses a {state.unreadable}, which does not show what it holds")
            for place in state.changes():
                before = state.readings[place]
                if id(before.value) not in self._registered or not _only_values_differ(before):
                    self._refuse("it keeps state in Python")
        if any(namespace.get(name, self) is not value for namespace, name, value in self._bindings):
            self._refuse("it keeps state in Python")
        return self.objection

    def _refuse(self, reason: str) -> None:
        self.objection = self.objection or reason

    def note_function(self, function: Any, result: Any) -> None:
        name = getattr(function, "__name__", "")
        name = function.__self__.__name__ if name in ("__get__", "__set__") else name
        results = (
            result if isinstance(result, tuple | list) and not isinstance(result, torch.Size) else [result]
        )
        if name not in _SAME_FOR_EVERY_BATCH and not any(isinstance(each, Tensor) for each in results):
            self._refuse(f"it uses a tensor's {name} in Python")

    def note_operator(self, call: Call) -> None:
        self.operators.add(call.op.overloadpacket.__name__)
        tensors = list(tensors_in([call.args, call.result]))
        if what := untested(call.op, call.given):
            return self._refuse(f"it uses {what}, whose fast form is not tested")
        if odd := [
            each for each in tensors if each.dtype not in self._dtypes or each.layout is not torch.strided
        ]:
            return self._refuse(f"it computes with {odd[0].dtype} in layout {odd[0].layout}")
        if is_random(call.op) and next(tensors_in(call.result)).device.type != self._device:
            # A CUDA graph would repeat them.
            return self._refuse("it draws random numbers on the CPU")
        self._results.append(call.result)
        self._writable |= call.creates
        if not call.changes <= self._writable:
            self._refuse("it writes to a tensor that is neither a buffer nor a result of the same step")
        return None

    @contextmanager
    def _python(self) -> Iterator[None]:
        monitoring = sys.monitoring
        if (tool := next((each for each in _FREE_TOOLS if not monitoring.get_tool(each)), None)) is None:
            self._refuse("other tools are monitoring Python")
            yield
            return
        monitoring.use_tool_id(tool, "sweeplaw")
        events = monitoring.events
        callbacks: dict[int, Callable[..., object]] = {
            events.PY_START: self._started,
            events.CALL: self._called,
            events.PY_RETURN: self._left,
            events.PY_UNWIND: self._left,
        }
        for event, callback in callbacks.items():
            monitoring.register_callback(tool, event, callback)
        # A collection would run finalisers and callbacks that are no part of the step.
        was_collecting = gc.isenabled()
        gc.disable()
        monitoring.set_events(tool, sum(callbacks))
        try:
            yield
        finally:
            monitoring.set_events(tool, 0)
            monitoring.free_tool_id(tool)
            if was_collecting:
                gc.enable()

    def _started(self, code: CodeType, _: int) -> Any:
        if code is _IMPORT:
            self._imports += self._is_its_thread()
            return None
        if not is_watched(str((frame := sys._getframe(1)).f_globals.get("__name__"))):
            return sys.monitoring.DISABLE
        if self._is_its_thread() and not self._imports and code not in self._seen and not self.objection:
            self._seen.add(code)
            self._bindings += (bindings := list(_variables_named(frame)))
            # Reading tensors here must not count as the model's doing.
            with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
                self._states.append(
                    State([value for *_, value in bindings if not isinstance(value, ModuleType)])
                )
        return None

    def _left(self, code: CodeType, *_: object) -> None:
        self._imports -= code is _IMPORT and self._is_its_thread()

    def _is_its_thread(self) -> bool:
        return threading.get_ident() == self._thread

    def _called(self, code: CodeType, _: int, callee: Any, first: Any) -> Any:
        if not is_watched(str(sys._getframe(1).f_globals.get("__name__"))):
            return sys.monitoring.DISABLE
        if self._is_its_thread() and not self._imports:
            for each in (
                (callee, first) if (callee is map or callee is iter) and callable(first) else (callee,)
            ):
                if not is_pure(each):
                    self._refuse(f"it calls {name_of(each)}, which is not known to do the same at every step")
        return None


def _only_values_differ(before: Any) -> bool:
    now = before.again()
    return bool(
        now._replace(checksum=now.checksum[:-1]).is_like(before._replace(checksum=before.checksum[:-1]))
    )


def _variables_named(frame: FrameType) -> Iterator[tuple[Mapping[str, object], str, object]]:
    """Those of modules and classes that a function's code could read or write."""
    code = frame.f_code
    first = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
    holders: list[Any] = [*(first if isinstance(first, type) else type(first)).__mro__]
    namespaces = [frame.f_globals, *(vars(each) for each in holders if is_watched(each.__module__))]
    for namespace in namespaces:
        for name in namespace.keys() & code.co_names:
            yield namespace, name, (value := namespace[name])
            if isinstance(value, ModuleType | type) and not any(value is each for each in holders):
                holders.append(value)
                if is_watched(value.__module__ if isinstance(value, type) else value.__name__):
                    namespaces.append(vars(value))


class _Functions(TorchFunctionMode):
    def __init__(self, watch: Watch) -> None:
        super().__init__()
        self._watch = watch

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        self._watch.note_function(function, result := function(*args, **(kwargs or {})))
        return result


class _Operators(EagerDispatchMode):
    def __init__(self, watch: Watch) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._watch = watch

    def __torch_dispatch__(
        self, op: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result = op(*args, **(kwargs or {}))
        self._watch.note_operator(Call(op, tuple(args), kwargs or {}, result))
        return result
