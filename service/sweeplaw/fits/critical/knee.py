"""Least squares of log steps = log(a + b / batch_size). The knee b / a is the critical batch size."""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import stdtrit

from sweeplaw.analysis.estimate import TAIL, Floats

LEAST_SIZES = 3
_REACH = np.log(1_000)
"""How far beyond the batch sizes tried the knee is looked for."""
_LEAST_ERROR = 1e-3
"""Of log steps, so that three points that happen to lie on a curve do not pin it exactly."""


@dataclass(frozen=True)
class Knee:
    """In logs. `low` and `high` are the ends of the 95% profile interval, where it has them."""

    at: float
    low: float | None
    high: float | None
    least_steps: float


def fit_knee(log_sizes: Floats, log_steps: Floats) -> Knee:
    def floors(knee: float) -> Floats:
        return log_steps - np.logaddexp(0, knee - log_sizes)

    def misfit(knee: float) -> float:
        return float(floors(knee).var())

    grid = np.linspace(log_sizes.min() - _REACH, log_sizes.max() + _REACH, 60)
    nearest, step = min(grid, key=misfit), grid[1] - grid[0]
    best = float(
        scipy.optimize.minimize_scalar(
            misfit, bounds=(nearest - step, nearest + step), options={"xatol": 1e-7}
        ).x
    )
    freedom = len(log_sizes) - 2
    allowed = misfit(best) + max(misfit(best), _LEAST_ERROR**2) * stdtrit(freedom, TAIL) ** 2 / freedom
    low, high = (
        scipy.optimize.brentq(lambda knee: misfit(knee) - allowed, best, end)
        if misfit(end) > allowed
        else None
        for end in (grid[0] - step, grid[-1] + step)
    )
    return Knee(best, low, high, float(floors(best).mean()))
