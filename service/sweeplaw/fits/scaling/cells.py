"""From runs to the best loss at each size and amount of data."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from sweeplaw.analysis.axes import is_numeric
from sweeplaw.analysis.results import Results
from sweeplaw.core.errors import InvalidInput
from sweeplaw.fits.scaling.answer import Span
from sweeplaw_trainers.contract.names import match_name, unknown_name, usual_name

SIZES = (
    *("params", "parameters", "n_params", "num_params", "n_parameters", "num_parameters", "param_count"),
    *("total_params", "model_size", "model_params", "params_no_embedding", "params_no_embed", "n", "size"),
)
DATA = (
    *("tokens", "n_tokens", "num_tokens", "train_tokens", "training_tokens", "total_tokens", "tokens_seen"),
    *("token_count", "d", "data", "train_size"),
)
COMPUTE = (
    "flops",
    "compute",
    "training_flop",
    "training_flops",
    "train_flops",
    "total_flops",
    "flop",
    "c",
    "budget",
)
"""Usual names, the likeliest first."""
FLOPS_PER_TOKEN_AND_PARAMETER = 6
_LEAST_SCATTER = 0.08
"""Of logarithms about a line, for two axes to be told apart."""


class Axes(NamedTuple):
    """The columns that hold each."""

    size: str | None
    data: str | None
    compute: str | None


def find_axes(results: Results, size: str | None, data: str | None) -> Axes:
    columns = [name for name in (*results.metrics, *results.parameters) if name != results.metric]

    def find(field: str, given: str | None, usual: Sequence[str]) -> str | None:
        if given is None:
            found = {usual_name(name): name for name in columns if is_numeric(column(results, name))}
            return next(
                (found[name] for name in usual if name in found and found[name] not in (size, data)), None
            )
        if not (name := match_name(given, columns)) and not results.metrics.dropna(how="all").empty:
            raise InvalidInput(field, unknown_name("column", given, columns))
        if name and not is_numeric(column(results, name)):
            raise InvalidInput(field, f"{name!r:.80} must hold numbers")
        return name

    axes = Axes(find("size", size, SIZES), find("data", data, DATA), find("compute", None, COMPUTE))
    if axes.size and axes.size == axes.data:
        raise InvalidInput("data", "it must be another column than `size`")
    return axes


def column(results: Results, name: str) -> pd.Series:
    """What a run measured comes before what it was asked for."""
    return results.metrics[name] if name in results.metrics else results.parameters[name]


def scales_of(results: Results, axes: Axes) -> pd.DataFrame:
    """Each run's `size`, `data` and `compute`, as far as they can be had."""
    known = {key: column(results, name).astype(float) for key, name in axes._asdict().items() if name}
    for key, other in (("size", "data"), ("data", "size")):
        if key not in known and {other, "compute"} <= known.keys():
            known[key] = (known["compute"] / known[other] / FLOPS_PER_TOKEN_AND_PARAMETER).round()
    if {"size", "data"} <= known.keys():
        usual = FLOPS_PER_TOKEN_AND_PARAMETER * known["size"] * known["data"]
        known["compute"] = known.get("compute", usual).fillna(usual)
    table = pd.DataFrame(known, results.state.index)
    return table.where((table > 0) & np.isfinite(table))


def cell_keys(results: Results, scales: pd.DataFrame, axes: Axes) -> pd.DataFrame:
    """By the budget that was asked for, since batch sizes round it differently."""
    keys = scales[[name for name in ("size", "data") if name in scales] or list(scales)]
    if axes.data in results.parameters and results.parameters[axes.data].notna().all():
        return keys.assign(data=results.parameters[axes.data])
    return keys


def free_parameters(results: Results, keys: pd.DataFrame) -> list[str]:
    """The swept ones that a size and an amount of data do not settle."""
    cells = results.parameters.groupby([keys[name] for name in keys])
    return [name for name in results.swept if cells[name].nunique(dropna=False).max() > 1]


def best_cells(
    results: Results, scales: pd.DataFrame, keys: pd.DataFrame, tuned: Sequence[str]
) -> pd.DataFrame:
    """`scales` with the `loss`, by rising compute. A setting counts only where none of its seeds diverged."""
    loss = (
        results.metrics[results.metric]
        .where(results.state == "completed")
        .mask(results.state == "diverged", np.inf)
    )
    table = scales.assign(loss=loss.where(loss > 0)).dropna()
    cell = [keys[name][table.index].rename(f"cell {name}") for name in keys]
    settings = [results.parameters[name][table.index].astype(str).rename(f"set {name}") for name in tuned]
    means = table.groupby([*cell, *settings], dropna=False).mean()
    best = means[np.isfinite(means["loss"])].sort_values("loss").groupby(level=list(range(len(cell)))).head(1)
    return best.reset_index(drop=True).sort_values(list(scales)[::-1], ignore_index=True)


def span_of(cells: pd.DataFrame) -> Span | None:
    """None where the runs have too few scales for any law."""
    logs = np.log(cells.drop(columns="loss"))
    varying = [name for name in logs if logs[name].std() > _LEAST_SCATTER]
    if not {"size", "data"} <= set(varying):
        has_a_law = varying and logs[varying[0]].round(1).nunique() > 2
        return cast(Span, varying[0]) if has_a_law else None
    covariance = logs[["size", "data"]].cov().to_numpy()
    if np.linalg.eigvalsh(covariance)[0] > _LEAST_SCATTER**2:
        return "both"
    if covariance[0, 1] > 0:
        return "compute"
    return "isoflop" if logs["compute"].std() < 2 * _LEAST_SCATTER else "both"
