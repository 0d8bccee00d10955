"""The fit `critical-batch-size`."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from pydantic import FiniteFloat

from sweeplaw.analysis.results import Results
from sweeplaw.figures import display, plotting
from sweeplaw.figures.data import tidy
from sweeplaw.figures.plotting import MOST_CURVES, STRIP, Axis, Figure, Trace, colour, text
from sweeplaw.figures.tables import Table
from sweeplaw.fits.base import Outline
from sweeplaw.fits.critical.fit import CriticalFit, fit_critical_batch_size
from sweeplaw.fits.optimum.definition import LawFit, LawOptions
from sweeplaw.fits.optimum.figures import law_figures
from sweeplaw.spec.options import BLANK_AS_NONE, Name, Shown, names, point
from sweeplaw_trainers.contract.metrics import counts_steps


class CriticalOptions(LawOptions):
    target: Annotated[FiniteFloat | None, BLANK_AS_NONE, Shown("Target", follows=("metric", "goal"))] = None
    """The metric's value to reach. By default, one that most batch sizes reach."""
    steps: Annotated[Name, Shown("Steps from", "column")] = None
    """A column that holds the steps to the target, in place of the runs' histories."""


class CriticalBatchSize(LawFit[CriticalOptions, CriticalFit]):
    """The batch size past which larger batches stop saving steps, and its power law."""

    name, options, answer = "critical-batch-size", CriticalOptions, CriticalFit

    def suits(self, outline: Outline) -> dict[str, Any] | None:
        return {} if "batch_size" in outline.levels and counts_steps(outline.metric) else None

    def compute(self, results: Results, options: CriticalOptions) -> CriticalFit:
        over, tuned = names(options.over), names(options.tuned)
        named, place = (
            results.with_parameters(["batch_size", *over, *tuned]),
            point("predict", options.predict),
        )
        return fit_critical_batch_size(
            named, over or None, tuned or None, place, target=options.target, steps=options.steps
        )

    def tables(self, fit: CriticalFit) -> Iterator[Table]:
        yield from super().tables(fit)
        rows = [
            [
                display.point(each.at),
                display.interval(each.critical_batch_size),
                display.value(each.least_steps),
                display.label(each.status),
            ]
            for each in fit.slices
        ]
        yield Table(
            "Critical batch sizes", ["Slice", "Critical batch size (95%)", "Least steps", "Status"], rows
        )

    def figures(self, fit: CriticalFit, results: Results) -> Iterator[Figure]:
        return critical_figures(fit)


def critical_figures(fit: CriticalFit) -> Iterator[Figure]:
    shown = [each for each in fit.slices if each.curve][:MOST_CURVES]
    data: list[Trace] = []
    legends = display.legends([each.at for each in shown])
    for index, each in enumerate(shown):
        sizes, group = [point.batch_size for point in each.curve], {"legendgroup": str(index)}
        seen = {
            "x": sizes,
            "y": [point.steps for point in each.curve],
            "name": text(legends[index] or "measured"),
        }
        data.append(group | seen | {"mode": "markers", "marker": {"color": colour(index), "size": 8}})
        if each.least_steps and each.least_examples and (size := each.critical_batch_size.estimate):
            fine = np.geomspace(sizes[0], sizes[-1], 40)
            model = {
                "x": fine.tolist(),
                "y": (each.least_steps + each.least_examples / fine).tolist(),
                "name": "a + b / batch size",
            }
            data.append(
                group
                | model
                | {"mode": "lines", "line": {"color": colour(index)}, "showlegend": len(shown) == 1}
            )
            data.append(
                group | plotting.rule(size, "critical batch size", colour(index), legend=len(shown) == 1)
            )
    if shown:
        points = [point for each in shown for point in each.curve]
        yield Figure(
            id="steps",
            rows=tidy(
                each.at | vars(point) | {"critical_batch_size": each.critical_batch_size}
                for each in fit.slices
                for point in each.curve
            ),
            title="steps to the target against batch size",
            caption="A dashed line marks the critical batch size, past which "
            f"larger batches stop saving steps.{plotting.some_drawn(shown, fit.slices, 'slices')}",
            data=data,
            layout={
                "xaxis": Axis("batch_size", (point.batch_size for point in points), log=True).layout,
                "yaxis": Axis("steps", (point.steps for point in points), log=True, ticks=False).layout,
                "yaxis2": STRIP,
            },
        )
    if fit.law or fit.laws:
        located = [(each.at, each.critical_batch_size) for each in fit.slices if each.status == "interior"]
        yield from law_figures("critical_batch_size", "critical_batch_size", fit, located)
