"""The figure of a Pareto front."""

from collections.abc import Iterator, Sequence

from sweeplaw.analysis.objectives import Pareto, excesses, sound_means
from sweeplaw.analysis.results import Results
from sweeplaw.figures import display
from sweeplaw.figures.data import tidy
from sweeplaw.figures.plotting import ALERT, GREY, Axis, Figure, Trace, colour, text

_MOST_POINTS = 2_000


def pareto_figures(front: Pareto, results: Results, swept: Sequence[str]) -> Iterator[Figure]:
    """The first objective against each of the others."""
    means = sound_means(results)[1]
    means = means.iloc[:: len(means) // _MOST_POINTS + 1]
    is_allowed = (excesses(results, means) <= 0).all(axis="columns")
    settings = [{name: item.config.get(name) for name in swept} for item in front.items]
    first, *others = front.objectives
    for number, other in enumerate(others if len(means) else ()):
        clouds = {
            "other configs": (means[is_allowed], GREY),
            "break a constraint": (means[~is_allowed], ALERT),
        }
        data: list[Trace] = [
            {"x": own[other].tolist(), "y": own[first].tolist(), "name": name, "mode": "markers"}
            | {"marker": {"color": shade, "size": 6, "opacity": 0.5}}
            for name, (own, shade) in clouds.items()
            if len(own)
        ]
        line = {
            axis: [item.means[name] for item in front.items] for axis, name in (("x", other), ("y", first))
        }
        # With a third objective the front is no line in these two.
        style = {
            "mode": "markers" if others[1:] else "lines+markers",
            "marker": {"color": colour(0), "size": 10},
        }
        data.append(
            line
            | style
            | {"name": "the front", "hovertext": [text(display.point(each)) for each in settings]}
        )
        yield Figure(
            id=f"pareto-{number}",
            rows=tidy(own | item.means for own, item in zip(settings, front.items, strict=True)),
            title=f"{display.label(first)} against {display.label(other)}",
            caption="Means over seeds. On the front, no objective can gain unless another loses.",
            data=data,
            layout={
                f"{axis}axis": Axis(name, means[name].tolist(), ticks=False).layout
                for axis, name in (("x", other), ("y", first))
            },
        )
