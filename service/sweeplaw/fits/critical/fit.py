"""From a request to each slice's critical batch size and their law."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sweeplaw.analysis import axes
from sweeplaw.analysis.axes import group_numbers
from sweeplaw.analysis.estimate import TAIL, Answer, Estimate, Value, finite_exp
from sweeplaw.analysis.power_law import Measurement
from sweeplaw.analysis.results import Results
from sweeplaw.core.errors import InvalidInput
from sweeplaw.fits.critical import steps as reading
from sweeplaw.fits.critical.knee import LEAST_SIZES, fit_knee
from sweeplaw.fits.optimum import report, wording
from sweeplaw.fits.optimum.answer import HasLaws, Prediction, Status
from sweeplaw.fits.optimum.groups import Laws, fit_laws
from sweeplaw.fits.optimum.law import FittedLaw, NoLaw
from sweeplaw.fits.optimum.question import Question, place_to_predict, pose
from sweeplaw_trainers.contract.metrics import counts_steps
from sweeplaw_trainers.contract.names import match_name, unknown_name

_NAME = "critical_batch_size"
_UNKNOWN = Estimate(estimate=None, low=None, high=None)


class StepsPoint(Answer):
    batch_size: int | float
    steps: float
    """The geometric mean over seeds, at the best of the tuned settings."""


class CriticalSlice(Answer):
    at: dict[str, Value]
    status: Status
    critical_batch_size: Estimate
    """b / a: the batch size that takes twice the fewest steps, and twice the fewest examples."""
    least_steps: float | None
    """a"""
    least_examples: float | None
    """b"""
    curve: list[StepsPoint]


class CriticalFit(HasLaws):
    metric: str
    target: float | None
    """Null where the steps come from a column."""
    over: list[str]
    tuned: list[str]
    slices: list[CriticalSlice]


def fit_critical_batch_size(
    results: Results,
    over: Sequence[str] | None = None,
    tuned: Sequence[str] | None = None,
    predict: Mapping[str, float | str] | None = None,
    *,
    target: float | None = None,
    steps: str | None = None,
) -> CriticalFit:
    """A swept lr is tuned for each batch size, as the definition asks, unless it is named otherwise."""
    if tuned is None:
        tuned = ["lr"] if "lr" in results.swept and "lr" not in (over or ()) else []
    question = pose(results, "batch_size", over, tuned)
    place = place_to_predict(question, results.parameters, predict) if predict else None
    if steps or results.histories is None:
        (metric, taken), target = _from_column(results, steps), None
    else:
        metric, (taken, target) = results.metric, _from_histories(results, question, target)
    cells = _cells(results, question, taken)
    slices = [_slice(question, own) for _, own in cells.groupby("slice")]
    laws = _laws(replace(question, parameter=_NAME), slices)
    described, own = report.describe_laws(laws, {})
    if isinstance(laws.common, NoLaw) and laws.disagree:
        summary = wording.disagreement(laws.common, own)
    else:
        summary = wording.law_summary(described, "The") if described else _no_law_summary(slices, laws.common)
    return CriticalFit(
        metric=metric,
        target=target,
        over=list(question.over),
        tuned=list(question.tuned),
        slices=slices,
        law=described,
        laws=own,
        prediction=None if place is None else _prediction(*report.law_at(laws, question, place)),
        summary=summary,
        notes=[*question.left_out, *_notes(cells, metric, target)],
    )


def _from_column(results: Results, name: str | None) -> tuple[str, pd.Series]:
    if name is None and not counts_steps(results.metric):
        raise InvalidInput("steps", "imported runs have no histories; name the column of steps to the target")
    table = pd.concat([results.metrics, results.parameters.select_dtypes("number")], axis="columns")
    if not (column := match_name(name or results.metric, list(table))):
        raise InvalidInput("steps", unknown_name("column", name, table))
    steps = table[column].where((results.state == "completed") & (table[column] > 0))
    return column, steps.mask(results.state == "diverged", np.inf)


def _from_histories(
    results: Results, question: Question, target: float | None
) -> tuple[pd.Series, float | None]:
    scores, sign = reading.read_scores(results), 1 if results.goal == "max" else -1
    if scores["score"].isna().all():
        return pd.Series(dtype=float), target
    score = reading.usual_target(results, scores, question.slicing) if target is None else sign * target
    steps = reading.steps_to_reach(scores, score).reindex(results.state.index)
    return steps.mask(steps.isna() & (results.state == "diverged"), np.inf), sign * score


def _cells(results: Results, question: Question, steps: pd.Series) -> pd.DataFrame:
    """For each slice and batch size, the log steps of the fastest setting whose seeds all get there."""
    names = [*question.slicing, "batch_size", *question.tuned]
    table = results.parameters.reindex(columns=names)
    steps = steps.reindex(table.index)
    table = table[steps.notna() & (table["batch_size"] > 0)]
    with np.errstate(divide="ignore"):
        logs = np.log(steps[table.index]).groupby(group_numbers(table, names))
    cells = table.groupby(group_numbers(table, names)).first()
    cells["log_steps"] = logs.mean().mask(logs.min() == -np.inf, -np.inf).mask(logs.max() == np.inf, np.inf)
    cells["slice"] = group_numbers(cells, question.slicing)
    return cells.sort_values("log_steps").drop_duplicates(["slice", "batch_size"]).sort_values("batch_size")


def _slice(question: Question, cells: pd.DataFrame) -> CriticalSlice:
    at = {name: axes.plain(cells[name].iloc[0]) for name in question.slicing}
    cells = cells[np.isfinite(cells["log_steps"])]
    sizes, log_steps = cells["batch_size"].to_numpy(float), cells["log_steps"].to_numpy(float)
    curve = [
        StepsPoint.model_validate({"batch_size": axes.plain(size), "steps": finite_exp(log)})
        for size, log in zip(sizes, log_steps, strict=True)
    ]
    found = CriticalSlice(
        at=at, status="flat", critical_batch_size=_UNKNOWN, least_steps=None, least_examples=None, curve=curve
    )
    if len(sizes) < LEAST_SIZES:
        return found
    knee = fit_knee(np.log(sizes), log_steps)
    size, low, high = (None if log is None else finite_exp(log) for log in (knee.at, knee.low, knee.high))
    if size and low and high and sizes[0] <= size <= sizes[-1]:
        found.status, found.critical_batch_size = "interior", Estimate(estimate=size, low=low, high=high)
        found.least_steps, found.least_examples = (
            finite_exp(knee.least_steps),
            finite_exp(knee.least_steps + knee.at),
        )
    elif size and low and size > sizes[-1]:
        found.status, found.critical_batch_size = (
            "above_range",
            _UNKNOWN.model_copy(update={"low": min(low, sizes[-1])}),
        )
    elif size and high and size < sizes[0]:
        found.status, found.critical_batch_size = (
            "below_range",
            _UNKNOWN.model_copy(update={"high": max(high, sizes[0])}),
        )
    return found


def _laws(question: Question, slices: Sequence[CriticalSlice]) -> Laws:
    inside = [each for each in slices if each.status == "interior"]
    ends = [list(dict(each.critical_batch_size).values()) for each in inside]
    middle, low, high = np.log(np.reshape(ends, (-1, 3))).T
    measured = Measurement(middle, ((high - low) / 2 / ndtri(TAIL)) ** 2, np.zeros((len(inside), 0)))
    return fit_laws(
        question, [each.at for each in inside], [measured], [each.least_steps or 0 for each in inside]
    )


def _prediction(law: FittedLaw | NoLaw, at: Mapping[str, Value]) -> Prediction | None:
    if isinstance(law, NoLaw) or (size := report.predicted(law, at)) is None:
        return None
    return Prediction.model_validate({"at": at, "extrapolated": law.extrapolates(at), _NAME: size})


def _no_law_summary(slices: Sequence[CriticalSlice], law: FittedLaw | NoLaw) -> str:
    if not slices:
        return "There is no critical batch size yet: no run has finished."
    if len(slices) > 1 and isinstance(law, NoLaw):
        return (
            f"There is no law yet: {law.reason}; next, add slices, or batch sizes on both sides of the knee."
        )
    size = slices[0].critical_batch_size
    match slices[0].status:
        case "interior":
            return f"The critical batch size is {size.estimate:.3g} ({size.low:.3g} to {size.high:.3g})."
        case "above_range":
            return f"The critical batch size is above {size.low:.3g}; next, run larger batches."
        case "below_range":
            return f"The critical batch size is below {size.high:.3g}; next, run smaller batches."
    return "The steps show no knee; next, run a wider range of batch sizes that reach the target."


def _notes(cells: pd.DataFrame, metric: str, target: float | None) -> Iterator[str]:
    yield "The critical batch size is where larger batches stop saving steps, not where results are best."
    if target is not None:
        yield f"Steps are counted until {metric} reaches {target:g}."
    if never := int((cells["log_steps"] == np.inf).sum()):
        yield f"Left out: {never} batch size(s) at which no setting reached the target with every seed."
    if soon := int((cells["log_steps"] == -np.inf).sum()):
        yield f"Left out: {soon} batch size(s) that had reached the target when first evaluated."
