"""Each config's standing under several objectives and constraints, and the Pareto front."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from sweeplaw.analysis.axes import group_numbers
from sweeplaw.analysis.estimate import Floats
from sweeplaw.analysis.results import Goal, Results


def config_numbers(results: Results) -> pd.Series:
    """For each run. Configs are counted in the order of their first runs."""
    table = results.parameters
    return pd.Series(pd.factorize(group_numbers(table, list(table)))[0], table.index)


def config_of(results: Results, run_id: str) -> dict[str, Any]:
    """A table's column turns integers into floats where some runs lack the parameter."""
    if results.configs:
        return dict(results.configs[results.state.index.get_loc(run_id)])
    return results.parameters.loc[[run_id]].dropna(axis="columns").to_dict("records")[0]


def goals_of(results: Results) -> dict[str, Goal]:
    others = {name: goal for name, goal in results.other_objectives.items() if name != results.metric}
    return {results.metric: results.goal} | others


def mean_values(results: Results, configs: pd.Series) -> pd.DataFrame:
    """By config, the mean of each objective and constrained metric over the runs that `configs` numbers."""
    names = dict.fromkeys([*goals_of(results), *results.constraints])
    return pd.DataFrame({name: results.column(name)[configs.index] for name in names}).groupby(configs).mean()


def as_costs(results: Results, means: pd.DataFrame) -> Floats:
    """[config, objective], where lower is better."""
    goals = goals_of(results)
    return means[list(goals)].to_numpy(float) * [1 if goal == "min" else -1 for goal in goals.values()]


def excesses(results: Results, means: pd.DataFrame) -> pd.DataFrame:
    """How far each config is past each constraint. At most 0 where it keeps it, and NaN where unknown."""
    columns = {}
    for name, bounds in results.constraints.items():
        low, high = (
            far if end is None else end for end, far in ((bounds.min, -np.inf), (bounds.max, np.inf))
        )
        columns[name] = np.maximum(low - means[name], means[name] - high)
    return pd.DataFrame(columns, means.index, dtype=float)


def undominated(costs: Floats) -> NDArray[np.bool_]:
    """The rows than which no other is as good in every column and better in one."""
    left, kept = np.lexsort(costs.T[::-1]), np.zeros(len(costs), bool)
    while len(left):
        # Nothing that is left dominates the first in this order.
        first, rest = costs[left[0]], costs[left]
        kept[left[(rest == first).all(axis=1)]] = True
        left = left[(rest < first).any(axis=1)]
    return kept


class ParetoConfig(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    config: dict[str, Any]
    means: dict[str, float]
    """Of each objective and constrained metric, over its seeds."""
    seeds: int
    run_ids: list[str]


class Pareto(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    objectives: dict[str, Goal]
    items: list[ParetoConfig]
    """The best by the first objective comes first."""


def sound_means(results: Results) -> tuple[pd.Series, pd.DataFrame]:
    """The finished runs' config numbers, and the means of configs whose finished seeds all have a result."""
    configs = config_numbers(results)[results.state.isin(["completed", "diverged", "pruned"])]
    means = mean_values(results, configs)
    is_whole = (results.state[configs.index] == "completed").groupby(configs).all()
    return configs, means[is_whole].dropna()


def pareto_front(results: Results) -> Pareto:
    """Of the configs that keep every constraint."""
    configs, means = sound_means(results)
    means = means[(excesses(results, means) <= 0).all(axis="columns")]
    costs = as_costs(results, means)
    on_the_front = np.flatnonzero(undominated(costs))
    front = means.iloc[on_the_front[np.lexsort(costs[on_the_front].T[::-1])]]
    shown = configs[configs.isin(front.index)]
    members = shown.index.groupby(shown)
    items = [
        ParetoConfig(
            config=config_of(results, members[number][0]),
            means=own,
            seeds=len(members[number]),
            run_ids=list(map(str, members[number])),
        )
        for number, own in front.to_dict("index").items()
    ]
    return Pareto(objectives=goals_of(results), items=items)
