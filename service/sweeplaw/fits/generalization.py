"""Which measures predict the generalisation gap, by Kendall's τ, after Jiang et al. (arXiv:1912.02178)."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Annotated, Any

import numpy as np
import pandas as pd
import scipy
from scipy.special import ndtri

from sweeplaw.analysis.axes import group_numbers
from sweeplaw.analysis.estimate import TAIL, Answer, Estimate, Finding
from sweeplaw.analysis.results import Results
from sweeplaw.core.errors import InvalidInput
from sweeplaw.figures import display, plotting
from sweeplaw.figures.data import tidy
from sweeplaw.figures.plotting import Axis, Figure, colour, error_bars, text
from sweeplaw.figures.tables import Table
from sweeplaw.fits.base import FitDefinition, Outline
from sweeplaw.spec.options import FitOptions, Listed, Shown, names
from sweeplaw_trainers.contract.names import unknown_name, words
from sweeplaw_trainers.measures import MEASURES

_LEAST_CONFIGS = 5
_MOST_GROUPS = 200
_MOST_POINTS = 500
_SPLITS = ("val", "valid", "validation", "test")
_SCATTERS = 3


class MeasureRank(Answer):
    measure: str
    tau: Estimate
    """Across all configs, each a mean over its seeds. Above 0 where a larger value goes with a larger gap."""
    by_parameter: dict[str, Estimate]
    """The mean τ among runs that differ in that parameter alone."""
    points: list[tuple[float, float]]
    """Configs' values, each with its gap."""


class GeneralizationFit(Finding):
    gap: str
    configs: int
    measures: list[MeasureRank]
    """The best predictor first."""


def fit_generalization(results: Results, measures: Sequence[str] = ()) -> GeneralizationFit:
    done = results.state == "completed"
    metrics, settings = results.metrics[done].replace([np.inf, -np.inf], np.nan), results.parameters[done]
    trained = "_".join("train" if word in _SPLITS else word for word in words(results.metric))
    trained = next((name for name in metrics if "_".join(words(name)) == trained), trained)
    if done.any() and (trained == results.metric or not {trained, results.metric} <= set(metrics)):
        raise InvalidInput(
            "metric", f"a gap needs a held-out metric and its twin on training data, as {trained}"
        )
    high, low = (trained, results.metric) if results.goal == "max" else (results.metric, trained)
    for name in measures:
        if done.any() and name not in metrics:
            raise InvalidInput("measures", unknown_name("metric", name, metrics))
    names = list(measures) or _usual_measures(metrics) if done.any() else []
    configs = group_numbers(settings, results.swept)
    ranks = [
        rank
        for name in names
        if (
            rank := _rank(
                name, metrics[high] - metrics[low], metrics[name], settings[results.swept], results.seed[done]
            )
        )
    ]
    ranks.sort(key=lambda rank: -(rank.tau.estimate or 0))
    left_out = [name for name in names if name not in {rank.measure for rank in ranks}]
    partial = [rank.measure for rank in ranks if metrics[rank.measure].isna().any()]
    notes = []
    if left_out:
        notes.append(
            f"Left out, as constant or known for under {_LEAST_CONFIGS} configs: {', '.join(left_out)}."
        )
    if partial:
        notes.append(
            f"Ranked on the runs that have them (a norm needs a margin above 0): {', '.join(partial)}."
        )
    gap = f"{high} − {low}"
    return GeneralizationFit(
        gap=gap, configs=len(set(configs)), measures=ranks, summary=_summary(ranks, gap), notes=notes
    )


def _usual_measures(metrics: pd.DataFrame) -> list[str]:
    """Ours, or where there are none, every metric that names no split."""
    ours = [name for measure in MEASURES.values() for name in measure.metrics if name in metrics]
    return ours or [name for name in metrics if not {*_SPLITS, "train"} & {*words(name)}]


