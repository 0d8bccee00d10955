"""A space as a sampler sees it, and the points in it that a sweep does not have yet."""

import bisect
import copy
import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from sweeplaw.planning.plan import Planner
from sweeplaw.spec.parameters import Axis, Range
from sweeplaw.spec.scalars import is_number, key_of, tidy
from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.contract.stages import STAGES

Point = dict[str, Any]
Known = set[frozenset[Hashable]]
"""The keys of the configs that a sweep has."""
_MISSES_BEFORE_GIVING_UP = 1_000
_DRAWN_AT_ONCE = 256


@dataclass(frozen=True)
class Interval:
    name: str
    range: Range
    whole: bool

    @property
    def ends(self) -> tuple[float, float]:
        low, high = self.range.min, self.range.max
        return (math.ceil(low), max(math.floor(high), math.ceil(low))) if self.whole else (low, high)

    @cached_property
    def multiplier_bounds(self) -> tuple[int, int]:
        """The lowest and highest integer that, times `round_to` or else 1, lies within the range."""
        unit = self.range.round_to or 1
        return math.ceil(tidy(self.range.min / unit)), math.floor(tidy(self.range.max / unit))

    def check_has_value(self) -> None:
        unit = self.range.round_to
        if (unit or self.whole) and self.multiplier_bounds[0] > self.multiplier_bounds[1]:
            expected = f"multiple of {unit:g}" if unit else "integer"
            raise InvalidInput(
                f"parameters.{self.name}",
                f"no {expected} lies between min ({self.range.min:g}) and max ({self.range.max:g})",
            )

    def at(self, share: float) -> Point:
        (low, high), share = self.ends, self.range.skewed(share)
        # Each integer gets the whole of its unit, the two at the ends too.
        low, high = (low - 0.5, high + 0.5) if self.whole else (low, high)
        return self.point(low * (high / low) ** share if self.range.log else low + (high - low) * share)

    def point(self, value: float) -> Point:
        if unit := self.range.round_to:
            lowest, highest = self.multiplier_bounds
            return {self.name: tidy(float(min(max(round(value / unit), lowest), highest) * unit))}
        low, high = self.ends
        digits = 5 + max(0, round(math.log10(max(abs(low), abs(high), 1e-300) / max(high - low, 1e-300))))
        inside = min(max(value if self.whole else float(f"{value:.{digits}g}"), low), high)
        return {self.name: round(inside) if self.whole else float(inside)}


@dataclass(frozen=True)
class Choice:
    """One axis, or several that move together."""

    options: Sequence[Point]
    probabilities: Sequence[float] | None = None

    @property
    def name(self) -> str:
        return ", ".join(self.options[0])

    @cached_property
    def is_ordered(self) -> bool:
        values = [value for option in self.options for value in option.values()]
        return len(self.options) > 2 and all(map(is_number, values))

    @cached_property
    def in_order(self) -> Sequence[Point]:
        return sorted(self.options, key=lambda each: list(each.values())) if self.is_ordered else self.options

    def at(self, share: float) -> Point:
        if self.probabilities:
            edges = list(itertools.accumulate(self.probabilities))
            return self.options[bisect.bisect_left(edges, share * edges[-1])]
        return self.options[min(int(share * len(self.options)), len(self.options) - 1)]


class Dimensions:
    def __init__(self, planner: Planner) -> None:
        self._planner, space = planner, planner.space
        self.fixed: Point = {}
        self.varying: list[Interval | Choice] = []
        for axis in space.axes(space.free):
            if (
                len(axis) == 1
                and space.is_continuous(axis[0])
                and isinstance(form := space.forms[axis[0]], Range)
            ):
                self.varying.append(Interval(axis[0], form, space.is_integer(axis[0])))
            elif len(options := space.options(axis)) > 1:
                first = space.forms[axis[0]]
                self.varying.append(Choice(options, first.probabilities if isinstance(first, Axis) else None))
            else:
                self.fixed |= options[0]

    def holding(self, point: Point) -> Dimensions:
        """The same, with these parameters fixed."""
        held = copy.copy(self)
        held.fixed = self.fixed | point
        held.varying = [each for each in self.varying if point.keys().isdisjoint(each.at(0))]
        return held

    def point_of(self, config: Config) -> Point:
        """The point from which a config was made."""
        return {name: config[name] for name in (*self._planner.space.free, STAGES) if name in config}

    def config(self, point: Point) -> Config | None:
        return self._planner.config(point)

    def check(self) -> None:
        """Refuse a bad value now, and not when a sampler first draws it."""
        for each in self.varying:
            if isinstance(each, Interval):
                each.check_has_value()
        middle = self.joined(each.at(0.5) for each in self.varying)
        for each in self.varying:
            for part in each.options if isinstance(each, Choice) else (each.at(0), each.at(1)):
                self._planner.config(middle | part)

    def joined(self, parts: Iterable[Point]) -> Point:
        return self.fixed | {name: value for part in parts for name, value in part.items()}

    def is_new(self, point: Point, known: Known) -> bool:
        """Whether it can be trained and is not in `known`, to which it is then added."""
        config = self._planner.config(point)
        if config is None or (key := key_of(config)) in known:
            return False
        known.add(key)
        return True

    def fresh(self, known: Known, *, sobol: bool) -> Iterator[Point]:
        """Seeded points that are new. A space with finitely many ends once it has given every one."""
        misses, excused = 0, len(known)
        for shares in self._shares(sobol):
            point = self.joined(each.at(share) for each, share in zip(self.varying, shares, strict=False))
            if self.is_new(point, known):
                misses = 0
                yield point
            elif (misses := misses + 1) > _MISSES_BEFORE_GIVING_UP + excused:
                break
        yield from (point for point in self._every_point() if self.is_new(point, known))

    def _shares(self, sobol: bool) -> Iterator[list[float]]:
        from scipy.stats import qmc

        rng, count = np.random.default_rng(self._planner.spec.search_seed), max(len(self.varying), 1)
        sequence = qmc.Sobol(count, seed=rng) if sobol else None
        while True:
            yield from (
                sequence.random(_DRAWN_AT_ONCE) if sequence else rng.random((_DRAWN_AT_ONCE, count))
            ).tolist()

    def _every_point(self) -> Iterator[Point]:
        columns, size = [], 1.0
        for each in self.varying:
            size *= (
                len(each.options)
                if isinstance(each, Choice)
                else np.ptp(each.ends) + 1
                if each.whole
                else math.inf
            )
            if size > limits.RUNS_PER_SWEEP:
                return iter(())
            columns.append(
                each.options
                if isinstance(each, Choice)
                else [each.point(value) for value in range(int(each.ends[0]), int(each.ends[1]) + 1)]
            )
        return map(self.joined, itertools.product(*columns))
