"""Fit all slices' curves at once, under one hypothesis on how alike they are.

Each slice has its own optimum, height and departure from the common form. The common form, and its drift
along the law's inputs, are shared. Gauss-Newton eliminates each slice's own parameters first, so the cost is
linear in the number of slices.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from sweeplaw.analysis.estimate import TAIL, Floats
from sweeplaw.analysis.power_law import Measurement
from sweeplaw.fits.optimum import shape
from sweeplaw.fits.optimum.cells import Cells, Yardstick
from sweeplaw.fits.optimum.shape import Likeness

_SHIFT, _HEIGHT, _FORM = 0, 1, slice(2, None)
_SHIFT_PRIOR, _HEIGHT_PRIOR, _CEILING_PRIOR = 2.0, 10.0, 1.0
_OWN_SHARE = 0.5
"""Of the difference between slices, how large the irregular part is beside the drift."""
_COARSENESS, _COARSENESS_AT_A_KINK = 0.08, 0.16
"""The error that all optima of a lopsided curve share, as a share of the grid's step."""
_SHARED_PHASE_GAIN = 0.3
"""By this fraction that error grows where all optima have the same offset from their nearest grid point."""
_UNLIKENESS = 0.12
_OUTLIER = 3.0
_MOST_STEPS, _CONVERGED = 25, 0.02
_LONGEST_SHIFT_STEP = 0.3
_NUDGE = 1e-5


@dataclass(frozen=True)
class Curves:
    """A point in the model's parameter space. Every coefficient has a unit normal prior."""

    cells: Cells
    likeness: Likeness
    own: Floats  # [slice, shift + height + form]
    shared: Floats  # [common form + drift + ceiling]
    noise_scale: float = 1.0
    """The noise near the optimum that the residuals show, as a multiple of the noise assumed."""

    @classmethod
    def initial(cls, cells: Cells, likeness: Likeness) -> Curves:
        forms = shape.difference_basis(np.zeros(1), likeness).size
        shared = shape.common_basis(np.zeros(1), likeness).size + forms * cells.trend.shape[1] + 1
        return cls(cells, likeness, np.zeros((len(cells.x), _FORM.start + forms)), np.zeros(shared))

    @property
    def optima(self) -> Floats:
        return self.cells.start + _SHIFT_PRIOR * self.own[:, _SHIFT]

    @property
    def yardstick(self) -> Yardstick:
        growth = np.hypot(self.cells.growth, self.likeness.misfit)
        return Yardstick(self.cells, self.noise_scale * self.cells.floor, growth)

    def excess(self, u: Floats) -> tuple[Floats, Floats, Floats]:
        """The curves at log distances [slice, n] from their optima, and the gradients of their logs."""
        difference = shape.difference_basis(u, self.likeness)
        drifts = [difference * trend[:, None, None] for trend in self.cells.trend.T]
        own, shared = (
            _OWN_SHARE * difference,
            np.concatenate([shape.common_basis(u, self.likeness), *drifts], axis=-1),
        )
        f = shared @ self.shared[:-1] + _apply(own, self.own[:, _FORM])
        log_ceiling = np.log(max(self.cells.excess.max(), 1)) + _CEILING_PRIOR * (1 + self.shared[-1])
        excess, response = shape.excess(u, f, log_ceiling, self.likeness.family)
        response = response[..., None]
        return (
            excess,
            response * own,
            np.concatenate([response * shared, _CEILING_PRIOR * (1 - response)], axis=-1),
        )

    def jacobians(self, u: Floats, excess: Floats, own: Floats, shared: Floats) -> tuple[Floats, Floats]:
        """Of the curves by their own and the shared parameters, from what `excess(u)` returns."""
        slope = (self.excess(u + _NUDGE)[0] - excess)[..., None] / _NUDGE
        columns = [-_SHIFT_PRIOR * slope, np.full_like(slope, _HEIGHT_PRIOR), excess[..., None] * own]
        return np.concatenate(columns, axis=-1), excess[..., None] * shared


class Sensitivity(NamedTuple):
    """How [slice, n] quantities move with independent unit errors: each slice's own, and the shared ones."""

    own: Floats
    shared: Floats


