"""From a request to its answer."""

from collections.abc import Iterator, Mapping

import numpy as np

from sweeplaw.analysis import axes
from sweeplaw.analysis.estimate import Answer, Estimate, Finding, Value
from sweeplaw.analysis.results import Results
from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from sweeplaw.figures import display
from sweeplaw.fits.optimum import report
from sweeplaw.fits.optimum.joint_peaks import MAX_PARAMETERS, MAX_SLICES
from sweeplaw.fits.optimum.law import NoLaw, log_inputs
from sweeplaw.fits.transfer.settings import SettingLaws, find_tuned_parameters, fit_setting_laws
from sweeplaw_trainers.contract.names import unknown_name


class SizeSettings(Answer):
    at: dict[str, float]
    runs: int
    settings: dict[str, Estimate]


class TransferFit(Finding):
    metric: str
    target: dict[str, float]
    settings: dict[str, Estimate]
    """The best value of each tuned number at the target. One that has no law has no interval."""
    choices: dict[str, Value]
    """The other tuned parameters, as they were best where most runs were made."""
    exponents: dict[str, dict[str, Estimate]]
    """Of each setting that has a power law, in each size."""
    regret: float | None
    """The share by which the loss or error at `settings` is expected to exceed the target's best."""
    sizes: list[SizeSettings]
    """Those that were tried."""


def fit_transfer(results: Results, target: Mapping[str, float | str]) -> TransferFit:
    results = results.with_parameters(target)
    sizes = _checked(results, target)
    names, choices = find_tuned_parameters(results, list(sizes))
    if len(names) > MAX_PARAMETERS:
        raise InvalidInput("where", f"it fits at most {MAX_PARAMETERS} settings; hold some of them fixed")
    fit = TransferFit(
        metric=results.metric,
        target=sizes,
        settings={},
        choices=choices,
        exponents={},
        regret=None,
        sizes=[],
        summary="There are no settings yet: it needs finished runs of one size that differ in a number.",
        notes=[],
    )
    if not (laws := fit_setting_laws(results, list(sizes), names, choices)):
        return fit
    fit.sizes = list(_describe_sizes(laws))
    fit.exponents = _describe_exponents(laws)
    missing = {}
    for setting in laws.settings:
        value = laws.predict_value(setting, sizes)
        if isinstance(value, NoLaw):
            missing[setting.name] = value.reason
            value = setting.convert_estimate(report.get_most_frequent_winner(setting.study))
        fit.settings[setting.name] = value
    if len(missing) == len(laws.settings):
        fit.settings = {}
    elif laws.is_relative and not missing:
        regrets = (laws.estimate_regret(setting, sizes) for setting in laws.settings)
        fit.regret = sum(regret for regret, _ in filter(None, regrets))
    fit.summary = _format_summary(fit, missing)
    fit.notes = list(dict.fromkeys(_generate_notes(fit, laws)))
    return fit


def _checked(results: Results, target: Mapping[str, float | str]) -> dict[str, float]:
    if not 0 < len(target) <= limits.SIZES:
        raise InvalidInput("target", f"give 1 to {limits.SIZES} sizes, as width:1024")
    for name, value in target.items():
        if name not in results.parameters or not axes.is_numeric(results.parameters[name]):
            raise InvalidInput("target", unknown_name("numeric parameter", name, results.swept))
        if isinstance(value, str) or value <= 0:
            raise InvalidInput("target", f"{name} must be a number above 0")
    if axes.group_numbers(results.parameters, list(target)).max() >= MAX_SLICES:
        raise InvalidInput("target", f"the runs have more than {MAX_SLICES} sizes; pick some with `where`")
    return {name: float(value) for name, value in target.items()}


def _describe_sizes(laws: SettingLaws) -> Iterator[SizeSettings]:
    optima = [report.describe_optima(laws.results, setting.study) for setting in laws.settings]
    question = laws.settings[0].study.question
    sizes = laws.sizes.to_dict("records")
    logs = log_inputs(question, sizes)
    run_counts = np.bincount(axes.group_numbers(laws.settings[0].study.runs.settings, question.slicing))
    for run_count, *slice_optima in zip(run_counts.tolist(), *optima, strict=True):
        # A slice names only the sizes that are inputs of the law.
        nearest = np.abs(logs - log_inputs(question, [slice_optima[0].at])).sum(axis=1).argmin()
        settings = {
            setting.name: setting.convert_estimate(optimum[setting.name])
            for setting, optimum in zip(laws.settings, slice_optima, strict=True)
        }
        yield SizeSettings(at=sizes[nearest], runs=run_count, settings=settings)


def _describe_exponents(laws: SettingLaws) -> dict[str, dict[str, Estimate]]:
    exponents = {}
    for setting in laws.settings:
        law = report.describe_laws(setting.study.laws, {})[0]
        if law and not setting.linear_unit:
            exponents[setting.name] = {
                size: Estimate(estimate=exponent.estimate, low=exponent.low, high=exponent.high)
                for size, exponent in law.exponents.items()
            }
    return exponents


def _format_summary(fit: TransferFit, missing: Mapping[str, str]) -> str:
    """`missing` holds the reason for each setting that has no law."""
    if not fit.settings:
        name, reason = next(iter(missing.items()))
        return f"There are no settings yet, since {name} has no law: {reason}."
    settings = [
        f"{name} = {display.interval(value)}" for name, value in fit.settings.items() if name not in missing
    ]
    settings += [f"{name} = {value}" for name, value in fit.choices.items()]
    regret = f", which is expected to lose {fit.regret:.2%} against the best" if fit.regret else ""
    sentences = [f"At {display.point(fit.target)}, use {' and '.join(settings)}{regret}."]
    sentences += [
        f"{name} has no law: {reason}. At the sizes tried, "
        f"{display.value(fit.settings[name].estimate)} won most often."
        for name, reason in missing.items()
    ]
    return " ".join(sentences)


def _generate_notes(fit: TransferFit, laws: SettingLaws) -> Iterator[str]:
    for setting in laws.settings:
        name, law = setting.name, setting.study.law
        yield from setting.study.question.left_out
        if name not in fit.settings or isinstance(law, NoLaw):
            continue
        if len(law.rows) == law.rows.shape[1]:
            yield f"The law of {name} has as many terms as sizes, so nothing checks that it is a power law."
        if violation := report.find_domain_violation(law, fit.target):
            yield f"That is the nearest valid value: {violation}."
        tried = laws.results.parameters[name]
        if not tried.min() <= (fit.settings[name].estimate or 0) <= tried.max():
            yield f"That {name} lies outside the values tried."
    if fit.settings and not any(size.at == fit.target for size in fit.sizes):
        yield "No run has the target's size. The intervals assume that the power laws go on."
