"""Which runs to add next."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from sweeplaw.analysis import axes
from sweeplaw.analysis.estimate import Value
from sweeplaw.analysis.results import Results
from sweeplaw.fits.optimum.answer import Suggestion
from sweeplaw.fits.optimum.domain import infer_domain
from sweeplaw.fits.optimum.law import FittedLaw, group_of, log_inputs
from sweeplaw.fits.optimum.screening import LEAST_CELLS, Verdict
from sweeplaw.fits.optimum.slices import Slice
from sweeplaw.fits.optimum.study import Study

_MOST_SUGGESTIONS = 8
_LEAST_SEEDS = 3
_OCTAVE = np.log(2)
_MIN_OCTAVES_BEYOND, _MAX_OCTAVES_BEYOND = 2, 6
_SAME = np.log(1.05)
_PRECISE = np.log(1.5)
"""An optimum whose interval is narrower than this ratio needs no more runs."""


def suggest_runs(results: Results, study: Study, filtered_by: Collection[str] = ()) -> list[Suggestion]:
    """The most useful first: unbracketed optima, then missing slices, then the loosest optima.

    Each adds runs that the sweep lacks, and that the `where` on the parameters `filtered_by` would keep.
    """
    seeds = max(int(np.median([point.runs for each in study.slices for point in each.curve])), 1)
    candidates = chain(
        _suggest_brackets(results, study, seeds),
        _suggest_slices(results, study, seeds),
        _suggest_refinements(results, study, max(seeds, _LEAST_SEEDS)),
    )
    allowed = (_restrict_to_filter(results, candidate, filtered_by) for candidate in candidates)
    return list(islice(filter(None, allowed), _MOST_SUGGESTIONS))


def _restrict_to_filter(
    results: Results, suggestion: Suggestion, filtered_by: Collection[str]
) -> Suggestion | None:
    """Return None if no run of `suggestion` is known to pass the filter."""
    parameters = dict(suggestion.parameters)
    for name in filtered_by:
        if name in results.derived:
            return None
        kept = [_as_given(results, name, axes.plain(value)) for value in results.parameters[name].unique()]
        parameters[name] = [value for value in parameters.get(name, kept) if value in kept]
    return Suggestion(parameters=parameters, seeds=suggestion.seeds) if all(parameters.values()) else None


def _suggest_brackets(results: Results, study: Study, seeds: int) -> Iterator[Suggestion]:
    for curve, verdict in zip(study.slices, study.peaks.verdicts, strict=True):
        if verdict.status == "interior" or not len(curve.x):
            continue
        if logs := _extend_range(study, curve, verdict):
            yield _suggest_in_slice(results, study, curve, logs, seeds)
        elif verdict.status == "flat":
            tried: list[Value] = [point.value for point in curve.curve if not point.diverged]
            yield _build_grid(results, study, curve, tried, max(2 * seeds, _LEAST_SEEDS))


def _extend_range(study: Study, curve: Slice, verdict: Verdict) -> list[float]:
    """Return logs beyond each end of the slice's range past which its optimum may lie."""
    if curve.lost.all():
        # Where every value diverged, a learning rate is too high, and a batch size too small.
        sides = [1 if study.question.parameter == "batch_size" else -1]
    elif verdict.status == "flat" and len(curve.x) < LEAST_CELLS:
        sides = [-1, 1]
    else:
        sides = _find_open_sides(study, curve, verdict)
    expected = _predict_log_optimum(study, curve)
    logs = []
    for side in sides:
        end = 0 if side < 0 else -1
        # Beyond a value that diverged lies nothing better.
        if curve.lost[end] and not curve.lost.all():
            continue
        octaves = 0 if expected is None else np.ceil(side * (expected - curve.x[end]) / _OCTAVE) + 1
        count = np.clip(octaves, _MIN_OCTAVES_BEYOND, _MAX_OCTAVES_BEYOND)
        logs += (curve.x[end] + side * _OCTAVE * np.arange(1, count + 1)).tolist()
    return logs


def _find_open_sides(study: Study, curve: Slice, verdict: Verdict) -> list[int]:
    """Return −1 or 1 for each side on which the range is known to be too small."""
    if verdict.status != "flat":
        return [-1 if verdict.status == "below_range" else 1]
    if (verdict.low is None) != (verdict.high is None):
        return [-1 if verdict.low is None else 1]
    # The rise is within the noise, but the best value is at an end past which another slice's optimum lies.
    statuses = {other.status for other in study.peaks.verdicts}
    ends = ((-1, 0, "below_range"), (1, len(curve.x) - 1, "above_range"))
    return [side for side, index, status in ends if curve.best == index and status in statuses]


def _predict_log_optimum(study: Study, curve: Slice) -> float | None:
    group = group_of(study.question, curve.at)
    law = study.laws.of(group)
    if not isinstance(law, FittedLaw) or group not in law.design.groups:
        return None
    return (
        float(law.predict(curve.at)[0]) if np.isfinite(log_inputs(study.question, [curve.at])).all() else None
    )


