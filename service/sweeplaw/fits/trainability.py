"""The depth to which a plain network trains at each weight variance, beside mean-field theory's 6ξ."""

import math
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import FiniteFloat

from sweeplaw.analysis.axes import group_numbers, is_numeric, plain
from sweeplaw.analysis.estimate import Answer, Estimate, Finding, Value
from sweeplaw.analysis.results import Results
from sweeplaw.core.errors import InvalidInput
from sweeplaw.figures import display, plotting
from sweeplaw.figures.data import tidy
from sweeplaw.figures.plotting import Cells, Figure, Trace
from sweeplaw.figures.tables import Table
from sweeplaw.fits.base import FitDefinition, Outline
from sweeplaw.spec.options import BLANK_AS_NONE, FitOptions, Shown
from sweeplaw_trainers.theory.mean_field import Ensemble, critical_weight_variance, fixed_point

_AXES = ["weight_variance", "depth"]
_KINDS = ("model", "init", "activation", "bias_variance", "spread")
"""Each setting of these has a map of its own.

Any other swept parameter, such as lr, is tuned in each cell.
"""
_CURVE_POINTS = 40
_MOST_VARIANCES = 200
_MOST_MAPS = 6


class MapCell(Answer):
    weight_variance: float
    depth: int | float
    value: float | None
    """The mean over seeds at the best of the other settings. Null where all of those diverged."""
    trained: bool
    predicted: bool


class Boundary(Answer):
    weight_variance: float
    depth: Estimate
    """Between the deepest network that trained and the next one tried."""
    theory: float | None
    """6ξ. Null where it is infinite."""


class TrainabilityMap(Answer):
    at: dict[str, Value]
    critical_weight_variance: float
    cells: list[MapCell]
    boundary: list[Boundary]
    theory: list[tuple[float, float | None]]
    """The curve of 6ξ against the weight variance."""


class TrainabilityFit(Finding):
    metric: str
    threshold: float | None
    agreement: float | None
    """The share of cells that are on the side of the boundary where theory puts them."""
    depth_scales: float | None
    """The measured boundary over ξ, as a median. Theory says 6."""
    maps: list[TrainabilityMap]


def fit_trainability(results: Results, threshold: float | None = None) -> TrainabilityFit:
    _check(results)
    sign, ended = 1 if results.goal == "max" else -1, results.state.isin(["completed", "diverged"])
    kinds = [name for name in results.swept if name in _KINDS]
    settings = results.parameters[ended]
    scores = results.scores[ended].where(results.state == "completed").fillna(-np.inf)
    configs = group_numbers(settings, results.swept)
    cells = settings.groupby(configs).first().assign(score=scores.groupby(configs).mean().fillna(-np.inf))
    cells = cells.sort_values("score").drop_duplicates([*kinds, *_AXES], keep="last").sort_values(_AXES)
    finite = cells["score"][np.isfinite(cells["score"])]
    if finite.empty:
        summary = "There is no map yet: no run has a result."
        return TrainabilityFit(
            metric=results.metric,
            threshold=threshold,
            agreement=None,
            depth_scales=None,
            maps=[],
            summary=summary,
            notes=[],
        )
    least = _usual_threshold(results, finite) if threshold is None else sign * threshold
    maps = [_map(own, kinds, least, sign) for _, own in cells.groupby(group_numbers(cells, kinds))]
    agreement = float(np.mean([cell.trained == cell.predicted for each in maps for cell in each.cells]))
    ratios = [
        6 * b.depth.estimate / b.theory
        for each in maps
        for b in each.boundary
        if b.depth.estimate and b.theory
    ]
    scales = float(np.median(ratios)) if ratios else None
    measured = (
        f"networks train to {scales:.1f}ξ where theory says 6ξ"
        if scales
        else "no boundary lies inside the grid"
    )
    return TrainabilityFit(
        metric=results.metric,
        threshold=sign * least,
        agreement=agreement,
        depth_scales=scales,
        maps=maps,
        summary=f"Mean-field theory predicts {agreement:.0%} of the map's "
        f"{len(cells)} cells, and {measured}.",
        notes=[f"A cell has trained where {results.metric} is better than {sign * least:.3g}."],
    )


def _check(results: Results) -> None:
    table = results.parameters
    for name in (*_AXES, "bias_variance"):
        if name not in table or not is_numeric(table[name]) or not table[name].between(0, 1e6).all():
            raise InvalidInput(
                "sweep", f"every run needs a number {name}, as those of deep_mlp and deep_cnn have"
            )
    if "activation" in table and not table["activation"].isin(["tanh", "relu", "erf"]).all():
        raise InvalidInput("sweep", "the theory covers the activations tanh, relu and erf")
    if len(table[["weight_variance", "bias_variance"]].drop_duplicates()) > _MOST_VARIANCES:
        raise InvalidInput("sweep", f"a map needs a grid of at most {_MOST_VARIANCES} variances")


def _usual_threshold(results: Results, scores: pd.Series) -> float:
    """Halfway between the worst result and the best, or an accuracy of a half where all are alike."""
    if "acc" in results.metric and np.ptp(scores) < 0.2:
        return 0.5
    return float(scores.min() + scores.max()) / 2


