"""Turn a study's logarithms into the answer's optima, law and prediction."""

from collections.abc import Iterator, Mapping
from functools import partial
from statistics import mode

import numpy as np

from sweeplaw.analysis import axes
from sweeplaw.analysis.estimate import Estimate, Range, Value, finite_exp
from sweeplaw.analysis.power_law import Exponent
from sweeplaw.analysis.results import Results
from sweeplaw.core.errors import InvalidInput
from sweeplaw.fits.optimum import theory, wording
from sweeplaw.fits.optimum.answer import Law, Line, Optimum, Prediction, Status, Validity
from sweeplaw.fits.optimum.groups import Laws
from sweeplaw.fits.optimum.law import Bend, FittedLaw, NoLaw, group_of
from sweeplaw.fits.optimum.question import Question
from sweeplaw.fits.optimum.screening import Verdict
from sweeplaw.fits.optimum.study import Study

_LINE_POINTS = 9
_MIRRORED: dict[Status, Status] = {"below_range": "above_range", "above_range": "below_range"}


def constants_of(results: Results) -> dict[str, Value]:
    """Each parameter's one value, or None where it has several."""
    table = results.parameters
    return {
        key: axes.plain(table[key].iloc[0]) if table[key].nunique(dropna=False) == 1 else None
        for key in table
    }


def describe_optima(results: Results, found: Study) -> list[Optimum]:
    constants, name = constants_of(results), found.question.parameter
    peaks = dict(zip(found.peaks.interior, _describe_peaks(found), strict=True))
    optima = []
    for number, (each, verdict) in enumerate(zip(found.slices, found.peaks.verdicts, strict=True)):
        estimate, near = peaks.get(number) or (_bounds(name, verdict), None)
        config = constants | each.at | each.best_tuned
        for point in each.curve if name in ("batch_size", "lr") else ():
            point.noise_scale = theory.noise_scale(config | {name: point.value})
        fields = {
            "at": each.at,
            "status": _MIRRORED.get(verdict.status, verdict.status)
            if axes.is_reversed(name)
            else verdict.status,
            "best_tried": each.best_tried,
            "nearly_as_good": near,
            "noise_scale": theory.noise_scale(config | {name: estimate.estimate}),
            "curve": each.curve,
        }
        optima.append(Optimum.model_validate(fields | {name: estimate}))
    return optima


def _describe_peaks(found: Study) -> Iterator[tuple[Estimate, Range]]:
    """Yield each interior slice's optimum, and the range within one run's noise of the best value tried."""
    peaks, name = found.peaks, found.question.parameter
    if not peaks.interior:
        return
    slices = [found.slices[index] for index in peaks.interior]
    optima = peaks.quantiles[:, :1]
    best_tried = axes.to_log(name, [[curve.best_tried] for curve in slices])
    best_tried = np.where(np.isfinite(best_tried), best_tried, optima)
    max_excess = peaks.compute_excess(best_tried - optima) + peaks.noise.floor
    ranges = optima + peaks.find_offsets(max_excess)
    convert = partial(axes.from_log, name)
    for curve, quantiles, logs in zip(slices, peaks.quantiles, ranges, strict=True):
        domain = found.question.domain.restrict_to(curve.at)
        # The curve is not extrapolated past the values tried, and the best of those is always in the range.
        ends = [*map(convert, np.r_[logs.clip(curve.x[0], curve.x[-1]), quantiles[0]])]
        if isinstance(curve.best_tried, int | float):
            ends.append(curve.best_tried)
        estimate = domain.project_estimate(Estimate.from_quantiles(quantiles, convert))
        yield estimate, domain.project_range(min(ends), max(ends))


def _bounds(name: str, verdict: Verdict) -> Estimate:
    # Rounding gives back the grid's own value, which a logarithm and its inverse do not.
    ends = [
        None if log is None else float(f"{axes.from_log(name, log):.12g}")
        for log in (verdict.low, verdict.high)
    ]
    low, high = reversed(ends) if axes.is_reversed(name) else ends
    return Estimate(estimate=None, low=low, high=high)


def describe_laws(laws: Laws, constants: Mapping[str, Value]) -> tuple[Law | None, list[Law]]:
    """The one for all groups, and each group's own."""
    common = _describe_law(laws.common, constants) if isinstance(laws.common, FittedLaw) else None
    own = [
        _describe_law(law, {**constants, **law.design.given}).model_copy(update={"at": law.design.given})
        for law in laws.own.values()
    ]
    return common, own


def _describe_law(law: FittedLaw, constants: Mapping[str, Value]) -> Law:
    question = law.design.question
    quantiles = law.regression.quantiles(np.eye(law.rows.shape[1])[: len(question.over) + 1])
    coefficient = Estimate.from_quantiles(quantiles[-1], finite_exp)
    exponents = {name: Exponent.from_quantiles(quantiles[term]) for term, name in enumerate(question.over)}
    for name, exponent in exponents.items() if theory.is_plain_sgd(constants) else ():
        exponent.theory = theory.expected_exponent(question.parameter, name, question.tuned)
    return Law(
        coefficient=coefficient,
        exponents=exponents,
        scatter=law.regression.scatter,
        held_out_error=law.held_out_error,
        formula=wording.formula(question.parameter, coefficient, exponents),
        holds=_validity(law.bend) if law.bend else None,
        transforms={
            name: axes.term(name) for name in (question.parameter, *question.over) if axes.is_reversed(name)
        },
        lines={name: _line(law, term) for term, name in enumerate(question.over)},
        given=law.design.given,
        scaling=theory.scaling_rule(question.parameter, exponents),
    )


