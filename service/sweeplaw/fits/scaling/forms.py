"""The forms of the law, all fitted at once.

Each is L = E + ((A / N^α)^(1/γ) + (B / D^β)^(1/γ))^γ under a prior and weights of its own. With γ = 1 that is
the standard form, and below 1 the larger term prevails sooner. Here x, y and z are the centred logarithms of
N, D and L, and a form's terms are logit E, log A, log B, log α, log β and log γ.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from sweeplaw.analysis.estimate import Floats

TERMS = 6
_USUAL_TERMS = (0.8, -1.5, -1.5, np.log(0.3), np.log(0.3))
_SPREAD_OF_FLOOR, _SPREAD_OF_EXPONENTS, _SPREAD_OF_SCALES = 1.5, 0.7, 10.0
_ROUNDED_WITHIN, _USUAL_MISFIT = 0.003, 0.01
"""The loss is the absolute error, rounded off near 0, so that a few bad runs do not pull the law."""
_ITERATIONS, _STEP = 40, 1e-6
_ABSENT = -1e3
_DISTILLATION_COMPUTE_FACTORS = (1, 10, 100, 1000)
_DISTILLATION_RIDGE = 1e-4
"""Keeps the terms that the points do not determine at the forms' mean."""


class Form(NamedTuple):
    tie: float
    """How far log α and log β are expected to lie apart."""
    log_gamma: tuple[float, float]
    """Its prior's mean and spread."""
    power: float
    """A run weighs its compute to this power."""


_STANDARD, _SHARPER = (0.0, 0.001), (-0.7, 0.4)
PREDICTING = [
    *(Form(tie, _SHARPER, power) for tie, power in product((9, 0.25), (1, 1.5))),
    Form(0.25, _STANDARD, 1),
]
"""The law that predicts is fitted to their mean."""
FORMS = [
    *PREDICTING,
    Form(9, _SHARPER, 0.5),
    Form(9, _STANDARD, 0.5),
    Form(0.01, _SHARPER, 1),
    Form(9, (0, 9), 1),
    Form(9, _STANDARD, 0),
]
"""The others widen the intervals."""
STANDARD = len(FORMS) - 1
"""The standard fit, whose terms can be compared with a paper's."""


def log_loss(terms: Floats, x: Floats, y: Floats | None) -> Floats:
    """[..., term], [point] → [..., point]. Without `y` it is a law along one axis."""
    floor, a, b, log_alpha, log_beta, log_gamma = np.moveaxis(terms, -1, 0)[..., None]
    gamma, of_data = np.exp(log_gamma), _ABSENT if y is None else b - np.exp(log_beta) * y
    reducible = gamma * np.logaddexp((a - np.exp(log_alpha) * x) / gamma, of_data / gamma)
    return np.logaddexp(-np.logaddexp(0, -floor), reducible)


def weights_of(log_compute: Floats, power: float) -> Floats:
    """They add up to the number of equal runs that would tell as much."""
    weights = np.exp(power * (log_compute - log_compute.max()))
    return weights * weights.sum() / (weights**2).sum()


def fit_forms(x: Floats, y: Floats | None, z: Floats, log_compute: Floats) -> tuple[Floats, Floats]:
    """Each form's terms and their covariance, by Levenberg and Marquardt's method."""
    means, precisions = map(np.array, zip(*map(_prior, FORMS), strict=True))
    weights = np.array([weights_of(log_compute, form.power) for form in FORMS]) / _USUAL_MISFIT
    nudges, identity = _STEP * np.eye(TERMS + 1, TERMS, -1), np.eye(TERMS)

    def cost(terms: Floats) -> Floats:
        misfit = weights * np.hypot(log_loss(terms, x, y) - z, _ROUNDED_WITHIN)
        return misfit.sum(1) + np.einsum("fi,fij,fj->f", terms - means, precisions, terms - means) / 2

    terms, damping = means.copy(), np.full(len(FORMS), 1e-3)
    costs = cost(terms)
    for _ in range(_ITERATIONS):
        values = log_loss(terms[:, None] + nudges, x, y)
        slopes, residuals = (values[:, 1:] - values[:, :1]) / _STEP, values[:, 0] - z
        weighted = slopes * (weights / np.hypot(residuals, _ROUNDED_WITHIN))[:, None]
        curvature = weighted @ slopes.mT + precisions
        gradient = weighted @ residuals[..., None] + precisions @ (terms - means)[..., None]
        damped = curvature + (damping * np.einsum("fii->f", curvature) / TERMS)[:, None, None] * identity
        tried = terms - np.linalg.solve(damped, gradient)[..., 0].clip(-1, 1)
        is_better = (tried_costs := cost(tried)) < costs
        terms[is_better], costs[is_better] = tried[is_better], tried_costs[is_better]
        damping *= np.where(is_better, 0.2, 5)
    return terms, np.linalg.inv(curvature)


def distill_forms(terms: Floats, x: Floats, y: Floats | None) -> Floats:
    """Return the terms of the single form that is closest to the mean log loss of `terms` [form, term].

    That mean has no short formula. It is matched by least squares at `x`, `y` and at larger scales.
    """
    shifts = np.log(_DISTILLATION_COMPUTE_FACTORS)[:, None] / (1 if y is None else 2)
    shifted_x = (x + shifts).ravel()
    shifted_y = None if y is None else (y + shifts).ravel()
    target = log_loss(terms, shifted_x, shifted_y).mean(0)
    mean_terms = terms.mean(0)

    def compute_residuals(candidate: Floats) -> Floats:
        misfit = log_loss(candidate, shifted_x, shifted_y) - target
        return np.concatenate([misfit, _DISTILLATION_RIDGE * (candidate - mean_terms)])

    return np.asarray(least_squares(compute_residuals, mean_terms).x)


def _prior(form: Form) -> tuple[Floats, Floats]:
    spreads = (
        _SPREAD_OF_FLOOR,
        *[_SPREAD_OF_SCALES] * 2,
        *[2**0.5 * _SPREAD_OF_EXPONENTS] * 2,
        form.log_gamma[1],
    )
    apart = np.array([0, 0, 0, 1, -1, 0]) / form.tie
    return np.array([*_USUAL_TERMS, form.log_gamma[0]]), np.diag(np.power(spreads, -2.0)) + np.outer(
        apart, apart
    )
