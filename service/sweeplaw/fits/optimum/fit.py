"""From a request to its answer."""

from collections.abc import Collection, Mapping, Sequence

from sweeplaw.analysis.results import Results
from sweeplaw.fits.optimum import report, theory, wording
from sweeplaw.fits.optimum.answer import Law, OptimumFit
from sweeplaw.fits.optimum.question import Question, place_to_predict, pose
from sweeplaw.fits.optimum.runs import usable
from sweeplaw.fits.optimum.screening import LEAST_CELLS
from sweeplaw.fits.optimum.study import study, study_tuned_parameters
from sweeplaw.fits.optimum.suggestions import suggest_runs
from sweeplaw_trainers.contract.metrics import counts_steps

_COUNTERPARTS = {"batch_size": "lr", "lr": "batch_size"}


def fit_optimum(
    results: Results,
    parameter: str = "batch_size",
    over: Sequence[str] | None = None,
    tuned: Sequence[str] = (),
    predict: Mapping[str, float | str] | None = None,
    filtered_by: Collection[str] = (),
) -> OptimumFit:
    """The optimum of `parameter` in each slice, and its power law in the inputs `over`.

    `over` defaults to the other swept numeric parameters, `tuned` ones are optimised out first, and `predict`
    gives a value of each input. `filtered_by` names the parameters of the `where` that selected `results`.
    Raises InvalidInput for a bad request, never for poor data.
    """
    question = pose(results, parameter, over, tuned)
    place = place_to_predict(question, results.parameters, predict) if predict else None
    fit = _empty_fit(results, question)
    if parameter == "batch_size" and counts_steps(results.metric):
        fit.notes.append(
            "Larger batches nearly always take fewer steps: see the critical batch size instead."
        )
    if not usable(results, parameter).any():
        return fit
    found = study(results, question)
    fit.optima = report.describe_optima(results, found)
    fit.notes += wording.study_notes(found, fit.optima)
    # Runs that are on their way may be the very ones that seem to be missing.
    fit.suggested = [] if results.pending else suggest_runs(results, found, filtered_by)
    constants = report.constants_of(results)
    fit.law, fit.laws = report.describe_laws(found.laws, constants)
    fit.summary = wording.summary(fit, found, results.pending)
    if not (fit.law or fit.laws):
        if reverse_law := _fit_reverse_law(results, question):
            fit.summary = wording.format_reverse_summary(reverse_law, fit.summary, parameter)
        return fit
    fit.notes += wording.law_notes(fit.law, fit.budget) if fit.law else ()
    tuned_studies = study_tuned_parameters(results, found)
    for own in tuned_studies.values():
        if law := report.describe_laws(own.laws, constants)[0]:
            fit.notes.insert(0, wording.law_summary(law, f"With {parameter} tuned, the optimal"))
    if place is not None:
        fit.prediction, notes = report.describe_prediction(found, place, tuned_studies)
        fit.notes += notes
    return fit


def _fit_reverse_law(results: Results, question: Question) -> Law | None:
    """Return the law of lr in batch size if the question is the reverse, and conversely, or None."""
    name = _COUNTERPARTS.get(question.parameter)
    if name not in question.over or results.parameters[name].nunique() < LEAST_CELLS:
        return None
    if not usable(results, name).any():
        return None
    over = [question.parameter if other == name else other for other in question.over]
    laws = study(results, pose(results, name, over, question.tuned)).laws
    return report.describe_laws(laws, report.constants_of(results))[0]


def _empty_fit(results: Results, question: Question) -> OptimumFit:
    reason = f"no run has finished with a value of {results.metric}"
    return OptimumFit(
        metric=results.metric,
        goal=results.goal,
        parameter=question.parameter,
        over=list(question.over),
        tuned=list(question.tuned),
        budget=theory.budget_held_equal(results.parameters),
        optima=[],
        law=None,
        laws=[],
        prediction=None,
        summary=f"There is no optimum yet: {reason}{wording.advice([], results.pending)}.",
        suggested=[],
        notes=list(wording.run_notes(results, question.parameter)),
    )