def _rank(
    name: str, gap: pd.Series, values: pd.Series, settings: pd.DataFrame, seed: pd.Series
) -> MeasureRank | None:
    known = gap.notna() & values.notna()
    table, settings = pd.DataFrame({"value": values, "gap": gap})[known], settings[known]
    means = table.groupby(group_numbers(settings, list(settings))).mean()
    if len(means) < _LEAST_CONFIGS or means.nunique().min() == 1:
        return None
    pairs = len(means) * (len(means) - 1) / 2
    # Fieller, Hartley and Pearson's variance of Fisher's z.
    overall = _interval(_tau(means), np.sqrt(0.437 / (len(means) - 4)), pairs)
    by_parameter = {}
    for parameter in settings:
        others = group_numbers(settings, [each for each in settings if each != parameter])
        grouped = (own for _, own in table.groupby([others, seed[known].to_numpy()]) if len(own) > 1)
        if found := list(islice(grouped, _MOST_GROUPS)):
            sizes = np.array([len(own) for own in found])
            # τ's variance where the order is random, which bounds that of Fisher's z near 0.
            spread = np.sqrt((2 * (2 * sizes + 5) / (9 * sizes * (sizes - 1))).sum()) / len(found)
            tau = float(np.mean([_tau(own) for own in found]))
            by_parameter[parameter] = _interval(tau, spread, float((sizes * (sizes - 1)).sum() / 2))
    points = means.iloc[:: -(-len(means) // _MOST_POINTS)].to_numpy().tolist()
    return MeasureRank(measure=name, tau=overall, by_parameter=by_parameter, points=points)


def _tau(table: pd.DataFrame) -> float:
    return float(np.nan_to_num(scipy.stats.kendalltau(table["value"], table["gap"]).statistic))


def _interval(tau: float, spread: float, pairs: float) -> Estimate:
    """A perfect order of few pairs is no certainty, so the centre is drawn in by half a pair."""
    low, high = np.tanh(np.arctanh(tau * pairs / (pairs + 1)) + np.array([1, -1]) * ndtri(TAIL) * spread)
    return Estimate(estimate=tau, low=min(low, tau), high=max(high, tau))


def _summary(ranks: Sequence[MeasureRank], gap: str) -> str:
    if not ranks:
        return (
            f"No measure can be ranked yet: list some under `measures`, and "
            f"finish {_LEAST_CONFIGS} or more configs."
        )
    best = ranks[0]
    tau = f"τ = {best.tau.estimate:.2f} ({best.tau.low:.2f} to {best.tau.high:.2f})"
    if best.tau.covers(0) or (best.tau.estimate or 0) < 0:
        return f"No measure clearly rises with the gap {gap}; the nearest is {best.measure}, with {tau}."
    return f"{best.measure} predicts the gap {gap} best, with Kendall's {tau}."


class GeneralizationOptions(FitOptions):
    measures: Annotated[Listed, Shown("Measures", "metrics")] = None
    """The metrics to rank. By default the sweep's measures."""


class Generalization(FitDefinition[GeneralizationOptions, GeneralizationFit]):
    """The measures, ranked by how well they predict the generalisation gap."""

    name, options, answer = "generalization", GeneralizationOptions, GeneralizationFit

    def suits(self, outline: Outline) -> dict[str, Any] | None:
        has_a_gap = outline.metric.startswith(("val_", "test_"))
        is_measured = outline.spec.get("measures") and outline.levels
        return {} if is_measured and has_a_gap and not outline.seeks_a_winner else None

    def compute(self, results: Results, options: GeneralizationOptions) -> GeneralizationFit:
        return fit_generalization(results, names(options.measures))

    def tables(self, fit: GeneralizationFit) -> Iterator[Table]:
        parameters = list(dict.fromkeys(name for rank in fit.measures for name in rank.by_parameter))
        rows = [
            [
                rank.measure,
                *(
                    display.interval(each, 2) if each else "–"
                    for each in (rank.tau, *map(rank.by_parameter.get, parameters))
                ),
            ]
            for rank in fit.measures
        ]
        yield Table(
            "Kendall's τ with the gap",
            ["Measure", "Overall (95%)", *(f"Along {name}" for name in parameters)],
            rows,
        )

    def figures(self, fit: GeneralizationFit, results: Results) -> Iterator[Figure]:
        if not fit.measures:
            return
        ranks = fit.measures[::-1]
        taus, lows, highs = (
            [getattr(rank.tau, end) for rank in ranks] for end in ("estimate", "low", "high")
        )
        trace = {"x": taus, "y": [text(display.label(rank.measure)) for rank in ranks], "mode": "markers"}
        yield Figure(
            id="ranks",
            rows=tidy({"measure": rank.measure, "tau": rank.tau} for rank in fit.measures),
            title="how well each measure predicts the gap",
            caption="Kendall's τ across configs, with its 95% interval. At 1, a "
            "larger measure always means a larger gap.",
            data=[
                trace | {"error_x": error_bars(taus, lows, highs), "marker": {"color": colour(0), "size": 9}}
            ],
            layout={
                "xaxis": {"title": {"text": "Kendall's τ"}, "range": [-1.05, 1.05], "zeroline": True},
                "yaxis": {"type": "category", "dtick": 1},
            },
        )
        for number, rank in enumerate(fit.measures[:_SCATTERS]):
            values, gaps = zip(*rank.points, strict=True)
            x = Axis(
                rank.measure, values, ticks=False, log=False if rank.measure.startswith("log_") else None
            )
            yield Figure(
                id=f"measure-{number}",
                rows=tidy({rank.measure: value, fit.gap: gap} for value, gap in rank.points),
                title=f"the gap against {display.label(rank.measure)}",
                caption=f"A point for each config. τ = {display.interval(rank.tau, 2)}.",
                data=[
                    {"x": x(values), "y": gaps, "mode": "markers", "marker": {"color": colour(0), "size": 8}}
                ],
                layout={"xaxis": x.layout, "yaxis": plotting.titled(fit.gap)},
            )
