"""The figures of a double descent."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sweeplaw.analysis.estimate import Value
from sweeplaw.figures import display, plotting
from sweeplaw.figures.data import measured, tidy
from sweeplaw.figures.plotting import GREY, MOST_CURVES, STRIP, Axis, Cells, Figure, Trace, colour
from sweeplaw.fits.descent.answer import BestDecay, DescentCurve, DescentFit
from sweeplaw.fits.descent.ridges import held_fixed, on_the_map


def descent_figures(fit: DescentFit) -> Iterator[Figure]:
    if not fit.curves:
        return
    x = Axis(fit.along, (point.value for curve in fit.curves for point in curve.points))
    if fit.across:
        yield _map(fit, fit.across)
    if fit.best_decay:
        yield _best_decay(fit, fit.best_decay)
    shown = on_the_map(fit) if fit.across and len(fit.curves) > MOST_CURVES else fit.curves
    yield _curves(fit, x, shown[:: -(-len(shown) // MOST_CURVES)])
    if fit.across and fit.ridge:
        crosswise = fit.model_copy(update={"along": fit.across, "curves": fit.ridge.crosswise})
        y = Axis(fit.across, (point.value for curve in crosswise.curves for point in curve.points))
        shown = crosswise.curves[:: -(-len(crosswise.curves) // MOST_CURVES)]
        yield replace(_curves(crosswise, y, shown), id="crosswise")
    lead = next(curve for curve in fit.curves if curve.at == fit.at)
    if any(point.train_error is not None or point.early_stopped is not None for point in lead.points):
        yield _remedies(fit, x, lead)


def _points(fit: DescentFit, curves: Sequence[DescentCurve]) -> Iterator[dict[str, object]]:
    for curve in curves:
        marks = {"peak": curve.peak, "interpolation_threshold": curve.interpolation_threshold}
        yield from (
            {**curve.at, fit.along: point.value, **measured(fit.metric, point), **marks}
            for point in curve.points
        )


def _curves(fit: DescentFit, x: Axis, shown: Sequence[DescentCurve]) -> Figure:
    data: list[Trace] = []
    legends = display.legends([curve.at for curve in shown])
    for index, curve in enumerate(shown):
        group = {"legendgroup": str(index)}
        data += plotting.curve(legends[index], index, x(point.value for point in curve.points), curve.points)
        if (threshold := curve.interpolation_threshold) and len(shown) < 4:
            [place] = x([threshold.estimate])
            data.append(
                group | plotting.rule(place, "interpolation threshold", colour(index), legend=len(shown) == 1)
            )
        if curve.peak:
            top = min(
                curve.points, key=lambda point: abs(point.value - ((curve.peak and curve.peak.estimate) or 0))
            )
            marker = plotting.DIAMOND | {"color": colour(index)}
            peak = {"x": x([top.value]), "y": [top.mean], "mode": "markers", "marker": marker, "name": "peak"}
            data.append(group | peak | {"showlegend": len(shown) == 1})
    means = [point.mean for curve in shown for point in curve.points]
    return Figure(
        id="curves",
        rows=tidy(_points(fit, fit.curves)),
        title=f"{display.label(fit.metric)} against {display.label(fit.along)}",
        caption="Mean and standard deviation over seeds. A diamond marks a "
        "peak beyond the noise, a dashed line the "
        "interpolation threshold, and a cross where runs diverged.",
        data=data,
        layout={"xaxis": x.layout, "yaxis": Axis(fit.metric, means, ticks=False).layout, "yaxis2": STRIP},
    )


def _map(fit: DescentFit, other: str) -> Figure:
    curves = on_the_map(fit)
    cells = [(p.value, curve.at[other], p.mean, p.diverged) for curve in curves for p in curve.points]
    x, y = Cells(fit.along, (cell[0] for cell in cells)), Cells(other, (cell[1] for cell in cells))
    data = plotting.heat_map(fit.metric, fit.goal, x, y, cells)
    peaks: list[tuple[Value, Value]] = [(each.peak.estimate, each.at[other]) for each in curves if each.peak]
    if fit.ridge:
        peaks += [(each.at[fit.along], each.peak.estimate) for each in fit.ridge.crosswise if each.peak]
    if on_the_ridge := [cell for cell in cells if cell[:2] in peaks and cell[2] is not None]:
        data[0] |= _up_to_the_ridge(fit, [cell[2] for cell in cells], [cell[2] for cell in on_the_ridge])
        places = {"x": [x[cell[0]] for cell in on_the_ridge], "y": [y[cell[1]] for cell in on_the_ridge]}
        marks: Trace = {"mode": "markers", "marker": plotting.DIAMOND | {"color": "black", "size": 9}}
        data.append(
            places | marks | {"name": "peak beyond the noise", "hoverinfo": "name", "showlegend": True}
        )
    crossings = sorted(
        (y[curve.at[other]], x.between(threshold.estimate or 0))
        for curve in curves
        if (threshold := curve.interpolation_threshold)
    )
    if crossings:
        line = {
            "x": [each[1] for each in crossings],
            "y": [each[0] for each in crossings],
            "mode": "lines+markers",
        }
        style = {"line": {"color": plotting.ALERT, "width": 3}, "hoverinfo": "name", "showlegend": True}
        data.append(line | style | {"name": "interpolation threshold"})
    return Figure(
        id="map",
        rows=tidy(_points(fit, curves)),
        title=f"{display.label(fit.metric)} over {display.label(fit.along)} and {display.label(other)}"
        + _at(held_fixed(fit)),
        caption=f"Brighter is better. At the interpolation threshold the training error is {fit.epsilon:g}."
        + (" The colours end at the top of the ridge." if on_the_ridge else ""),
        data=data,
        layout={"xaxis": x.layout, "yaxis": y.layout},
    )


def _up_to_the_ridge(fit: DescentFit, means: Sequence[float | None], peaks: Sequence[float | None]) -> Trace:
    """Models that have hardly learnt would take up most of the colours."""
    known, ridge = ([each for each in values if each is not None] for values in (means, peaks))
    low, high = (min(known), max(ridge)) if fit.goal == "min" else (min(ridge), max(known))
    return {"zmin": low, "zmax": high}


def _best_decay(fit: DescentFit, best: BestDecay) -> Figure:
    curves = {f"weight decay {display.value(best.untuned.at['weight_decay'])}": best.untuned}
    curves["the best weight decay"] = best.tuned
    x = Axis(best.along, (point.value for curve in curves.values() for point in curve.points))
    data: list[Trace] = []
    for index, (name, curve) in enumerate(curves.items()):
        data += plotting.curve(name, index, x(point.value for point in curve.points), curve.points)
    decays = [best.untuned.at["weight_decay"]] * len(best.untuned.points) + best.weight_decay
    points = [(name, point) for name, curve in curves.items() for point in curve.points]
    return Figure(
        id="best-decay",
        rows=tidy(
            {"curve": name, best.along: point.value, "weight_decay": decay, **measured(fit.metric, point)}
            for (name, point), decay in zip(points, decays, strict=True)
        ),
        title=f"the best weight decay for each {display.label(best.along)}{_at(best.tuned.at)}",
        caption="Mean and standard deviation over seeds. The weight decay is chosen on validation data.",
        data=data,
        layout={"xaxis": x.layout, "yaxis": plotting.titled(fit.metric), "yaxis2": STRIP},
    )


def _at(settings: Mapping[str, Value]) -> str:
    return f" at {display.legend(settings)}" if settings else ""


def _remedies(fit: DescentFit, x: Axis, curve: DescentCurve) -> Figure:
    """Errors share an axis with the metric only where that is an error too."""
    lines = {"mean": ("at the end", colour(0)), "early_stopped": ("stopped early", colour(1))}
    errors = {"ensemble_error": ("vote of the seeds", colour(2)), "train_error": ("training error", GREY)}
    is_error = "error" in fit.metric
    data = []
    for field, (name, shade) in (lines | errors).items():
        values = [getattr(point, field) for point in curve.points]
        if any(each is not None for each in values):
            trace = {
                "x": x(point.value for point in curve.points),
                "y": values,
                "name": name,
                "mode": "lines+markers",
            }
            side = "y" if is_error or field in lines else "y2"
            data.append(trace | {"line": {"color": shade}, "marker": {"size": 5}, "yaxis": side})
    right = plotting.titled("error") | {
        "overlaying": "y",
        "side": "right",
        "tickmode": "auto",
        "showgrid": False,
        "zeroline": False,
    }
    y = Axis(fit.metric, () if is_error else (point.mean for point in curve.points), ticks=False)
    return Figure(
        id="remedies",
        rows=tidy(_points(fit, [curve])),
        title=f"early stopping, an ensemble and the training error{_at(curve.at)}",
        caption="Early stopping takes each run's best validation point."
        + ("" if is_error else " The vote and the training error are on the right axis."),
        data=data,
        layout={"xaxis": x.layout, "yaxis": y.layout}
        | ({} if is_error else {"yaxis2": right | {"automargin": True}}),
    )
