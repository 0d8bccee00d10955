"""How promising each place is, from what has been seen."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import erfcx, log_ndtr, ndtr, ndtri

from sweeplaw.analysis.estimate import Floats
from sweeplaw.searches.gp.process import Guide, Process
from sweeplaw.searches.observed import Observed

_FLOOR = 0.1
"""As a share of the distance from the best cost to the median."""
_CROWD = 0.15
_BLEND = 0.05
_EDGE = 0.3
"""How soft the edge of a cliff is taken to be."""


def warped(costs: Floats, x: Floats) -> Floats:
    """With unit spread. The worse half counts by rank alone, so that a blow-up does not flatten the valley,
    and a logarithm draws the best apart.

    Runs that crowd together count as one, or the noise among them would come to look like the landscape.
    """
    weights = 1 / np.exp(-cdist(x, x, "sqeuclidean") / (2 * _CROWD**2)).sum(axis=1)
    median = np.quantile(costs, 0.5, weights=weights, method="inverted_cdf")
    heights = (costs - median) / ((median - costs.min()) or np.ptp(costs) or 1.0)
    shares = (np.sign(costs[:, None] - costs) + 1) @ weights / weights.sum() / 2
    values = np.log(np.minimum(heights, ndtri(shares).clip(0.1)) + 1 + _FLOOR)
    values -= np.average(values, weights=weights)
    return values / (np.sqrt(np.average(values**2, weights=weights)) or 1)


class Acquisition:
    """The logarithm of the expected improvement, times the chances of a result and of keeping each limit.

    Lost runs are in a model of their own. In that of the valley they only remove the doubt at their places.
    """

    def __init__(self, seen: Observed, x: Floats, guides: Sequence[Guide], rng: np.random.Generator) -> None:
        """`x` are the features of the configs, some of which have a score."""
        scored, ended = seen.scored, ~seen.pending
        self._valley = _valley(x[scored], warped(_one_cost(seen, x[scored], rng), x[scored]), guides)
        self._cliff = None
        if seen.lost.any():
            self._cliff = Process(x[ended], np.where(seen.lost[ended], 1.0, -1.0), bowl=False)
        self._limits = [
            Process(x[known], _tamed(column[known]), bowl=False)
            for column in seen.excesses.T
            if (known := scored & np.isfinite(column)).any()
        ]
        expected = self._valley.mean(x[scored & seen.is_allowed])
        self._best = expected.min() if len(expected) else None
        self._valley.settle(x[seen.lost])
        self.expect(x[seen.pending])

    def expect(self, x: Floats) -> None:
        """These are being tried, so that the next place should be another."""
        self._valley.settle(x)
        if self._best is not None:
            likely = x[self._log_chance(x) > np.log(0.5)]
            self._best = self._valley.mean(likely).min(initial=self._best)
        for each in self._limits:
            each.settle(x)

    def __call__(self, x: Floats) -> Floats:
        if self._best is None:
            return self._log_chance(x)
        mean, spread = self._valley.predict(x)
        improvement = np.log(spread) + _log_improvement((self._best - mean) / spread)
        # Where the doubt is less than a run's noise, one more run would teach little (Huang et al., 2006).
        news = np.log1p(-self._valley.noise / np.hypot(spread, self._valley.noise) + 1e-12)
        return improvement + news + self._log_chance(x)

    def _log_chance(self, x: Floats) -> Floats:
        total = np.zeros(len(x))
        if self._cliff:
            mean, spread = self._cliff.predict(x)
            total += 2 * log_ndtr(-mean / np.hypot(spread, _EDGE))
        for each in self._limits:
            mean, spread = each.predict(x)
            total += log_ndtr(-mean / spread)
        return total


def _valley(x: Floats, y: Floats, guides: Sequence[Guide]) -> Process:
    """Guides that explain the runs no better than their absence does are left out."""
    alone = Process(x, y)
    return max(Process(x, y, guides), alone, key=lambda each: each.evidence) if guides else alone


def _one_cost(seen: Observed, x: Floats, rng: np.random.Generator) -> Floats:
    """Of the scored configs. Several objectives get random weights each time, as in ParEGO."""
    costs, pruned = seen.costs[seen.scored], seen.pruned[seen.scored]
    if costs.shape[1] > 1:
        scaled = np.column_stack([warped(each, x) for each in costs.T])
        scaled = (scaled - scaled.min(axis=0)) * rng.dirichlet(np.ones(costs.shape[1]))
        return scaled.max(axis=1) + _BLEND * scaled.sum(axis=1)
    # A pruned run was behind where it stopped, whatever its last value.
    return np.where(pruned, np.maximum(costs[:, 0], np.median(costs[:, 0])), costs[:, 0])


def _tamed(excesses: Floats) -> Floats:
    """Near unit spread, with 0 kept in its place."""
    return np.arcsinh(excesses / (np.median(np.abs(excesses)) or 1))


def _log_improvement(z: Floats) -> Floats:
    """log(φ(z) + z Φ(z)), which far below 0 would underflow."""
    below, above = np.clip(z, -1e6, 0), np.maximum(z, 0)
    log_density = -(below**2 + np.log(2 * np.pi)) / 2
    tail = np.log(np.maximum(1 + below * np.sqrt(np.pi / 2) * erfcx(-below / np.sqrt(2)), 1e-15))
    whole = np.exp(-(above**2) / 2) / np.sqrt(2 * np.pi) + above * ndtr(above)
    return np.where(z < 0, log_density + tail, np.log(whole))
