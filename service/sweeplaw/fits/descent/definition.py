"""The fit `double-descent`."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field, FiniteFloat

from sweeplaw.analysis.results import Results
from sweeplaw.figures import display
from sweeplaw.figures.plotting import Figure
from sweeplaw.figures.tables import Table
from sweeplaw.fits.base import FitDefinition, Outline
from sweeplaw.fits.descent.answer import DescentFit
from sweeplaw.fits.descent.figures import descent_figures
from sweeplaw.fits.descent.fit import fit_double_descent
from sweeplaw.fits.optimum.definition import LEAST_VALUES, TUNED
from sweeplaw.spec.options import FitOptions, Name, Shown

_LEAST_WIDTHS, _LEAST_WIDTHS_UNDER_NOISE = 8, 5


class DescentOptions(FitOptions):
    along: Annotated[Name, Shown("Along", "parameter")] = None
    """The axis. By default the first that is swept of width, d_model, train_size, epochs and weight_decay."""
    epsilon: Annotated[FiniteFloat, Field(ge=0, lt=1)] = 0.1
    """The mean training error at which a model counts as fitting its data."""


class DoubleDescent(FitDefinition[DescentOptions, DescentFit]):
    """Whether the metric peaks along an axis, and where."""

    name, options, answer = "double-descent", DescentOptions, DescentFit

    def suits(self, outline: Outline) -> dict[str, Any] | None:
        levels, is_noisy = outline.levels, outline.spec.get("parameters", {}).get("label_noise")
        if outline.seeks_a_winner or any(levels.get(name, 0) >= LEAST_VALUES for name in TUNED):
            return None
        widths = max(levels.get("width", 0), levels.get("d_model", 0))
        return {} if widths >= (_LEAST_WIDTHS_UNDER_NOISE if is_noisy else _LEAST_WIDTHS) else None

    def compute(self, results: Results, options: DescentOptions) -> DescentFit:
        named = results.with_parameters([options.along] if options.along else [])
        return fit_double_descent(named, options.along, options.epsilon)

    def tables(self, fit: DescentFit) -> Iterator[Table]:
        rows = [
            [
                display.point(curve.at),
                curve.shape,
                *(
                    display.interval(each) if each else "–"
                    for each in (curve.peak, curve.interpolation_threshold)
                ),
                display.value(curve.ensemble_gain, 2),
            ]
            for curve in fit.curves
        ]
        yield Table(
            "Curves",
            ["Curve", "Shape", f"Peak's {fit.along}", "Interpolation threshold", "Ensemble gain"],
            rows,
        )

    def figures(self, fit: DescentFit, results: Results) -> Iterator[Figure]:
        return descent_figures(fit)
