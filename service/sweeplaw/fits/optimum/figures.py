"""The figures of an optimum, and of a law."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sweeplaw.analysis import axes
from sweeplaw.analysis.estimate import Estimate, Value
from sweeplaw.figures import display, plotting
from sweeplaw.figures.data import measured, tidy
from sweeplaw.figures.plotting import GREY, MOST_CURVES, STRIP, Axis, Figure, Trace, colour, error_bars, text
from sweeplaw.fits.optimum.answer import HasLaws, Law, Optimum, OptimumFit, Prediction

Located = tuple[Mapping[str, Value], Estimate]


def optimum_figures(fit: OptimumFit) -> Iterator[Figure]:
    finished = [each for each in fit.optima if any(point.mean is not None for point in each.curve)]
    if fit.law or fit.laws:
        located = [(each.at, each[fit.parameter]) for each in fit.optima if each.status == "interior"]
        yield from law_figures(fit.parameter, f"best {fit.parameter}", fit, located)
    elif len(finished) > 2:
        yield _tuned(fit, finished)
    shown = fit.optima[:: -(-len(fit.optima) // MOST_CURVES) or 1]
    if shown:
        yield _curves(fit, shown)
    if (
        fit.over
        and fit.parameter in ("batch_size", "lr")
        and len(scaled := [each for each in shown if each.noise_scale]) > 1
    ):
        yield _collapse(fit, scaled)


def _curves(fit: OptimumFit, shown: Sequence[Optimum]) -> Figure:
    x = Axis(fit.parameter, (point.value for each in shown for point in each.curve), log=True)
    data: list[Trace] = []
    for index, (each, name) in enumerate(
        zip(shown, display.legends([each.at for each in shown]), strict=True)
    ):
        data += plotting.curve(name, index, x(point.value for point in each.curve), each.curve)
        if each.status == "interior":
            # The optimum lies between two tried values, where a straight line passes under the peak.
            height = (max if fit.goal == "max" else min)(it.mean for it in each.curve if it.mean is not None)
            best, marker = each[fit.parameter], plotting.DIAMOND | {"color": colour(index)}
            data.append(
                {
                    "x": [best.estimate],
                    "y": [height],
                    "error_x": error_bars([best.estimate], [best.low], [best.high]),
                }
                | {"mode": "markers", "marker": marker, "legendgroup": str(index), "showlegend": False}
                | {"hovertext": f"optimum {display.interval(best)}", "hoverinfo": "text"}
            )
    some = plotting.some_drawn(shown, fit.optima, "slices")
    curves = [[point.mean for point in each.curve if point.mean is not None] for each in shown]
    return Figure(
        id="curves",
        rows=tidy(_points(fit, fit.optima)),
        title=f"{display.label(fit.metric)} against {display.label(fit.parameter)}",
        caption="Mean and standard deviation over seeds. A diamond marks the "
        "fitted optimum with its 95% interval, at the best mean, "
        f"and a cross where runs diverged. Double-click to see the whole range.{some}",
        data=data,
        layout={"xaxis": x.layout, "yaxis": _near_the_peaks(fit.metric, fit.goal, curves), "yaxis2": STRIP},
    )


def _points(fit: OptimumFit, optima: Sequence[Optimum]) -> Iterator[dict[str, object]]:
    for each in optima:
        best = {f"best_{fit.parameter}": each[fit.parameter]}
        yield from (
            {**each.at, fit.parameter: point.value, **measured(fit.metric, point), **best}
            for point in each.curve
        )


def _near_the_peaks(name: str, goal: str, curves: Sequence[Sequence[float]]) -> dict[str, Any]:
    """A cliff down to chance would flatten the peaks, so the view starts on the better runs."""
    sign, layout = 1 if goal == "max" else -1, plotting.titled(name)
    if not (scores := [[sign * value for value in curve] for curve in curves if curve]):
        return layout
    top = max(map(max, scores))
    floor = min(2 * float(np.quantile(curve, 0.6)) - max(curve) for curve in scores)
    if (depth := top - floor) <= 0 or min(map(min, scores)) > floor - 2 * depth:
        return layout
    return layout | {"range": sorted([sign * (floor - depth), sign * (top + depth / 4)])}


def _collapse(fit: OptimumFit, optima: Sequence[Optimum]) -> Figure:
    data, curves, legends = [], [], display.legends([each.at for each in optima])
    for index, each in enumerate(optima):
        points = [(p.noise_scale, p.mean) for p in each.curve if p.noise_scale and p.mean is not None]
        best = (max if fit.goal == "max" else min)(mean for _, mean in points)
        curves.append([mean - best for _, mean in points])
        style = {"mode": "lines+markers", "marker": {"size": 5}, "line": {"color": colour(index)}}
        data.append(
            {"x": [scale for scale, _ in points], "y": curves[-1], "name": text(legends[index])} | style
        )
    return Figure(
        id="collapse",
        rows=tidy(_points(fit, optima)),
        title="the curves on the noise scale",
        caption="The noise scale is lr × (training-set size / batch size − 1) "
        "/ (1 − momentum). Where theory holds, "
        "the peaks line up.",
        data=data,
        layout={
            "xaxis": Axis(
                "noise scale", (each for trace in data for each in trace["x"]), log=True, ticks=False
            ).layout,
            "yaxis": _near_the_peaks(f"{fit.metric} less its best", fit.goal, curves),
        },
    )


def _tuned(fit: OptimumFit, optima: Sequence[Optimum]) -> Figure:
    sign = 1 if fit.goal == "max" else -1
    bests = [
        (max(each.curve, key=lambda p: -math.inf if p.mean is None else sign * p.mean), each.at)
        for each in optima
    ]
    bests = sorted(bests, key=lambda pair: sign * (pair[0].mean or 0))[-30:]
    labels = display.legends([at for _, at in bests])
    trace = {
        "x": [point.mean for point, _ in bests],
        "y": list(range(len(bests))),
        "error_x": {"array": [point.std or 0 for point, _ in bests], "thickness": 1.2, "width": 3},
        "hovertext": [text(f"{fit.parameter} = {display.value(point.value)}") for point, _ in bests],
    }
    return Figure(
        id="tuned",
        rows=tidy(at | {fit.parameter: point.value} | measured(fit.metric, point) for point, at in bests),
        title=f"each setting at its best {display.label(fit.parameter)}",
        caption="Mean and standard deviation over seeds, the best at the top."
        + plotting.some_drawn(bests, optima, "settings"),
        data=[trace | {"mode": "markers", "marker": {"color": colour(0), "size": 8}}],
        layout={
            "xaxis": plotting.titled(fit.metric),
            "yaxis": {"tickvals": trace["y"], "ticktext": list(map(text, labels)), "tickfont": {"size": 10}},
        },
    )


def law_figures(key: str, label: str, fit: HasLaws, located: Sequence[Located]) -> Iterator[Figure]:
    """The common law's figures, or else each group's."""
    for number, law in enumerate([fit.law] if fit.law else fit.laws):
        is_own = fit.prediction and (fit.law or law.given.items() <= fit.prediction.at.items())
        for figure in _law(key, label, law, located, fit.prediction if is_own else None):
            group = f"{figure.id}-{number}", f"{figure.title} at {display.point(law.given)}"
            yield figure if fit.law else replace(figure, id=group[0], title=group[1])


def _law(
    key: str, label: str, law: Law, located: Sequence[Located], prediction: Prediction | None
) -> Iterator[Figure]:
    own = [(at, found) for at, found in located if law.given.items() <= at.items() and _has_logs(law, at)]
    holds, within, beyond = law.holds, list[Located](), list[Located]()
    for at, found in own:
        (within if not holds or holds.covers(float(at[holds.input] or 0)) else beyond).append((at, found))
    predicted = (
        [(prediction.at, each)] if prediction and isinstance(each := prediction[key], Estimate) else []
    )
    for number, name in enumerate(law.exponents):
        exponent, line = law.exponents[name], law.lines[name]
        x, y = line.inputs, line.estimates
        fitted = {"x": x, "y": y, "name": f"fitted slope {display.interval(exponent)}", "mode": "lines"}
        data = [plotting.band(x, line.lows, line.highs, colour(0)), fitted | {"line": {"color": colour(0)}}]
        if exponent.theory is not None:
            middle = len(x) // 2
            theory = {
                "x": x,
                "y": [y[middle] * (each / x[middle]) ** exponent.theory for each in x],
                "mode": "lines",
            }
            data.append(
                theory
                | {"name": f"theory's slope {exponent.theory:g}", "line": {"color": GREY, "dash": "dash"}}
            )
        if holds and name == holds.input:
            hollow = {"color": GREY, "symbol": "diamond-open", "size": 10}
            data.append(_moved(key, law, name, beyond) | {"name": "beyond the bend", "marker": hollow})
        data.append(
            _moved(key, law, name, within)
            | {"name": "slices", "marker": {"color": colour(0), "symbol": "diamond", "size": 10}}
        )
        if predicted:
            star = {"color": colour(1), "symbol": "star", "size": 13}
            data.append(_moved(key, law, name, predicted) | {"name": "prediction", "marker": star})
        term, shown = law.transforms.get(name, name), [trace for trace in data if "error_y" in trace]
        moved = (
            " They are moved along the law to typical values of its other inputs."
            if len(law.exponents) > 1
            else ""
        )
        yield Figure(
            id=f"law-{number}",
            is_a_law=True,
            rows=tidy(
                {"kind": kind, **at, key: value, f"exponent_of_{name}": exponent}
                for kind, group in (("slice", own), ("prediction", predicted))
                for at, value in group
            ),
            title=f"{display.label(label)} against {display.label(term)}",
            caption=f"Each slice with its 95% interval, and the law with its own, on log-log axes.{moved}",
            data=data,
            layout={
                "xaxis": Axis(
                    term, (float(f"{each:.6g}") for trace in shown for each in trace["x"]), log=True
                ).layout,
                "yaxis": Axis(
                    law.transforms.get(key, label), [*line.lows, *line.highs], log=True, ticks=False
                ).layout,
            },
        )


def _moved(key: str, law: Law, name: str, located: Sequence[Located]) -> Trace:
    def shift(at: Mapping[str, Value]) -> float:
        gaps = {
            other: math.log(law.lines[other].typical) - axes.to_log(other, at[other]) for other in law.lines
        }
        return sum(
            (law.exponents[other].estimate or 0) * float(gap) for other, gap in gaps.items() if other != name
        )

    logs = [axes.to_log(key, [each.estimate, each.low, each.high]) + shift(at) for at, each in located]
    values = np.nan_to_num(np.exp(np.reshape(logs, (-1, 3))))
    middles, (lows, highs) = values[:, 0].tolist(), np.sort(values[:, 1:]).T.tolist()
    x = [math.exp(axes.to_log(name, at[name])) for at, _ in located]
    return {"x": x, "y": middles, "error_y": error_bars(middles, lows, highs), "mode": "markers"}


def _has_logs(law: Law, at: Mapping[str, Value]) -> bool:
    return all(at[name] is not None and np.isfinite(axes.to_log(name, at[name])) for name in law.exponents)
