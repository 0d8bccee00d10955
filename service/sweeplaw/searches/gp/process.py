"""Gaussian-process regression on the unit cube.

Optuna's needs torch, which the scheduler does not import, and has no place for a cliff or for earlier sweeps.
"""

import math
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from scipy import linalg, optimize
from scipy.spatial.distance import cdist

from sweeplaw.analysis.estimate import Floats

Guide = Callable[[Floats], Floats]
"""A guess at the function, in its units. How far to follow it is learnt from the data."""

# Means and standard deviations of normal priors on logarithms.
_LENGTH, _LENGTH_SPREAD = 0.3, 0.8
_SIGNAL, _NOISE = (0.0, 1.0), (-5.5, 2.0)
_BOWL, _BOWL_SPREAD, _SLOPE_SPREAD = 3.0, 2.0, 1.0
"""The prior mean is a bowl: people choose ranges with the optimum inside."""
_TRUST, _TRUST_SPREAD = 0.7, 0.6
_SHIFT = 0.1
_JITTER = 1e-6
_MOST_ITERATIONS = 25
_ROOT_5 = math.sqrt(5)


class Process:
    """A Matérn 5/2 kernel with a length for each column, about a mean that is linear in some features.

    The values should have about unit spread. The lengths and variances are those of the posterior's mode.
    """

    def __init__(self, x: Floats, y: Floats, guides: Sequence[Guide] = (), *, bowl: bool = True) -> None:
        self._guides, self._has_bowl = guides, bowl
        columns = x.shape[1]
        self._prior = np.array(
            [*[(math.log(_LENGTH * math.sqrt(columns)), _LENGTH_SPREAD)] * columns, _SIGNAL, _NOISE]
        )
        mean, basis = self._trend(x)
        self._x, self._basis, self._residuals = x, basis, y - mean
        bounds = [(middle - 4 * spread, middle + 4 * spread) for middle, spread in self._prior]
        options = {"maxiter": _MOST_ITERATIONS, "ftol": 1e-4}
        mode = optimize.minimize(
            self._loss, self._prior[:, 0], jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        logs = mode.x
        self.evidence = -float(mode.fun)
        """How well it explains the values, as a logarithm, beside another process on the same."""
        self.lengths, self._signal = np.exp(logs[:-2]), math.exp(logs[-2])
        self._noise = np.full(len(x), math.exp(logs[-1]) + _JITTER)
        self._factorise()

    def _trend(self, x: Floats) -> tuple[Floats, Floats]:
        """The prior mean, and features that are scaled so that their weights have unit normal priors."""
        guesses = np.reshape([guide(x) for guide in self._guides], (len(self._guides), len(x))).T
        mean = _TRUST * guesses.sum(axis=1) / max(len(self._guides), 1)
        features = [np.ones((len(x), 1)), _TRUST_SPREAD * guesses]
        # Moved a little, a guess gains a multiple of its slope. That lets the optimum shift.
        for guide, step in product(self._guides, _SHIFT * np.eye(x.shape[1])):
            features.append((guide(x + step) - guide(x - step))[:, None] / 2)
        if self._has_bowl:
            centred, share = x - 0.5, 1 / math.sqrt(x.shape[1] or 1)
            squares = centred**2 - 1 / 12
            mean += _BOWL * share * squares.sum(axis=1)
            features += [_SLOPE_SPREAD * centred, _BOWL_SPREAD * squares]
        return mean, np.hstack(features)

    def _loss(self, logs: Floats) -> tuple[float, Floats]:
        """The negative log posterior, and its gradient."""
        scaled, (signal, noise) = self._x / np.exp(logs[:-2]), np.exp(logs[-2:])
        r = _ROOT_5 * cdist(scaled, scaled)
        decay = signal * np.exp(-r)
        smooth = (1 + r + r**2 / 3) * decay
        factor = linalg.cho_factor(smooth + self._basis @ self._basis.T + (noise + _JITTER) * np.eye(len(r)))
        inverse = linalg.cho_solve(factor, np.eye(len(r)), check_finite=False)
        weights = inverse @ self._residuals
        pull = (inverse - np.outer(weights, weights)) / 2  # The gradient by the covariance.
        by_square = pull * 5 / 3 * (1 + r) * decay
        of_lengths = 2 * (by_square.sum(axis=1) @ scaled**2 - (scaled * (by_square @ scaled)).sum(axis=0))
        gradient = np.r_[of_lengths, (pull * smooth).sum(), noise * np.trace(pull)]
        z = (logs - self._prior[:, 0]) / self._prior[:, 1]
        loss = self._residuals @ weights / 2 + np.log(np.diag(factor[0])).sum() + z @ z / 2
        return float(loss), gradient + z / self._prior[:, 1]

    def _covariance(self, x: Floats, basis: Floats) -> Floats:
        """With the points that it has."""
        r = _ROOT_5 * cdist(x / self.lengths, self._x / self.lengths)
        return self._signal * (1 + r + r**2 / 3) * np.exp(-r) + basis @ self._basis.T

    def _factorise(self) -> None:
        covariance = self._covariance(self._x, self._basis) + np.diag(self._noise)
        self._root = linalg.cholesky(covariance, lower=True)
        self._weights = linalg.cho_solve((self._root, True), self._residuals)

    @property
    def noise(self) -> float:
        """The standard deviation of one value about the function."""
        return math.sqrt(self._noise[0])

    def mean(self, x: Floats) -> Floats:
        prior, basis = self._trend(x)
        return prior + self._covariance(x, basis) @ self._weights

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        """The mean and the standard deviation, without the noise."""
        prior, basis = self._trend(x)
        covariance = self._covariance(x, basis)
        explained = linalg.solve_triangular(self._root, covariance.T, lower=True, check_finite=False)
        variance = self._signal + (basis**2).sum(axis=1) - (explained**2).sum(axis=0)
        return prior + covariance @ self._weights, np.sqrt(np.maximum(variance, 1e-12))

    def settle(self, x: Floats) -> None:
        """Take these points as seen, at the values that it expects. The mean stays, and the doubt goes."""
        prior, basis = self._trend(x)
        self._residuals = np.r_[self._residuals, self.mean(x) - prior]
        self._x, self._basis = np.r_[self._x, x], np.r_[self._basis, basis]
        self._noise = np.r_[self._noise, np.full(len(x), self._noise[0])]
        self._factorise()
