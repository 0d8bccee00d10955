"""Plain views of any sweep: one column against another, and the best result so far."""

import numpy as np
import pandas as pd

from sweeplaw.analysis.axes import group_numbers, is_numeric, plain
from sweeplaw.analysis.estimate import Answer, Value
from sweeplaw.analysis.filtering import matching
from sweeplaw.analysis.results import Results
from sweeplaw.core.errors import InvalidInput
from sweeplaw_trainers.contract.names import unknown_name

_MOST_VALUES = 60
_MOST_GROUPS = 24


class SummaryPoint(Answer):
    x: Value
    mean: float | None
    std: float | None
    runs: int
    diverged: int
    pruned: int
    """These are not among its `runs`."""


class Series(Answer):
    group: Value
    points: list[SummaryPoint]


class Summary(Answer):
    """A column with very many values is cut into bands of equal count, each at its median."""

    x: str
    metric: str
    group: str | None
    series: list[Series]


class Record(Answer):
    runs: int
    value: float


class BestSoFar(Answer):
    metric: str
    runs: int
    items: list[Record]
    """Each config that beat all before it by its mean over seeds, in the sweep's own order."""


def summarise(results: Results, x: str, group: str | None = None, where: str | None = None) -> Summary:
    """Over the runs that have ended with a verdict."""
    kept = results.state.isin(["completed", "diverged", "pruned"]) & matching(results, where)
    values = results.scores.where(results.state == "completed") * (1 if results.goal == "max" else -1)
    table = pd.DataFrame(
        {
            "group": _banded(_column(results, "group", group)[kept], _MOST_GROUPS) if group else 0,
            "x": _banded(_column(results, "x", x)[kept], _MOST_VALUES),
            "value": values[kept],
            "diverged": results.state[kept] == "diverged",
            "pruned": results.state[kept] == "pruned",
        }
    ).dropna(subset="x")
    grouped = table.groupby(["group", "x"], dropna=False)
    cells = grouped["value"].agg(["mean", "std"]).join(grouped[["diverged", "pruned"]].sum())
    cells["runs"] = grouped.size() - cells["pruned"]
    series = [
        Series(
            group=plain(key) if group else None,
            points=[
                SummaryPoint.model_validate({name: plain(each) for name, each in row.items()})
                for row in own.to_dict("records")
            ],
        )
        for key, own in cells.reset_index().groupby("group", dropna=False)
    ]
    return Summary(x=x, metric=results.metric, group=group, series=series)


def _column(results: Results, field: str, name: str) -> pd.Series:
    for table in (results.parameters, results.metrics, results.seed.to_frame("seed")):
        if name in table:
            return table[name]
    raise InvalidInput(
        field, unknown_name("parameter or metric", name, [*results.parameters, *results.metrics])
    )


def _banded(column: pd.Series, most: int) -> pd.Series:
    if not is_numeric(column):
        return column.map(str, na_action="ignore")
    if column.nunique() <= most:
        return column
    bands = (
        (column.rank() - 1) * (most // 3 if column.nunique() > len(column) / 2 else most) // column.count()
    )
    return column.groupby(bands).transform("median").map(lambda value: float(f"{value:.4g}"))


def best_so_far(results: Results) -> BestSoFar:
    configs = pd.factorize(group_numbers(results.parameters, results.swept))[0]
    scores = results.scores.where(results.state == "completed").fillna(-np.inf).groupby(configs).mean()
    ends = pd.Series(np.arange(len(configs)) + 1).groupby(configs).max()
    best = pd.Series(scores.fillna(-np.inf).to_numpy(), ends.to_numpy()).sort_index().cummax()
    records = best[np.isfinite(best)].drop_duplicates() * (1 if results.goal == "max" else -1)
    items = [Record(runs=runs, value=value) for runs, value in records.items()]
    return BestSoFar(metric=results.metric, runs=len(configs), items=items)
