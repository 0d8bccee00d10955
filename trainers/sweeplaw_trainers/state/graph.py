"""All that some objects can reach, as it was at one moment."""

import hashlib
import operator
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

from sweeplaw_trainers.state.kinds import ATOMS, INERT, MODULE, Kind, attributes, kind_of


class Reading(NamedTuple):
    value: Any
    kind: Kind
    attributes: Sequence[Any]
    references: Sequence[Any]
    checksum: object
    address: int

    @property
    def children(self) -> list[Any]:
        return [each for each in (*self.attributes, *self.references) if type(each) not in ATOMS]

    def again(self) -> "Reading":
        return read(self.value, self.kind)

    def is_like(self, other: "Reading") -> bool:
        return (
            (self.checksum, self.address) == (other.checksum, other.address)
            and same_items(self.attributes, other.attributes)
            and same_items(self.references, other.references)
        )


def read(value: object, kind: Kind) -> Reading:
    parts = attributes(value, kind), kind.references(value), kind.checksum(value), kind.address(value)
    return Reading(value, kind, *parts)


def same_items(first: Sequence[Any], second: Sequence[Any]) -> bool:
    if len(first) != len(second):
        return False
    return all(map(operator.is_, first, second)) or all(
        one is other or (type(one) is type(other) and type(one) in ATOMS and one == other)
        for one, other in zip(first, second, strict=True)
    )


class State:
    """It keeps every object alive, so that no other can take its id.

    A module is looked into only where it is among the roots. What is in the states `apart` is left out.
    """

    def __init__(self, roots: Iterable[object], apart: Sequence["State"] = ()) -> None:
        self.roots, self.apart = list(roots), apart
        self.readings: list[Reading] = []
        self.places: dict[int, int] = {}
        """By an object's id, its place among the readings."""
        self.unreadable: str | None = None
        """The type of an object that does not show what it holds, if there is one."""
        modules = {id(root) for root in self.roots if isinstance(root, ModuleType)}
        waiting = [root for root in self.roots[::-1] if type(root) not in ATOMS]
        while waiting:
            value = waiting.pop()
            if id(value) in self.places or any(id(value) in state.places for state in apart):
                continue
            try:
                reading = read(value, MODULE if id(value) in modules else kind_of(value))
            except Exception:
                reading = read(value, INERT)
                self.unreadable = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
            self.places[id(value)] = len(self.readings)
            self.readings.append(reading)
            waiting += reading.children[::-1]

    def changes(self) -> Iterator[int]:
        """The places of the objects that are no longer as they were."""
        for place, before in self._changeable:
            try:
                if not before.is_like(before.again()):
                    yield place
            except Exception:
                yield place

    @cached_property
    def _changeable(self) -> list[tuple[int, Reading]]:
        return [
            (place, each)
            for place, each in enumerate(self.readings)
            if each.kind is not INERT and type(each.value) is not tuple
        ]

    def has_changed(self) -> bool:
        return next(self.changes(), None) is not None

    def is_unchanged(self) -> bool:
        """Whether that is certain."""
        return not (self.unreadable or self.has_changed())

    def digest(self, *, atoms: bool, ignored: Collection[int] = ()) -> str:
        """Equal for states that are built alike, in any process, and whose objects hold equal data.

        Numbers and text count only with `atoms`, though a mapping's names always do. The data at
        the places that are `ignored` does not.
        """
        digest = hashlib.sha256()
        for place, each in enumerate(self.readings):
            is_mapping = isinstance(each.value, dict) or each.kind is MODULE
            references = [
                self._label(item, atoms or (is_mapping and at % 2 == 0 and type(item) is str))
                for at, item in enumerate(each.references)
            ]
            if isinstance(each.value, set | frozenset):
                references.sort()
            own = [self._label(item, atoms) for item in each.attributes]
            data = None if place in ignored else each.checksum
            # Within one process, two libraries' functions or two paths are told apart by what they are.
            which = id(each.value) if atoms and each.kind is INERT else None
            digest.update(ascii((type(each.value).__qualname__, own, references, data, which)).encode())
        return digest.hexdigest()

    def _label(self, item: object, with_value: bool) -> str:
        if type(item) in ATOMS:
            return repr(item) if with_value else ""
        return str(self.locate(item))

    def locate(self, item: object) -> tuple[int, int] | None:
        """Which of this state and those apart from it holds an object, and at which place."""
        for number, state in enumerate([self, *self.apart]):
            if id(item) in state.places:
                return number, state.places[id(item)]
        return None
