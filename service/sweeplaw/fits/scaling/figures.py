"""The loss against compute, the IsoFLOP curves and the residuals."""

import math
from collections.abc import Iterator, Sequence

from sweeplaw.figures import display
from sweeplaw.figures.data import tidy
from sweeplaw.figures.plotting import ALERT, GREY, Axis, Figure, Trace, band, colour, error_bars, text
from sweeplaw.fits.scaling.answer import Curve, Point, ScalingFit, ScalingLaw

_NEAR = 0.3
"""In natural logs: a run is drawn with an IsoFLOP curve if its compute is so near."""


def scaling_figures(fit: ScalingFit) -> Iterator[Figure]:
    if not (laws := [law for law in ([fit] if fit.span else fit.laws) if law.span]):
        return
    scale = {"both": "compute", "isoflop": "size"}.get(str(laws[0].span), str(laws[0].span))
    name = {"size": fit.size or "params", "data": fit.data or "tokens", "compute": "compute (FLOPs)"}[scale]
    if with_frontier := [law for law in laws if law.frontier and law.span == laws[0].span]:
        yield _frontier(fit.metric, with_frontier, scale, name)
    yield from (_isoflops(fit, law, number) for number, law in enumerate(laws) if law.isoflops)
    yield _residuals(laws, scale, name)


def _axis(name: str, values: Sequence[float]) -> dict[str, object]:
    # Over a short range, a log axis would have one tick or none.
    return Axis(name, values, log=max(values) > 4 * min(values), ticks=False).layout


def _markers(points: Sequence[Point], scale: str, heights: Sequence[float], shade: str) -> Trace:
    labels = [
        text(display.point({"size": each.size, "data": each.data, "loss": each.loss})) for each in points
    ]
    marker = {"color": [ALERT if each.is_outlier else shade for each in points], "size": 6, "opacity": 0.7}
    place = {"x": [getattr(each, scale) for each in points], "y": list(heights)}
    return place | {
        "mode": "markers",
        "marker": marker,
        "hovertext": labels,
        "hoverinfo": "text",
        "showlegend": False,
    }


def _line(curve: Curve, name: str, shade: str) -> Trace:
    return {"x": curve.x, "y": curve.estimates, "mode": "lines", "line": {"color": shade}, "name": text(name)}


def _frontier(metric: str, laws: Sequence[ScalingLaw], scale: str, name: str) -> Figure:
    data: list[Trace] = []
    for index, law in enumerate(laws):
        curve, shade = law.frontier, colour(index)
        assert curve is not None
        data += [
            band(curve.x, curve.lows, curve.highs, shade),
            _markers(law.points, scale, [each.loss for each in law.points], shade),
        ]
        data.append(_line(curve, display.legend(law.at) or "the law", shade))
        if best := law.optimal:
            bars = error_bars([best.loss.estimate], [best.loss.low], [best.loss.high])
            star = {
                "marker": {"color": shade, "symbol": "star", "size": 13},
                "mode": "markers",
                "name": "predicted",
            }
            data.append(star | {"x": [best.compute], "y": [best.loss.estimate], "error_y": bars})
    return Figure(
        id="frontier",
        is_a_law=True,
        title=f"{display.label(metric)} against {name}",
        caption="A point for each scale, and the best that the law expects, with a new run's 95% interval.",
        data=data,
        layout={
            "xaxis": _axis(name, [each for trace in data for each in trace["x"]]),
            "yaxis": _axis(metric, [each for trace in data for each in trace["y"]]),
        },
        rows=tidy(law.at | vars(point) for law in laws for point in law.points),
    )


def _isoflops(fit: ScalingFit, law: ScalingLaw, number: int) -> Figure:
    data: list[Trace] = []
    for index, curve in enumerate(law.isoflops):
        near = [each for each in law.points if abs(math.log((each.compute or 1) / curve.compute)) < _NEAR]
        own = (
            _markers(near, "size", [each.loss for each in near], colour(index)),
            _line(curve, f"{curve.compute:.2g}", colour(index)),
        )
        data += [trace | {"legendgroup": str(index)} for trace in own]
    return Figure(
        id=f"isoflops-{number}",
        title=" for ".join(filter(None, ["IsoFLOP curves", display.legend(law.at)])),
        caption="Each curve spends its FLOPs on models of every size. Points are runs of about that compute.",
        data=data,
        layout={
            "xaxis": _axis(fit.size or "params", [each for trace in data for each in trace["x"]]),
            "yaxis": _axis(fit.metric, [each for trace in data for each in trace["y"]]),
        },
        rows=tidy(
            {"compute": curve.compute, "size": size, "loss": loss}
            for curve in law.isoflops
            for size, loss in zip(curve.x, curve.estimates, strict=True)
        ),
    )


def _residuals(laws: Sequence[ScalingLaw], scale: str, name: str) -> Figure:
    def percent(point: Point) -> float:
        return 100 * (point.loss / point.fitted - 1)

    data = [
        _markers(law.points, scale, list(map(percent, law.points)), colour(index))
        for index, law in enumerate(laws)
    ]
    return Figure(
        id="residuals",
        title="residuals",
        caption="Above 0, a run is worse than the law. Larger runs weigh more, and so lie closer.",
        data=data,
        layout={
            "xaxis": _axis(name, [each for trace in data for each in trace["x"]]),
            "yaxis": {"title": {"text": "% above the law"}, "zeroline": True, "zerolinecolor": GREY},
        },
        rows=tidy(law.at | vars(point) | {"percent": percent(point)} for law in laws for point in law.points),
    )