def _map(cells: pd.DataFrame, kinds: list[str], least: float, sign: int) -> TrainabilityMap:
    activation: Any = cells["activation"].iloc[0] if "activation" in cells else "tanh"
    bias = float(cells["bias_variance"].iloc[0])

    def limit(variance: float) -> float:
        return fixed_point(Ensemble(activation, variance, bias)).trainable_depth

    found = [
        MapCell(
            weight_variance=variance,
            depth=depth,
            value=sign * score if math.isfinite(score) else None,
            trained=score > least,
            predicted=depth <= limit(variance),
        )
        for variance, depth, score in cells[[*_AXES, "score"]].itertuples(index=False)
    ]
    variances, critical = (
        cells["weight_variance"].unique().tolist(),
        critical_weight_variance(activation, bias),
    )
    fine = np.linspace(variances[0], variances[-1], _CURVE_POINTS).tolist()
    if variances[0] < critical < variances[-1]:
        fine.append(critical)
    return TrainabilityMap(
        at={name: plain(cells[name].iloc[0]) for name in kinds},
        critical_weight_variance=critical,
        cells=found,
        boundary=[
            Boundary(
                weight_variance=each,
                depth=_boundary([cell for cell in found if cell.weight_variance == each]),
                theory=_finite(limit(each)),
            )
            for each in variances
        ],
        theory=[(each, _finite(limit(each))) for each in sorted(fine)],
    )


def _boundary(column: list[MapCell]) -> Estimate:
    low = max((cell.depth for cell in column if cell.trained), default=None)
    high = min((cell.depth for cell in column if low is None or cell.depth > low), default=None)
    return Estimate(estimate=math.sqrt(low * high) if low and high else None, low=low, high=high)


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


class TrainabilityOptions(FitOptions):
    threshold: Annotated[
        FiniteFloat | None, BLANK_AS_NONE, Shown("Threshold", follows=("metric", "goal"))
    ] = None
    """The metric's value that counts as trained. By default, halfway between the worst and the best."""


class Trainability(FitDefinition[TrainabilityOptions, TrainabilityFit]):
    """The deepest network that trains at each weight variance, beside theory's."""

    name, options, answer = "trainability", TrainabilityOptions, TrainabilityFit

    def suits(self, outline: Outline) -> dict[str, Any] | None:
        is_a_map = "depth" in outline.levels and "weight_variance" in outline.levels
        return {} if is_a_map and not outline.seeks_a_winner else None

    def compute(self, results: Results, options: TrainabilityOptions) -> TrainabilityFit:
        return fit_trainability(results, options.threshold)

    def tables(self, fit: TrainabilityFit) -> Iterator[Table]:
        rows = [
            [
                display.point(each.at | {"weight_variance": boundary.weight_variance}),
                display.interval(boundary.depth),
                display.value(boundary.theory or "any", 3),
            ]
            for each in fit.maps
            for boundary in each.boundary
        ]
        yield Table("Trainable depth", ["Slice", "Measured", "Theory (6ξ)"], rows)

    def figures(self, fit: TrainabilityFit, results: Results) -> Iterator[Figure]:
        for number, each in enumerate(shown := fit.maps[:_MOST_MAPS]):
            cells = [
                (cell.weight_variance, cell.depth, cell.value, cell.value is None) for cell in each.cells
            ]
            x, y = (
                Cells("weight_variance", (cell[0] for cell in cells)),
                Cells("depth", (cell[1] for cell in cells)),
            )
            heights = [len(y.values) + 9 if depth is None else y.between(depth) for _, depth in each.theory]
            theory: Trace = {
                "x": [x.between(variance) for variance, _ in each.theory],
                "y": heights,
                "name": "theory: 6ξ",
            }
            theory |= {"mode": "lines", "line": {"color": plotting.ALERT, "width": 3}, "hoverinfo": "name"}
            found = [
                (x[b.weight_variance], y.between(b.depth.estimate)) for b in each.boundary if b.depth.estimate
            ]
            measured = {
                "x": [at[0] for at in found],
                "y": [at[1] for at in found],
                "name": "measured boundary",
            }
            boundaries = {
                b.weight_variance: {"trainable_depth": b.depth, "theory": b.theory} for b in each.boundary
            }
            marker = {
                "color": "white",
                "symbol": "diamond",
                "size": 11,
                "line": {"color": "black", "width": 1.5},
            }
            yield Figure(
                id=f"map-{number}",
                rows=tidy(
                    {
                        **each.at,
                        "weight_variance": variance,
                        "depth": depth,
                        fit.metric: value,
                        **boundaries.get(variance, {}),
                    }
                    for variance, depth, value, _ in cells
                ),
                title="trainability over weight variance and depth"
                + (f" at {display.legend(each.at)}" if each.at else ""),
                caption=f"Brighter is better. The critical weight variance is "
                f"{each.critical_weight_variance:.4g}.{plotting.some_drawn(shown, fit.maps, 'maps')}",
                data=[
                    *plotting.heat_map(fit.metric, results.goal, x, y, cells),
                    theory | {"showlegend": True},
                    measured | {"mode": "markers", "marker": marker, "hoverinfo": "name"},
                ],
                layout={"xaxis": x.layout, "yaxis": y.layout},
            )
