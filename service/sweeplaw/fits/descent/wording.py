"""The fit in plain words."""

from collections.abc import Iterator, Mapping

from sweeplaw.analysis.estimate import Estimate, Value
from sweeplaw.fits.descent.answer import DescentFit, Verdict


def summary(fit: DescentFit, enough_points: bool) -> str:
    if not enough_points:
        return f"There is no verdict yet: it needs results at four or more values of {fit.along}."
    where, threshold = _where(fit.at), fit.interpolation_threshold
    crossing = f", and the interpolation threshold is at {threshold.estimate:.3g}" if threshold else ""
    if fit.peak:
        clauses = [f"Double descent{where}: {fit.metric} {_peak(fit, fit.along)}{crossing}", *_across(fit)]
        return "; ".join([*clauses, *_best_decay(fit)]) + "."
    if fit.plateau:
        stretch = f"from {fit.along} = {fit.plateau.low:.6g} to {fit.plateau.high:.6g}"
        return f"No peak beyond the noise, but a plateau{where}: {fit.metric} stalls {stretch}{crossing}."
    return (
        f"No double descent: along {fit.along}, {fit.metric} has neither "
        f"a peak beyond the noise nor a plateau."
    )


def _peak(curve: Verdict, along: str) -> str:
    assert curve.peak and curve.second_descent
    place = f"{curve.peak.estimate:.6g} ({curve.peak.low:.6g} to {curve.peak.high:.6g})"
    return f"peaks at {along} = {place}, {_amount(curve.second_descent)} worse than after its second descent"


def _across(fit: DescentFit) -> Iterator[str]:
    if not (fit.across and (ridge := fit.ridge)):
        return
    if ridge.span.low < ridge.span.high:
        ratio = ridge.peak_over_threshold
        near = f", at {ratio.low:.2g} to {ratio.high:.2g} times the threshold" if ratio else ""
        yield f"the ridge runs from {fit.across} = {ridge.span.low:.6g} to {ridge.span.high:.6g}{near}"
    if curve := ridge.clearest:
        yield f"{_where(curve.at).lstrip()} it also {_peak(curve, fit.across)}"


def _best_decay(fit: DescentFit) -> Iterator[str]:
    if (best := fit.best_decay) and (peak := best.untuned.peak):
        outcome = "leaves a peak" if best.tuned.peak else "removes the peak"
        gain = f"gains {_amount(best.gain)} at {best.along} = {peak.estimate:.6g}"
        yield f"along {best.along}, the best weight_decay {outcome} and {gain}"


def _amount(amount: Estimate) -> str:
    return f"{amount.estimate:.2g} ({amount.low:.2g} to {amount.high:.2g})"


def notes(fit: DescentFit, has_seeds: bool) -> Iterator[str]:
    if not has_seeds:
        yield "Too few points have several seeds, so the noise is estimated from the curve's roughness."
    points = [point for curve in fit.curves for point in curve.points]
    if points and all(point.train_error is None for point in points):
        yield "There is no interpolation threshold without a training error that differs from the test error."
    if not fit.peak:
        yield from (f"{clause[0].upper()}{clause[1:]}." for clause in _best_decay(fit))
    if diverged := sum(point.diverged for point in points):
        yield f"Left out: {diverged:,} result(s) of runs that had diverged."
    if fit.more_data_hurts:
        harm = max(fit.more_data_hurts, key=lambda each: each.worse_by)
        sizes = f"{harm.train_size.low:.6g} to {harm.train_size.high:.6g} examples"
        yield (
            f"More data hurts{_where(harm.at)}: from {sizes}, {fit.metric} gets worse by {harm.worse_by:.3g}."
        )
    if fit.ensemble_gain is not None:
        yield f"A vote of the seeds lowers the test error by {fit.ensemble_gain:.3f} on average."


def _where(at: Mapping[str, Value]) -> str:
    return f" at {', '.join(f'{name} = {value}' for name, value in at.items())}" if at else ""