def _validity(bend: Bend) -> Validity:
    value, beyond = float(f"{axes.from_log(bend.name, bend.log):.12g}"), None
    if isinstance(law := bend.beyond, FittedLaw):
        row = np.eye(law.rows.shape[1])[[law.design.question.over.index(bend.name)]]
        beyond = Estimate.from_quantiles(law.regression.quantiles(row)[0])
    low, high = (value, None) if bend.holds_above != axes.is_reversed(bend.name) else (None, value)
    return Validity(input=bend.name, low=low, high=high, exponent_beyond=beyond)


def _line(law: FittedLaw, term: int) -> Line:
    inputs = len(law.design.question.over)
    typical = np.r_[law.rows[:, :inputs].mean(axis=0), np.eye(law.rows.shape[1] - inputs)[0]]
    rows, reach = np.tile(typical, (_LINE_POINTS, 1)), np.ptp(law.rows[:, term]) / 10
    rows[:, term] = np.linspace(
        law.rows[:, term].min() - reach, law.rows[:, term].max() + reach, _LINE_POINTS
    )
    columns = (rows[:, term], *law.regression.quantiles(rows).T)
    x, estimates, lows, highs = (list(map(finite_exp, column)) for column in columns)
    return Line(typical=finite_exp(typical[term]), inputs=x, estimates=estimates, lows=lows, highs=highs)


def law_at(
    laws: Laws, question: Question, place: Mapping[str, Value]
) -> tuple[FittedLaw | NoLaw, dict[str, Value]]:
    """The law that predicts at a place, and the whole place. By default its group is the best one."""
    if isinstance(laws.common, FittedLaw):
        return laws.common.at(place), laws.common.design.given | dict(place)
    if not laws.disagree:
        return laws.common, dict(place)
    if missing := [name for name in question.apart if name not in place]:
        raise InvalidInput(
            "predict", f"{laws.common.reason}, so give a value for {' and '.join(missing)} too"
        )
    return laws.of(group_of(question, place)), dict(place)


def describe_prediction(
    found: Study, place: Mapping[str, Value], tuned: Mapping[str, Study]
) -> tuple[Prediction | None, list[str]]:
    """The prediction, and notes on any part that no law backs. `tuned` has the numeric ones' studies."""
    question = found.question
    law, at = law_at(found.laws, question, place)
    if not isinstance(law, FittedLaw) or not (value := predicted(law, at)):
        return None, ["No prediction: no law holds at that point."]
    values: dict[str, Estimate | Value] = {question.parameter: value}
    violations = [find_domain_violation(law, at)]
    notes = []
    for name in question.tuned:
        if name in tuned:
            tuned_law = tuned[name].laws.of(group_of(question, at))
            if estimate := predicted(tuned_law, at):
                values[name] = estimate
                violations.append(find_domain_violation(tuned_law, at))
                continue
            values[name] = get_most_frequent_winner(tuned[name])
        else:
            values[name] = mode(each.best_tuned[name] for each in found.slices)
        notes.append(f"{name} has no law of its own, so the prediction holds the value that won most often.")
    impossible = "; ".join(filter(None, violations)) or None
    flags = {"at": at, "extrapolated": law.extrapolates(at), "impossible": impossible}
    return Prediction.model_validate(flags | values), notes


def get_most_frequent_winner(found: Study) -> Estimate:
    """Return the value that was best in most slices, or in the last of those that tie, with no interval."""
    winners = [curve.best_tried for curve in reversed(found.slices) if curve.best_tried is not None]
    return Estimate.model_validate({"estimate": mode(winners or [None]), "low": None, "high": None})


def predicted(law: FittedLaw | NoLaw, at: Mapping[str, Value]) -> Estimate | None:
    """Return the law's value at `at`, moved to the nearest one that can be run."""
    if not (prediction := _predict_unconstrained(law, at)):
        return None
    estimate, question = prediction
    return question.domain.restrict_to(at).project_estimate(estimate)


def find_domain_violation(law: FittedLaw | NoLaw, at: Mapping[str, Value]) -> str | None:
    """Return why the law's own value at `at` cannot be run, or None."""
    if not (prediction := _predict_unconstrained(law, at)):
        return None
    estimate, question = prediction
    return question.domain.restrict_to(at).find_violation(question.parameter, estimate.estimate or 0)


def _predict_unconstrained(
    law: FittedLaw | NoLaw, at: Mapping[str, Value]
) -> tuple[Estimate, Question] | None:
    law = law.at(at) if isinstance(law, FittedLaw) else law
    if isinstance(law, NoLaw) or group_of(law.design.question, at) not in law.design.groups:
        return None
    question = law.design.question
    return Estimate.from_quantiles(law.predict(at), partial(axes.from_log, question.parameter)), question
