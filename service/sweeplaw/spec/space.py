"""The points that a spec's parameters span."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from graphlib import CycleError, TopologicalSorter

from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from sweeplaw.spec.expressions import Formula
from sweeplaw.spec.parameters import Condition, Expression, Form, Range, condition_of, values_of
from sweeplaw.spec.scalars import comparable, tidy
from sweeplaw_trainers.contract.names import unknown_name
from sweeplaw_trainers.contract.runs import Config, Scalar


class Space:
    def __init__(
        self,
        forms: Mapping[str, Form],
        is_integer: Callable[[str], bool | None],
        together: Sequence[Sequence[str]] = (),
        exclude: Sequence[Condition | str] = (),
    ) -> None:
        self.forms, self._together, self._exclude = forms, together, exclude
        self._excluded = [each for each in exclude if not isinstance(each, str)]
        self._bounds = [Formula("exclude", each, compares=True) for each in exclude if isinstance(each, str)]
        self._declared_integer = is_integer
        self.values = cache(self._values)
        self.formulas = {
            name: Formula(f"parameters.{name}", form.expr)
            for name, form in forms.items()
            if isinstance(form, Expression)
        }
        self._conditions = {name: when for name, form in forms.items() if (when := condition_of(form))}
        self._order = self._evaluation_order()
        self.free = [name for name in forms if name not in self.formulas]

    @property
    def swept(self) -> list[str]:
        return [name for name in self.free if self.is_continuous(name) or self.size(name) > 1]

    def is_integer(self, name: str) -> bool:
        form, declared = self.forms[name], self._declared_integer(name)
        if not isinstance(form, Range):
            return bool(declared)
        return form.integer or (form.is_of_integers if declared is None else declared)

    def is_continuous(self, name: str) -> bool:
        form = self.forms[name]
        return isinstance(form, Range) and not (form.points or form.step) and form.min < form.max

    def size(self, name: str) -> int:
        return len(self.values(name))

    def replacing(self, forms: Mapping[str, Form]) -> Space:
        """A replaced parameter keeps its condition, unless it brings one."""
        space = Space({**self.forms, **forms}, self._declared_integer, self._together, self._exclude)
        space._conditions = self._conditions | space._conditions
        space._order = space._evaluation_order()
        return space

    def axes(self, names: Sequence[str]) -> list[tuple[str, ...]]:
        """The names, with those that move together in one tuple."""
        groups = {
            name: tuple(each for each in group if each in names) for group in self._together for name in group
        }
        return list(dict.fromkeys(groups.get(name, (name,)) for name in names))

    def options(self, axis: tuple[str, ...]) -> list[dict[str, Scalar]]:
        columns = [self.values(name, len(axis) == 1) for name in axis]
        if len(set(map(len, columns))) > 1:
            counts = " and ".join(f"{name} {len(column)}" for name, column in zip(axis, columns, strict=True))
            raise InvalidInput("together", f"axes that move together need equally many values, not {counts}")
        return [dict(zip(axis, row, strict=True)) for row in zip(*columns, strict=True)]

    def grid(self, runs_each: int, names: Sequence[str]) -> Iterator[dict[str, Scalar]]:
        """Every combination of these parameters. Too many are refused before any is made."""
        runs, options = runs_each, []
        for axis in self.axes(names):
            options.append(self.options(axis))
            check_run_count(f"parameters.{axis[0]}", runs := runs * len(options[-1]))
        return ({k: v for part in parts for k, v in part.items()} for parts in itertools.product(*options))

    def complete(self, point: Config) -> dict[str, Scalar]:
        """Drop the parameters whose conditions fail, and add those that are computed."""
        whole = dict(point)
        for name in self._order:
            if not _holds(self._conditions.get(name, {}), whole):
                whole.pop(name, None)
            elif name in self.formulas and name not in whole:
                whole[name] = self.computed(name, whole)
        return whole

    def computed(self, name: str, point: Config) -> float:
        return tidy(self.formulas[name](point))

    def excludes(self, point: Config) -> bool:
        bounds = (each for each in self._bounds if all(name in point for name in each.inputs))
        return any(_holds(each, point) for each in self._excluded) or any(each(point) for each in bounds)

    def check_rules(self) -> None:
        """A rule that names a value which no point has is a typo, and would silently do nothing."""
        rules = [(f"parameters.{name}.when", when) for name, when in self._conditions.items()]
        for field, condition in [*rules, *(("exclude", each) for each in self._excluded)]:
            for name, wanted in condition.items():
                self._check_known(field, name)
                if name in self.free and not self.is_continuous(name):
                    for value in wanted:
                        if comparable(value) not in map(comparable, self.values(name)):
                            raise InvalidInput(field, unknown_name(name, value, map(str, self.values(name))))
        for name in (name for each in self._bounds for name in each.inputs):
            self._check_known("exclude", name)
        members = [name for group in self._together for name in group]
        for name in members:
            self._check_known("together", name)
            if name not in self.free or members.count(name) > 1:
                raise InvalidInput("together", f"{name} must be an axis, and be named once")

    def _check_known(self, field: str, name: str) -> None:
        if name not in self.forms:
            raise InvalidInput(field, unknown_name("parameter", name, self.forms))

    def _evaluation_order(self) -> list[str]:
        """The computed and the conditional parameters, each after those that it reads."""
        reads = {name: list(self._conditions.get(name, ())) for name in (*self.formulas, *self._conditions)}
        for name in reads:
            reads[name] += self.formulas[name].inputs if name in self.formulas else []
            for other in reads[name]:
                self._check_known(f"parameters.{name}", other)
        try:
            return [name for name in TopologicalSorter(reads).static_order() if name in reads]
        except CycleError as error:
            cycle = error.args[1]
            raise InvalidInput(
                f"parameters.{cycle[0]}",
                f"circular expression ({' → '.join(cycle)}); give one of them a value",
            ) from None

    def _values(self, name: str, distinct: bool = True) -> list[Scalar]:
        form = self.forms[name]
        assert not isinstance(form, Expression)
        if self.is_continuous(name):
            raise InvalidInput(
                f"parameters.{name}", "a grid needs `points` or `step`; to search the range, give max_runs"
            )
        return values_of(form, whole=self.is_integer(name), distinct=distinct)


def _holds(condition: Condition, point: Config) -> bool:
    return all(
        name in point and comparable(point[name]) in map(comparable, wanted)
        for name, wanted in condition.items()
    )


def check_run_count(field: str, runs: int) -> None:
    if runs > limits.RUNS_PER_SWEEP:
        raise InvalidInput(
            field,
            f"that makes at least {runs:,} runs, and a sweep may have {limits.RUNS_PER_SWEEP:,}; "
            "use fewer points or seeds",
        )
