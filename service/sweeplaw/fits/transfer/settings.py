"""Run the estimator of `fits/optimum` for every tuned number, with the sizes as its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri, roots_hermitenorm

from sweeplaw.analysis import axes
from sweeplaw.analysis.estimate import TAIL, Estimate, Floats, Value, finite_exp
from sweeplaw.analysis.filtering import having, subset
from sweeplaw.analysis.results import Results
from sweeplaw.fits.optimum import inputs
from sweeplaw.fits.optimum.domain import Domain, infer_domain
from sweeplaw.fits.optimum.law import FittedLaw, NoLaw, log_inputs
from sweeplaw.fits.optimum.question import Question
from sweeplaw.fits.optimum.runs import usable
from sweeplaw.fits.optimum.study import Study, study, study_tuned_parameters

Size = Mapping[str, float]

_LINEAR_SPAN = 4.0
"""The range of a setting with negative values counts as this many natural logs."""
_SIZE_TOLERANCE = 0.1
"""In natural logs: how far a target may lie off the line or plane of the sizes tried."""
_NODES, _WEIGHTS = roots_hermitenorm(4)


@dataclass(frozen=True)
class Setting:
    """One tuned number. Its logs are the coordinates in which its study is fitted."""

    name: str
    study: Study
    linear_unit: float | None
    """For a setting with negative values, whose study is of exp(value / linear_unit). Otherwise None."""
    domain: Domain

    def to_log(self, values: pd.Series) -> Floats:
        return (
            values.to_numpy(float) / self.linear_unit if self.linear_unit else axes.to_log(self.name, values)
        )

    def from_log(self, log: float) -> float:
        return log * self.linear_unit if self.linear_unit else axes.from_log(self.name, log)

    def convert_estimate(self, estimate: Estimate) -> Estimate:
        """Return an estimate of the study in the setting's own units."""
        if not self.linear_unit:
            return estimate
        values = {key: None if value is None else self.from_log(np.log(value)) for key, value in estimate}
        return self.domain.project_estimate(Estimate(**values))

    def find_nearest_peak(self, size: Size) -> tuple[int, float]:
        """Return the row in `study.peaks` of the interior slice nearest to `size`, and its log distance."""
        points = [size, *(self.study.slices[index].at for index in self.study.peaks.interior)]
        logs = log_inputs(self.study.question, points)
        distances = np.linalg.norm(logs[1:] - logs[0], axis=1)
        return int(distances.argmin()), float(distances.min())


@dataclass(frozen=True)
class SettingLaws:
    results: Results
    """The runs that have the `choices`."""
    sizes: pd.DataFrame
    """The distinct sizes of the runs that have a result."""
    settings: list[Setting]
    choices: dict[str, Value]

    def predict_logs(self, setting: Setting, size: Size) -> Floats | NoLaw:
        """Return the median and 95% ends of the log optimum: by the law, or else as measured at `size`."""
        if reason := self._find_unidentified_size(size):
            return NoLaw(reason)
        law = setting.study.law
        if isinstance(law, FittedLaw) and isinstance(law := law.at(size), FittedLaw):
            return law.predict(size)
        if setting.study.peaks.interior:
            row, distance = setting.find_nearest_peak(size)
            if distance < 1e-6:
                return np.asarray(setting.study.peaks.quantiles[row])
        elif not setting.study.question.over:
            return NoLaw("the values tried do not bracket an optimum")
        return law

    def predict_value(self, setting: Setting, size: Size) -> Estimate | NoLaw:
        logs = self.predict_logs(setting, size)
        if isinstance(logs, NoLaw):
            return logs
        return setting.domain.restrict_to(size).project_estimate(
            Estimate.from_quantiles(logs, setting.from_log)
        )

    def estimate_regret(self, setting: Setting, size: Size) -> tuple[float, float] | None:
        """Return the expected excess loss of the prediction at `size`, and one run's noise.

        Both are fractions of the loss if `is_relative`. Returns None where there is no prediction.
        """
        logs = self.predict_logs(setting, size)
        if isinstance(logs, NoLaw):
            return None
        peaks, runs = setting.study.peaks, setting.study.runs
        row = setting.find_nearest_peak(size)[0]
        errors = _NODES * (logs[2] - logs[1]) / (-2 * ndtri(TAIL))
        excess = peaks.compute_excess(np.tile(errors, (len(peaks.interior), 1)))[row]
        scale = 1.0
        if self.is_relative and not runs.has_log_cost:
            slices = axes.group_numbers(runs.settings, setting.study.question.slicing)
            scale = float(np.nanmin(runs.loss[slices == peaks.interior[row]]))
        return float(np.average(excess, weights=_WEIGHTS)) / scale, peaks.noise.floor / scale

    @property
    def is_relative(self) -> bool:
        """Whether every loss is above 0, so that a regret can be a fraction of it."""
        return not (get_losses(self.results) <= 0).any()

    def _find_unidentified_size(self, size: Size) -> str | None:
        """Return why the sizes tried cannot give the effect of one of the target's sizes, or None."""
        over = list(self.settings[0].study.question.over)
        logs = np.log(pd.concat([self.sizes, pd.DataFrame([size])], ignore_index=True).astype(float))
        design = np.column_stack([np.ones(len(logs)), logs[over]])
        for name in self.sizes.columns.difference(over):
            coefficients = np.linalg.lstsq(design[:-1], logs[name][:-1])[0]
            if abs(design[-1] @ coefficients - logs[name].iloc[-1]) <= _SIZE_TOLERANCE:
                continue
            if axes.barely_varies(self.sizes[name]):
                return f"only one value of {name} has been tried"
            return f"{name} moves with {' and '.join(over)} in the runs, but not at the target"
        return None