@dataclass(frozen=True)
class CurveFit:
    curves: Curves
    optima: Measurement
    freedom: float
    """The degrees of freedom behind the noise."""
    point: _Linearised

    def sensitivities(self, x: Floats, error: Callable[[Floats], Floats]) -> tuple[Sensitivity, Sensitivity]:
        """Those of the curves at [slice, n] logs, in units of `error(excess)`, and those of the optima."""
        point, u = self.point, x - self.curves.optima[:, None]
        own_root, shared_root = map(np.linalg.cholesky, (point.own_covariance, point.shared_covariance))

        def whitened(own: Floats, shared: Floats) -> Sensitivity:
            return Sensitivity(own @ own_root, (shared - own @ point.coupling) @ shared_root)

        excess, *bases = self.curves.excess(u)
        own, shared = self.curves.jacobians(u, excess, *bases)
        noise = error(excess)[..., None]
        shift = np.zeros_like(own[:, :1])
        shift[..., _SHIFT] = _SHIFT_PRIOR
        return whitened(own / noise, shared / noise), whitened(shift, np.zeros_like(shared[:, :1]))


class _Linearised:
    """The normal equations at a point, with each slice's own parameters eliminated."""

    def __init__(self, curves: Curves) -> None:
        self.curves = curves
        self.u = curves.cells.x - curves.optima[:, None]
        self.excess, self.own_basis, self.shared_basis = curves.excess(self.u)
        self.fitted = self.excess + _HEIGHT_PRIOR * curves.own[:, [_HEIGHT]]
        self.residuals = curves.yardstick.residuals(self.fitted)
        # Quadratic up to _OUTLIER, logarithmic beyond: a run that blew up cannot drag the curve.
        self.outlying = np.maximum(np.abs(self.residuals) / _OUTLIER, 1.0)
        misfit = (self.residuals / self.outlying) ** 2 + 2 * _OUTLIER**2 * np.log(self.outlying)
        self.deviance = float(misfit.sum() + (curves.own**2).sum() + (curves.shared**2).sum())

    def solve(self) -> None:
        curves = self.curves
        weight = (curves.cells.present / curves.yardstick.error(self.fitted) / self.outlying)[..., None]
        own, shared = (
            weight * each for each in curves.jacobians(self.u, self.excess, self.own_basis, self.shared_basis)
        )
        self.own_jacobian = own
        self.own_covariance = np.linalg.inv(own.mT @ own + np.eye(own.shape[-1]))
        self.coupling = self.own_covariance @ own.mT @ shared  # [slice, own, shared]
        self.shared_jacobian = shared - own @ self.coupling
        rows = np.concatenate([self.shared_jacobian, self.coupling], axis=1).reshape(-1, shared.shape[-1])
        self.shared_covariance = np.linalg.inv(rows.T @ rows + np.eye(rows.shape[1]))

    def step(self) -> tuple[Floats, Floats]:
        residuals, curves = self.residuals / self.outlying, self.curves
        pull = _apply(self.shared_jacobian.mT, residuals) + _apply(self.coupling.mT, curves.own)
        shared = self.shared_covariance @ (pull.sum(axis=0) - curves.shared)
        own = _apply(self.own_covariance, _apply(self.own_jacobian.mT, residuals) - curves.own)
        return own - self.coupling @ shared, shared

    def leverage(self) -> Floats:
        own, shared = self.own_jacobian, self.shared_jacobian
        leverage: Floats = (own @ self.own_covariance * own).sum(axis=-1)
        return leverage + np.asarray((shared @ self.shared_covariance * shared).sum(axis=-1))


def fit_curves(start: Curves, noise_freedom: float, noise_rounds: int) -> CurveFit:
    """The posterior mode and Laplace's approximation about it, with the noise re-estimated between rounds."""
    point = _descend(start)
    for _ in range(noise_rounds):
        scale = _residual_noise(point, noise_freedom)[0]
        if abs(np.log(scale / point.curves.noise_scale)) < 0.07:
            break
        point = _descend(replace(point.curves, noise_scale=scale))
    freedom = _residual_noise(point, noise_freedom)[1]
    widening = _SHIFT_PRIOR * stdtrit(freedom, TAIL) / ndtri(TAIL)
    shared = point.coupling[:, _SHIFT] @ np.linalg.cholesky(point.shared_covariance)
    optima = Measurement(
        mean=point.curves.optima,
        own_variance=widening**2 * point.own_covariance[:, _SHIFT, _SHIFT],
        shared=np.column_stack([widening * shared, _coarseness(point), _unlikeness(point.curves)]),
        log_weight=_log_evidence(point, noise_freedom),
    )
    return CurveFit(point.curves, optima, freedom, point)


