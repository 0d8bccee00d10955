"""Choose the sizes and settings whose runs most reduce the error at the target for their cost.

The forecasts come from a linear model of the optima measured so far, with a prior on the exponents so that it
is defined before there is a law. It only places runs: no answer is read from it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import helmert
from scipy.special import ndtri
from scipy.stats import ortho_group

from sweeplaw.analysis.estimate import TAIL, Floats
from sweeplaw.analysis.results import Results
from sweeplaw.fits.optimum.law import FittedLaw, log_inputs
from sweeplaw.fits.transfer.settings import Setting, SettingLaws, Size

# Standard deviations, in natural logs.
_EXPONENT_PRIOR, _INTERCEPT_PRIOR = 0.8, 3.0
_MIN_SCATTER = 0.1
_BATCH_ERROR = 0.2
"""Of the optimum that one batch measures."""
_BATCH_EXCESS = 6.0
"""A batch's points are expected to be worse than the optimum by this many times one run's noise."""
_MIN_RADIUS, _DEFAULT_RADIUS, _MAX_RADIUS = 0.4, 0.8, 1.3
_RETRY_DISCOUNT = 0.5
"""The chance that one more batch brackets an optimum falls by this factor with each that did not."""
_MAX_UNBRACKETED_SIZES = 3
"""A setting that is bracketed at none of this many sizes is taken to have no optimum in its range."""
_MIN_GAIN = 0.02
"""As a fraction of the variance at the target."""
_SPARE_SIZE_GAIN = 0.3
"""The fraction of the variance that the first spare size removes, by bounding the scatter about the law."""
_SHARED_ERROR = 0.08
"""The part of each optimum's error that comes from the curves' shape, and that more runs do not remove."""


@dataclass
class _Forecast:
    """One setting's state at each size at which the search may run."""

    centres: Floats  # [size]
    """The log about which to run the next batch."""
    offsets: Floats  # [size, 2]
    """How far below and above the centre to run it."""
    precisions: Floats  # [size]
    """Of the measured log optimum. 0 where there is none."""
    scatter: float
    lacks_spare_size: bool
    """Whether the law has as many terms as sizes."""


