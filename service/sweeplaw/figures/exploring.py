"""The figures that suit any sweep."""

from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace

import numpy as np
from plotly.colors import sample_colorscale

from sweeplaw.analysis.best import Best
from sweeplaw.analysis.exploring import BestSoFar, Summary
from sweeplaw.analysis.importance import Importances
from sweeplaw.figures import display, plotting
from sweeplaw.figures.data import measured, tidy
from sweeplaw.figures.plotting import STRIP, Axis, Cells, Figure, Trace, colour, text
from sweeplaw.records import HistoryPoint
from sweeplaw_trainers.contract.runs import as_text

_SHADES = 8
_MOST_AXES, _MOST_POINTS = 8, 1000
_LABELS_ON_AN_AXIS = 6


def summary_figure(id: str, summaries: Mapping[str, Summary]) -> Figure:
    """Each summary under its sweep's name, or one under none."""
    first = next(iter(summaries.values()))
    series = [
        (", ".join(filter(None, [name, legend])), one.points)
        for name, each in summaries.items()
        for one, legend in zip(each.series, _legends(each), strict=True)
    ]
    x = Axis(first.x, (point.x for _, points in series for point in points))
    joined, data = x.layout["type"] != "category", list[Trace]()
    for index, (name, points) in enumerate(series):
        data += plotting.curve(name, index, x(point.x for point in points), points, joined=joined)
    y = Axis(
        first.metric,
        (point.mean for _, points in series for point in points),
        ticks=False,
        log=None if "loss" in first.metric else False,
    )
    return Figure(
        id=id,
        rows=tidy(
            ({"sweep": name} if name else {}) | row
            for name, each in summaries.items()
            for row in _points(each)
        ),
        title=f"{display.label(first.metric)} against {display.label(first.x)}",
        caption="Mean and standard deviation over the completed runs at each value, or in each band of very "
        "many values. A cross marks where runs diverged, and a triangle where they were pruned.",
        data=data,
        layout={"xaxis": x.layout, "yaxis": y.layout | {"zeroline": True}, "yaxis2": STRIP},
    )


def _legends(summary: Summary) -> list[str]:
    return display.legends([{summary.group: each.group} if summary.group else {} for each in summary.series])


def _points(summary: Summary) -> Iterator[dict[str, object]]:
    for series in summary.series:
        group = {summary.group: series.group} if summary.group else {}
        yield from (
            {**group, summary.x: point.x, **measured(summary.metric, point)} for point in series.points
        )


def heat_figure(summary: Summary, goal: str) -> Figure:
    cells = [
        (point.x, one.group, point.mean, point.diverged) for one in summary.series for point in one.points
    ]
    x, y = (
        Cells(summary.x, (cell[0] for cell in cells)),
        Cells(summary.group or "", (cell[1] for cell in cells)),
    )
    return Figure(
        id="heat",
        rows=tidy(_points(summary)),
        title=f"{display.label(summary.metric)} over {display.label(summary.x)} "
        f"and {display.label(summary.group or '')}",
        caption="The mean over the runs in each cell. Brighter is better.",
        data=plotting.heat_map(summary.metric, goal, x, y, cells),
        layout={"xaxis": x.layout, "yaxis": y.layout},
    )


def parallel_figure(best: Best, swept: Sequence[str]) -> Figure:
    """Drawn as plain lines, since plotly's own needs WebGL and cannot be saved as SVG."""
    columns = {
        name: [_on_an_axis(item.config.get(name)) for item in best.items] for name in swept[:_MOST_AXES]
    }
    columns[best.metric] = [item.mean for item in best.items]
    heights, labels = [], []
    for number, (name, values) in enumerate(columns.items()):
        cells = Cells(name, values)
        last = max(len(cells.values) - 1, 1)
        heights.append([cells[value] / last for value in values])
        for place in {round(each) for each in np.linspace(0, len(cells.values) - 1, _LABELS_ON_AN_AXIS)}:
            labels.append({"x": number, "y": place / last, "text": cells.label(place)})
    data = []
    for shade, rows in enumerate(np.array_split(np.array(heights).T[::-1], _SHADES)):
        line = {
            "color": sample_colorscale("Viridis", [0.9 * shade / (_SHADES - 1)])[0],
            "width": 1 + shade / _SHADES,
        }
        points = {
            "x": [*range(len(columns)), None] * len(rows),
            "y": [y for row in rows.tolist() for y in [*row, None]],
        }
        data.append(
            points | {"mode": "lines", "line": line, "opacity": 0.7, "hoverinfo": "skip", "showlegend": False}
        )
    ticks = {
        "tickvals": list(range(len(columns))),
        "ticktext": [text(display.label(name)) for name in columns],
    }
    return Figure(
        id="parallel",
        rows=tidy(
            dict(zip(columns, row, strict=True)) | {f"{best.metric}_std": item.std, "seeds": item.seeds}
            for item, *row in zip(best.items, *columns.values(), strict=True)
        ),
        title="parallel coordinates",
        caption=f"The best {len(best.items)} configs, each value by its rank. Brighter is better."
        + plotting.some_drawn(swept[:_MOST_AXES], swept, "parameters"),
        data=data,
        layout={
            "xaxis": ticks | {"range": [-0.4, len(columns) - 0.6]},
            "yaxis": {"visible": False, "range": [-0.05, 1.05]},
            "annotations": [label | {"showarrow": False, "font": {"size": 11}} for label in labels],
        },
    )


