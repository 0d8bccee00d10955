"""Bayesian functional ANOVA: the variance of a response that is due to each parameter, as posterior draws.

The response is regressed on main effects and pairwise interactions in a cosine basis, under a grouped
horseshoe prior. The basis is orthonormal for parameters that are uniform over their ranges, so an effect's
variance is the sum of its squared coefficients, however unevenly a search has sampled those ranges.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import cholesky, solve_triangular

from sweeplaw.analysis.axes import is_numeric
from sweeplaw.analysis.estimate import Floats

_MAX_FREQUENCY = 8
_MAIN_EFFECT_COLUMN_BUDGET = 64
"""Many parameters get fewer frequencies each, down to a slope and a bowl, to bound the time."""
_MAX_INTERACTION_FREQUENCY = 3
_MAX_INTERACTING_PARAMETERS = 6
_MAX_GRID_LEVELS = 10
"""A numeric parameter with at most this many values is spaced by rank."""
_MAX_CATEGORIES = 20
"""Rarer categories are pooled."""
_MAIN_EFFECT_SCALE = 0.1
_INTERACTION_SCALE = 0.02
"""Of the half-Cauchy priors on an effect's coefficients, for a response of unit variance."""
_NOISE_PRIOR_SCALE = 0.01
"""The noise variance has a log-uniform prior, which falls off below this."""
_BURN_IN_COUNT = 200
_DRAW_COUNT = 800
_SCREENING_DRAW_COUNT = 100


class VarianceDraws(NamedTuple):
    by_parameter: Floats
    """[draw, parameter]. An interaction is split equally between its two parameters."""
    unexplained: Floats
    """[draw]: noise, and structure that the basis cannot represent."""


class _Effect(NamedTuple):
    parameter_indices: tuple[int, ...]
    basis: Floats
    """[config, column]"""
    prior_variances: Floats
    """[column], up to a factor that is inferred for the whole effect."""


def sample_variances(table: pd.DataFrame, response: Floats) -> VarianceDraws:
    """Decompose the variance of the standardized `response`.

    `table` has a row for each value of `response`, and a column for each parameter. All of them must vary.
    """
    standardized = (response - response.mean()) / response.std()
    effects = [_build_main_effect(table, index) for index in range(table.shape[1])]
    interacting = effects
    if len(effects) > _MAX_INTERACTING_PARAMETERS:
        variances, _ = _sample_effect_variances(effects, standardized, _SCREENING_DRAW_COUNT)
        largest = np.argsort(-np.median(variances, axis=0))[:_MAX_INTERACTING_PARAMETERS]
        interacting = [effects[index] for index in largest]
    effects = effects + [_build_interaction(*pair) for pair in combinations(interacting, 2)]
    attribution = np.zeros((len(effects), table.shape[1]))
    for row, effect in zip(attribution, effects, strict=True):
        row[list(effect.parameter_indices)] = 1 / len(effect.parameter_indices)
    variances, unexplained = _sample_effect_variances(effects, standardized, _DRAW_COUNT)
    return VarianceDraws(variances @ attribution, unexplained)


