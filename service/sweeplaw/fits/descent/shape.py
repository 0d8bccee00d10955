"""Whether a noisy curve has a peak: a point that is worse than one before it and one after it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import scipy

from sweeplaw.analysis.estimate import WILD_VARIANCE, Floats

_WINDOWS = (1, 2, 4)
_SIMULATIONS = 400
_NEAR = 9
_QUARTILE = 0.6745
_NULL_STEEPNESS = 0.25
"""The null is the best curve without a peak, flattened: flat is the hardest case, and a fit
overstates slopes.
"""
_LEAST_STATISTIC = 1.5
_CLEARLY = 2.5
_PLATEAU_SLOPE, _PLATEAU_SPAN, _LEAST_DESCENT = 0.15, 0.2, 0.15


@dataclass(frozen=True)
class Curve:
    """Lower is better. `variance` is between a point's seeds, and 0 where it has one."""

    cost: Floats
    variance: Floats
    counts: Floats

    @cached_property
    def has_seeds(self) -> bool:
        return bool((self.variance > 0).mean() > 0.5)

    @cached_property
    def errors(self) -> Floats:
        return _errors(self.cost[None], self.variance[None], self.counts, self.has_seeds)[0]

    @cached_property
    def statistic(self) -> float:
        return float(_statistic(self.cost[None], self.errors[None])[0])

    def has_peak(self, level: float) -> bool:
        """A test whose critical value comes from simulating the whole procedure, the noise's
        estimate included.
        """
        if self.statistic < _LEAST_STATISTIC:
            return False
        null = _NULL_STEEPNESS * _valley(self.cost) / np.median(self.errors * np.sqrt(self.counts))
        location, scale = _gumbel(
            tuple(np.floor(null - null.min()).tolist()), tuple(self.counts), self.has_seeds
        )
        return bool(self.statistic > location - scale * np.log(-np.log1p(-level)))

    @property
    def top(self) -> int:
        before, after = np.minimum.accumulate(self.cost), np.minimum.accumulate(self.cost[::-1])[::-1]
        return int((self.cost - np.maximum(before, after)).argmax())

    def around_top(self) -> tuple[int, int]:
        """The nearest points on either side that are clearly better, or else the ends."""
        top = self.top
        better = np.flatnonzero(
            self.cost[top] - self.cost > _CLEARLY * np.hypot(self.errors, self.errors[top])
        )
        return int(max(better[better < top], default=0)), int(
            min(better[better > top], default=len(self.cost) - 1)
        )

    def hump(self) -> tuple[int, int]:
        """From the best point before the peak to the first after it that is as good again."""
        start = int(self.cost[: self.top + 1].argmin())
        level = max(self.cost[start], self.cost[self.top :].min())
        before = np.flatnonzero(self.cost[: self.top + 1] <= level)
        return int(before[-1]), self.top + int((self.cost[self.top :] <= level).argmax())

    def plateau(self, x: Floats) -> tuple[int, int] | None:
        """The longest stretch that is level, between two clear descents."""
        fall, span = self.cost[0] - self.cost.min(), np.ptp(x)
        least = np.maximum(_LEAST_DESCENT * fall, 2 * _CLEARLY * self.errors)
        found = None
        for start in np.flatnonzero(self.cost[0] - self.cost > least):
            for stop in range(start + 2, len(x) - 1):
                share = (x[stop] - x[start]) / span
                slope = np.polyfit(x[start : stop + 1], self.cost[start : stop + 1], 1)[0]
                drop = -slope * share * span + np.hypot(self.errors[start], self.errors[stop])
                level = drop < _PLATEAU_SLOPE * share * fall + self.errors[start]
                descends = self.cost[start : stop + 1].min() - self.cost[stop:].min() > least[stop]
                longer = found is None or stop - start > found[1] - found[0]
                if share >= _PLATEAU_SPAN and level and descends and longer:
                    found = int(start), stop
        return found


def _errors(cost: Floats, variance: Floats, counts: Floats, has_seeds: bool) -> Floats:
    """[curve, point]: the larger of the noise nearby and the noise overall."""
    if has_seeds:
        freedom = (counts - 1) * (variance > 0)
        usual = np.nanmedian(np.where(variance > 0, variance, np.nan), axis=1, keepdims=True)
        # Where some seeds stay at chance, their spread says nothing of the next point's.
        tamed = np.minimum(variance, WILD_VARIANCE * usual)
        near = scipy.ndimage.uniform_filter1d(tamed * freedom, 3, mode="nearest")
        near = near / np.maximum(scipy.ndimage.uniform_filter1d(freedom, 3, mode="nearest"), 1e-9)
        near = np.maximum(near, np.median(near, axis=1, keepdims=True))
        spread = np.sqrt(np.where(variance > tamed, variance, near).clip(0) / counts)
    else:
        # Third differences see noise, and little of a smooth trend.
        bends = np.pad(np.abs(np.diff(cost, 3)), ((0, 0), (1, 2)), "symmetric") / np.sqrt(20) / _QUARTILE
        near = scipy.ndimage.median_filter(bends, (1, _NEAR), mode="reflect")
        spread = np.maximum(near, np.median(bends, axis=1, keepdims=True))
    return np.maximum(spread, 1e-9 * (1 + np.abs(cost)))


def _statistic(cost: Floats, errors: Floats) -> Floats:
    """The most standard errors by which a stretch is worse than both an earlier and a later one."""
    best = np.full(len(cost), -np.inf)
    for width in (width for width in _WINDOWS if 3 * width <= cost.shape[1]):
        mean, variance = (
            np.lib.stride_tricks.sliding_window_view(each, width, axis=1).mean(axis=2)
            for each in (cost, errors**2)
        )
        excess = (mean[:, :, None] - mean[:, None]) * np.sqrt(
            width / (variance[:, :, None] + variance[:, None])
        )
        earlier = np.tri(mean.shape[1], k=-width, dtype=bool)
        sides = [excess.max(axis=2, where=side, initial=-np.inf) for side in (earlier, earlier.T)]
        best = np.maximum(best, np.minimum(*sides).max(axis=1))
    return best


@lru_cache(maxsize=256)
def _gumbel(null: tuple[float, ...], counts: tuple[float, ...], has_seeds: bool) -> tuple[float, float]:
    """The distribution of the statistic's upper tail where each run has unit noise about `null`."""
    rng, runs, size = np.random.default_rng(0), np.array(counts), (_SIMULATIONS, len(null))
    freedom = np.maximum(runs - 1, 1)
    cost = np.array(null) + rng.normal(size=size) / np.sqrt(runs)
    variance = rng.chisquare(freedom, size) / freedom * (runs > 1)
    levels = np.array([0.8, 0.975])
    quantiles = np.quantile(_statistic(cost, _errors(cost, variance, runs, has_seeds)), levels)
    scale, location = np.polyfit(-np.log(-np.log(levels)), quantiles, 1)
    return float(location), float(scale)


def _valley(cost: Floats) -> Floats:
    """The nearest curve that falls and then rises."""
    monotone = scipy.optimize.isotonic_regression
    fits = (
        np.r_[monotone(cost[:turn], increasing=False).x, monotone(cost[turn:]).x]
        for turn in range(1, len(cost))
    )
    return min(fits, key=lambda fit: float(((fit - cost) ** 2).sum()))
