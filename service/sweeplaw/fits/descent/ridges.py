"""What a second swept axis adds: the ridge across it, and what the best weight decay does to a peak."""

from collections.abc import Sequence

import numpy as np

from sweeplaw.analysis.axes import is_numeric
from sweeplaw.analysis.estimate import Range, Value
from sweeplaw.analysis.filtering import having, subset
from sweeplaw.analysis.results import Results
from sweeplaw.fits.descent.answer import BestDecay, DescentCurve, DescentFit, Ridge
from sweeplaw.fits.descent.observations import SIZES
from sweeplaw.fits.descent.slices import LEAST_POINTS, difference
from sweeplaw.fits.descent.verdicts import clearest, judge
from sweeplaw_trainers.contract.names import chosen_on

_DECAY = "weight_decay"


def on_the_map(fit: DescentFit) -> list[DescentCurve]:
    """The curves that differ from the clearest one in `across` alone."""
    fixed = held_fixed(fit)
    return [curve for curve in fit.curves if fixed.items() <= curve.at.items()]


def held_fixed(fit: DescentFit) -> dict[str, Value]:
    return {name: value for name, value in fit.at.items() if name != fit.across}


def ridge(results: Results, fit: DescentFit, across: str) -> Ridge | None:
    peaked = [curve for curve in on_the_map(fit) if curve.peak and curve.at[across] is not None]
    pairs = [(each.peak, each.interpolation_threshold) for each in peaked]
    ratios = [(peak.estimate or 0) / at.estimate for peak, at in pairs if peak and at and at.estimate]
    if not (span := _range([float(curve.at[across] or 0) for curve in peaked])):
        return None
    crosswise = judge(having(results, held_fixed(fit)), across, [fit.along], fit.epsilon)
    lead = clearest(crosswise)
    return Ridge(
        span=span,
        peak_over_threshold=_range(ratios),
        crosswise=[each.curve for each in crosswise],
        clearest=lead.curve if lead and lead.curve.peak else None,
    )


def _range(values: Sequence[float]) -> Range | None:
    return Range(low=min(values), high=max(values)) if values else None


def best_decay(results: Results, axes: Sequence[str], epsilon: float) -> BestDecay | None:
    """At the setting of the other axes where the least weight decay gives the clearest peak."""
    numeric = [name for name in axes if is_numeric(results.parameters[name])]
    size = next((name for name in SIZES if name in numeric), None)
    if size is None or _DECAY not in numeric:
        return None
    others = [name for name in axes if name != size]
    least = having(results, {_DECAY: results.parameters[_DECAY].min()})
    untuned = clearest(judge(least, size, others, epsilon))
    if not (untuned and untuned.curve.peak):
        return None
    at = {name: value for name, value in untuned.curve.at.items() if name != _DECAY}
    own = having(results, at)
    chosen = _chosen_decays(own, size)
    is_chosen = own.parameters[_DECAY] == own.parameters[size].map(chosen)
    tuned = clearest(judge(subset(own, is_chosen), size, [], epsilon))
    if not tuned or len(tuned.slice.cells) < LEAST_POINTS:
        return None
    sizes = tuned.slice.cells["value"].to_numpy()
    nearest = int(np.abs(sizes - untuned.curve.peak.estimate).argmin())
    return BestDecay(
        along=size,
        untuned=untuned.curve,
        tuned=tuned.curve.model_copy(update={"at": at}),
        weight_decay=[chosen[each] for each in sorted(chosen)],
        gain=difference(
            (untuned.slice, untuned.slice.curve.top),
            (tuned.slice, nearest),
            choices=len(sizes) * own.parameters[_DECAY].nunique(),
        ),
    )


def _chosen_decays(results: Results, size: str) -> dict[float, float]:
    """For each size, the one with the best mean on validation data, of those at which no run diverged."""
    scores = results.judged_by(chosen_on(results.metric, list(results.metrics)), results.goal).scores
    scores = scores.where(results.state == "completed").mask(results.state == "diverged", -np.inf)
    means = scores.groupby([results.parameters[size], results.parameters[_DECAY]]).mean()
    return dict(means[np.isfinite(means)].groupby(level=0).idxmax().tolist())
