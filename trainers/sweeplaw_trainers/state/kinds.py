"""How each kind of object is read and written, without following what it refers to."""

import abc
import functools
import gc
import io
import logging
import pickle
import random
import sys
import threading
import types
import weakref
import zlib
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePath
from typing import Any

import numpy as np

from sweeplaw_trainers.state.origins import is_a_librarys_global

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(...), type(NotImplemented)})
_HEAP_TYPE = 1 << 9
_POINTER_BYTES = 8


class Absent:
    """Stands for the value of an empty slot or cell."""


@dataclass(frozen=True, eq=False)
class Kind:
    """An object holds references to others, and perhaps data of its own, such as an array's numbers."""

    references: Callable[[Any], Sequence[Any]] = lambda _: ()
    set_references: Callable[[Any, Sequence[Any]], object] | None = None
    checksum: Callable[[Any], object] = lambda _: None
    """Of its data. Raises where that cannot be read."""
    data: Callable[[Any], object] | None = None
    set_data: Callable[[Any, Any], object] | None = None
    address: Callable[[Any], int] = lambda _: 0
    """Where its data lies, if other objects can share that."""


def _pairs(flat: Sequence[Any]) -> list[tuple[Any, Any]]:
    return list(zip(flat[::2], flat[1::2], strict=True))


def _mapping(base: Any) -> Kind:
    def fill(mapping: Any, flat: Sequence[Any]) -> None:
        base.clear(mapping)
        for key, value in _pairs(flat):
            base.__setitem__(mapping, key, value)

    return Kind(lambda mapping: list(chain.from_iterable(base.items(mapping))), fill)


def _collection(base: Any, extend: Callable[[Any, Sequence[Any]], None]) -> Kind:
    def fill(collection: Any, items: Sequence[Any]) -> None:
        base.clear(collection)
        extend(collection, items)

    return Kind(lambda collection: list(base.__iter__(collection)), fill)


def _variables(holder: Any) -> list[Any]:
    """A module's or a class's, without those in which Python keeps its own records."""
    return [
        each
        for name, value in vars(holder).items()
        if not name.startswith("__") or not name.endswith("__") or type(value) is types.FunctionType
        for each in (name, value)
    ]


def _set_variables(holder: Any, flat: Sequence[Any]) -> None:
    wanted = dict(_pairs(flat))
    for name in set(_variables(holder)[::2]) - wanted.keys():
        delattr(holder, name)
    for name, value in wanted.items():
        if vars(holder).get(name, Absent) is not value:
            setattr(holder, name, value)


def _cell_contents(cell: types.CellType) -> list[Any]:
    return gc.get_referents(cell) or [Absent]


def _set_cell(cell: types.CellType, contents: Sequence[Any]) -> None:
    if contents[0] is not Absent:
        cell.cell_contents = contents[0]


def _function_parts(function: Any) -> list[Any]:
    return [function.__closure__, function.__defaults__, function.__kwdefaults__, function.__dict__]


def _pickled(value: object) -> int:
    """For an object that is written in C, and shows what it holds only to pickle."""
    total = 0

    def add(chunk: Any) -> None:
        nonlocal total
        total = zlib.crc32(pickle.PickleBuffer(chunk).raw(), total)

    pickler = pickle.Pickler(types.SimpleNamespace(write=add), pickle.HIGHEST_PROTOCOL)
    pickler.fast = True  # Its memo makes the bytes depend on who else refers to an object.
    pickler.dump(value)
    return total


def _array_checksum(array: Any) -> object:
    # A read-only array may be a mapped file far larger than the memory.
    if not array.flags.writeable or array.dtype.hasobject:
        return array.shape
    return array.shape, array.dtype.str, zlib.crc32(np.asarray(array).ravel("K").view(np.uint8).data)


def _array_address(array: Any) -> int:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array.ctypes.data if array.base is None else kind_of(array.base).address(array.base)


def _set_array(array: Any, values: Any) -> None:
    if values is not None:
        array[...] = values