def _suggest_slices(results: Results, study: Study, seeds: int) -> Iterator[Suggestion]:
    question = study.question
    if isinstance(study.law, FittedLaw) or study.laws.disagree or not study.peaks.interior:
        return
    # A new slice lies between two that were tried, so it needs the wider range that either of those does.
    beyond = [
        log
        for curve, verdict in zip(study.slices, study.peaks.verdicts, strict=True)
        if verdict.status != "interior" and len(curve.x)
        for log in _extend_range(study, curve, verdict)
    ]
    wider_range = {}
    if beyond and question.parameter not in results.derived:
        tried = {point.value for curve in study.slices for point in curve.curve}
        added = _round_values(results, study, question.parameter, beyond)
        wider_range[question.parameter] = sorted(tried.union(added))
    for name in question.over or ("lr",):
        if name not in results.parameters or name in (*results.derived, question.parameter, *question.tuned):
            continue
        if not axes.is_numeric(results.parameters[name]) or name in question.averaged:
            continue
        logs = np.unique(axes.to_log(name, results.parameters[name]))
        logs = logs[np.isfinite(logs)]
        if len(logs):
            # Values between those tried are sure to be valid.
            fresh = (logs[1:] + logs[:-1])[:3] / 2 if len(logs) > 1 else logs - _OCTAVE * np.arange(1, 3)
            values = _drop_existing(
                results.parameters[name], _round_values(results, study, name, fresh), name
            )
            yield Suggestion(parameters={name: values} | wider_range, seeds=seeds)


def _suggest_refinements(results: Results, study: Study, seeds: int) -> Iterator[Suggestion]:
    if not study.peaks.interior:
        return
    quantiles = study.peaks.quantiles
    widths = quantiles[:, 2] - quantiles[:, 1]
    for row in np.argsort(-widths)[:_MOST_SUGGESTIONS]:
        if widths[row] > _PRECISE:
            curve = study.slices[study.peaks.interior[row]]
            limits = np.r_[curve.x[0], curve.x[curve.lost], curve.x[-1]]
            low = limits[limits < curve.x[curve.best]].max(initial=-np.inf)
            high = limits[limits > curve.x[curve.best]].min(initial=np.inf)
            # Where the interval reaches a value that was tried, halfway there tells more.
            centre, ends = quantiles[row, 0], quantiles[row, 1:]
            logs = [
                centre,
                *np.where((low < ends) & (ends < high), ends, (centre + np.clip(ends, low, high)) / 2),
            ]
            yield _suggest_in_slice(results, study, curve, [log for log in logs if low < log < high], seeds)


def _suggest_in_slice(
    results: Results, study: Study, curve: Slice, logs: Iterable[float], seeds: int
) -> Suggestion:
    name = study.question.parameter
    # Failed, pruned and cancelled runs exist too, and `extend` would not add them again.
    existing = [*_select_slice(results, curve)[name], *(point.value for point in curve.curve)]
    values = _round_values(results, study, name, logs, curve.at)
    return _build_grid(results, study, curve, _drop_existing(existing, values, name), seeds)


def _build_grid(results: Results, study: Study, curve: Slice, values: list[Value], seeds: int) -> Suggestion:
    """Leave out the values that already have `seeds` runs at every setting of the tuned parameters."""
    name = study.question.parameter
    run_counts = _select_slice(results, curve).groupby([name, *study.question.tuned], dropna=False).size()
    min_run_counts = run_counts.groupby(name).min()
    parameters: dict[str, list[Value]] = {
        key: [_as_given(results, key, value)] for key, value in curve.at.items() if value is not None
    }
    parameters[name] = [value for value in values if min_run_counts.get(value, 0) < seeds]
    return Suggestion(
        parameters={k: v for k, v in parameters.items() if k not in results.derived}, seeds=seeds
    )


def _select_slice(results: Results, curve: Slice) -> pd.DataFrame:
    """Return the parameters of the slice's runs, in any state."""
    table = results.parameters
    for name, value in curve.at.items():
        table = table[table[name].isna() if value is None else table[name] == value]
    return table


def _round_values(
    results: Results,
    study: Study,
    name: str,
    logs: Iterable[float],
    config: Mapping[str, Value] | None = None,
) -> list[int | float]:
    """Return valid values with few digits, in order. `config` holds the slice's other parameters."""
    domain = (study.question.domains.get(name) or infer_domain(results.parameters, name)).restrict_to(
        config or {}
    )
    numbers = [axes.from_log(name, log) for log in logs]
    if not domain.is_integer:
        numbers = [float(f"{number:.{4 if axes.is_reversed(name) else 3}g}") for number in numbers]
    values = {float(domain.project_value(number)) for number in numbers}
    return [int(value) if value.is_integer() else value for value in sorted(values)]


def _drop_existing(existing: Iterable[float], values: list[int | float], name: str) -> list[Value]:
    """Return the `values` that are not within 5% of an existing one."""
    tried = np.array(list(existing), dtype=float)
    logs = axes.to_log(name, tried)
    return [
        value
        for value in values
        if value not in tried and not (np.abs(logs - axes.to_log(name, value)) < _SAME).any()
    ]


def _as_given(results: Results, name: str, value: Value) -> Any:
    """A list or a mapping is text in the table."""
    if not (results.configs and isinstance(value, str)):
        return value
    return results.configs[int(np.argmax(results.parameters[name].to_numpy() == value))][name]
