"""Placing a run's series on one axis, so that the metrics of a point are of the same moment."""

from collections.abc import Mapping

import numpy as np

from sweeplaw_trainers.contract.metrics import MOST_POINTS
from sweeplaw_trainers.contract.runs import to_step
from sweeplaw_trainers.logs.line_format import Floats
from sweeplaw_trainers.logs.series import Series
from sweeplaw_trainers.logs.steps import get_epochs

type Points = dict[float, dict[str, float]]

_STEP_DECIMALS = 6
_MAX_MISORDERED_FRACTION = 0.1


def build_points(all_series: Mapping[str, Series], anchor: Series, objective: str) -> Points:
    """Return the metrics by step, on the axis of `anchor`. Beyond MOST_POINTS points they are thinned."""
    columns = {}
    for name, series in all_series.items():
        steps, values = align_steps(series, anchor), series.values
        if name == objective and series.is_last_provisional:
            steps, values = steps[:-1], values[:-1]
        columns[name] = steps[np.isfinite(steps)], values[np.isfinite(steps)]
    all_steps = np.unique(np.concatenate([[], *(steps for steps, _ in columns.values())]))
    kept_steps = _thin_steps(all_steps, anchor.axis.steps)
    points: Points = {step: {} for step in kept_steps.tolist()}
    for name, (steps, values) in columns.items():
        is_kept = np.isin(steps, kept_steps)
        for step, value in zip(steps[is_kept].tolist(), values[is_kept].tolist(), strict=True):
            points[step][name] = value
    return {to_step(step): metrics for step, metrics in points.items()}


def align_steps(series: Series, anchor: Series) -> Floats:
    """Return the step of each value on the axis of `anchor`, or NaN where that is not known yet."""
    anchor_steps = anchor.axis.steps
    if series is anchor or _shares_axis(series, anchor):
        return series.axis.steps
    epochs = get_epochs(series.axis.rows)
    if anchor.axis.unit == "epoch" and np.isfinite(epochs).all() and (np.diff(epochs) >= 0).all():
        return _spread_steps(epochs, anchor_steps)
    is_leading = len(series.values) > len(anchor_steps) + 1 or series.positions[0] < anchor.positions[0]
    if not is_leading:
        return anchor_steps[np.searchsorted(anchor.positions, series.positions, "right") - 1]
    following = np.searchsorted(anchor.positions, series.positions)
    return _spread_steps(np.append(anchor_steps, np.nan)[following], anchor_steps)


def _shares_axis(series: Series, anchor: Series) -> bool:
    """Return whether its steps lie between those of the anchor's values before and after it."""
    if series.axis.unit != anchor.axis.unit or series.axis.unit == "occurrence":
        return False
    bounds = np.concatenate([[-np.inf], anchor.axis.steps, [np.inf]])
    # A value is allowed to be logged one evaluation early or late.
    lower = bounds[np.maximum(np.searchsorted(anchor.positions, series.positions, "left") - 1, 0)]
    upper = bounds[np.searchsorted(anchor.positions, series.positions, "right") + 1]
    tolerance = np.diff(anchor.axis.steps).max(initial=1)
    is_misordered = (series.axis.steps < lower) | (series.axis.steps > upper + tolerance)
    return bool(is_misordered.mean() <= _MAX_MISORDERED_FRACTION)


def _spread_steps(steps: Floats, anchor_steps: Floats) -> Floats:
    """Space the values that lead up to one step evenly over the interval since the step before."""
    known = steps[np.isfinite(steps)]
    ends, first_indices, counts = np.unique(known, return_index=True, return_counts=True)
    starts = np.insert(ends[:-1], 0, np.maximum(ends[:1] - 1, 0)) if len(ends) else ends
    # The number of values in the interval that is still open is not known.
    starts = np.where(ends > anchor_steps[-1], ends, starts)
    group = np.repeat(np.arange(len(ends)), counts)
    remaining = 1 - (np.arange(len(known)) - first_indices[group] + 1) / counts[group]
    spread = steps.copy()
    spread[np.isfinite(steps)] = known - np.round(remaining * (ends - starts)[group], _STEP_DECIMALS)
    return np.where(spread == steps, steps, spread.round(_STEP_DECIMALS))


def _thin_steps(steps: Floats, anchor_steps: Floats) -> Floats:
    """Keep the anchor's steps, the last one, and as many evenly spaced others as there is room for."""
    if len(steps) <= MOST_POINTS:
        return steps
    is_anchor = np.isin(steps, anchor_steps) & (len(anchor_steps) < MOST_POINTS - 1)
    stride = 2
    while True:
        is_kept = is_anchor | (np.arange(len(steps)) % stride == 0)
        is_kept[-1] = True
        if is_kept.sum() <= MOST_POINTS:
            return steps[is_kept]
        stride *= 2
