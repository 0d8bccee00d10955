"""Carrying a state to another process, where the same objects have been built anew.

They are written to in place, so that hooks, closures and shared references hold there as they did here.
"""

import io
import pickle
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from sweeplaw_trainers.state.graph import Reading, State, same_items
from sweeplaw_trainers.state.kinds import ATOMS, TENSOR, kind_of, set_attributes


class CannotSave(Exception):
    """The message says what is in the way."""


class CannotRestore(Exception):
    """The objects were not built as they were where the state was saved."""


class _AsBuilt(NamedTuple):
    """A path that has not changed. Each process has its own copy of the user's folder."""

    at: int


class _Entry(NamedTuple):
    where: tuple[int, int]
    attributes: list[Any]
    references: list[Any]
    data: object
    has_moved: bool


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, state: State) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._state = state

    def persistent_id(self, value: object) -> str | None:
        # A tuple cannot be written to, so it travels whole.
        if type(value) in ATOMS or type(value) is tuple or not (where := self._state.locate(value)):
            return None
        return f"{where[0]} {where[1]}"

    def reducer_override(self, value: Any) -> Any:
        """A result that a model keeps is still tied to the graph that computed it."""
        if kind_of(value) is TENSOR and not value.is_leaf:
            return value.detach().__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, states: Sequence[State]) -> None:
        super().__init__(file)
        self._states = states

    def persistent_load(self, where: str) -> object:
        number, place = map(int, where.split())
        return self._states[number].readings[place].value


def check_readable(state: State) -> None:
    for each in (state, *state.apart):
        if each.unreadable:
            raise CannotSave(f"a {each.unreadable} does not show what it holds")


def save(
    state: State, device: str, always: Collection[tuple[int, int]] = (), *, rearranged: bool = False
) -> bytes:
    """All of `state`, and of the states apart from it what has changed or is located in `always`.

    `rearranged` says that it was not the user's code that moved any tensor in memory.
    """
    states = [state, *state.apart]
    now = State([root for each in states for root in each.roots])
    check_readable(state)
    check_readable(now)
    built = {id(each.value): each for known in states for each in known.readings}
    if not rearranged:
        _refuse_new_views(now, built)
    entries = list(_entries(states, always, rearranged))
    holds_new_tensors = any(each.kind is TENSOR and id(each.value) not in built for each in now.readings)
    file = io.BytesIO()
    overwritten = {entry.where for entry in entries if entry.data is not None}
    pickle.dump((overwritten, _layout(states, overwritten), device if holds_new_tensors else None), file)
    try:
        _Pickler(file, state).dump(entries)
    except Exception as error:
        raise CannotSave(f"pickle refuses a part of it: {error}") from None
    return file.getvalue()


def restore(state: State, device: str, content: bytes) -> None:
    """Raises CannotRestore before it changes anything."""
    states, file = [state, *state.apart], io.BytesIO(content)
    overwritten, layout, needed_device = pickle.load(file)
    if layout != _layout(states, overwritten) or needed_device not in (None, device):
        raise CannotRestore
    for (number, place), attributes, references, data, has_moved in _Unpickler(file, states).load():
        built = states[number].readings[place]
        set_attributes(built.value, built.kind, _with_paths(attributes, built.attributes))
        if built.kind.set_references:
            built.kind.set_references(built.value, _with_paths(references, built.references))
        if has_moved:
            built.value.data = built.value.data.clone()
        if built.kind.set_data:
            built.kind.set_data(built.value, data)


def _layout(states: Sequence[State], overwritten: Collection[tuple[int, int]]) -> list[str]:
    return [
        state.digest(atoms=False, ignored={place for own, place in overwritten if own == number})
        for number, state in enumerate(states)
    ]


def _entries(
    states: Sequence[State], always: Collection[tuple[int, int]], rearranged: bool
) -> Iterator[_Entry]:
    for number, state in enumerate(states):
        for place, before in enumerate(state.readings):
            now, kind = before.again(), before.kind
            if number and (number, place) not in always and now.is_like(before):
                continue
            if (not kind.set_references and not same_items(now.references, before.references)) or (
                not kind.set_data and now.checksum != before.checksum
            ):
                raise CannotSave(f"a {type(before.value).__name__} has changed, and cannot be written to")
            yield _Entry(
                (number, place),
                _without_paths(now.attributes, before.attributes),
                _without_paths(now.references, before.references) if kind.set_references else [],
                kind.data(before.value) if kind.data else None,
                kind is TENSOR and now.address != before.address and not rearranged,
            )


def _refuse_new_views(now: State, built: dict[int, Reading]) -> None:
    """Memory that was shared from the start is shared again when the objects are built. No other is."""
    sharers = Counter(each.address for each in now.readings if each.address)
    for each in now.readings:
        was_built_so = id(each.value) in built and built[id(each.value)].address == each.address
        if sharers[each.address] > 1 and not was_built_so:
            raise CannotSave("it has come to hold two views of one array")


def _without_paths(items: Sequence[Any], built: Sequence[Any]) -> list[Any]:
    places = {id(item): at for at, item in enumerate(built) if type(item) is str and "/" in item}
    return [_AsBuilt(places[id(item)]) if id(item) in places else item for item in items]


def _with_paths(items: Sequence[Any], built: Sequence[Any]) -> list[Any]:
    return [built[item.at] if type(item) is _AsBuilt else item for item in items]