class SizeDesign:
    def __init__(
        self, laws: SettingLaws, results: Results, target: Size, sizes: Sequence[Size], costs: Sequence[float]
    ) -> None:
        """`results` holds every run, failed ones too. `sizes` has the cheapest first."""
        self._laws = laws
        self._sizes = sizes
        self._costs = np.array(costs)
        logs = np.log([[size[name] for name in target] for size in (*sizes, target)])
        rows = np.column_stack([logs - logs[0], np.ones(len(logs))])
        self._rows, self._target_row = rows[:-1], rows[-1]
        self._prior = np.diag(np.r_[np.full(len(target), _EXPONENT_PRIOR), _INTERCEPT_PRIOR] ** -2)
        tried = results.parameters[list(target)].to_numpy(float)
        run_counts = np.array([np.isclose(tried, np.exp(size)).all(axis=1).sum() for size in logs[:-1]])
        self._vertices = _build_simplex(len(laws.settings))
        self._batch_counts = run_counts / len(self._vertices) / results.seed.nunique()
        self._forecasts = {setting.name: self._build_forecast(setting) for setting in laws.settings}
        self.settings = [
            setting
            for setting in laws.settings
            if setting.study.peaks.interior or len(setting.study.slices) < _MAX_UNBRACKETED_SIZES
        ]
        """Those whose law is still sought."""

    def rank_sizes(self, min_elasticity: float = 0.0) -> Iterator[int]:
        """Yield the index of the best size for a batch, each chosen as if the earlier batches had run.

        A batch must remove a fraction of the variance of at least `min_elasticity` times its fraction of the
        compute spent by then.
        """
        compute_fractions = self._costs / (self._costs + self._batch_counts @ self._costs)
        min_gains = np.maximum(min_elasticity * compute_fractions, _MIN_GAIN)
        forecasts = [self._forecasts[setting.name] for setting in self.settings]
        remaining = list(range(len(self._sizes))) if forecasts else []
        while remaining:
            variances, gains = zip(*map(self._compute_gains, forecasts), strict=True)
            gain = np.sum(gains, axis=0) / sum(variances)
            if not (useful := [index for index in remaining if gain[index] > min_gains[index]]):
                return
            best = max(useful, key=lambda index: gain[index] / self._costs[index])
            yield best
            remaining.remove(best)
            for forecast in forecasts:
                forecast.precisions[best] += _BATCH_ERROR**-2

    def draw_batch(self, size_index: int, rng: np.random.Generator) -> list[dict[str, float]]:
        """Return the vertices of a randomly rotated simplex around the size's expected optimum."""
        settings = self._laws.settings
        # Unequal radii let repeated batches tell the curvature from the level.
        vertices = self._vertices * rng.uniform(0.75, 1.25, (len(self._vertices), 1))
        if settings[1:]:
            vertices = vertices @ ortho_group.rvs(len(settings), random_state=rng)
        columns = {}
        for setting, steps in zip(settings, vertices.T, strict=True):
            forecast = self._forecasts[setting.name]
            below, above = forecast.offsets[size_index]
            logs = forecast.centres[size_index] + steps * np.where(steps < 0, below, above)
            columns[setting.name] = [setting.from_log(log) for log in logs]
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]

    def _compute_covariance(self, precisions: Floats, scatter: float) -> tuple[Floats, Floats]:
        """Return each size's weight in the regression, and the covariance of its coefficients."""
        weights = precisions / (1 + precisions * scatter**2)
        return weights, np.linalg.inv(self._rows.T * weights @ self._rows + self._prior)

    def _compute_gains(self, forecast: _Forecast) -> tuple[float, Floats]:
        """Return the variance at the target, and by how much one batch at each size would reduce it."""
        weights, covariance = self._compute_covariance(forecast.precisions, forecast.scatter)
        # Where earlier batches measured less than a batch should, so will the next.
        achieved = forecast.precisions / np.maximum(self._batch_counts, 1)
        increments = np.where(achieved > 0, np.minimum(achieved, _BATCH_ERROR**-2), _BATCH_ERROR**-2)
        added = self._compute_covariance(forecast.precisions + increments, forecast.scatter)[0] - weights
        leverages = (self._rows @ covariance * self._rows).sum(axis=1)
        gains = added * (self._rows @ covariance @ self._target_row) ** 2 / (1 + added * leverages)
        failures = np.where(forecast.precisions > 0, 0, self._batch_counts)
        # The radius is inversely related to the curvature, which converts a variance to a loss.
        curvature = float(forecast.offsets.mean()) ** -2
        variance = self._target_row @ covariance @ self._target_row + forecast.scatter**2 + _SHARED_ERROR**2
        if forecast.lacks_spare_size:
            gains = np.maximum(gains, _SPARE_SIZE_GAIN * variance * (forecast.precisions == 0))
        return curvature * float(variance), curvature * gains * _RETRY_DISCOUNT**failures

    def _build_forecast(self, setting: Setting) -> _Forecast:
        study, peaks = setting.study, setting.study.peaks
        size_logs = log_inputs(study.question, self._sizes)
        slice_logs = log_inputs(study.question, [curve.at for curve in study.slices])
        # Sizes that the law's inputs do not distinguish share a slice, which belongs to one that has runs.
        distances = np.abs(slice_logs[:, None] - size_logs).sum(axis=2) + 1e3 * (self._batch_counts == 0)
        size_indices = distances.argmin(axis=1)

        offsets = np.full((len(self._sizes), 2), _DEFAULT_RADIUS)
        precisions = np.zeros(len(self._sizes))
        measured = np.full(len(self._sizes), np.nan)
        for index, curve in zip(size_indices, study.slices, strict=True):
            if len(curve.x) and not curve.lost.all():
                measured[index] = curve.x[curve.best]
        if peaks.interior:
            median, low, high = peaks.quantiles.T
            measured[size_indices[peaks.interior]] = median
            errors = np.maximum((high - low) / (-2 * ndtri(TAIL)), 1e-3)
            precisions[size_indices[peaks.interior]] = errors**-2
            radii = np.abs(peaks.find_offsets(_BATCH_EXCESS * peaks.noise.floor)).clip(
                _MIN_RADIUS, _MAX_RADIUS
            )
            offsets = radii[[setting.find_nearest_peak(size)[0] for size in self._sizes]]
        scatter = max(study.law.regression.scatter if isinstance(study.law, FittedLaw) else 0, _MIN_SCATTER)

        is_measured = np.isfinite(measured)
        # The best value of an unbracketed slice is a rough measurement, good enough to place runs.
        weights, covariance = self._compute_covariance(np.maximum(precisions, is_measured), scatter)
        origin = measured[is_measured].mean() if is_measured.any() else 0.0
        fitted = self._rows @ covariance @ self._rows.T @ (weights * np.nan_to_num(measured - origin))
        centres = np.where(is_measured, measured, origin + fitted)
        for index, verdict in zip(size_indices, peaks.verdicts, strict=True):
            centres[index] += _DEFAULT_RADIUS * {"below_range": -1, "above_range": 1}.get(verdict.status, 0)
        lacks_spare_size = isinstance(study.law, FittedLaw) and len(study.law.rows) == study.law.rows.shape[1]
        return _Forecast(centres, offsets, precisions, scatter, lacks_spare_size)


def _build_simplex(dimension: int) -> Floats:
    """Return [vertex, dimension] unit vectors. One setting needs the centre too, to bracket its optimum."""
    vertices = helmert(dimension + 1).T * np.sqrt(1 + 1 / dimension)
    return np.asarray(vertices if dimension > 1 else np.vstack([vertices, [0]]))
