"""The fit in plain words."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from sweeplaw.analysis import axes
from sweeplaw.analysis.estimate import Estimate, Value
from sweeplaw.analysis.results import Results
from sweeplaw.figures import display
from sweeplaw.fits.optimum.answer import Budget, Law, Optimum, OptimumFit, Suggestion
from sweeplaw.fits.optimum.law import NoLaw, log_inputs
from sweeplaw.fits.optimum.runs import usable
from sweeplaw.fits.optimum.screening import LEAST_CELLS, has_results
from sweeplaw.fits.optimum.study import Study

_LARGE_SCATTER = 0.2
_MOST_LAWS = 4
_SCALINGS = {
    "linear": "favour linear over square-root scaling of the learning rate",
    "square_root": "favour square-root over linear scaling of the learning rate",
    "either": "cannot tell linear from square-root scaling of the learning rate",
    "neither": "fit neither linear nor square-root scaling of the learning rate",
}
_LEFT_OUT = {
    "below_range": "the optimum may be at or below the lowest value tried",
    "above_range": "the optimum may be at or above the highest value tried",
    "flat": "no value is clearly the best",
}


def formula(parameter: str, coefficient: Estimate, exponents: Mapping[str, Estimate]) -> str:
    powers = (f"{_base(name)}^{exponent.estimate:.2f}" for name, exponent in exponents.items())
    return f"{axes.term(parameter)} = {' × '.join([f'{coefficient.estimate:.3g}', *powers])}"


def law_summary(law: Law, lead: str = "The optimal") -> str:
    intervals = (
        f"{each.low:.2f} to {each.high:.2f} for {axes.term(name)}"
        + ("" if each.theory is None else f", where theory says {each.theory:g}")
        for name, each in law.exponents.items()
    )
    given = f" at {_settings(law.given)}" if law.given else ""
    if holds := law.holds:
        edge = f"up to {holds.high:,.6g}" if holds.low is None else f"from {holds.low:,.6g} up"
        given += f", for {holds.input} {edge}"
    return f"{lead} {law.formula}{given}; the exponent's 95% interval is {', and '.join(intervals)}."


def summary(fit: OptimumFit, study: Study, pending: int) -> str:
    if fit.law:
        return law_summary(fit.law)
    assert isinstance(study.law, NoLaw)
    if study.laws.disagree:
        return disagreement(study.law, fit.laws)
    next_step = advice(fit.suggested, pending)
    if all(each.best_tried is None for each in fit.optima):
        return f"There is no optimum: every value of {fit.parameter} diverged{next_step}."
    if len(fit.optima) == 1:
        return f"{_only_slice(fit.parameter, fit.optima[0])}{next_step}."
    if not fit.over:
        return comparison(fit) or f"There is no optimum yet{next_step}."
    return f"{comparison(fit) or ''} There is no law yet: {study.law.reason}{next_step}.".lstrip()


def format_reverse_summary(reverse_law: Law, own_summary: str, parameter: str) -> str:
    """Lead with the law that the runs do support, and say which parameter has none."""
    missing = own_summary.replace("There is no law yet:", f"The best {parameter} has no law yet:")
    return f"{law_summary(reverse_law)} {missing}"


def disagreement(why: NoLaw, laws: Sequence[Law]) -> str:
    own = [law_summary(law, "The best") for law in laws[:_MOST_LAWS]]
    more = [f"There are {len(laws) - _MOST_LAWS} more."] if laws[_MOST_LAWS:] else []
    return " ".join([f"No one law holds: {why.reason}.", *own, *more])


def _only_slice(parameter: str, optimum: Optimum) -> str:
    tried, best = f"{optimum.best_tried:.4g}", optimum[parameter]
    if optimum.status != "interior":
        return f"The best {parameter} tried is {tried}, but {_LEFT_OUT[optimum.status]}"
    return f"The optimal {parameter} is {display.interval(best)}, and the best tried is {tried}"


def advice(suggested: Sequence[Suggestion], pending: int) -> str:
    """The end of a sentence, if there is anything to advise."""
    if pending:
        return f"; wait for the {_count(pending, 'unfinished run')}"
    if not suggested:
        return ""
    grid = " and ".join(f"{name} = {_list(values)}" for name, values in suggested[0].parameters.items())
    return f"; next, run {grid} with {_count(suggested[0].seeds, 'seed')}"


def comparison(fit: OptimumFit) -> str | None:
    """Where settings are compared with the parameter tuned for each, and no law is asked for."""
    sign = 1 if fit.goal == "max" else -1
    cells = [
        (each, point)
        for each in fit.optima
        for point in each.curve
        if point.mean is not None and not point.diverged
    ]
    if len(fit.optima) < 2 or not cells:
        return None
    best, point = max(cells, key=lambda cell: sign * (cell[1].mean or 0))
    spread = "" if point.std is None else f" ± {point.std:.2g} between seeds"
    return (
        f"With {fit.parameter} tuned for each, the best of {len(fit.optima)} "
        f"settings is {_settings(best.at)}: "
        f"{fit.metric} {point.mean:.4g}{spread}, at {fit.parameter} = {point.value:.4g}."
    )


def run_notes(results: Results, parameter: str) -> Iterator[str]:
    kept = usable(results, parameter)
    for state, count in sorted(Counter(results.state[~kept]).items()):
        why = f" for lack of {results.metric} or {parameter}" if state in ("completed", "diverged") else ""
        yield f"Left out{why}: {_count(count, f'{state} run')}."
    if diverged := int((results.state[kept] == "diverged").sum()):
        yield f"Counted as worse than any finished run: {_count(diverged, 'diverged run')}."


def study_notes(study: Study, optima: Sequence[Optimum]) -> Iterator[str]:
    question = study.question
    yield from question.left_out
    if question.apart and not isinstance(study.law, NoLaw):
        yield f"Each value of {_list(question.apart)} has its own coefficient; the exponents seem to agree."
    if question.averaged:
        yield f"Each run has its own {_list(question.averaged)}; the optimum is that over all their values."
    if study.runs.blown_up:
        yield f"Counted as diverged: {_count(study.runs.blown_up, 'run')} that blew up to a finite value."
    if question.following:
        yield f"The other parameters fix {_list(question.following)}, so the law includes any effect of that."
    if study.runs.band_offsets:
        yield f"Few runs share a value of {_list(study.runs.band_offsets)}, so each slice is a band."
    if not (study.has_seeds or study.surface_fit):
        yield "Too few settings have several seeds, so the noise is estimated from the curves' roughness."
    if np.isnan(study.runs.x).any():
        yield f"Runs whose {axes.term(question.parameter)} is 0 or less are compared, but not fitted."
    yield from _left_out_notes(study, optima)


def law_notes(law: Law, budget: Budget) -> Iterator[str]:
    if budget != "unknown":
        held = "no budget" if budget == "none" else budget
        yield f"The runs hold {held} equal; under another budget the exponents may differ."
    if law.holds and (beyond := law.holds.exponent_beyond):
        interval = f"{beyond.estimate:.2f} ({beyond.low:.2f} to {beyond.high:.2f})"
        yield f"The law bends: on the other side, the exponent of {axes.term(law.holds.input)} is {interval}."
    if law.scaling:
        yield f"The data {_SCALINGS[law.scaling]}."
    if law.scatter > _LARGE_SCATTER:
        yield f"The law is rough: the optima scatter about it by a factor of {np.exp(law.scatter):.2f}."


def _left_out_notes(study: Study, optima: Sequence[Optimum]) -> Iterator[str]:
    reasons: dict[str, list[Optimum]] = {}
    on_axis = map(all, np.isfinite(log_inputs(study.question, [each.at for each in optima])))
    for each, optimum, has_logs in zip(study.slices, optima, on_axis, strict=True):
        if optimum.status == "flat" and not has_results(each):
            reason = (
                "every setting diverged" if len(each.x) >= LEAST_CELLS else "too few values have finished"
            )
        else:
            reason = _LEFT_OUT.get(optimum.status, "" if has_logs else "an input has no logarithm")
        if reason and study.question.over:
            reasons.setdefault(reason, []).append(optimum)
    for reason, members in reasons.items():
        places = "; ".join(_settings(each.at) or "the only slice" for each in members[:3])
        more = f" and {len(members) - 3} more" if len(members) > 3 else ""
        yield f"Not in the law, because {reason}: {places}{more}."


def _base(name: str) -> str:
    return f"({axes.term(name)})" if axes.is_reversed(name) else name


def _settings(values: Mapping[str, Value]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items())


def _list(values: Iterable[Value]) -> str:
    return ", ".join(map(str, values))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