def _on_an_axis(value: object) -> object:
    return as_text(value) if isinstance(value, bool | list | dict) else value


def importance_figure(found: Importances) -> Figure:
    names = list(found.items)[::-1]
    shares = [found.items[name] for name in names]
    lows = [found.intervals[name].low for name in names]
    highs = [found.intervals[name].high for name in names]
    bars = {
        "x": shares,
        "y": [text(display.label(name)) for name in names],
        "error_x": plotting.error_bars(shares, lows, highs),
    }
    return Figure(
        id="importances",
        rows=tidy(
            {"parameter": name, "importance": share} | found.intervals[name].model_dump()
            for name, share in found.items.items()
        ),
        title="which parameters matter",
        caption=f"{found.summary} Bars are shares of the variance in the ranks of {found.configs:,} configs, "
        "with 95% intervals.",
        data=[bars | {"type": "bar", "orientation": "h", "width": 0.5, "marker": {"color": colour(0)}}],
        layout={
            "xaxis": plotting.titled("importance") | {"tickformat": ".0%"},
            "yaxis": {"type": "category"},
        },
    )


def best_so_far_figure(records: Mapping[str, BestSoFar]) -> Figure:
    data = [
        {
            "x": [*(item.runs for item in each.items), each.runs],
            "y": [item.value for item in [*each.items, each.items[-1]]],
        }
        | {
            "name": text(name),
            "showlegend": bool(name),
            "mode": "lines",
            "line": {"shape": "hv", "color": colour(index)},
        }
        for index, (name, each) in enumerate(records.items())
        if each.items
    ]
    metric = next(iter(records.values())).metric
    return Figure(
        id="best-so-far",
        rows=tidy(
            ({"sweep": name} if name else {}) | {"runs": item.runs, metric: item.value}
            for name, each in records.items()
            for item in each.items
        ),
        title=f"best {display.label(metric)} so far",
        caption="The best config's mean over seeds, in the order in which the runs were asked for.",
        data=data,
        layout={"xaxis": plotting.titled("runs"), "yaxis": plotting.titled(metric)},
    )


def history_figure(
    id: str, title: str, label: str, lines: Sequence[tuple[str, str, Sequence[HistoryPoint]]]
) -> Figure:
    """Each line is its name, its metric and a run's points."""
    x = Axis("step", (point.step for *_, points in lines for point in points), ticks=False)
    data, is_thinned = list[Trace](), False
    for index, (name, metric, points) in enumerate(lines):
        own = [point for point in points if metric in point.metrics]
        is_thinned |= len(own) >= _MOST_POINTS
        own = own[:: len(own) // _MOST_POINTS + 1][:-1] + own[-1:]
        readings = [
            SimpleNamespace(mean=p.metrics[metric], std=None, diverged=p.metrics[metric] is None) for p in own
        ]
        data += plotting.curve(name, index, x(point.step for point in own), readings)
    values = (each for trace in data if "yaxis" not in trace for each in trace["y"])
    y = Axis(label, values, ticks=False, log=None if "loss" in label else False)
    caption = "A cross marks a value that was not finite."
    caption += f" Long curves are thinned to {_MOST_POINTS:,} points; Data has them all." * is_thinned
    rows = tidy(
        {"series": name, "step": point.step, label: point.metrics[metric]}
        for name, metric, points in lines
        for point in points
        if metric in point.metrics
    )
    return Figure(id, title, caption, data, {"xaxis": x.layout, "yaxis": y.layout, "yaxis2": STRIP}, rows)
