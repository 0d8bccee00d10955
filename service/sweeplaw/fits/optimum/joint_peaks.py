"""Locate each slice's optimum in the fitted parameter and the tuned numbers together.

The best result at each value of one parameter is a poor profile: a search gives each value its own tuned
settings, and a grid's steps in a steep tuned parameter hide the effect of a shallow one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from sweeplaw.analysis import axes
from sweeplaw.analysis.estimate import TAIL, Floats, Integers
from sweeplaw.analysis.power_law import Measurement
from sweeplaw.fits.optimum.noise import Noise
from sweeplaw.fits.optimum.peaks import Peaks
from sweeplaw.fits.optimum.question import Question
from sweeplaw.fits.optimum.runs import Runs
from sweeplaw.fits.optimum.screening import LEAST_CELLS, Verdict
from sweeplaw.fits.optimum.surface import Observations, ResponseSurface

MAX_SLICES, MAX_PARAMETERS = 64, 12
_MAX_CONFIGS, _MAX_CONFIGS_PER_SLICE = 600, 25
"""The larger of the two limits applies."""
_MAX_STANDARD_ERROR = 0.7
"""In natural logs. A less precise optimum mostly reflects the prior."""
_MAX_EXTRAPOLATION = 0.5
"""How far an optimum may lie outside the values tried in its slice, in natural logs."""
_MIN_DEGREES_OF_FREEDOM = 8
_SHAPE_ERROR, _SKEWED_SHAPE_ERROR = 0.03, 0.08
"""The error that all optima share because the surface's form is approximate, and more so where skewed."""


@dataclass(frozen=True)
class SurfaceFit:
    surface: ResponseSurface
    names: list[str]
    slices: list[int]
    """The index in the study of each slice of the surface."""
    ranges: Floats
    """[slice, parameter, 2]: the lowest and highest log tried."""
    value_counts: Integers
    """[parameter]: how many distinct values were tried."""
    seed_count: float
    """The median number of runs behind each config's mean."""


def can_fit_surface(runs: Runs, question: Question) -> bool:
    table = runs.searched
    return bool(
        question.allows_surface
        and 1 < table.shape[1] <= MAX_PARAMETERS
        and all(axes.is_numeric(table[name]) and not (table[name] < 0).any() for name in table)
        and axes.group_numbers(runs.settings, question.slicing).max() < MAX_SLICES
    )


def fit_surface(runs: Runs, question: Question, inputs: Floats) -> SurfaceFit | None:
    """Return None for too few finite results. `inputs` holds the logs of the law's inputs, [slice, input]."""
    names = sorted(runs.searched)
    x = _get_coordinates(runs.searched[names])
    # Runs that were moved along the law to the centre of their band keep that shift.
    shifts = runs.x - axes.to_log(question.parameter, runs.tried)
    x[:, names.index(question.parameter)] += np.nan_to_num(shifts)
    slices = axes.group_numbers(runs.settings, question.slicing)
    # One diverged seed makes its config's mean infinite. A run that lacks a parameter is left out.
    configs = pd.Series(runs.cost).fillna(np.inf).groupby([slices, *x.T])
    cost = configs.mean().mask(configs.max() == np.inf, np.inf)
    cost = cost[np.isfinite(cost.groupby(level=0).transform("min"))]
    if np.isfinite(cost).sum() < 3 * len(names) + 2:
        return None
    tried = cost.index.to_frame(index=False).set_index(0)
    ranges = np.stack([tried.groupby(level=0).min(), tried.groupby(level=0).max()], axis=-1)
    # The best configs of each slice say most about its optimum.
    ranks = cost.groupby(level=0).rank(method="first").to_numpy()
    kept = np.argsort(ranks, kind="stable")[: max(_MAX_CONFIGS, _MAX_CONFIGS_PER_SLICE * len(ranges))]
    fitted, slice_index = np.unique(tried.index[kept], return_inverse=True)
    observations = Observations(
        tried.to_numpy()[kept], slice_index, cost.to_numpy()[kept], np.nan_to_num(inputs[fitted])
    )
    return SurfaceFit(
        surface=ResponseSurface(observations),
        names=names,
        slices=fitted.tolist(),
        ranges=ranges,
        value_counts=tried.nunique().to_numpy(),
        seed_count=float(configs.size().median()),
    )


