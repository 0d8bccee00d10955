"""A response surface in several parameters.

The slices share one skewed quadratic shape. Each has its own optimum, level and depth, and nothing ties the
optima to each other: the power law is fitted to them afterwards.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from sweeplaw.analysis.estimate import Floats, Integers

# Prior standard deviations. Coordinates are natural logs, and costs are in units of the median excess.
_OPTIMUM_PRIOR, _LEVEL_PRIOR, _DEPTH_PRIOR = 1.5, 5.0, 0.2
_CURVATURE_PRIOR, _SHEAR_PRIOR, _SKEW_PRIOR, _TAIL_PRIOR, _DEPTH_TREND_PRIOR = 1.2, 0.6, 0.4, 0.3, 0.1
_ASYMMETRY_PRIOR, _TAIL_SCALE_PRIOR = 0.2, 1.5
_CORNER_WIDTH = 0.1
_MISFIT = 0.2
"""The standard deviation of a run about the surface, as a fraction of its excess cost."""
_RESIDUAL_DEGREES_OF_FREEDOM = 6
_DIVERGED_EXCESS = 2.0
"""A diverged run is censored: its excess is at least this."""
_INITIAL_NOISE, _MIN_NOISE = 0.15, 1e-3
_NOISE_ITERATIONS, _NOISE_PRIOR_WEIGHT = 4, 1.0
_MIN_WIDTH = 0.3
_MAX_EXPONENT = 20
_DIFFERENCE_STEP = 1e-5


@dataclass(frozen=True)
class Observations:
    x: Floats  # [run, parameter]
    slice_index: Integers  # [run]
    cost: Floats
    """Infinite for a diverged run. Every slice has at least one finite cost."""
    inputs: Floats
    """[slice, input]: the logs of the law's inputs, along which the depth may drift."""


class _Shape(NamedTuple):
    """Each array has a leading axis over coefficient vectors."""

    hessian_root: Floats  # [vector, parameter, parameter]
    skew: Floats  # [vector, parameter]
    asymmetry: Floats  # [vector, parameter]
    tail_exponent: Floats  # [vector, 1]
    tail_scale: Floats  # [vector, 1]
    depth: Floats  # [vector, slice]


