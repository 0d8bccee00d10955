"""Regression of uncertain logarithms on those of their inputs, with unknown scatter about the law."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from sweeplaw.analysis.estimate import TAIL, Answer, Estimate, Floats, mixture_quantiles, normalised

# A few points cannot measure their own scatter, so it is averaged over, evenly on a log scale.
_SCATTERS = np.geomspace(0.004, 1.0, 17)
# Two thirds of the prior are on a law that holds exactly.
_LOG_PRIOR = np.log(np.r_[2 * (len(_SCATTERS) - 1), np.ones(len(_SCATTERS) - 1)])


class Exponent(Estimate):
    theory: float | None = None


class PowerLaw(Answer):
    """coefficient × ∏ input ^ exponent."""

    coefficient: Estimate
    exponents: dict[str, Exponent]
    scatter: float
    """The standard deviation of the points about the law, beyond their own errors, in natural logs."""
    held_out_error: float | None
    """The root mean square error of predicting each point from the others, in natural logs."""


@dataclass(frozen=True)
class Measurement:
    """Jointly normal estimates of logarithms, with covariance diag(own_variance) + shared @ shared.T."""

    mean: Floats  # [point]
    own_variance: Floats  # [point]
    shared: Floats  # [point, source of error]
    log_weight: float = 0.0
    """Its evidence, where several rival models measure the same points."""

    @property
    def variance(self) -> Floats:
        return self.own_variance + (self.shared**2).sum(axis=1)

    def select(self, points: Sequence[int]) -> Measurement:
        rows = list(points)
        return Measurement(self.mean[rows], self.own_variance[rows], self.shared[rows], self.log_weight)


@dataclass(frozen=True)
class Regression:
    """The posterior of the coefficients: a mixture of normals, one for each measurement and scatter."""

    weights: Floats  # [component]
    means: Floats  # [component, term]
    covariances: Floats  # [component, term, term]
    scatters: Floats  # [component]
    log_evidence: float
    """Comparable between designs with equally many terms."""

    def chance_of_other_sign(self, term: int) -> float:
        """That a coefficient's sign is not its mean's."""
        scores = self.means[:, term] * np.sign(self.mean[term]) / np.sqrt(self.covariances[:, term, term])
        return float(self.weights @ ndtr(-scores))

    def quantiles(self, rows: Floats, *, with_scatter: bool = False) -> Floats:
        """The median and 95% ends of rows @ coefficients. With scatter, of a new point there."""
        variances = np.einsum("ri,cij,rj->cr", rows, self.covariances, rows)
        if with_scatter:
            variances = variances + self.scatters[:, None] ** 2
        return mixture_quantiles(self.weights, self.means @ rows.T, variances)

    @property
    def mean(self) -> Floats:
        return self.weights @ self.means

    @property
    def typical_covariance(self) -> Floats:
        """Of the mixture, at the width of its 95% intervals. Its tails would inflate its variance."""
        covariance = np.einsum("c,cij->ij", self.weights, self.covariances)
        _, low, high = self.quantiles(np.eye(len(covariance))).T
        scales = (high - low) / (2 * -ndtri(TAIL)) / np.sqrt(covariance.diagonal())
        return covariance * np.outer(scales, scales)

    @property
    def scatter(self) -> float:
        return float(np.exp(self.weights @ np.log(self.scatters)))


def regress(design: Floats, measurements: Sequence[Measurement]) -> Regression:
    """Generalised least squares on a design [point, term] of full rank."""
    parts = [_regress_at_each_scatter(design, measurement) for measurement in measurements]
    log_weights, means, covariances = (np.concatenate(part) for part in zip(*parts, strict=True))
    scatters = np.tile(_SCATTERS, len(parts))
    return Regression(normalised(log_weights), means, covariances, scatters, float(logsumexp(log_weights)))


def _regress_at_each_scatter(design: Floats, measured: Measurement) -> tuple[Floats, Floats, Floats]:
    # Shared errors join the design as terms with a unit prior, which keeps the cost linear in the points.
    terms = design.shape[1]
    columns = np.hstack([design, measured.shared])
    prior = np.r_[np.zeros(terms), np.ones(measured.shared.shape[1])]
    precision = 1 / (measured.own_variance + _SCATTERS[:, None] ** 2)  # [scatter, point]
    weighted = columns.T * precision[:, None, :]
    information = weighted @ columns + np.diag(prior)
    covariance = np.linalg.inv(information)
    mean = np.einsum("sij,sj->si", covariance, weighted @ measured.mean)
    misfit = (precision * (measured.mean - mean @ columns.T) ** 2).sum(axis=1) + mean**2 @ prior
    volume = np.linalg.slogdet(information)[1] - np.log(precision).sum(axis=1)
    return (
        measured.log_weight + _LOG_PRIOR - (misfit + volume) / 2,
        mean[:, :terms],
        covariance[:, :terms, :terms],
    )


def held_out_error(design: Floats, values: Floats) -> float | None:
    """The root mean square leave-one-out error of least squares, over the points the others can predict."""
    basis = np.linalg.qr(design)[0]
    freedom = 1 - (basis**2).sum(axis=1)
    predictable = freedom > 1e-6
    if not predictable.any():
        return None
    residuals = values - basis @ (basis.T @ values)
    return float(np.sqrt(np.mean((residuals[predictable] / freedom[predictable]) ** 2)))
