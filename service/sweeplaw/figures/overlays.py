"""Two sweeps' laws in one figure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any

from sweeplaw.figures.data import tidy
from sweeplaw.figures.plotting import Axis, Figure, Trace, colour, text, translucent


def overlaid_laws(figures: Mapping[str, Iterable[Figure]]) -> Iterator[Figure]:
    """From each sweep's figures, under its name. Those with the same axes become one."""
    by_axes = defaultdict(list)
    for name, own in figures.items():
        for figure in (each for each in own if each.is_a_law):
            titles = tuple(figure.layout[axis]["title"]["text"] for axis in ("xaxis", "yaxis"))
            group = figure.title.partition(" at ")[2]
            by_axes[titles].append((", ".join(filter(None, [name, group])), figure))
    for number, laws in enumerate(by_axes.values()):
        first, shades = laws[0][1], map(colour, count())
        data = [each for name, figure in laws for each in _recoloured(figure.data, name, next(shades))]
        yield Figure(
            id=f"laws-{number}",
            title=first.title.partition(" at ")[0],
            caption=first.caption,
            data=data,
            layout={f"{axis}axis": _spanning(first.layout[f"{axis}axis"], data, axis) for axis in "xy"},
            rows=tidy(
                {"sweep": name} | dict(zip(map(str, figure.rows[0]), row, strict=True))
                for name, figure in laws
                for row in figure.rows[1:]
            ),
            sources=list(dict.fromkeys(source for _, figure in laws for source in figure.sources)),
        )


def _recoloured(data: Iterable[Trace], name: str, shade: str) -> Iterator[Trace]:
    """A law's own line names it. Theory's is dashed, and is left out."""
    for trace in (each for each in data if "dash" not in each.get("line", {})):
        is_its_line = trace.get("mode") == "lines" and "fill" not in trace
        own = trace | {"legendgroup": name, "showlegend": is_its_line}
        # On two lines, or a phone would cut off the slope.
        own["name"] = f"{text(name)}:<br>{trace.get('name', '')}"
        own |= {part: trace[part] | {"color": shade} for part in ("line", "marker") if part in trace}
        yield own | ({"fillcolor": translucent(shade)} if "fill" in trace else {})


def _spanning(layout: Mapping[str, Any], data: Iterable[Trace], axis: str) -> dict[str, Any]:
    values = (each for trace in data for each in trace[axis])
    return Axis("", values, log=layout["type"] == "log", ticks=False).layout | {"title": layout["title"]}