class ResponseSurface:
    """The posterior mode and its Laplace approximation. Every coefficient has a unit normal prior.

    A coefficient vector holds each slice's optimum, level and depth, followed by the shared shape.
    """

    def __init__(self, observations: Observations) -> None:
        x, cost = observations.x, observations.cost
        self._x = x
        self._slice_index = observations.slice_index
        self._inputs = observations.inputs - observations.inputs.mean(axis=0)
        self._is_diverged = np.isinf(cost)
        slice_count, input_count = self._inputs.shape
        parameter_count = x.shape[1]
        self._local_shape = slice_count, parameter_count + 2

        order = np.lexsort((cost, self._slice_index))
        best_runs = order[np.searchsorted(self._slice_index[order], np.arange(slice_count))]
        excess = cost - cost[best_runs][self._slice_index]
        positive = excess[(excess > 0) & ~self._is_diverged]
        self._unit = float(np.median(positive)) if len(positive) else 1.0
        self._excess = np.where(self._is_diverged, _DIVERGED_EXCESS, excess / self._unit)
        self._start = x[best_runs]
        offsets = (x - self._start[self._slice_index])[self._excess <= 2]
        self._widths = np.maximum(np.sqrt((offsets**2).mean(axis=0)), _MIN_WIDTH)

        shared_count = parameter_count * (parameter_count + 5) // 2 + 2 + input_count
        self._noise = _INITIAL_NOISE
        mode = self._find_mode(np.zeros(np.prod(self._local_shape) + shared_count))
        for _ in range(_NOISE_ITERATIONS):
            self._noise = self._estimate_noise(mode)[0]
            mode = self._find_mode(mode.x)
        self.degrees_of_freedom = self._estimate_noise(mode)[1]
        self._mode = mode.x
        self._covariance = np.linalg.inv(mode.jac.T @ mode.jac)

    @property
    def noise(self) -> float:
        """The standard deviation of one run's cost near an optimum."""
        return self._noise * self._unit

    def estimate_optima(self, parameter: int, held: Mapping[int, Floats]) -> tuple[Floats, Floats]:
        """Return each slice's optimum in one parameter, and their covariance matrix by the delta method.

        `held` maps other parameters to a fixed value for each slice. The rest are tuned.
        """
        vectors = self._mode + _DIFFERENCE_STEP * np.eye(len(self._mode) + 1, len(self._mode), k=-1)
        optima = self._unpack_optima(vectors)
        values = optima[..., parameter]
        if held:
            shape, fixed = self._unpack_shape(vectors), list(held)
            free = [parameter, *(set(range(len(self._widths))) - {parameter, *fixed})]
            hessian = shape.hessian_root.mT @ shape.hessian_root
            slopes = np.linalg.solve(hessian[:, free][..., free], hessian[:, free][..., fixed])[:, :1]
            offsets = np.column_stack(list(held.values())) - optima[..., fixed]
            skewed = _apply_skew(offsets, shape.skew[:, None, fixed], shape.asymmetry[:, None, fixed])
            shifts = -(slopes * skewed).sum(axis=-1)
            values = values + _invert_skew(
                shifts, shape.skew[:, [parameter]], shape.asymmetry[:, [parameter]]
            )
        jacobian = (values[1:] - values[0]).T / _DIFFERENCE_STEP
        return values[0], jacobian @ self._covariance @ jacobian.T

    def compute_profile(self, parameter: int, slices: list[int], distances: Floats) -> Floats:
        """Return the excess cost at [slice, n] distances from the optima, with the other parameters tuned."""
        shape = self._unpack_shape(self._mode[None])
        root = shape.hessian_root[0]
        curvature = 1 / np.linalg.inv(root.T @ root)[parameter, parameter]
        skewed = _apply_skew(distances, shape.skew[0, parameter], shape.asymmetry[0, parameter])
        return self._unit * shape.depth[0, slices, None] * _apply_tail(curvature * skewed**2 / 2, shape)

    def _unpack_local(self, vectors: Floats) -> Floats:
        """Return [vector, slice, optimum + level + depth]."""
        return vectors[:, : np.prod(self._local_shape)].reshape(len(vectors), *self._local_shape)

    def _unpack_optima(self, vectors: Floats) -> Floats:
        return self._start + _OPTIMUM_PRIOR * self._unpack_local(vectors)[..., :-2]

    def _unpack_shape(self, vectors: Floats) -> _Shape:
        count = len(self._widths)
        rows, columns = np.tril_indices(count, -1)
        shared = vectors[:, np.prod(self._local_shape) :]
        ends = np.cumsum([count, count, count, len(rows), 1, 1])
        curvature, skew, asymmetry, shear, tail, tail_scale, trend = np.split(shared, ends, axis=1)
        root = np.tile(np.eye(count), (len(vectors), 1, 1))
        root[:, rows, columns] = _SHEAR_PRIOR * shear
        log_depth = _DEPTH_PRIOR * self._unpack_local(vectors)[..., -1]
        return _Shape(
            root * (_compute_clipped_exp(_CURVATURE_PRIOR * curvature) / self._widths)[:, None],
            _SKEW_PRIOR * skew,
            _ASYMMETRY_PRIOR * asymmetry,
            np.exp((_TAIL_PRIOR * tail).clip(-3, 1)),
            _compute_clipped_exp(_TAIL_SCALE_PRIOR * (tail_scale - 0.5)),
            _compute_clipped_exp(log_depth + _DEPTH_TREND_PRIOR * trend @ self._inputs.T),
        )

    def _predict_excess(self, vectors: Floats) -> Floats:
        """Return [vector, run], above each slice's level."""
        shape = self._unpack_shape(vectors)
        optima = self._unpack_optima(vectors)
        distances = _apply_skew(
            self._x - optima[:, self._slice_index], shape.skew[:, None], shape.asymmetry[:, None]
        )
        quadratic = ((distances @ shape.hessian_root.mT) ** 2).sum(axis=2) / 2
        return shape.depth[:, self._slice_index] * _apply_tail(quadratic, shape)

    def _compute_residuals(self, vectors: Floats) -> Floats:
        """Return [vector, run] Student-t residuals, linear near the optimum and logarithmic far from it."""
        levels = _LEVEL_PRIOR * self._unpack_local(vectors)[:, self._slice_index, -2]
        observed = self._excess - np.where(self._is_diverged, 0, levels)
        scale = self._noise / _MISFIT
        errors = (np.arcsinh(observed / scale) - np.arcsinh(self._predict_excess(vectors) / scale)) / _MISFIT
        errors = np.where(self._is_diverged, errors.clip(0), errors)
        deviances = _RESIDUAL_DEGREES_OF_FREEDOM * np.log1p(errors**2 / _RESIDUAL_DEGREES_OF_FREEDOM)
        return np.sign(errors) * np.sqrt(deviances)

    def _compute_jacobian(self, vector: Floats) -> Floats:
        """Use finite differences. A run depends on one slice, so all slices are perturbed at once."""
        slice_count, stride = self._local_shape
        local_count = slice_count * stride
        directions = np.r_[
            np.tile(np.arange(stride), slice_count), stride + np.arange(len(vector) - local_count)
        ]
        steps = _DIFFERENCE_STEP * (directions == np.arange(-1, directions.max() + 1)[:, None])
        residuals = self._compute_residuals(vector + steps)
        jacobian = (residuals[1:] - residuals[0]).T[:, directions] / _DIFFERENCE_STEP
        jacobian[:, :local_count] *= self._slice_index[:, None] == np.arange(local_count) // stride
        return np.vstack([jacobian, np.eye(len(vector))])

    def _find_mode(self, start: Floats) -> optimize.OptimizeResult:
        return optimize.least_squares(
            lambda vector: np.r_[self._compute_residuals(vector[None])[0], vector],
            start,
            self._compute_jacobian,
            ftol=1e-3,
            max_nfev=40,
        )

    def _estimate_noise(self, mode: optimize.OptimizeResult) -> tuple[float, float]:
        """Return the noise that the runs near the optima show, and its degrees of freedom."""
        run_count = len(self._excess)
        excess = self._predict_excess(mode.x[None])[0]
        weights = ~self._is_diverged / (1 + (_MISFIT * excess / self._noise) ** 2)
        leverage = (mode.jac @ np.linalg.inv(mode.jac.T @ mode.jac) * mode.jac).sum(axis=1)[:run_count]
        squares = weights @ mode.fun[:run_count] ** 2 + _NOISE_PRIOR_WEIGHT
        degrees_of_freedom = float(weights @ (1 - leverage)) + _NOISE_PRIOR_WEIGHT
        return max(self._noise * np.sqrt(squares / degrees_of_freedom), _MIN_NOISE), degrees_of_freedom


def _compute_clipped_exp(values: Floats) -> Floats:
    return np.exp(values.clip(-_MAX_EXPONENT, _MAX_EXPONENT))


def _apply_skew(distances: Floats, skew: Floats, asymmetry: Floats) -> Floats:
    """`skew` steepens one side gradually, as toward a cliff, and `asymmetry` at once, as at a kink."""
    gradual = special.exprel((skew * distances).clip(max=_MAX_EXPONENT))
    return distances * gradual * _compute_clipped_exp(asymmetry * np.tanh(distances / _CORNER_WIDTH))


def _invert_skew(skewed: Floats, skew: Floats, asymmetry: Floats) -> Floats:
    """Invert `_apply_skew`, exactly but for the rounding of its corner."""
    distances = skewed / _compute_clipped_exp(asymmetry * np.tanh(skewed / _CORNER_WIDTH))
    return distances / special.exprel(np.log1p((skew * distances).clip(-0.99)))


def _apply_tail(quadratic: Floats, shape: _Shape) -> Floats:
    """Keep the curvature at the optimum, and let the far sides rise faster or more slowly than a parabola."""
    return shape.tail_scale * special.boxcox1p(quadratic / shape.tail_scale, shape.tail_exponent)
