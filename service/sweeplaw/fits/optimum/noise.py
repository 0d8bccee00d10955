"""How much a run's result varies with its seed."""

from dataclasses import dataclass

import numpy as np

from sweeplaw.analysis.estimate import Floats, Integers

_GROWTHS = np.r_[0, np.geomspace(0.01, 1, 13)]
_FLOORS = np.geomspace(0.03, 3, 41)
_TAIL_FREEDOM = 12
_GROWTH_WITHOUT_SEEDS = 0.08
_LEAST_CELLS_PER_SEED = 4
LEAST_FREEDOM = 6


@dataclass(frozen=True)
class Noise:
    """A run's variance is floor² + (growth × excess)², where excess is its distance from the best."""

    floor: float
    growth: float = _GROWTH_WITHOUT_SEEDS
    freedom: float = 0.0
    """The degrees of freedom behind `floor`. 0 for a guess."""
    is_a_bound: bool = False
    """Whether `floor` is the most that the noise can be, and not an estimate of it."""

    def variance(self, excess: Floats) -> Floats:
        return self.floor**2 + (self.growth * excess) ** 2


def measure_noise(variances: Floats, counts: Floats, excess: Floats) -> Noise | None:
    """From the variance between seeds in each cell. None where too few cells have seeds that differ."""
    repeated = (counts > 1) & (variances > 0)
    freedom, variances, excess = counts[repeated] - 1, variances[repeated], excess[repeated]
    if freedom.sum() < LEAST_FREEDOM:
        return None
    floors = _FLOORS * np.sqrt(np.median(variances[excess <= np.median(excess)]))
    model = floors[:, None, None] ** 2 + (_GROWTHS[:, None] * excess) ** 2  # [floor, growth, cell]
    # An F likelihood in place of χ², so that one seed that blew up does not set the noise of every cell.
    surprise = (freedom + _TAIL_FREEDOM) * np.log1p(freedom * variances / (model * _TAIL_FREEDOM))
    deviance = (freedom * np.log(model) + surprise).sum(axis=2)
    floor, growth = np.unravel_index(deviance.argmin(), deviance.shape)
    informed = float(freedom @ (floors[floor] ** 2 / model[floor, growth]))
    unbiased = floors[floor] * np.sqrt(_TAIL_FREEDOM / (_TAIL_FREEDOM - 2))
    return Noise(float(unbiased), float(_GROWTHS[growth]), max(informed, LEAST_FREEDOM))


def seed_offsets(cost: Floats, cell: Integers, seed: Integers, weight: Floats) -> Floats:
    """Each run's share of its seed's luck. Runs with one seed share an init, and so move together."""
    weight = weight * (np.bincount(cell)[cell] > 1)
    common = np.bincount(seed, weight > 0) >= _LEAST_CELLS_PER_SEED
    total = np.where(common, np.bincount(seed, weight), np.inf)
    offsets = np.zeros(len(total))
    for _ in range(8):
        means = np.bincount(cell, cost - offsets[seed]) / np.maximum(np.bincount(cell), 1)
        offsets = np.bincount(seed, weight * (cost - means[cell])) / total
    return offsets[seed]