def _coarseness(point: _Linearised) -> Floats:
    """However many slices there are, a grid does not show where between two cells a lopsided curve turns."""
    present = point.curves.cells.present > 0
    gaps = np.where(present[:, 1:], np.diff(point.u), 0.0)
    nearness = present[:, 1:] / (0.01 + (point.u[:, 1:] - gaps / 2) ** 2)
    gap = float(np.median((gaps * nearness).sum(axis=1) / nearness.sum(axis=1)))
    share = _COARSENESS_AT_A_KINK if point.curves.likeness.family == "kinked" else _COARSENESS
    offsets = np.where(present, point.u, np.inf)
    phases = 2 * np.pi * offsets[np.arange(len(offsets)), np.abs(offsets).argmin(axis=1)] / max(gap, 1e-9)
    # The mean resultant length of the phases: 1 where they agree, and near 0 where they are spread.
    share *= 1 + _SHARED_PHASE_GAIN * abs(np.exp(1j * phases).mean()) ** 2
    return np.full(len(gaps), share * gap * np.tanh(_lopsidedness(point.curves).mean()))


def _unlikeness(curves: Curves) -> Floats:
    """The family misplaces an optimum by an amount that depends on the curve, and so differs as curves do."""
    lopsidedness = _lopsidedness(curves)
    return _UNLIKENESS * (lopsidedness - lopsidedness.mean())


def _lopsidedness(curves: Curves) -> Floats:
    """For each slice, the log ratio of the curve's heights at equal distances above and below the optimum."""
    sides = np.log(curves.excess(np.tile([-1.0, 1.0], (len(curves.own), 1)))[0] + 1e-12)
    return sides[:, 1] - sides[:, 0]


def _descend(curves: Curves) -> _Linearised:
    point = _Linearised(curves)
    point.solve()
    for _ in range(_MOST_STEPS):
        better = _line_search(point)
        if better is None:
            break
        gain, point = point.deviance - better.deviance, better
        point.solve()
        if gain < _CONVERGED * max(1, len(curves.own) / 4):
            break
    return point


def _line_search(point: _Linearised) -> _Linearised | None:
    own, shared = point.step()
    curves = point.curves
    # Far from the mode, a long step can carry an optimum over its cliff and into another basin.
    longest = np.quantile(np.abs(own[:, _SHIFT]), 0.9, method="higher") * _SHIFT_PRIOR
    for length in _LONGEST_SHIFT_STEP / max(longest, _LONGEST_SHIFT_STEP) * 0.4 ** np.arange(6):
        trial = _Linearised(
            replace(curves, own=curves.own + length * own, shared=curves.shared + length * shared)
        )
        if trial.deviance < point.deviance:
            return trial
    return None


def _residual_noise(point: _Linearised, noise_freedom: float) -> tuple[float, float]:
    """Pool the assumed noise with the residuals of the cells where the floor dominates."""
    yardstick = point.curves.yardstick
    share = point.curves.cells.present * (yardstick.floor / yardstick.error(point.fitted)) ** 2
    freedom = noise_freedom + float((share * (1 - point.leverage())).sum())
    squares = point.curves.noise_scale**2 * (share * (point.residuals / point.outlying) ** 2).sum()
    return float(np.sqrt((noise_freedom + squares) / freedom)), max(freedom, 2.0)


def _log_evidence(point: _Linearised, noise_freedom: float) -> float:
    curves = point.curves
    volume = np.linalg.slogdet(point.own_covariance)[1].sum() + np.linalg.slogdet(point.shared_covariance)[1]
    noise_prior = -noise_freedom * (np.log(curves.noise_scale) + curves.noise_scale**-2 / 2)
    likelihood = (volume - point.deviance) / 2 - curves.yardstick.log_volume
    return float(np.log(curves.likeness.prior) + noise_prior + likelihood)


def _apply(matrices: NDArray[np.floating], vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]