def get_losses(results: Results) -> pd.Series:
    """Return each run's loss: infinite where it diverged, and NaN where it has no result."""
    values = results.column(results.metric).where(results.state == "completed")
    return axes.as_loss(values, results.goal).mask(results.state == "diverged", np.inf)


def find_tuned_parameters(results: Results, sizes: list[str]) -> tuple[list[str], dict[str, Value]]:
    """Return the numbers that vary within a size, and the best values of the categories that do."""
    table, groups = results.parameters, axes.group_numbers(results.parameters, sizes)
    varying = [name for name in results.swept if table[name].groupby(groups).nunique().max() > 1]
    losses = get_losses(results)[groups == np.bincount(groups).argmax()].dropna()
    categories = [name for name in varying if not axes.is_numeric(table[name])] if len(losses) else []
    choices = {name: axes.plain(table[name][losses.idxmin()]) for name in categories}
    chosen = having(results, choices).parameters
    return [name for name in varying if axes.is_numeric(table[name]) and chosen[name].nunique() > 1], choices


def fit_setting_laws(
    results: Results, size_names: Sequence[str], setting_names: Sequence[str], choices: dict[str, Value]
) -> SettingLaws | None:
    """Return None if there is no setting, or no run with `choices` has a finite result."""
    results = having(results, choices)
    is_valid = (results.parameters[list(size_names)].astype(float) > 0).all(axis="columns")
    for name in setting_names:
        is_valid &= usable(results, name)
    results = subset(results, is_valid)
    if not setting_names or not np.isfinite(get_losses(results)).any():
        return None
    table = results.parameters
    units = {
        name: float(np.ptp(table[name])) / _LINEAR_SPAN for name in setting_names if table[name].min() < 0
    }
    exponentials = {name: (table[name] / unit).map(finite_exp) for name, unit in units.items() if unit}
    transformed = replace(results, parameters=table.assign(**exponentials))
    varying = [name for name in size_names if table[name].nunique() > 1]
    inseparable = inputs.inseparable(table, varying)
    question = Question(
        setting_names[0],
        over=tuple(name for name in varying if name not in inseparable),
        tuned=tuple(setting_names[1:]),
        left_out=tuple(inseparable.values()),
        domains={name: infer_domain(transformed.parameters, name) for name in setting_names},
        spare_slices=0,
    )
    first = study(transformed, question)
    studies = {question.parameter: first} | study_tuned_parameters(transformed, first)
    settings = [
        Setting(name, fitted, units.get(name), infer_domain(table, name)) for name, fitted in studies.items()
    ]
    return SettingLaws(results, table[list(size_names)].drop_duplicates(), settings, choices)
