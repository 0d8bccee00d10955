"""The fit in sentences."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from sweeplaw.analysis.results import Results
from sweeplaw.figures import display
from sweeplaw.fits.scaling.answer import ScalingLaw, WithTuned
from sweeplaw.fits.scaling.surface import LEAST_POINTS, HeldOut

type Names = tuple[str, str]
"""Of the size and the data."""


def _for(at: Mapping[str, object]) -> str:
    return f"For {display.point(at)}: " if at else ""


def too_few(at: Mapping[str, object], cells: int, pending: int) -> str:
    waiting = f" {pending:,} runs are still to come." if pending else ""
    lack = f"it needs results at {LEAST_POINTS} different scales, and has {cells}"
    lack = lack if cells < LEAST_POINTS else "the scales that have results lie too close together"
    return f"{_for(at)}There is no law yet: {lack}.{waiting}"


def summary(law: ScalingLaw, metric: str, held_out: HeldOut | None) -> str:
    if law.span == "isoflop":
        return (
            f"{_for(law.at)}All runs have one compute, so they give its best size and no law across scales."
        )
    text = f"{_for(law.at)}{metric} ≈ {law.formula}."
    if law.allocation:
        exponent = law.allocation.size_exponent
        text += f" The best size grows as compute to the power {display.interval(exponent, 2)}."
    if held_out:
        largest = f"{held_out.runs} largest" if held_out.runs > 1 else "largest"
        text += (
            f" Fitted on runs at least {held_out.reach:.2g} times smaller than the largest, it predicts the "
            f"{largest} with a mean error of {held_out.error:.1%}."
        )
    return text


def predictions(law: ScalingLaw, metric: str, names: Names) -> Iterator[str]:
    def rest(found: WithTuned) -> str:
        tuned = "".join(
            f", {name} {display.interval(each)}" for name, each in (found.model_extra or {}).items()
        )
        text = f"{metric} {display.interval(found.loss, 4)}{tuned}."
        if law.formula and round(found.correction, 3):
            text += f" The {metric} is the formula's, corrected by {found.correction:+.1%} from nearby runs."
        return text + " That extrapolates." * found.extrapolated

    if law.prediction:
        at = {name: float(it) if type(it) is int else it for name, it in law.prediction.at.items()}
        yield f"At {display.point(at)}: {rest(law.prediction)}"
    if best := law.optimal:
        scales = f"{names[0]} {display.interval(best.size)} and {names[1]} {display.interval(best.data)}"
        yield f"{_for(law.at)}The best use of {best.compute:.3g} FLOPs is {scales}: {rest(best)}"


def law_notes(law: ScalingLaw, names: Names, has_a_point: bool, has_compute: bool) -> Iterator[str]:
    start = _for(law.at)
    if law.standard_fit and law.standard_fit.formula != law.formula:
        yield (
            f"{start}The standard fit, for comparison with papers, is {law.standard_fit.formula}. "
            "No prediction uses it."
        )
    if law.span == "compute" and law.points[0].size and law.points[0].data:
        yield f"{start}{names[0]} and {names[1]} rise together, so their effects cannot be told apart."
    if has_a_point and not law.prediction:
        yield f"{start}No prediction: the runs lie along one line, and that point is not on it."
    if has_compute and not law.optimal:
        yield f"{start}No best size: that takes runs of several sizes at each of several computes."
    if outliers := sum(point.is_outlier for point in law.points):
        yield f"{start}{outliers} of {len(law.points)} points lie far off the law, and count for little."
    if law.held_out_error is None and law.span != "isoflop":
        yield f"{start}The runs are too few to try the law on the largest, so its intervals are untested."


def untuned_notes(names: Sequence[str]) -> list[str]:
    return [
        f"The best {name} follows no law that these runs show; the fit `optimum` says why." for name in names
    ]


def run_notes(results: Results, scales: pd.DataFrame, tuned: Sequence[str]) -> list[str]:
    unplaced = ((results.state == "completed") & (scales.isna().any(axis=1) | ~(results.scores < 0))).sum()
    return [
        *[f"Each scale counts with its best {', '.join(tuned)}."] * bool(tuned),
        *[f"Left out {unplaced:,} runs whose scale or loss is missing or not above 0."] * bool(unplaced),
        *[f"{results.pending:,} runs are unfinished."] * bool(results.pending),
    ]
