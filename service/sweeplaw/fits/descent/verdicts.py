"""Each curve's verdict, and which curve is the clearest."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sweeplaw.analysis.estimate import Estimate, Floats, Range
from sweeplaw.analysis.results import Results
from sweeplaw.fits.descent.answer import DescentCurve, Regimes, Verdict
from sweeplaw.fits.descent.complexity import crossing
from sweeplaw.fits.descent.slices import LEAST_POINTS, LEVEL, Slice, cut_slices, difference

_MORE_IS_LESS = ("train_size", "weight_decay", "dropout", "label_noise")
NO_VERDICT = dict.fromkeys(Verdict.model_fields) | {"shape": "neither"}


class Judged(NamedTuple):
    slice: Slice
    curve: DescentCurve


def judge(results: Results, along: str, others: Sequence[str], epsilon: float) -> list[Judged]:
    slices = list(cut_slices(results, along, others))
    return [Judged(each, _describe(each, along, epsilon, LEVEL / len(slices))) for each in slices]


def clearest(judged: Sequence[Judged]) -> Judged | None:
    return max(reversed(judged), key=lambda each: _clarity(*each), default=None)


def _describe(each: Slice, along: str, epsilon: float, level: float) -> DescentCurve:
    values, curve = each.cells["value"].to_numpy(), each.curve
    gains = [
        p.single_error - p.ensemble_error
        for p in each.points
        if p.single_error and p.ensemble_error is not None
    ]
    found = DescentCurve.model_validate(NO_VERDICT | {"at": each.at, "points": each.points})
    found.ensemble_gain = float(np.mean(gains)) if gains else None
    threshold = found.interpolation_threshold = crossing(
        values, each.cells["train_error"].to_numpy(), epsilon
    )
    critical: Any = (threshold.low, threshold.high) if threshold else None
    if len(values) >= LEAST_POINTS and curve.has_peak(level):
        low, high = values[list(curve.around_top())]
        found.shape, found.peak = "peak", Estimate(estimate=values[curve.top], low=low, high=high)
        found.second_descent = _second_descent(each, along)
        critical = tuple(values[list(curve.hump())])
    elif len(values) >= LEAST_POINTS and (ends := curve.plateau(_positions(values))):
        found.shape, found.plateau = "plateau", Range(low=values[ends[0]], high=values[ends[1]])
        critical = found.plateau.low, found.plateau.high
    if critical:
        edges = [values[0], *critical, values[-1]]
        ranges = [Range(low=low, high=high) if low < high else None for low, high in pairwise(edges)]
        ranges = ranges[::-1] if along in _MORE_IS_LESS else ranges
        found.regimes = Regimes(**dict(zip(Regimes.model_fields, ranges, strict=True)))
    return found


def _second_descent(each: Slice, along: str) -> Estimate:
    cost, top = each.curve.cost, each.curve.top
    beyond = np.arange(top + 1) if along in _MORE_IS_LESS else np.arange(top, len(cost))
    best = int(beyond[cost[beyond].argmin()])
    return difference((each, top), (each, best), choices=len(cost) * (len(cost) - 1) // 2)


def _clarity(each: Slice, curve: DescentCurve) -> tuple[bool, bool, float]:
    return (
        bool(curve.peak),
        bool(curve.plateau),
        each.curve.statistic if len(each.cells) >= LEAST_POINTS else -np.inf,
    )


def _positions(values: Floats) -> Floats:
    return np.log(values) if values.min() > 0 else np.arange(len(values), dtype=float)
