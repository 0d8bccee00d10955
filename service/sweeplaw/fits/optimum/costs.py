"""Clearing the runs' costs of what is neither the parameter's doing nor noise."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sweeplaw.analysis import axes
from sweeplaw.analysis.estimate import Floats, Integers

_BEST_VALUES = 3
_FAR = 20
_STEADY_RISE = 1.6
"""A result that is at most so many times further from the best than the next better one is on the curve."""
_CLEAR_EVIDENCE = 12
"""As a difference of deviances."""


def blown_up(cost: Floats, slices: Integers, values: Floats) -> NDArray[np.bool_]:
    """Finite results that are at least twice as bad as their slice's best, and far beyond its curve."""
    runs = pd.DataFrame({"cost": cost, "slice": slices, "value": values})
    cells = runs.groupby(["slice", "value"])["cost"].min().dropna().sort_values()
    leaders = cells.groupby("slice").head(_BEST_VALUES).groupby("slice")
    best, second, third = (
        each.reindex(slices).to_numpy()
        for each in (leaders.min(), leaders.nth(1).droplevel("value"), leaders.max())
    )
    # The third best may have blown up itself.
    has_blown = third - best > np.maximum(_FAR * (second - best), 4 * np.abs(best))
    spread = np.where(has_blown, second, third) - best
    limits = pd.Series(np.maximum(_FAR * spread, np.abs(best))).groupby(slices).first()
    reaches = {number: _reach(own.to_numpy(), limits[number]) for number, own in cells.groupby("slice")}
    return (cost - best > pd.Series(reaches, dtype=float).reindex(slices).to_numpy()) & (spread > 0)


def _reach(ordered: Floats, limit: float) -> float:
    """A curve that climbs past the limit by small steps has not blown up."""
    for excess in (ordered - ordered[0]).tolist():
        if excess > limit:
            break
        limit = max(limit, _STEADY_RISE * excess)
    return limit


def has_relative_noise(loss: Floats, slices: Integers, cells: Integers) -> bool:
    """Whether seeds differ by a share of a slice's best loss, clearly more than by one amount in all."""
    table = pd.Series(loss).groupby([slices, cells]).agg(["mean", "var", "count"])
    near = table.sort_values("mean").groupby(level=0).head(_BEST_VALUES).query("var > 0")
    if near.empty or np.nanmin(loss) <= 0:
        return False
    freedom = near["count"] - 1

    def deviance(shares: pd.Series | float) -> float:
        size = np.average(near["var"] / shares, weights=freedom)
        return float((freedom * np.log(size * shares)).sum())

    levels = near["mean"].groupby(level=0).transform("min")
    return deviance(levels**2) < deviance(1.0) - _CLEAR_EVIDENCE


def without_effects_of(others: pd.DataFrame, cost: Floats, x: Floats, slices: Integers) -> Floats:
    """Less a parabola in each of the other parameters, fitted beside a curve in `x`."""
    known = np.isfinite(cost) & np.isfinite(x)
    columns = [_standard(_scale(name, others[name])) ** power for name in others for power in (1, 2)]
    own = [_standard(x) ** power for power in range(1, 5)]
    if known.sum() < 2 * (len(columns) + len(own) + slices.max() + 1):
        return cost
    table = pd.DataFrame(np.column_stack([*columns, *own, cost])[known])
    centred = (table - table.groupby(slices[known]).transform("mean")).to_numpy()
    effects = np.column_stack(columns) @ np.linalg.lstsq(centred[:, :-1], centred[:, -1])[0][: len(columns)]
    return cost - (effects - effects[known].mean())


def _scale(name: str, column: pd.Series) -> Floats:
    """Logarithms, unless the values were drawn evenly."""
    values = column.to_numpy(float, na_value=np.nan)
    logs = axes.to_log(name, values)
    is_even = np.isnan(logs[np.isfinite(values)]).any() or abs(pd.Series(values).skew()) < abs(
        pd.Series(logs).skew()
    )
    return values if is_even else logs


def _standard(values: Floats) -> Floats:
    return np.nan_to_num((values - np.nanmean(values)) / (np.nanstd(values) or 1))
