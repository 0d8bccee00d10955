"""The curves along the axis, one for each setting of the others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from sweeplaw.analysis.axes import as_loss, group_numbers, plain
from sweeplaw.analysis.estimate import TAIL, Estimate, Value
from sweeplaw.analysis.results import Results
from sweeplaw.fits.descent.answer import DescentPoint
from sweeplaw.fits.descent.observations import observe, reads_histories, vote
from sweeplaw.fits.descent.shape import Curve

LEVEL = 0.02
"""How often a sweep with no peak in any curve is to be said to have one."""
_MOST_POINTS = 64
LEAST_POINTS = 4


@dataclass(frozen=True)
class Slice:
    at: dict[str, Value]
    points: list[DescentPoint]
    cells: pd.DataFrame
    """Those with a result: `value`, `mean`, `cost`, `unit`, `variance`, `counts` and `train_error`."""
    curve: Curve

    @property
    def freedom(self) -> float:
        """The degrees of freedom behind a point's noise, which is pooled with its neighbours'."""
        return float((self.cells["counts"] - 1).mean() * 3 if self.curve.has_seeds else len(self.cells) / 3)


def difference(worse: tuple[Slice, int], better: tuple[Slice, int], choices: int) -> Estimate:
    """By how much one cell's metric is better than another's, where they were picked among so many pairs."""
    [first, second] = (each.cells.iloc[at] for each, at in (worse, better))
    error = np.hypot(*(each.curve.errors[at] * each.cells["unit"].iloc[at] for each, at in (worse, better)))
    margin = -stdtrit(min(worse[0].freedom, better[0].freedom), TAIL / choices) * error
    gap = np.copysign(first["mean"] - second["mean"], first["cost"] - second["cost"])
    return Estimate(estimate=gap, low=gap - margin, high=gap + margin)


def cut_slices(results: Results, along: str, others: Sequence[str]) -> Iterator[Slice]:
    table = observe(results, along)
    settings = results.parameters.loc[table.index, list(others)]
    table = table.assign(slice=group_numbers(settings, others), **_costs(table["metric"], results.goal))
    mistakes = {} if reads_histories(results, along) else results.mistakes()
    for _, own in table.groupby("slice"):
        at = {name: plain(results.parameters[name][own.index[0]]) for name in others}
        # A table may repeat a row, which is no second seed.
        own = own[~own.duplicated(["value", "metric"]) | own["diverged"] | (results.histories is not None)]
        yield _slice(at, own, mistakes)


def _costs(metric: pd.Series, goal: str) -> dict[str, pd.Series | float]:
    """In logs where they can be: at a peak the seeds differ by factors. `unit` is the metric per cost."""
    loss = as_loss(metric, goal)
    return {"cost": np.log(loss), "unit": loss} if (loss.dropna() > 0).all() else {"cost": loss, "unit": 1.0}


def _slice(at: dict[str, Value], table: pd.DataFrame, mistakes: Mapping[str, bytes]) -> Slice:
    rank = table["value"].rank(method="dense").to_numpy() - 1
    pooled = rank.max() >= _MOST_POINTS
    grouped = table.groupby(rank * _MOST_POINTS // (rank.max() + 1) if pooled else rank)
    cells = (
        grouped[["metric", "cost", "unit", "train_error", "early_stopped"]]
        .mean()
        .rename(columns={"metric": "mean"})
    )
    cells = cells.assign(value=grouped["value"].median(), std=grouped["metric"].std(), runs=grouped.size())
    cells = cells.assign(
        variance=grouped["cost"].var().fillna(0), counts=grouped["cost"].count().astype(float)
    )
    points = []
    for key, row in cells.to_dict("index").items():
        voters = (
            [mistakes[run] for run in grouped.groups[key] if run in mistakes]
            if mistakes and not pooled
            else []
        )
        fields = {name: plain(each) for name, each in row.items()} | {"diverged": row["runs"] - row["counts"]}
        errors = dict(zip(("single_error", "ensemble_error"), vote(voters), strict=True))
        points.append(DescentPoint.model_validate(fields | errors))
    cells = cells[cells["counts"] > 0]
    return Slice(
        at, points, cells, Curve(*(cells[name].to_numpy() for name in ("cost", "variance", "counts")))
    )
