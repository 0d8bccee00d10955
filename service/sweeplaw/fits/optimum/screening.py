"""Decide from the cells alone, with no curve assumed, whether a slice brackets its optimum."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, stdtrit

from sweeplaw.analysis.estimate import Floats
from sweeplaw.fits.optimum.answer import Status
from sweeplaw.fits.optimum.noise import Noise
from sweeplaw.fits.optimum.slices import Slice

LEAST_CELLS = 3
_RISE_LEVEL, _BOUND_LEVEL, _SIGNAL_LEVEL = 0.95, 0.995, 0.005
_RISE_LEVEL_UNDER_A_BOUND = 0.9  # A bound on the noise is itself a margin.
_PLATEAU_CELLS, _PLATEAU_SPAN = 4, np.log(7)


@dataclass(frozen=True)
class Verdict:
    """On the log axis. `low` and `high` are the nearest cells clearly worse than the best, if any."""

    status: Status
    low: float | None = None
    high: float | None = None


def has_results(each: Slice) -> bool:
    return len(each.x) >= LEAST_CELLS and not each.lost.all()


def screen(each: Slice, noise: Noise) -> Verdict:
    if not has_results(each):
        return Verdict("flat")
    rise = _rises(each, noise)
    freedom = max(noise.freedom, 2)
    side = np.sign(np.arange(len(each.x)) - each.best)
    worse = rise > stdtrit(freedom, _RISE_LEVEL_UNDER_A_BOUND if noise.is_a_bound else _RISE_LEVEL)
    # The best of many noisy cells flatters itself, so a bound asks for more than a rise does.
    clear = rise > stdtrit(freedom, _BOUND_LEVEL)
    low = max(each.x[clear & (side < 0)], default=None)
    high = min(each.x[clear & (side > 0)], default=None)
    if each.off_axis_is_best:
        return Verdict("flat" if high is None else "below_range", None, high)
    if worse[side < 0].any() and worse[side > 0].any():
        return Verdict("interior", low, high)
    if (low is None) == (high is None) or _is_plateau(each.x[~worse]):
        return Verdict("flat", low, high)
    return Verdict("below_range" if low is None else "above_range", low, high)


def _rises(each: Slice, noise: Noise) -> Floats:
    """How many standard errors each cell is above the best, were it truly as good."""
    return each.excess / (noise.floor * np.sqrt(1 / each.counts + 1 / each.counts[each.best]))


def _is_plateau(x: Floats) -> bool:
    return len(x) >= _PLATEAU_CELLS and bool(np.ptp(x) > _PLATEAU_SPAN)


def parameter_matters(slices: Sequence[Slice], noise: Noise) -> bool:
    """An F test over the whole sweep. Among many slices of pure noise, a few look peaked by chance."""
    squares, freedom = 0.0, 0
    for each in filter(has_results, slices):
        if each.lost.any():
            return True
        squares += float(each.counts @ (each.cost - np.average(each.cost, weights=each.counts)) ** 2)
        freedom += len(each.x) - 1
    if not freedom:
        return False
    return bool(fdtrc(freedom, max(noise.freedom, 2), squares / freedom / noise.floor**2) < _SIGNAL_LEVEL)
