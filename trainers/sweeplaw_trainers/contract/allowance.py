"""What a pack may use, and which of its runs are stopped early."""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from sweeplaw_trainers.contract.runs import Point

_LEAST_RIVALS = 4
_MEDIAN_RUNGS_APART = 0.1
_MOST_REMEMBERED = 1000


@dataclass
class Stopping:
    """Runs are compared at equal shares of their budgets, so that no batch size is favoured."""

    rule: Literal["halving", "median"]
    metric: str
    goal: Literal["min", "max"]
    grace: float
    """The share of its budget at which a run is first judged."""
    factor: float
    """Halving keeps one run in this many, at shares that are this many times apart."""
    budgets: Mapping[str, int] = field(default_factory=dict)
    """The planned steps of the runs that may be stopped."""
    costs: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    """At each rung, those of the runs that reached it. Lower is better."""
    reached: dict[str, int] = field(default_factory=dict)
    """How many rungs each run has been judged at."""
    has_whole_steps: bool = True

    def __post_init__(self) -> None:
        self._rungs = [self.grace]
        while (share := self._after(self._rungs[-1])) < 1 - 1e-9:
            self._rungs.append(share)

    def _after(self, share: float) -> float:
        return share * self.factor if self.rule == "halving" else share + _MEDIAN_RUNGS_APART

    def note(self, point: Point, budget: int) -> tuple[int, float] | None:
        """The rung and the cost, if the point is the run's first on that rung."""
        if self.metric not in point.metrics or point.step >= budget:
            return None
        # An evaluation falls on a whole step, which may be just short of the rung.
        self.has_whole_steps &= point.step == int(point.step)
        tolerance = 1 - 1e-6 if self.has_whole_steps else 1e-6
        rung = bisect.bisect_left(self._rungs, (point.step + tolerance) / budget)
        if rung <= self.reached.get(point.run_id, 0):
            return None
        self.reached[point.run_id], value = rung, point.metrics[self.metric]
        cost = (value if self.goal == "min" else -value) if math.isfinite(value) else math.inf
        self.costs[rung] = [*self.costs[rung][1 - _MOST_REMEMBERED :], cost]
        return rung, cost

    def losers(self, points: Iterable[Point]) -> set[str]:
        """The runs to stop. Points that come together are compared with each other too."""
        noted = {
            each.run_id: self.note(each, self.budgets[each.run_id])
            for each in points
            if each.run_id in self.budgets
        }
        return {run_id for run_id, place in noted.items() if place and self._is_behind(*place)}

    def _is_behind(self, rung: int, cost: float) -> bool:
        rivals = self.costs[rung]
        kept = math.ceil(len(rivals) / (self.factor if self.rule == "halving" else 2))
        return len(rivals) >= _LEAST_RIVALS and sum(each < cost for each in rivals) >= kept


@dataclass(frozen=True)
class Allowance:
    """What a pack may use."""

    memory: int = 2**31
    checkpoint_seconds: float = 30.0
    """The most training that a crash should cost."""
    stopping: Stopping | None = None
    objective: str = "result"
    """The metric that a bare number stands for, where a loop returns one."""
    pack_seconds: float = 0.0
    """For at least this long, a pack of loops or programs goes on to its next run."""


@dataclass(frozen=True)
class Placement:
    """What each of a pack's runs has on one of its nodes."""

    cores: int = 1
    gpus: tuple[str, ...] = ()
    """As CUDA_VISIBLE_DEVICES names them."""
    lanes: int = 1
    """How many runs share those at once."""
    rank: int = 0
    nodes: int = 1
    first_node: tuple[str, int] | None = None
    """The address and the port at which several nodes meet."""
