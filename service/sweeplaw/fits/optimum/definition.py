"""The fits `optimal-batch-size` and `optimum`."""

from collections.abc import Iterator
from typing import Annotated, Any

from sweeplaw.analysis.estimate import Estimate
from sweeplaw.analysis.results import Results
from sweeplaw.figures import display
from sweeplaw.figures.plotting import Figure
from sweeplaw.figures.tables import Table
from sweeplaw.fits.base import FitDefinition, Outline
from sweeplaw.fits.optimum.answer import HasLaws, OptimumFit
from sweeplaw.fits.optimum.figures import optimum_figures
from sweeplaw.fits.optimum.fit import fit_optimum
from sweeplaw.spec.options import FitOptions, Listed, Shown, names, pairs, point
from sweeplaw.spec.scalars import Text
from sweeplaw_trainers.contract.names import match_name

TUNED = ("batch_size", "lr", "weight_decay")
"""Those whose optimum is wanted without saying, in that order."""
LEAST_VALUES = 3
_MIN_VALUES_FOR_A_LAW = 5
"""With fewer values of a parameter, optima that move with the inputs leave its range."""
_SCALES = frozenset("n d na params tokens flops model_size size width d_model hidden_size".split())  # noqa: SIM905


class LawOptions(FitOptions):
    over: Annotated[Listed, Shown("Fitted over", "parameters", ("parameter",))] = None
    """The law's inputs, as `lr,train_size`. By default, the other swept numbers."""
    tuned: Annotated[Listed, Shown("Tuned", "parameters", ("parameter",))] = None
    """Parameters that are optimised out first, as `lr`."""
    predict: Annotated[Listed, Shown("Predict at", "inputs", ("parameter", "over", "tuned"))] = None
    """An untried point, as `lr:0.4,train_size:2000`. It may name a group, as in `width:1024,mup:true`."""


class OptimumOptions(LawOptions):
    parameter: Annotated[Text, Shown("Parameter", "parameter")] = "batch_size"
    """Whose optimum to fit."""


class LawFit[Options: LawOptions, Answer: HasLaws](FitDefinition[Options, Answer]):
    """One that ends in a power law."""

    def sentences(self, fit: Answer) -> list[str]:
        if not (prediction := fit.prediction):
            return [fit.summary]
        uses = (
            f"{name} {display.interval(item) if isinstance(item, Estimate) else display.value(item)}"
            for name, item in (prediction.model_extra or {}).items()
        )
        flag = f" That is the nearest valid value: {prediction.impossible}." if prediction.impossible else ""
        caution = ", which extrapolates" if prediction.extrapolated else ""
        return [fit.summary, f"At {display.point(prediction.at)}{caution}: {' and '.join(uses)}.{flag}"]

    def tables(self, fit: Answer) -> Iterator[Table]:
        inputs = list(dict.fromkeys(name for law in fit.laws for name in law.exponents))
        rows = [
            [
                display.point(law.given),
                law.formula,
                *(display.interval(law.exponents[name]) if name in law.exponents else "–" for name in inputs),
            ]
            for law in fit.laws
        ]
        if rows[1:]:
            yield Table(
                "Each group's law", ["Group", "Law", *(f"Exponent of {name} (95%)" for name in inputs)], rows
            )

    def inputs(self, fit: Answer) -> list[str]:
        law = fit.law or next(iter(fit.laws), None)
        return [*law.exponents, *law.at] if law else []


class OptimalBatchSize(LawFit[LawOptions, OptimumFit]):
    """Each slice's best batch size, and their power law."""

    name, options, answer = "optimal-batch-size", LawOptions, OptimumFit

    def suits(self, outline: Outline) -> dict[str, Any] | None:
        if _usual_parameter(outline) != "batch_size":
            return None
        # Across sizes of model or data, people want the best pair of batch size and learning rate.
        is_across_sizes = not outline.spec and any(name.lower() in _SCALES for name in outline.levels)
        return {"tuned": "lr"} if is_across_sizes and outline.levels.get("lr", 0) >= LEAST_VALUES else {}

    def compute(self, results: Results, options: LawOptions) -> OptimumFit:
        parameter = options.parameter if isinstance(options, OptimumOptions) else "batch_size"
        over, tuned = names(options.over), names(options.tuned)
        named = results.with_parameters([parameter, *over, *tuned])
        filtered_by = [match_name(name, list(named.parameters)) or name for name, _ in pairs(options.where)]
        predict = point("predict", options.predict)
        return fit_optimum(named, parameter, over or None, tuned, predict, filtered_by)

    def tables(self, fit: OptimumFit) -> Iterator[Table]:
        yield from super().tables(fit)
        rows = [
            [
                display.point(each.at),
                display.interval(each[fit.parameter]),
                display.value(each.best_tried),
                " to ".join(display.value(end, 3) for _, end in each.nearly_as_good or ()) or "–",
                display.label(each.status),
            ]
            for each in fit.optima
        ]
        yield Table(
            "Optima", ["Slice", f"Best {fit.parameter} (95%)", "Best tried", "Nearly as good", "Status"], rows
        )

    def figures(self, fit: OptimumFit, results: Results) -> Iterator[Figure]:
        return optimum_figures(fit)


class AnyOptimum(OptimalBatchSize):
    """Each slice's best value of any numeric parameter, and their power law."""

    name, options = "optimum", OptimumOptions

    def suits(self, outline: Outline) -> dict[str, Any] | None:
        return {"parameter": name} if (name := _usual_parameter(outline)) else None


def _usual_parameter(outline: Outline) -> str | None:
    levels = outline.levels
    if outline.seeks_a_winner:
        return None
    if usual := [name for name in TUNED if name in levels]:
        # `search: law` looks for the best batch size unless its spec names a fit.
        thresholds = (
            [LEAST_VALUES] if outline.spec.get("search") == "law" else [_MIN_VALUES_FOR_A_LAW, LEAST_VALUES]
        )
        return next((name for count in thresholds for name in usual if levels[name] >= count), usual[0])
    if outline.spec:
        return None
    # A table has no spec to name its fit, so any number that was swept may be the one in question.
    others = [name for name in levels if name.lower() not in _SCALES and levels[name] >= LEAST_VALUES]
    return max(others, key=levels.__getitem__, default=None)
