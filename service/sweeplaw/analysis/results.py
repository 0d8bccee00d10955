"""The table that every analysis reads."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd

from sweeplaw.core.errors import InvalidInput
from sweeplaw.spec.objectives import Bounds
from sweeplaw_trainers.contract.metrics import Goal, usual_goal
from sweeplaw_trainers.contract.names import match_name, unknown_name
from sweeplaw_trainers.contract.runs import Config

__all__ = ["Goal", "Results"]


@dataclass(frozen=True)
class Results:
    """A sweep's runs, finished or not. The frames and series share one index, with a row for each run."""

    parameters: pd.DataFrame
    """A column for each parameter, constants included. Missing where a run has no such parameter."""
    metrics: pd.DataFrame
    """A float column for each metric, holding final values. NaN where there is none."""
    state: pd.Series
    """queued, running, completed, diverged, pruned, failed or cancelled."""
    seed: pd.Series
    metric: str
    goal: Goal
    derived: frozenset[str] = frozenset()
    """Parameters computed from others, such as steps = 100 / lr. They vary, but are not axes."""
    histories: Callable[[Sequence[str]], pd.DataFrame] | None = None
    """Reads `run`, `step` and the named metrics of every point, in order. An imported table may have none."""
    configs: Sequence[Config] = ()
    """A stored sweep's parameters in their own types."""
    mistakes: Callable[[], Mapping[str, bytes]] = dict
    """Reads the final test predictions of the runs that have them."""
    point: Literal["final", "best"] = "final"
    """Where along each run `metrics` were read."""
    other_objectives: Mapping[str, Goal] = field(default_factory=dict)
    constraints: Mapping[str, Bounds] = field(default_factory=dict)
    fresh_seeds: range = range(0)
    """Those on which a search ran its leaders again."""

    def column(self, name: str) -> pd.Series:
        """A metric, or else a parameter, as numbers. NaN where a run has none that is finite."""
        table = self.metrics if name in self.metrics else self.parameters
        values = pd.to_numeric(table.get(name, pd.Series(np.nan, self.state.index)), errors="coerce")
        return values.astype(float).where(np.isfinite)

    @property
    def scores(self) -> pd.Series:
        """The objective, signed so that higher is better. NaN where it is missing or infinite."""
        values = self.metrics.get(self.metric, pd.Series(np.nan, self.state.index))
        return values.where(np.isfinite(values)) * (1 if self.goal == "max" else -1)

    @property
    def swept(self) -> list[str]:
        varying = self.parameters.nunique(dropna=False) > 1
        return [name for name in self.parameters if varying[name] and name not in self.derived]

    @property
    def pending(self) -> int:
        return int(self.state.isin(["queued", "running"]).sum())

    def judged_by(self, metric: str | None, goal: Goal | None) -> Results:
        """The same runs under another objective."""
        if metric is None or match_name(metric, [self.metric]):
            return replace(self, goal=goal or self.goal)
        # Until a run has reported, nothing tells a metric from a typo.
        name = match_name(metric, list(self.metrics)) or (metric if self.metrics.empty else None)
        if name is None:
            raise InvalidInput("metric", unknown_name("metric", metric, self.metrics))
        if goal := goal or usual_goal(name):
            return replace(self, metric=name, goal=goal)
        raise InvalidInput("goal", f"say whether {metric!r} should be min or max")

    def with_parameters(self, names: Iterable[str]) -> Results:
        """The table with these names for parameters, which may be spelt another way or held as metrics."""
        parameters, derived = self.parameters, self.derived
        wanted = list(names)
        for name in wanted:
            if name in parameters:
                continue
            if found := match_name(name, [each for each in parameters if each not in wanted]):
                parameters = parameters.rename(columns={found: name})
                derived = frozenset(name if each == found else each for each in derived)
            elif found := match_name(name, [each for each in self.metrics if each != self.metric]):
                parameters = parameters.assign(**{name: self.metrics[found]})
        return replace(self, parameters=parameters, derived=derived)
