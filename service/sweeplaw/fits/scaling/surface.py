"""The law that predicts, and how far it may be off."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from sweeplaw.analysis.estimate import Floats
from sweeplaw.fits.scaling.forms import (
    FORMS,
    PREDICTING,
    STANDARD,
    TERMS,
    distill_forms,
    fit_forms,
    log_loss,
    weights_of,
)

LEAST_POINTS = 4
_REACH_IN_RATIO, _REACH_IN_COMPUTE, _OWN_VARIANCE = 1.5, 4.0, 0.3
"""Of what the forms miss, in natural logs of D / N and of compute."""
_DRIFT = 0.1
"""The share by which the law's slope may be off where no run has been."""
_LEAST_NOISE = 0.002
_REACH_OF_95 = 2.0
_DRAWS = 200
_LEAST_TO_JUDGE, _CLEARLY_CLOSER = 16, 0.6


class HeldOut(NamedTuple):
    error: float
    """The mean absolute error of log loss."""
    runs: int
    reach: float
    """How many times the compute of the largest run that was fitted the largest of them has."""
    surprise: float
    """Their errors, in standard deviations as the smaller runs gave those."""


class Surface:
    """All are natural logarithms. Without `data` it is a law along one axis."""

    def __init__(self, size: Floats, data: Floats | None, loss: Floats) -> None:
        self._size, self._data, self._loss = size, data, loss
        self.centres = size.mean(), 0.0 if data is None else data.mean(), loss.min()
        self._x, self._y = self._centred(size, data)
        self._compute = size if data is None else size + data
        self.terms, self._covariances = fit_forms(self._x, self._y, loss - loss.min(), self._compute)
        inverse = np.linalg.inv(self._kernel(size, data) + _OWN_VARIANCE * np.eye(len(loss)))
        misses = loss - self.by_form(size, data)
        self.law_terms = (
            self.terms[STANDARD]
            if _is_standard(misses, inverse)
            else distill_forms(self.terms[: len(PREDICTING)], self._x, self._y)
        )
        """The terms behind every prediction."""
        self.residuals = loss - self.evaluate_law(size, data)
        self._corrections = inverse @ _without_outliers(self.residuals)
        weights = weights_of(self._compute, 1)
        misfit = np.quantile(np.abs(self.residuals), 0.68, weights=weights, method="inverted_cdf")
        # Few runs lie closer to a law that was fitted to them than new ones will.
        self.noise = float(np.hypot(misfit * np.sqrt(1 + TERMS / weights.sum()), _LEAST_NOISE))

    def _centred(self, size: Floats, data: Floats | None) -> tuple[Floats, Floats | None]:
        return size - self.centres[0], None if data is None else data - self.centres[1]

    def by_form(self, size: Floats, data: Floats | None) -> Floats:
        return log_loss(self.terms, *self._centred(size, data)) + self.centres[2]

    def _offsets(self, size: Floats, data: Floats | None) -> tuple[Floats, Floats]:
        """[point, run], along the size and the data."""
        along_size = size[:, None] - self._size
        if data is None or self._data is None:
            return along_size, np.zeros_like(along_size)
        return along_size, data[:, None] - self._data

    def _kernel(self, size: Floats, data: Floats | None) -> Floats:
        x, y = self._offsets(size, data)
        return np.exp(-(((y - x) / _REACH_IN_RATIO) ** 2 + ((x + y) / _REACH_IN_COMPUTE) ** 2) / 2)

    def evaluate_law(self, size: Floats, data: Floats | None) -> Floats:
        return log_loss(self.law_terms, *self._centred(size, data)) + self.centres[2]

    def predict(self, size: Floats, data: Floats | None) -> Floats:
        """Return the law plus a Gaussian process of its residuals, which decays to 0 away from the runs."""
        corrected = self.evaluate_law(size, data) + self._kernel(size, data) @ self._corrections
        return np.maximum(corrected, np.log(self.floor(self.law_terms)))

    def _deviation(self, size: Floats, data: Floats | None) -> Floats:
        forms, distance = self.by_form(size, data)[:STANDARD], np.abs(self._offsets(size, data)).sum(0).min(1)
        share = 1 if data is None else 0.5
        slope = (self.by_form(size - share, None if data is None else data - share)[:STANDARD] - forms).mean(
            0
        )
        return np.sqrt(self.noise**2 + forms.var(0) + (_DRIFT * slope * distance) ** 2)

    def reach(self, size: Floats, data: Floats | None) -> Floats:
        """Half the width of a new run's 95% interval, and more where the largest runs were a surprise."""
        surprise = self.held_out.surprise if self.held_out else 1
        return _REACH_OF_95 * self._deviation(size, data) * np.sqrt((1 + max(surprise, 1) ** 2) / 2)

    @cached_property
    def held_out(self) -> HeldOut | None:
        """The largest runs, from those with a tenth of their compute, or more if those are too few."""
        below = self._compute.max() - self._compute
        for gap in np.log([10, 3, 1.5]):
            fitted, judged = below >= gap - 1e-9, below < min(gap - 1e-9, np.log(3))
            if fitted.sum() >= LEAST_POINTS + 2 * (self._data is not None):
                smaller = Surface(self._size[fitted], self._data_at(fitted), self._loss[fitted])
                place = self._size[judged], self._data_at(judged)
                errors = np.abs(smaller.predict(*place) - self._loss[judged])
                surprise = np.quantile(errors / smaller._deviation(*place), 0.68)
                return HeldOut(
                    float(errors.mean()), len(errors), float(np.exp(below[fitted].min())), float(surprise)
                )
        return None

    def _data_at(self, rows: NDArray[np.bool]) -> Floats | None:
        return None if self._data is None else self._data[rows]

    @cached_property
    def draws(self) -> Floats:
        """[draw, term], from all the forms."""
        normal = np.random.default_rng(0).standard_normal((len(FORMS), _DRAWS, TERMS))
        spread = np.linalg.cholesky((self._covariances + self._covariances.mT) / 2)
        return (self.terms[:, None] + normal @ spread.mT).reshape(-1, TERMS)

    def floor(self, terms: Floats) -> Floats:
        return expit(terms[..., 0]) * np.exp(self.centres[2])

    def best_sizes(self, terms: Floats, sizes: Floats, data: Floats) -> Floats:
        """For each row of terms, the best of the `sizes` with their `data`."""
        # With the floor, the far ends would all round to one loss.
        bare = np.column_stack([np.full(len(terms), -1e3), terms[:, 1:]])
        return sizes[log_loss(bare, *self._centred(sizes, data)).argmin(1)]


def _without_outliers(residuals: Floats) -> Floats:
    usual = 2.5 * 1.48 * np.median(np.abs(residuals))
    return residuals.clip(-usual, usual)


def _is_standard(misses: Floats, inverse_kernel: Floats) -> bool:
    """Whether the standard fit leaves only noise, and lies clearly closer to the runs than the others do."""
    own, others = _without_outliers(misses[STANDARD]), misses[: len(PREDICTING)].mean(0)
    left_by_neighbours = inverse_kernel @ own / np.diag(inverse_kernel)
    is_noise = left_by_neighbours.std() >= own.std() or np.abs(own).max() < _LEAST_NOISE / 10
    is_closer = np.median(np.abs(own)) < _CLEARLY_CLOSER * np.median(np.abs(others))
    return bool(len(own) >= _LEAST_TO_JUDGE and is_noise and is_closer)
