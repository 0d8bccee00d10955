"""Pick the runs that count, and put those of a random search on a grid."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sweeplaw.analysis import axes
from sweeplaw.analysis.axes import group_numbers
from sweeplaw.analysis.estimate import Floats, Integers
from sweeplaw.analysis.results import Results
from sweeplaw.fits.optimum import costs
from sweeplaw.fits.optimum.question import Question

_MOST_CELLS = 32
_RUNS_PER_BAND = 16
_LEAST_BANDS, _MOST_BANDS = 3, 8
_LARGEST_METRIC = 1e100
"""Beyond this a square overflows, and the run has diverged whatever its state says."""


@dataclass(frozen=True)
class Runs:
    """Finished runs, in an order that does not depend on the table's."""

    settings: pd.DataFrame
    searched: pd.DataFrame
    """The parameter and the tuned ones, before any pooling."""
    x: Floats
    """The parameter's logarithm."""
    tried: Floats
    """Its value, which in `settings` may have been pooled with its neighbours."""
    metric: Floats
    """NaN where the run diverged or blew up."""
    cost: Floats
    """Lower is better. In logs where the noise is in proportion to the result."""
    seed: Integers
    band_offsets: Mapping[str, Floats]
    """For each input that was cut into bands, each run's log distance from its band's centre."""
    blown_up: int
    loss: Floats
    """The metric as a loss or an error, of which 0 is perfect."""
    has_log_cost: bool

    def with_log_cost(self) -> Runs:
        """Return the runs with log losses as their costs, if every loss is above 0."""
        if self.has_log_cost or not np.nanmin(self.loss, initial=np.inf) > 0:
            return self
        return replace(self, cost=np.log(self.loss), has_log_cost=True)

    def slid(self, exponents: Mapping[str, float]) -> Runs:
        """Move each run along the law to its band's centre."""
        return replace(self, x=self.x - sum(exponents[k] * offset for k, offset in self.band_offsets.items()))


def usable(results: Results, parameter: str) -> pd.Series:
    """Whether each run is a result. A completed run that never reported the metric is not."""
    if results.metric not in results.metrics or parameter not in results.parameters:
        return pd.Series(False, index=results.state.index)
    reported = (results.state == "completed") & results.metrics[results.metric].notna()
    return (reported | (results.state == "diverged")) & np.isfinite(
        results.parameters[parameter].astype(float)
    )


def finished_runs(results: Results, question: Question) -> Runs:
    kept = usable(results, question.parameter).to_numpy()
    names = [*question.slicing, question.parameter, *question.tuned]
    settings = pd.DataFrame({name: _tidy(name, results.parameters[name][kept]) for name in names})
    metric = results.metrics[results.metric].to_numpy(float)[kept]
    sound = (results.state == "completed").to_numpy()[kept] & (np.abs(metric) < _LARGEST_METRIC)
    metric = np.where(sound, metric, np.nan)
    seed = pd.factorize(results.seed[kept], sort=True, use_na_sentinel=False)[0]
    order = np.lexsort((metric, seed, group_numbers(settings, names)))
    settings, metric = settings.iloc[order].reset_index(drop=True), metric[order]
    tried = settings[question.parameter].to_numpy(float, copy=True)
    x = axes.to_log(question.parameter, tried)
    searched = settings[[question.parameter, *question.tuned]].copy()
    offsets = _band_inputs(settings, question)
    _thin_parameter(settings, question)
    slices, cost = group_numbers(settings, question.slicing), metric if results.goal == "min" else -metric
    blown = costs.blown_up(cost, slices, settings[question.parameter].to_numpy(float))
    metric, cost = np.where(blown, np.nan, metric), np.where(blown, np.nan, cost)
    loss = axes.as_loss(pd.Series(metric), results.goal).to_numpy()
    has_log_cost = costs.has_relative_noise(loss, slices, group_numbers(settings, names))
    if has_log_cost:
        cost = np.log(loss)
    if question.averaged:
        others = results.parameters.loc[kept, list(question.averaged)].iloc[order]
        cost = costs.without_effects_of(others, cost, x, slices)
    return Runs(
        settings, searched, x, tried, metric, cost, seed[order], offsets, int(blown.sum()), loss, has_log_cost
    )


def _tidy(name: str, column: pd.Series) -> Floats:
    if axes.is_numeric(column):
        return axes.merge_roundings(name, column.to_numpy(float, na_value=np.nan))
    return np.asarray(column, dtype=object)


def _band_inputs(settings: pd.DataFrame, question: Question) -> dict[str, Floats]:
    """Where nearly every run has its own inputs there are no slices, so bands of equal count stand in."""
    slices = group_numbers(settings, question.slicing)
    if settings[question.parameter].groupby(slices).nunique().median() > 1:
        return {}
    scattered = [name for name in question.over if settings[name].nunique() > 2 * _MOST_BANDS]
    offsets = {}
    for name in scattered:
        others = group_numbers(settings, [other for other in question.slicing if other not in scattered])
        bands = (len(settings) / (others.max() + 1) / _RUNS_PER_BAND) ** (1 / len(scattered))
        logs = axes.to_log(name, settings[name])
        settings[name] = _band_centres(name, settings[name], int(np.clip(bands, _LEAST_BANDS, _MOST_BANDS)))
        offsets[name] = np.nan_to_num(logs - axes.to_log(name, settings[name]))
    return offsets


def _thin_parameter(settings: pd.DataFrame, question: Question) -> None:
    """Pool neighbouring values where a slice has very many, or where each has a single tuned setting."""
    name = question.parameter
    slices = group_numbers(settings, question.slicing)
    by_slice = settings[name].groupby(slices)
    distinct, sizes = by_slice.nunique().to_numpy(), by_slice.size().to_numpy()
    most = np.full(len(sizes), _MOST_CELLS)
    if question.tuned:
        most = np.where(distinct > sizes / 2, np.clip(np.sqrt(sizes).astype(int), 6, _MOST_CELLS), most)
    for number in np.flatnonzero(distinct > most):
        own = slices == number
        settings.loc[own, name] = _band_centres(name, settings.loc[own, name], most[number])


def _band_centres(name: str, values: pd.Series, bands: int) -> pd.Series:
    logs = pd.Series(axes.to_log(name, values), index=values.index)
    band = np.floor((logs.rank() - 0.5) * bands / max(logs.count(), 1))
    centres = {
        key: float(f"{axes.from_log(name, log):.6g}") for key, log in logs.groupby(band).mean().items()
    }
    return band.map(centres).fillna(values)
