"""Fit the power law through the interior optima, or say why there is none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sweeplaw.analysis import axes
from sweeplaw.analysis.estimate import Floats, Value
from sweeplaw.analysis.power_law import Measurement, Regression, held_out_error, regress
from sweeplaw.fits.optimum.question import Question

_LEAST_INDEPENDENCE = 0.03
"""The share of an input's spread that the other inputs must leave unexplained."""

Group = tuple[Value, ...]


@dataclass(frozen=True)
class NoLaw:
    reason: str


@dataclass(frozen=True)
class Design:
    """The law's terms: an exponent for each input, then an intercept for each group of `apart` values."""

    question: Question
    groups: list[Group]
    """The group with the best results comes first."""

    def rows(self, points: Sequence[Mapping[str, Value]]) -> Floats:
        own = [group_of(self.question, point) for point in points]
        intercepts = np.array([[group == each for each in self.groups] for group in own], dtype=float)
        return np.hstack([log_inputs(self.question, points), intercepts])

    @property
    def given(self) -> dict[str, Value]:
        return dict(zip(self.question.apart, self.groups[0], strict=True))


@dataclass(frozen=True)
class Bend:
    name: str
    log: float
    holds_above: bool
    beyond: FittedLaw | NoLaw
    """Through the slices on the other side."""

    def is_beyond(self, point: Mapping[str, Value]) -> bool:
        gap = float(axes.to_log(self.name, point[self.name])) - self.log
        return gap < -1e-9 if self.holds_above else gap > 1e-9


@dataclass(frozen=True)
class FittedLaw:
    design: Design
    regression: Regression
    rows: Floats  # [slice in the law, term]
    held_out_error: float | None
    bend: Bend | None = None

    def at(self, point: Mapping[str, Value]) -> FittedLaw | NoLaw:
        """Itself, or the law beyond its bend."""
        return self.bend.beyond if self.bend and self.bend.is_beyond(point) else self

    @property
    def exponents(self) -> dict[str, float]:
        return dict(zip(self.design.question.over, self.regression.mean.tolist(), strict=False))

    def predict(self, point: Mapping[str, Value]) -> Floats:
        """The median and 95% ends of the log optimum of a slice at `point`."""
        return self.regression.quantiles(self.design.rows([point]), with_scatter=True)[0]

    def extrapolates(self, point: Mapping[str, Value]) -> bool:
        """Outside an input's range, or further off the slices' cloud than any slice is."""
        row = self.design.rows([point])
        outside = (row < self.rows.min(axis=0) - 1e-9) | (row > self.rows.max(axis=0) + 1e-9)
        leverage = ((np.vstack([row, self.rows]) @ np.linalg.pinv(self.rows)) ** 2).sum(axis=1)
        return bool(outside.any() or leverage[0] > leverage[1:].max() + 1e-9)


def group_of(question: Question, point: Mapping[str, Value]) -> Group:
    return tuple(point[name] for name in question.apart)


def log_inputs(question: Question, points: Sequence[Mapping[str, Value]]) -> Floats:
    columns = [axes.to_log(name, [point[name] for point in points]) for name in question.over]
    return np.reshape(columns, (len(question.over), len(points))).T


def fit_law(
    question: Question,
    places: Sequence[Mapping[str, Value]],
    measurements: Sequence[Measurement],
    costs: Sequence[float],
    spare: int,
) -> FittedLaw | NoLaw:
    """Through the measured logarithms at `places`. The coefficient is that of the least costly group."""
    if not question.over:
        return NoLaw("no other numeric parameter is an input")
    points = np.flatnonzero(np.isfinite(log_inputs(question, places)).all(axis=1)).tolist()
    ranked = sorted(points, key=costs.__getitem__)
    design = Design(question, list(dict.fromkeys(group_of(question, places[point]) for point in ranked)))
    needed = len(question.over) + max(len(design.groups), 1) + spare
    if len(points) < needed:
        return NoLaw(f"it needs {needed} slices with an estimate inside their range, and has {len(points)}")
    rows = design.rows([places[point] for point in points])
    if reason := _confounding(question, rows):
        return NoLaw(reason)
    chosen = [each.select(points) for each in measurements]
    likeliest = max(chosen, key=lambda each: each.log_weight)
    return FittedLaw(design, regress(rows, chosen), rows, held_out_error(rows, likeliest.mean))


def _confounding(question: Question, rows: Floats) -> str | None:
    tangled = []
    for column, name in enumerate(question.over):
        own, others = rows[:, column], np.delete(rows, column, axis=1)
        if np.ptp(own) < 1e-9:
            return f"{name} has one value in all the slices with an estimate"
        unexplained = own - others @ np.linalg.lstsq(others, own)[0]
        if unexplained.std() < _LEAST_INDEPENDENCE * own.std():
            tangled.append(name)
    if not tangled:
        return None
    names = tangled if len(tangled) > 1 else [*tangled, *(question.apart or ["the other inputs"])]
    return f"{' and '.join(names)} move together, so their effects cannot be told apart"
