"""The calls that a proven model's Python may make: those whose answers depend on their arguments alone."""

import builtins
import collections
import contextlib
import dataclasses
import functools
import itertools
import sys
import types
import typing
from typing import Any

import numpy as np
import torch
from torch import nn

from sweeplaw_trainers.state.kinds import native_base

_BUILT_INS = (
    "abs all any bool callable dict divmod enumerate float frozenset getattr hasattr int isinstance "
    "issubclass iter len list map max min next object pow range reversed round set setattr slice sorted str "
    "sum super tuple type zip"
)
_PURE = [
    *(getattr(builtins, name) for name in _BUILT_INS.split()),
    *(collections.OrderedDict, dataclasses.fields, functools.partial, functools.reduce, typing.cast),
    *(itertools.chain, itertools.islice, itertools.pairwise, np.prod),
    *(torch.Size, torch.device, torch.finfo, torch.iinfo, torch.is_tensor, torch._assert),
    *(torch.compiler.is_compiling, torch.jit.is_scripting, torch.jit.is_tracing),  # type: ignore[attr-defined]
    *(each for it in (torch.no_grad, contextlib.nullcontext) for each in (it, it.__enter__, it.__exit__)),
]
_PURE_IDS = set(map(id, _PURE))
_PURE_MODULES = ("math", "_operator", "torch._C._nn", "torch._C._linalg", "torch._C._special")
_TORCHS_PYTHON = ("torch.nn.functional", "torch.nn.modules.", "torch.functional", "torch._tensor")
_PLAIN_TYPES = (dict, list, set, frozenset, tuple, str, int, float, slice, range, torch._C.TensorBase)


def is_watched(module_name: str) -> bool:
    """Whether each call that a module's code makes is looked at. The others' functions are judged whole."""
    top = module_name.partition(".")[0]
    return top not in ("torch", "sweeplaw_trainers") and top not in sys.stdlib_module_names


def is_pure(callee: Any) -> bool:
    if isinstance(callee, types.MethodType):
        return is_pure(callee.__func__)
    if isinstance(callee, functools.partial):
        return is_pure(callee.func)
    if id(callee) in _PURE_IDS or isinstance(callee, np.ufunc):
        return True
    if isinstance(callee, types.FunctionType):
        is_layer = str(callee.__module__).startswith((*_TORCHS_PYTHON, "sweeplaw_trainers.models."))
        return is_layer or is_watched(str(callee.__globals__.get("__name__")))
    if isinstance(callee, types.MethodDescriptorType | types.WrapperDescriptorType | types.MethodWrapperType):
        return callee.__objclass__ is object or issubclass(callee.__objclass__, _PLAIN_TYPES)
    if isinstance(callee, types.BuiltinFunctionType):
        is_operator = getattr(torch._C._VariableFunctions, callee.__name__, None) is callee
        return is_operator or callee.__module__ in _PURE_MODULES or isinstance(callee.__self__, _PLAIN_TYPES)
    if isinstance(callee, type):
        is_simple = native_base(callee) is object or issubclass(callee, dict | list | tuple)
        return issubclass(callee, nn.Module) or (is_watched(callee.__module__) and is_simple)
    return isinstance(call := type(callee).__call__, types.FunctionType) and is_pure(call)


def name_of(callee: Any) -> str:
    return str(getattr(callee, "__qualname__", type(callee).__name__))
