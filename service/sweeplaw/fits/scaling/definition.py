"""The fit `scaling-law`."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from sweeplaw.analysis.results import Results
from sweeplaw.figures import display
from sweeplaw.figures.plotting import Figure
from sweeplaw.figures.tables import Table
from sweeplaw.fits.base import FitDefinition, Outline
from sweeplaw.fits.optimum.definition import TUNED
from sweeplaw.fits.scaling import wording
from sweeplaw.fits.scaling.answer import ScalingFit
from sweeplaw.fits.scaling.cells import COMPUTE, DATA, SIZES
from sweeplaw.fits.scaling.figures import scaling_figures
from sweeplaw.fits.scaling.fit import fit_scaling_law
from sweeplaw.spec.options import BLANK_AS_NONE, FitOptions, Listed, Name, Shown, names, point
from sweeplaw_trainers.contract.metrics import usual_goal
from sweeplaw_trainers.contract.names import usual_name

_AMBIGUOUS = {"n", "d", "c", "size", "data", "train_size", "budget"}


class ScalingOptions(FitOptions):
    size: Annotated[Name, Shown("Size", "column")] = None
    """The column of model sizes. By default one with a usual name, such as `params`."""
    data: Annotated[Name, Shown("Data", "column")] = None
    """The column of training tokens or examples, such as `tokens`."""
    tuned: Annotated[Listed, Shown("Tuned", "parameters")] = None
    """Categories to take the best of, as other numbers are. By default each gets its own law."""
    predict: Annotated[Listed, Shown("Predict at", "inputs", ("size", "data"))] = None
    """An untried scale, as `params:7e10,tokens:1.4e12`. It may name a group."""
    compute: Annotated[
        Annotated[float, Field(gt=0, lt=1e100)] | None, BLANK_AS_NONE, Shown("FLOPs to spend")
    ] = None
    """The FLOPs whose best use to find."""


class Scaling(FitDefinition[ScalingOptions, ScalingFit]):
    """The loss as a law in size and data, and the best use of any compute."""

    name, options, answer = "scaling-law", ScalingOptions, ScalingFit

    def suits(self, outline: Outline) -> dict[str, Any] | None:
        swept = set(map(usual_name, outline.levels))
        scales = swept.intersection((*SIZES, *DATA, *COMPUTE))
        if outline.spec:
            is_meant = (
                "tokens" in swept and swept.difference(("tokens", *TUNED)) and not outline.seeks_a_winner
            )
        else:
            is_meant = (scales - _AMBIGUOUS or {"n", "d"} <= scales) and swept.isdisjoint(TUNED)
        return {} if is_meant and usual_goal(outline.metric) == "min" else None

    def compute(self, results: Results, options: ScalingOptions) -> ScalingFit:
        place = point("predict", options.predict)
        return fit_scaling_law(
            results, options.size, options.data, names(options.tuned), place, options.compute
        )

    def sentences(self, fit: ScalingFit) -> list[str]:
        scales, laws = (fit.size or "params", fit.data or "tokens"), [fit] if fit.span else fit.laws
        return [fit.summary, *(each for law in laws for each in wording.predictions(law, fit.metric, scales))]

    def tables(self, fit: ScalingFit) -> Iterator[Table]:
        for law in [fit] if fit.span else fit.laws:
            if not (standard := law.standard_fit):
                continue
            terms = [
                (f"Exponent of {name}", exponent, getattr(standard.exponents, name))
                for name, exponent in law.exponents
                if exponent
            ]
            terms.append(("Floor", law.floor, standard.floor))
            rows = [
                [name, display.interval(estimate), display.value(standard_estimate.estimate, 3)]
                for name, estimate, standard_estimate in terms
            ]
            if law.allocation:
                size_exponent = display.interval(law.allocation.size_exponent)
                rows.append(["Exponent of the best size in compute", size_exponent, ""])
            header = [display.point(law.at) if law.at else "Term", "The law (95%)", "Standard fit"]
            yield Table("The law", header, rows)

    def figures(self, fit: ScalingFit, results: Results) -> Iterator[Figure]:
        return scaling_figures(fit)

    def inputs(self, fit: ScalingFit) -> list[str]:
        return list(filter(None, (fit.size, fit.data))) + list(fit.laws[0].at if fit.laws else ())
