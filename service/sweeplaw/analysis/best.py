"""Configs ranked by their mean over seeds, and which of them cannot be told from the winner."""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field
from scipy.special import stdtrit

from sweeplaw.analysis.estimate import TAIL, Estimate
from sweeplaw.analysis.objectives import config_numbers, config_of, excesses, mean_values
from sweeplaw.analysis.results import Goal, Results
from sweeplaw_trainers.contract.stages import STAGES, stages_of

_NOISE_FROM = 10
"""The best configs with several seeds. Poor ones vary more."""
_LEVEL = 0.05


class RankedConfig(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    config: dict[str, Any]
    mean: float
    """Over the seeds that completed."""
    std: float | None
    """Their sample standard deviation; null for one seed."""
    seeds: int
    """Seeds that have finished, the diverged and pruned ones included."""
    diverged: int
    pruned: int
    run_ids: list[str]
    tied: bool | None = None
    """Whether the seeds' noise could explain its distance from the winner. Null where that is not known."""
    fresh: Estimate | None = None
    """Its mean on the seeds of `confirm`, which did not choose it."""
    breaks: list[str] = Field(default_factory=list)
    """The constraints that it does not keep."""


class Best(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    metric: str
    goal: Goal
    items: list[RankedConfig]
    ties: int | None = None
    """How many other configs cannot be told from the winner, in `items` or not."""
    schedule: list[dict[str, Any]] = Field(default_factory=list)
    """Where the winner's settings changed as it trained: those of each stage, with the budget at its end."""


def rank_configs(results: Results, limit: int) -> Best:
    """Those that keep the constraints first, then the fewest seeds without a result, then the best mean.

    Leaders that ran on fresh seeds come before the rest, and are compared on those alone.
    """
    finished = results.state.isin(["completed", "diverged", "pruned"])
    if results.metric not in results.metrics or not finished.any():
        return Best(metric=results.metric, goal=results.goal, items=[])
    configs = config_numbers(results)[finished]
    table = _summarise(results, configs)
    if table.empty:
        return Best(metric=results.metric, goal=results.goal, items=[])
    completed = configs[results.state[finished] == "completed"]
    broken = ~(excesses(results, mean_values(results, completed)).reindex(table.index) <= 0)
    table["breaks"] = broken.any(axis="columns")
    table = table.sort_values(["breaks", "unstable", "unconfirmed", "cost"], kind="stable")
    noise, freedom = _noise(table)
    tied = _ties(table, noise, freedom) if freedom else None
    top = table.head(limit)
    shown = configs[configs.isin(top.index)]
    members = shown.index.groupby(shown)
    items = [
        RankedConfig(
            config=config_of(results, members[number][0]),
            mean=row["mean"],
            std=None if pd.isna(row["std"]) else row["std"],
            seeds=row["size"],
            diverged=row["size"] - row["count"] - row["pruned"],
            pruned=row["pruned"],
            run_ids=list(map(str, members[number])),
            tied=None if tied is None else bool(tied[number]),
            fresh=None if row["unconfirmed"] else _on_fresh_seeds(row, noise, freedom),
            breaks=list(broken.columns[broken.loc[number].to_numpy(bool)]),
        )
        for number, row in top.iterrows()
    ]
    return Best(
        metric=results.metric,
        goal=results.goal,
        items=items,
        ties=None if tied is None else int(tied.sum()) - 1,
        schedule=_schedule(items[0].config),
    )


def _summarise(results: Results, configs: pd.Series) -> pd.DataFrame:
    """By config. `cost` is what it is ranked by, and `weight` the number of runs behind that."""
    state = results.state[configs.index]
    values = results.column(results.metric)[configs.index].where(state == "completed")
    table = values.groupby(configs).agg(["mean", "std", "size", "count"]).query("count > 0")
    is_fresh = results.seed[configs.index].isin(results.fresh_seeds)
    fresh = values[is_fresh].dropna().groupby(configs).agg(["mean", "count"]).reindex(table.index)
    return table.assign(
        pruned=(state == "pruned").groupby(configs).sum().reindex(table.index),
        unstable=1 - table["count"] / table["size"],
        fresh=fresh["mean"],
        unconfirmed=fresh["mean"].isna(),
        cost=fresh["mean"].fillna(table["mean"]) * (1 if results.goal == "min" else -1),
        weight=fresh["count"].fillna(table["count"]),
    )


def _noise(ranked: pd.DataFrame) -> tuple[float, float]:
    """The standard deviation between seeds near the top, and its degrees of freedom."""
    repeated = ranked[ranked["count"] > 1].head(_NOISE_FROM)
    freedom = float((repeated["count"] - 1).sum())
    return float(np.sqrt(((repeated["count"] - 1) * repeated["std"] ** 2).sum() / (freedom or 1))), freedom


def _ties(ranked: pd.DataFrame, noise: float, freedom: float) -> pd.Series:
    """The true best is among them 95% of the time: the bound allows for the winner being the best of many."""
    winner = ranked.iloc[0]
    classes = ["breaks", "unstable"]
    is_peer = (ranked[classes] == winner[classes]).all(axis="columns")
    error = noise * np.sqrt(1 / ranked["weight"] + 1 / winner["weight"])
    reach = -stdtrit(freedom, _LEVEL / max(is_peer.sum() - 1, 1))
    return is_peer & (ranked["cost"] - winner["cost"] <= reach * error)


def _on_fresh_seeds(row: pd.Series, noise: float, freedom: float) -> Estimate:
    if not freedom:
        return Estimate(estimate=row["fresh"], low=None, high=None)
    reach = -stdtrit(freedom, TAIL) * noise / np.sqrt(row["weight"])
    return Estimate(estimate=row["fresh"], low=row["fresh"] - reach, high=row["fresh"] + reach)


def _schedule(config: dict[str, Any]) -> list[dict[str, Any]]:
    earlier = config.get(STAGES)
    # An imported table may have any column under that name.
    if not (earlier and isinstance(earlier, list) and all(isinstance(each, dict) for each in earlier)):
        return []
    return [{name: stage.get(name) for name in earlier[0]} for stage in stages_of(config)]