def _tensor_checksum(tensor: Any) -> object:
    torch, values = sys.modules["torch"], tensor.detach()
    if values.layout is not torch.strided:
        values = values.to_sparse_coo().coalesce()
        return _tensor_checksum(values.indices()), _tensor_checksum(values.values())
    # The copy that `reshape` may make keeps a stride of 0 along a single element.
    flat = values.cpu().resolve_conj().contiguous().as_strided((values.numel(),), (1,))
    content = zlib.crc32(flat.view(torch.uint8).numpy())
    return tuple(tensor.shape), str(tensor.dtype), tensor.requires_grad, content


def _tensor_address(tensor: Any) -> int:
    return tensor.untyped_storage().data_ptr() if tensor.layout is sys.modules["torch"].strided else 0


def _tensor_references(tensor: Any) -> list[Any]:
    # A parameter's gradient is cleared before each step.
    accumulates = tensor.is_leaf and not isinstance(tensor, sys.modules["torch"].nn.Parameter)
    return [tensor._backward_hooks, tensor._post_accumulate_grad_hooks, tensor.grad if accumulates else None]


def _set_tensor_references(tensor: Any, references: Sequence[Any]) -> None:
    for name, value in zip(
        ("_backward_hooks", "_post_accumulate_grad_hooks", "grad"), references, strict=True
    ):
        if value is not None:
            setattr(tensor, name, value)


def _set_tensor(tensor: Any, saved: Any) -> None:
    values, requires_grad = saved
    if (values.shape, values.dtype) != (tensor.shape, tensor.dtype):
        tensor.data = values.to(tensor.device)
    # An expanded tensor cannot be written to, and then has not changed.
    elif _tensor_checksum(values) != _tensor_checksum(tensor.detach()):
        tensor.data.copy_(values) if _tensor_address(tensor) else tensor.detach().copy_(values)
    if tensor.is_leaf:
        tensor.requires_grad_(requires_grad)


def _generator(get: Callable[[Any], object], put: Callable[[Any, Any], object]) -> Kind:
    return Kind(checksum=lambda generator: _pickled(get(generator)), data=get, set_data=put)


INERT = Kind()
MODULE = Kind(_variables, _set_variables)
_CLASS = Kind(
    lambda cls: [*_variables(cls), "__bases__", cls.__bases__],
    lambda cls, flat: _set_variables(cls, flat[:-2]),
)
_FUNCTION = Kind(_function_parts, checksum=lambda it: (it.__code__.co_qualname, it.__code__.co_firstlineno))
_WRAPPER = Kind(gc.get_referents)
_OPAQUE = Kind(checksum=_pickled)
_INERT_TYPES = (
    types.ModuleType,
    types.CodeType,
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
    types.GenericAlias,
    types.UnionType,
    type(vars(abc.ABC)["_abc_impl"]),
    type(threading.Lock()),
    type(threading.RLock()),
    logging.Filterer,
    logging.LoggerAdapter,
    PurePath,
)
_KINDS: dict[Any, Kind] = {
    object: Kind(),
    types.SimpleNamespace: Kind(),
    OrderedDict: _mapping(OrderedDict),
    dict: _mapping(dict),
    list: _collection(list, list.extend),
    deque: _collection(deque, deque.extend),
    set: _collection(set, set.update),
    tuple: Kind(lambda items: list(tuple.__iter__(items))),
    frozenset: Kind(list),
    types.CellType: Kind(_cell_contents, _set_cell),
    types.FunctionType: _FUNCTION,
    types.BuiltinFunctionType: Kind(lambda it: [it.__self__], checksum=lambda it: it.__name__),
    weakref.ref: Kind(lambda reference: [reference()]),
    **dict.fromkeys(
        (
            types.MethodType,
            types.MethodWrapperType,
            types.MappingProxyType,
            functools.partial,
            type(functools.cache(int)),
            property,
            staticmethod,
            classmethod,
        ),
        _WRAPPER,
    ),
    np.ndarray: Kind(
        lambda array: array.ravel().tolist() if array.dtype.hasobject else (),
        checksum=_array_checksum,
        data=lambda array: np.array(array) if array.flags.writeable else None,
        set_data=_set_array,
        address=_array_address,
    ),
    np.random.Generator: Kind(lambda generator: [generator.bit_generator]),
}
_GENERATORS = {
    random.Random: _generator(random.Random.getstate, random.Random.setstate),
    np.random.RandomState: _generator(lambda it: it.get_state(legacy=False), np.random.RandomState.set_state),
    np.random.BitGenerator: _generator(lambda it: it.state, lambda it, state: setattr(it, "state", state)),
}
TENSOR = Kind(
    _tensor_references,
    _set_tensor_references,
    _tensor_checksum,
    lambda tensor: (tensor.detach().to("cpu", copy=True), tensor.requires_grad),
    _set_tensor,
    _tensor_address,
)
_TORCH_GENERATOR = _generator(
    lambda it: it.get_state().tolist(), lambda it, state: it.set_state(sys.modules["torch"].ByteTensor(state))
)


