"""From a request to its answer."""

from collections.abc import Sequence

import pandas as pd

from sweeplaw.analysis.axes import is_numeric
from sweeplaw.analysis.results import Results
from sweeplaw.core.errors import InvalidInput
from sweeplaw.fits.descent import wording
from sweeplaw.fits.descent.answer import DescentFit
from sweeplaw.fits.descent.complexity import all_cells, complexities, harms
from sweeplaw.fits.descent.observations import SIZES, TIME, reads_histories
from sweeplaw.fits.descent.ridges import best_decay, ridge
from sweeplaw.fits.descent.slices import LEAST_POINTS
from sweeplaw.fits.descent.verdicts import NO_VERDICT, clearest, judge
from sweeplaw_trainers.contract.names import unknown_name

CAPACITY_AXES = (*SIZES, *TIME, "weight_decay")
"""Those along which double descent is looked for, the most usual first."""
_LEAST_ROWS = 3


def fit_double_descent(results: Results, along: str | None = None, epsilon: float = 0.1) -> DescentFit:
    along = along or _usual_axis(results)
    others = _other_axes(results, along)
    judged = judge(results, along, others, epsilon)
    slices, curves = [each.slice for each in judged], [each.curve for each in judged]
    lead = best.curve if (best := clearest(judged)) else None
    cells = all_cells(slices, along)
    fit = DescentFit(
        **({name: getattr(lead, name) for name in NO_VERDICT} if lead else NO_VERDICT),
        metric=results.metric,
        goal=results.goal,
        along=along,
        across=_second_axis(results, others),
        epsilon=epsilon,
        double_descent=bool(lead and lead.peak),
        at=lead.at if lead else {},
        curves=curves,
        ridge=None,
        best_decay=None,
        effective_model_complexity=list(complexities(results, cells, [*others, along], curves, epsilon)),
        more_data_hurts=list(harms(cells, [*others, along], slices if along == "train_size" else [], curves)),
        summary="",
        notes=[],
    )
    if not reads_histories(results, along):
        if fit.peak and fit.across in CAPACITY_AXES and is_numeric(results.parameters[fit.across]):
            fit.ridge = ridge(results, fit, fit.across)
        fit.best_decay = best_decay(results, [along, *others], epsilon)
    fit.summary = wording.summary(fit, max((len(each.cells) for each in slices), default=0) >= LEAST_POINTS)
    fit.notes = list(wording.notes(fit, all(each.curve.has_seeds for each in slices if len(each.cells))))
    return fit


def _usual_axis(results: Results) -> str:
    numeric = [name for name in results.swept if is_numeric(results.parameters[name])]
    if named := [name for name in CAPACITY_AXES if name in numeric] or (numeric if len(numeric) == 1 else []):
        return named[0]
    if results.histories is None:
        raise InvalidInput(
            "along", f"name the axis; choose from {', '.join(numeric) or 'the numeric columns'}"
        )
    return "epochs"


def _other_axes(results: Results, along: str) -> list[str]:
    """Those that tell curves apart. One that differs in nearly every run, as in a random search, is noise."""
    others = results.swept
    if not reads_histories(results, along):
        if along not in results.parameters or not is_numeric(results.parameters[along]):
            raise InvalidInput("along", unknown_name("numeric parameter", along, results.swept))
        others = [name for name in others if name != along and not _follows(results.parameters, name, along)]
        others = [name for name in others if results.parameters[name].nunique() <= len(results.state) / 3]
    return others


def _follows(table: pd.DataFrame, name: str, along: str) -> bool:
    return bool(table.groupby(along)[name].nunique(dropna=False).max() == 1)


def _second_axis(results: Results, others: Sequence[str]) -> str | None:
    """Time where it is swept, as in the maps of Nakkiran et al."""
    named = others if len(others) == 1 else [name for name in (*TIME, *CAPACITY_AXES) if name in others]
    return next((name for name in named if results.parameters[name].nunique() >= _LEAST_ROWS), None)