def locate_surface_peaks(fit: SurfaceFit, question: Question, slice_count: int) -> Peaks:
    surface, column = fit.surface, fit.names.index(question.parameter)
    # A tuned parameter with too few optima for a law is held within the values tried, not extrapolated.
    held = {}
    for other in set(range(len(fit.names))) - {column}:
        mean, _, verdicts = _measure_optima(fit, other, {})
        if sum(verdict.status == "interior" for verdict in verdicts) <= len(question.over):
            held[other] = mean.clip(*fit.ranges[:, other].T)
    mean, covariance, verdicts = _measure_optima(fit, column, held)
    rows = [row for row, verdict in enumerate(verdicts) if verdict.status == "interior"]
    by_slice = dict(zip(fit.slices, verdicts, strict=True))
    shared = np.linalg.cholesky(covariance[np.ix_(rows, rows)])
    return Peaks(
        verdicts=[by_slice.get(index, Verdict("flat")) for index in range(slice_count)],
        interior=[fit.slices[row] for row in rows],
        measurements=[Measurement(mean[rows], np.zeros(len(rows)), shared)] if rows else [],
        bounds=np.tile([-np.inf, np.inf], (len(rows), 1)),
        noise=Noise(surface.noise * np.sqrt(fit.seed_count), freedom=surface.degrees_of_freedom),
        compute_excess=partial(surface.compute_profile, column, rows),
    )


def _measure_optima(
    fit: SurfaceFit, column: int, held: Mapping[int, Floats]
) -> tuple[Floats, Floats, list[Verdict]]:
    """Return one parameter's log optimum in each slice, their covariance, and whether each is bracketed."""
    surface, ranges = fit.surface, fit.ranges[:, column]
    mean, covariance = surface.estimate_optima(column, held)
    degrees_of_freedom = max(surface.degrees_of_freedom, _MIN_DEGREES_OF_FREEDOM)
    below, above = surface.compute_profile(column, [0], np.array([[-1.0, 1.0]]))[0]
    skewness = (above - below) / max(above + below, 1e-300)
    covariance = covariance * (stdtrit(degrees_of_freedom, TAIL) / ndtri(TAIL)) ** 2
    covariance += _SHAPE_ERROR**2 + (_SKEWED_SHAPE_ERROR * np.tanh(2 * skewness)) ** 2
    covariance += 1e-10 * np.eye(len(mean))
    if fit.value_counts[column] < LEAST_CELLS:
        return mean, covariance, [Verdict("flat")] * len(mean)
    errors = np.sqrt(covariance.diagonal())
    # Near an end of all the values tried, an optimum is not distinguishable from a curve that falls on.
    lows = np.maximum(ranges[:, 0] - _MAX_EXTRAPOLATION, ranges.min() + errors)
    highs = np.minimum(ranges[:, 1] + _MAX_EXTRAPOLATION, ranges.max() - errors)
    verdicts = list(map(_classify_optimum, mean, errors, lows, highs, strict=True))
    # One value says nothing about a slice's optimum.
    for row in np.flatnonzero(ranges[:, 0] == ranges[:, 1]):
        verdicts[row] = Verdict("flat")
    return mean, covariance, verdicts


def _classify_optimum(mean: float, error: float, low: float, high: float) -> Verdict:
    margin = -ndtri(TAIL) * error
    if low < mean < high:
        return Verdict("interior" if error < _MAX_STANDARD_ERROR else "flat")
    if mean <= low and mean + margin < high:
        return Verdict("below_range", high=max(mean + margin, low))
    if mean >= high and mean - margin > low:
        return Verdict("above_range", low=min(mean - margin, high))
    return Verdict("flat")


def _get_coordinates(table: pd.DataFrame) -> Floats:
    """Return the logs, [run, parameter]. A value with no logarithm, such as 0, is put below the lowest."""
    logs = pd.DataFrame({name: axes.to_log(name, table[name]) for name in table}, table.index)
    return logs.fillna(logs.min() - np.log(2)).where(table.notna()).to_numpy(copy=True)