def kind_of(value: object) -> Kind:
    cls: type = type(value)
    kind = _kind_of_instances(cls)
    if kind in (_CLASS, _FUNCTION, _WRAPPER) and is_a_librarys_global(value):
        return INERT
    if kind.set_data and _is_seeded_for_each_run(value):
        return INERT
    if kind is _CLASS and not value.__flags__ & _HEAP_TYPE:  # type: ignore[attr-defined]
        return INERT
    if kind is _OPAQUE and isinstance(value, io.IOBase) and (value.closed or not value.readable()):
        return INERT
    return kind


def _is_seeded_for_each_run(value: object) -> bool:
    """`from random import choice` refers to such a generator."""
    torchs = getattr(sys.modules.get("torch"), "default_generator", None)
    return any(value is each for each in (random.seed.__self__, np.random.rand.__self__, torchs))  # type: ignore[attr-defined]


@functools.cache
def _kind_of_instances(cls: type) -> Kind:
    if issubclass(cls, type):
        return _CLASS
    if issubclass(cls, _INERT_TYPES) or cls.__module__ in ("typing", "__future__"):
        return INERT
    if (torch := sys.modules.get("torch")) and issubclass(cls, (torch.Tensor, torch.Generator)):
        return TENSOR if issubclass(cls, torch.Tensor) else _TORCH_GENERATOR
    for base, kind in _GENERATORS.items():
        if issubclass(cls, base):
            return kind
    native = native_base(cls)
    if issubclass(native, dict | tuple):
        return next(_KINDS[base] for base in native.__mro__ if base in _KINDS)
    return _KINDS.get(native, _OPAQUE)


def native_base(cls: type) -> type:
    """The class, or the nearest of its bases, that is written in C."""
    while _is_written_in_python(cls):
        cls = cls.__base__ or object
    return cls


def _is_written_in_python(cls: type) -> bool:
    """Then it adds nothing to its base but a `__dict__` and slots."""
    if not cls.__flags__ & _HEAP_TYPE or isinstance(vars(cls).get("__new__"), types.BuiltinFunctionType):
        return False
    return cls.__basicsize__ <= (cls.__base__ or object).__basicsize__ + _POINTER_BYTES * len(_own_slots(cls))


def _own_slots(cls: type) -> list[types.MemberDescriptorType]:
    declared = vars(cls).values() if "__slots__" in vars(cls) else ()
    return [each for each in declared if isinstance(each, types.MemberDescriptorType)]


@functools.cache
def _slots(cls: type) -> list[types.MemberDescriptorType]:
    return [slot for base in cls.__mro__ for slot in _own_slots(base)]


def attributes(value: object, kind: Kind) -> list[Any]:
    """An instance's class, `__dict__` and slots. It has these beside what its kind knows of."""
    cls: type = type(value)
    if kind in (INERT, MODULE, _CLASS) or not cls.__flags__ & _HEAP_TYPE:
        return [vars(value)] if cls is types.SimpleNamespace else []
    found = [cls, object.__getattribute__(value, "__dict__") if cls.__dictoffset__ else None]
    for slot in _slots(cls):
        try:
            found.append(slot.__get__(value))
        except AttributeError:
            found.append(Absent)
    return found


def set_attributes(value: object, kind: Kind, wanted: Sequence[Any]) -> None:
    present = attributes(value, kind)
    if all(old is new for old, new in zip(present, wanted, strict=True)):
        return
    cls, namespace, *slots = wanted
    for name, old, new in zip(("__class__", "__dict__"), present, (cls, namespace), strict=False):
        if old is not new:
            object.__setattr__(value, name, new)
    for slot, old, new in zip(_slots(cls), present[2:], slots, strict=True):
        if new is not Absent:
            slot.__set__(value, new)
        elif old is not Absent:
            slot.__delete__(value)
