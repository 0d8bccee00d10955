"""The parts of a plotly figure, as plain data: building plotly's own objects is slow."""

import html
import math
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, field
from typing import Any, Protocol

from sweeplaw.figures import display
from sweeplaw.figures.data import Rows

Trace = dict[str, Any]

# Okabe and Ito's colours, which stay apart under colour blindness.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#9A8C00", "#8A8A8A")
_DASHES = ("solid", "dash", "dot")
GREY, ALERT = _COLOURS[7], _COLOURS[5]
DIAMOND = {"symbol": "diamond", "size": 13, "line": {"width": 1.5, "color": "white"}}
MOST_CURVES = 12
_MOST_OWN_TICKS = 14
_MOST_ROUND_TICKS = 8
_LOG_SPAN = 8
# Diverged runs have no value, so they get a strip of their own.
STRIP = {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True}


@dataclass(frozen=True)
class Figure:
    id: str
    title: str
    caption: str
    data: list[Trace]
    layout: dict[str, Any]
    rows: Rows
    """The data that it shows."""
    sources: list[str] = field(default_factory=list)
    """The REST paths whose answers hold its numbers."""
    is_a_law: bool = False
    """Whether it may be laid over another sweep's figure with the same axes."""


class Measured(Protocol):
    mean: float | None
    std: float | None
    diverged: int


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def translucent(shade: str) -> str:
    return f"rgba({', '.join(map(str, bytes.fromhex(shade[1:])))}, 0.16)"


def text(words: object) -> str:
    """plotly reads labels as markup."""
    return html.escape(display.shortened(str(words)), quote=False)


def some_drawn(shown: Sized, of: Sized, what: str) -> str:
    """A caption's last sentence, where a figure leaves something out."""
    return f" {len(shown):,} of {len(of):,} {what} are drawn." if len(shown) < len(of) else ""


def titled(name: str) -> dict[str, Any]:
    return {"title": {"text": text(display.label(name))}}


class Axis:
    """Logarithmic where the values span a wide range, with a place of its own for 0."""

    def __init__(
        self, name: str, values: Iterable[Any] = (), *, log: bool | None = None, ticks: bool = True
    ) -> None:
        known = list(dict.fromkeys(value for value in values if value is not None))
        self._named = any(isinstance(value, bool | str) for value in known)
        self._zero = 0.0
        self.layout = titled(name) | {"type": "category"}
        if self._named:
            return
        positive = sorted(value for value in known if value > 0)
        wide = len(positive) > 2 and positive[-1] >= _LOG_SPAN * positive[0]
        # Evenly spaced values are a linear axis, however wide.
        even = len(positive) > 2 and math.isclose(
            positive[1] - positive[0], positive[-1] - positive[-2], rel_tol=0.01
        )
        log = (wide and not even if log is None else log) and min(known, default=0) >= 0
        self.layout |= {"type": "log" if log else "linear", "exponentformat": "power" if log else "SI"}
        self.layout["tickangle"] = 0
        if log and positive and 0 in known:
            self._zero = positive[0] / max((positive[-1] / positive[0]) ** 0.12, 2)
        if positive and (self._zero or (ticks and len(known) <= _MOST_OWN_TICKS)):
            shown = self._apart(sorted(known), log)
            self.layout |= {"tickvals": self(shown), "ticktext": [display.value(tick, 3) for tick in shown]}
        elif log and positive:
            shown = _round_ticks(positive[0], positive[-1])
            self.layout |= (
                {"tickvals": shown, "ticktext": [display.value(tick, 3) for tick in shown]}
                if sum(positive[0] <= tick <= positive[-1] for tick in shown) > 1
                else {}
            )

    def _apart(self, ticks: list[float], log: bool) -> list[float]:
        """Without those whose labels would overlap."""
        places = [math.log(each) if log else each for each in self(ticks)]
        kept = [0]
        for index, place in enumerate(places):
            if (
                place - places[kept[-1]]
                >= (places[-1] - places[0]) / (10 if min(ticks[1:] or ticks) < 0.01 else 16)
                > 0
            ):
                kept.append(index)
        return [ticks[index] for index in kept]

    def __call__(self, values: Iterable[Any]) -> list[Any]:
        return [text(value) if self._named else self._zero if value == 0 else value for value in values]