def _build_main_effect(table: pd.DataFrame, index: int) -> _Effect:
    is_present = table.iloc[:, index].notna().to_numpy()
    values = table.iloc[is_present, index]
    if is_numeric(values):
        max_frequency = np.clip(_MAIN_EFFECT_COLUMN_BUDGET // table.shape[1], 2, _MAX_FREQUENCY)
        frequencies = np.arange(1, min(values.nunique(), max_frequency + 1))
        # Slopes and bowls, of frequencies 1 and 2, are equally likely. Finer detail is less so.
        prior_variances = np.minimum(2 / frequencies, 1) ** 3
        coordinates = _scale_numbers(values.to_numpy(float))
    else:
        codes = values.map(str).value_counts().index.get_indexer(values.map(str))
        codes = np.minimum(codes, _MAX_CATEGORIES - 1)
        frequencies = np.arange(1, codes.max() + 1)
        prior_variances = np.ones(len(frequencies))
        coordinates = _scale_by_rank(codes)
    present_fraction = is_present.mean()
    basis = np.zeros((len(table), len(frequencies)))
    basis[is_present] = np.sqrt(2 / present_fraction) * np.cos(np.pi * np.outer(coordinates, frequencies))
    if present_fraction < 1 and not _is_conditional(table, index):
        contrast = (is_present - present_fraction) / is_present.std()
        basis = np.column_stack([contrast, basis])
        prior_variances = np.append(1, prior_variances)
    return _Effect((index,), basis, _MAIN_EFFECT_SCALE**2 * prior_variances)


def _is_conditional(table: pd.DataFrame, index: int) -> bool:
    """Return whether another parameter determines where this one is missing, and so owns that effect."""
    is_missing = table.iloc[:, index].isna()
    return any(
        column.count() > (~is_missing).sum()
        and column.nunique() <= min(_MAX_CATEGORIES, len(table) / 2)
        and is_missing.groupby(column, dropna=False, sort=False).nunique().max() == 1
        for _, column in table.items()
    )


def _scale_by_rank(values: Floats) -> Floats:
    """Map the distinct values to the midpoints of equal cells of [0, 1]."""
    levels, codes = np.unique(values, return_inverse=True)
    return (codes + 0.5) / len(levels)


def _scale_numbers(values: Floats) -> Floats:
    """Map to [0, 1] on the scale, out of x, log x and log(1 - x), that leaves the smallest gaps."""
    if len(np.unique(values)) <= _MAX_GRID_LEVELS or not np.isfinite(values).all():
        return _scale_by_rank(values)
    candidates = [values]
    for distances in (values, 1 - values):
        if distances.min() >= 0:
            candidates.append(np.log(np.maximum(distances, distances[distances > 0].min() / 2)))
    scaled = [
        (candidate - candidate.min()) / np.ptp(candidate) for candidate in candidates if np.ptp(candidate)
    ]
    return min(scaled, key=lambda coordinates: float((np.diff(np.sort(coordinates)) ** 2).sum()))


def _build_interaction(first: _Effect, second: _Effect) -> _Effect:
    first_basis = first.basis[:, :_MAX_INTERACTION_FREQUENCY]
    second_basis = second.basis[:, :_MAX_INTERACTION_FREQUENCY]
    basis = (first_basis[:, :, None] * second_basis[:, None, :]).reshape(len(first_basis), -1)
    prior_variances = np.kron(
        first.prior_variances[:_MAX_INTERACTION_FREQUENCY],
        second.prior_variances[:_MAX_INTERACTION_FREQUENCY],
    )
    prior_variances *= _INTERACTION_SCALE**2 / _MAIN_EFFECT_SCALE**4
    return _Effect(first.parameter_indices + second.parameter_indices, basis, prior_variances)


def _sample_effect_variances(
    effects: Sequence[_Effect], response: Floats, draw_count: int
) -> tuple[Floats, Floats]:
    """Return the variances of the effects [draw, effect] and of the noise [draw].

    A Gibbs sampler, in which each half-Cauchy prior is a mixture of inverse gammas.
    """
    rng = np.random.default_rng(0)
    design = np.hstack([effect.basis for effect in effects])
    design -= design.mean(axis=0)  # Integrates out the intercept.
    gram = design.T @ design
    projection = design.T @ response
    total_squares = response @ response
    prior_variances = np.concatenate([effect.prior_variances for effect in effects])
    column_counts = np.array([len(effect.prior_variances) for effect in effects])
    effect_indices = np.repeat(np.arange(len(effects)), column_counts)
    squared_scales = np.ones(len(effects))
    noise_variance = 1.0
    effect_draws = []
    noise_draws = []
    for _ in range(_BURN_IN_COUNT + draw_count):
        precision = gram / noise_variance
        precision[np.diag_indices_from(precision)] += 1 / (prior_variances * squared_scales[effect_indices])
        root = cholesky(precision, lower=True, check_finite=False)
        whitened = solve_triangular(root, projection / noise_variance, lower=True, check_finite=False)
        whitened += rng.standard_normal(len(whitened))
        coefficients = solve_triangular(root, whitened, lower=True, trans="T", check_finite=False)

        residual_squares = total_squares + coefficients @ (gram @ coefficients - 2 * projection)
        noise_variance = (_NOISE_PRIOR_SCALE + residual_squares / 2) / rng.gamma((len(response) - 1) / 2)

        auxiliary_rates = rng.exponential(size=len(effects)) / (1 + 1 / squared_scales)
        scaled_squares = np.bincount(effect_indices, coefficients**2 / prior_variances, len(effects))
        squared_scales = (auxiliary_rates + scaled_squares / 2) / rng.gamma((column_counts + 1) / 2)
        noise_draws.append(noise_variance)
        effect_draws.append(np.bincount(effect_indices, coefficients**2, len(effects)))
    return np.array(effect_draws[_BURN_IN_COUNT:]), np.array(noise_draws[_BURN_IN_COUNT:])
