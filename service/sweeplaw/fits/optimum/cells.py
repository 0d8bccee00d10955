"""The slices' cells as padded arrays, and how far a curve lies from them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sweeplaw.analysis.estimate import WILD_VARIANCE, Floats
from sweeplaw.fits.optimum.noise import Noise
from sweeplaw.fits.optimum.slices import Slice

_LOST_ERROR = 2.0
"""A diverged cell is bad by an unknown amount: its stand-in is trusted to a factor of e²."""


@dataclass(frozen=True)
class Cells:
    """Arrays are [slice, cell]. Costs are in units of `unit`, above each slice's best cell."""

    x: Floats
    excess: Floats
    present: Floats
    """1 for a cell, 0 for padding."""
    floor: Floats
    """The standard error of a cell near the optimum."""
    growth: Floats
    """The standard error of a cell far from it, as a share of its excess."""
    start: Floats  # [slice]
    trend: Floats  # [slice, input]
    """The standardised log inputs, along which the curves' form may drift."""
    unit: float


def stack_cells(slices: Sequence[Slice], noise: Noise, inputs: Floats) -> Cells:
    rows = [_columns(each, noise) for each in slices]
    padded = np.zeros((5, len(rows), max(row.shape[1] for row in rows)))
    padded[3:] = 1.0
    for number, row in enumerate(rows):
        padded[:, number, : row.shape[1]] = row
    x, excess, present, floor, growth = padded
    unit = float(np.median(excess[excess > 0])) if excess.any() else 1.0
    floor = np.where(present > 0, np.maximum(floor / unit, 1e-4), 1.0)
    centred = np.nan_to_num(inputs - np.nan_to_num(inputs).mean(axis=0))
    trend = centred / np.maximum(centred.std(axis=0), 1e-6)
    start = np.array([each.x[each.best] for each in slices])
    return Cells(x, excess / unit, present, floor, growth, start, trend, unit)


def _columns(each: Slice, noise: Noise) -> Floats:
    lost = each.lost
    stand_in = max(2 * each.excess[~lost].max(), 10 * noise.floor)
    excess = np.where(lost, stand_in, each.excess)
    # Seeds that disagree far beyond the noise model, as when one blows up, speak for their own cell.
    wild = each.variance > WILD_VARIANCE * noise.variance(excess)
    floor = np.sqrt(np.where(wild, each.variance, noise.floor**2) / each.counts)
    growth = np.where(lost, _LOST_ERROR, noise.growth / np.sqrt(each.counts))
    # Past the first lost cell on a side, further ones add nothing.
    borders_a_result = np.convolve(~lost, np.ones(3))[1:-1] > 0
    return np.array([each.x, excess, np.ones_like(excess), floor, growth])[:, borders_a_result]


@dataclass(frozen=True)
class Yardstick:
    """A scale on which every cell has unit noise: linear near the optimum, logarithmic up a cliff."""

    cells: Cells
    floor: Floats
    growth: Floats

    def residuals(self, fitted: Floats) -> Floats:
        knee = self.floor / self.growth
        gap = np.arcsinh(self.cells.excess / knee) - np.arcsinh(fitted / knee)
        return self.cells.present * gap / self.growth

    def error(self, excess: Floats) -> Floats:
        return np.hypot(self.floor, self.growth * excess)

    @property
    def log_volume(self) -> float:
        """The Jacobian that makes likelihoods on different yardsticks comparable."""
        return float((self.cells.present * np.log(self.error(self.cells.excess))).sum())