def _round_ticks(low: float, high: float) -> list[float]:
    """plotly's own labels on a log axis come in two sizes, and crowd each other."""
    powers = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 1)
    for digits in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [
            tick
            for power in powers
            for each in digits
            if low / 1.3 <= (tick := float(f"{each}e{power}")) <= high * 1.3
        ]
        if len(ticks) <= _MOST_ROUND_TICKS:
            break
    return ticks[:: len(ticks) // _MOST_ROUND_TICKS + 1] if len(ticks) > _MOST_ROUND_TICKS else ticks


def curve(
    name: str, index: int, x: Sequence[Any], points: Sequence[Measured], *, joined: bool = True
) -> Iterator[Trace]:
    """Means within a band of one standard deviation, and a cross wherever runs diverged."""
    shade = colour(index)
    group: Trace = {"legendgroup": str(index), "name": text(name)}
    at, means, spreads = (
        [
            each[part]
            for each in (
                (a, p.mean, p.std or 0) for a, p in zip(x, points, strict=True) if p.mean is not None
            )
        ]
        for part in range(3)
    )
    line = {"color": shade, "dash": _DASHES[index // len(_COLOURS) % len(_DASHES)]}
    main: Trace = group | {
        "x": at,
        "y": means,
        "mode": "lines+markers" if joined else "markers",
        "line": line,
    }
    main |= {
        "marker": {"size": (5 if len(at) < 30 else 2) if joined else 9, "color": shade},
        "showlegend": bool(name),
    }
    if joined and any(spreads):
        # A band must not cross 0 on a log axis.
        lows = [max(m - s, m / 4) if m > 0 else m - s for m, s in zip(means, spreads, strict=True)]
        yield group | band(at, lows, [m + s for m, s in zip(means, spreads, strict=True)], shade)
    yield (
        main
        if joined
        else main | {"error_y": {"array": spreads, "thickness": 1.2, "width": 3, "color": shade}}
    )
    for fate, symbol in (("diverged", "x"), ("pruned", "triangle-down-open")):
        if lost := [(a, count) for a, it in zip(x, points, strict=True) if (count := getattr(it, fate, 0))]:
            yield group | {
                "x": [a for a, _ in lost],
                "y": [0.03 + 0.03 * (index % 4)] * len(lost),
                "yaxis": "y2",
                "mode": "markers",
                "marker": {"color": shade, "symbol": symbol, "size": 9},
                "hovertext": [f"{count:d} {fate}" for _, count in lost],
                "hoverinfo": "x+text+name",
                "showlegend": False,
            }


def band(x: Sequence[Any], lows: Sequence[float], highs: Sequence[float], shade: str) -> Trace:
    outline = {"x": [*x, *x[::-1]], "y": [*lows, *highs[::-1]], "mode": "lines", "line": {"width": 0}}
    return outline | {
        "fill": "toself",
        "fillcolor": translucent(shade),
        "hoverinfo": "skip",
        "showlegend": False,
    }


def rule(x: float, name: str, shade: str, *, legend: bool = True, dash: str = "dash") -> Trace:
    """A vertical line across the whole plot."""
    style = {"mode": "lines", "line": {"color": shade, "dash": dash, "width": 1.5}, "showlegend": legend}
    return style | {"x": [x, x], "y": [0, 1], "yaxis": "y2", "name": name, "hoverinfo": "x+name"}


def error_bars(middles: Sequence[Any], lows: Sequence[Any], highs: Sequence[Any]) -> dict[str, Any]:
    return {
        "array": [high - middle for middle, high in zip(middles, highs, strict=True)],
        "arrayminus": [middle - low for middle, low in zip(middles, lows, strict=True)],
        "thickness": 1.2,
        "width": 3,
    }


class Cells:
    """A heat map's axis: one cell for each value, whatever their spacing."""

    def __init__(self, name: str, values: Iterable[Any]) -> None:
        self.values = sorted(
            set(values), key=lambda value: (isinstance(value, str), value is None, value or 0)
        )
        self._places = {value: place for place, value in enumerate(self.values)}
        ticks = list(range(0, len(self.values), -(-len(self.values) // _MOST_OWN_TICKS)))
        self.layout = titled(name) | {
            "tickvals": ticks,
            "ticktext": list(map(self.label, ticks)),
            "showgrid": False,
        }
        if not any(isinstance(each, str) for each in self.values):
            self.layout["tickangle"] = 0
        self.layout["range"] = [-0.5, len(self.values) - 0.5]

    def label(self, place: int) -> str:
        return text(display.value(display.roundable(self.values[place]), 3))

    def __getitem__(self, value: Any) -> int:
        return self._places[value]

    def between(self, value: float) -> float:
        """Where a number lies among the cells, going on past the ends."""
        warp = math.log if self.values[0] > 0 and value > 0 else float
        upper = min(max(sum(each < value for each in self.values), 1), len(self.values) - 1)
        low, high = warp(self.values[upper - 1]), warp(self.values[upper])
        return upper - 1 + (warp(value) - low) / (high - low) if upper else 0


def heat_map(
    metric: str, goal: str, x: Cells, y: Cells, cells: Iterable[tuple[Any, Any, float | None, int]]
) -> list[Trace]:
    """From each cell's place, value and count of diverged runs. Brighter is better."""
    z: list[list[float | None]] = [[None] * len(x.values) for _ in y.values]
    labels, lost = [[""] * len(x.values) for _ in y.values], []
    for across, up, value, diverged in cells:
        z[y[up]][x[across]] = value
        labels[y[up]][x[across]] = text(
            f"{display.value(across)}, {display.value(up)}: {display.value(value)}"
        )
        if diverged:
            lost.append((x[across], y[up]))
    bar = {
        "title": {"text": text(display.label(metric)), "side": "right"},
        "thickness": 12,
        "outlinewidth": 0,
    }
    traces: list[Trace] = [
        {"type": "heatmap", "z": z, "colorscale": "Viridis", "reversescale": goal == "min", "colorbar": bar}
        | {
            "hovertext": labels,
            "hoverinfo": "text",
            "hoverongaps": False,
        }
    ]
    if lost:
        cross = {"symbol": "x", "size": 9, "color": ALERT, "line": {"color": "white", "width": 1}}
        places = {"x": [each[0] for each in lost], "y": [each[1] for each in lost]}
        traces.append(places | {"mode": "markers", "marker": cross, "name": "diverged", "showlegend": True})
    return traces
