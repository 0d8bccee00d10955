"""The fit `settings-at-scale`."""

import math
from collections.abc import Iterator
from typing import Annotated, Any

from sweeplaw.analysis import axes
from sweeplaw.analysis.results import Results
from sweeplaw.figures import display
from sweeplaw.figures.data import tidy
from sweeplaw.figures.plotting import Axis, Figure, Trace, colour, error_bars
from sweeplaw.figures.tables import Table
from sweeplaw.fits.base import FitDefinition, Outline
from sweeplaw.fits.transfer.fit import SizeSettings, TransferFit, fit_transfer
from sweeplaw.spec.options import FitOptions, Listed, Shown, point


class TransferOptions(FitOptions):
    target: Annotated[Listed, Shown("Target size")] = None
    """The sizes for which to find the settings, as `width:1024,tokens:2e10`."""


class SettingsAtScale(FitDefinition[TransferOptions, TransferFit]):
    """The best settings at a target size, from how they move between the sizes tried."""

    name, options, answer = "settings-at-scale", TransferOptions, TransferFit

    def suits(self, outline: Outline) -> dict[str, Any] | None:
        sizes = outline.spec.get("target")
        return {"target": ",".join(f"{name}:{value}" for name, value in sizes.items())} if sizes else None

    def compute(self, results: Results, options: TransferOptions) -> TransferFit:
        return fit_transfer(results, point("target", options.target))

    def tables(self, fit: TransferFit) -> Iterator[Table]:
        if not fit.sizes:
            return
        rows = [
            [display.point(each.at), str(each.runs), *map(display.interval, each.settings.values())]
            for each in fit.sizes
        ]
        yield Table("The best settings at each size", ["Size", "Runs", *fit.sizes[0].settings], rows)
        rows = [
            [axes.term(name), *(display.interval(own[size]) if size in own else "–" for size in fit.target)]
            for name, own in fit.exponents.items()
        ]
        if rows:
            yield Table("Exponents", ["Setting", *fit.target], rows)

    def figures(self, fit: TransferFit, results: Results) -> Iterator[Figure]:
        for number, (name, value) in enumerate(fit.settings.items()):
            if value.low is not None:
                yield _against_size(fit, name, f"setting-{number}")


def _against_size(fit: TransferFit, name: str, id: str) -> Figure:
    target = SizeSettings(at=fit.target, runs=0, settings=fit.settings)
    bracketed = [size for size in fit.sizes if size.settings[name].estimate is not None]

    def trace(label: str, own: list[SizeSettings], marker: Trace) -> Trace:
        middles, lows, highs = zip(*(dict(each.settings[name]).values() for each in own), strict=True)
        places = {"x": [math.prod(each.at.values()) for each in own], "y": middles}
        return places | {
            "error_y": error_bars(middles, lows, highs),
            "mode": "markers",
            "marker": marker,
            "name": label,
        }

    data = [
        trace("sizes tried", bracketed, {"color": colour(0), "symbol": "diamond", "size": 10}),
        trace("target", [target], {"color": colour(1), "symbol": "star", "size": 13}),
    ]
    size, everything = " × ".join(fit.target), [*bracketed, target]
    ends = [end for each in everything for end in (each.settings[name].low, each.settings[name].high)]
    return Figure(
        id=id,
        rows=tidy(each.at | {"runs": each.runs, name: each.settings[name]} for each in everything),
        title=f"best {display.label(name)} against {display.label(size)}",
        caption="The fitted optimum at each size, with its 95% interval.",
        data=data,
        layout={
            "xaxis": Axis(size, [x for each in data for x in each["x"]], log=True).layout,
            "yaxis": Axis(
                name, ends, log=name in fit.exponents and not axes.is_reversed(name), ticks=False
            ).layout,
        },
    )
