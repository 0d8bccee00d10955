"""Which further runs would tell the most about the law for their cost."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sweeplaw.analysis.estimate import Floats, normalised
from sweeplaw.fits.optimum.curves import CurveFit, Sensitivity
from sweeplaw.fits.optimum.law import log_inputs
from sweeplaw.fits.optimum.study import Study

_LEAST_WEIGHT = 0.02


def most_telling(study: Study, x: Floats, runs: Floats, costs: Floats) -> Iterator[tuple[int, int]]:
    """Candidates, the best buy first, each judged as if those before it had been run.

    The arrays are [interior slice, candidate]: the parameter's log, how many runs' worth of independent noise
    the candidate averages, and its cost, which is infinite for padding.
    """
    weights = normalised(np.array([each.log_weight for each in study.peaks.measurements]))
    views = [
        (weight, _Forecast(study, fit, x, runs))
        for weight, fit in zip(weights, study.peaks.fits, strict=True)
        if weight >= _LEAST_WEIGHT
    ]
    prices = costs.ravel().copy()
    while np.isfinite(prices).any():
        gains = sum(weight * view.gains() for weight, view in views)
        best = int(np.where(np.isfinite(prices), gains / prices, -1).argmax())
        yield divmod(best, x.shape[1])
        prices[best] = np.inf
        for _, view in views:
            view.observe(best)


class _Forecast:
    """The joint normal of the candidates' results, each in units of its noise, and the law's unknowns."""

    def __init__(self, study: Study, fit: CurveFit, x: Floats, runs: Floats) -> None:
        floor = study.peaks.noise.floor / fit.curves.cells.unit
        growth = study.peaks.noise.growth

        def error(excess: Floats) -> Floats:
            seeds = (floor**2 + (growth * excess) ** 2) / runs
            return np.sqrt(seeds + (fit.curves.likeness.misfit * excess) ** 2)

        results, optima = fit.sensitivities(x, error)
        self._between = _covariance(results, results)
        self._with_unknowns = _covariance(results, optima) @ _contrasts(study).T

    def gains(self) -> Floats:
        return (self._with_unknowns**2).sum(axis=1) / (1 + self._between.diagonal())

    def observe(self, candidate: int) -> None:
        pull = self._between[:, candidate] / (1 + self._between[candidate, candidate])
        self._with_unknowns -= np.outer(pull, self._with_unknowns[candidate])
        self._between -= np.outer(pull, self._between[candidate])


def _covariance(first: Sensitivity, second: Sensitivity) -> Floats:
    def flat(each: NDArray[np.floating]) -> NDArray[np.floating]:
        return each.reshape(-1, each.shape[-1])

    slices = len(first.own)
    same_slice = np.kron(np.eye(slices), np.ones((first.own.shape[1], second.own.shape[1])))
    return flat(first.shared) @ flat(second.shared).T + same_slice * (flat(first.own) @ flat(second.own).T)


def _contrasts(study: Study) -> Floats:
    """[unknown, slice]: the exponents, and the optima's departures from the law, which widen them."""
    inputs = np.nan_to_num(log_inputs(study.question, [study.slices[n].at for n in study.peaks.interior]))
    design = np.column_stack([inputs, np.ones(len(inputs))])
    solve = np.linalg.pinv(design)
    exponents, departures = solve[:-1], np.eye(len(design)) - design @ solve
    return np.vstack([exponents, departures * np.sqrt((exponents**2).sum() / len(design))])
