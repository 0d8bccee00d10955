"""`random` and `sobol`: points that do not depend on any result."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import ClassVar

import numpy as np

from sweeplaw.analysis.results import Results
from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from sweeplaw.planning.plan import Planner, Trial
from sweeplaw.searches.base import Proposal, Search
from sweeplaw.searches.dimensions import Dimensions, Known, Point
from sweeplaw.searches.observed import Observed
from sweeplaw.spec.model import seed_values
from sweeplaw.spec.scalars import key_of

_FIRST_ROUND = 16


class SamplingSearch(Search):
    """With `max_runs` alone all points come at once, and with `max_seconds` in rounds that grow."""

    keys: ClassVar[tuple[str, ...]] = ("max_runs", "confirm")
    seeks_a_winner = True

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self._seeds = seed_values(self._spec.seeds)
        self._dimensions = Dimensions(planner)
        self._most_runs = self._runs_allowed(limits.RUNS_PER_SWEEP)

    def start(self) -> Proposal:
        if not (self._spec.max_runs or self._spec.has_a_clock):
            raise InvalidInput("max_runs", f"`search: {self._spec.search}` needs it, or max_seconds")
        self._dimensions.check()
        wanted = self._affordable(self._first_round(), 0)
        points = list(islice(self._first_points(), wanted))
        if wanted and not points:
            # The planner says why no point can be trained.
            points = [self._dimensions.joined(each.at(0.5) for each in self._dimensions.varying)]
        return replace(
            self._proposal(points, wanted, 0), planned_runs=self._spec.max_runs and self._most_runs
        )

    def _first_round(self) -> int:
        return _FIRST_ROUND if self._spec.has_a_clock else self._most_runs

    def _first_points(self) -> Iterator[Point]:
        return self._dimensions.fresh(set(), sobol=self._spec.search != "random")

    def is_due(self, queued: int, running: int, idle: int) -> bool:
        return queued == 0 and (running == 0 or idle > 0)

    def go_on(self, results: Results) -> Proposal:
        known = set(map(key_of, results.configs))
        wanted = self._affordable(max(len(known) // 2, _FIRST_ROUND), len(results.state))
        points = islice(self._dimensions.fresh(known, sobol=self._spec.search != "random"), wanted)
        return self._proposal(list(points), wanted, len(results.state))

    def _affordable(self, points: int, spent: int) -> int:
        return max(min(points, (self._most_runs - spent) // len(self._seeds)), 0)

    def _proposal(self, points: list[Point], wanted: int, spent: int) -> Proposal:
        trials = [Trial(point, self._seeds) for point in points]
        if len(points) < wanted:
            return Proposal(trials, last=True, reason="it has tried every point")
        if not self._affordable(1, spent + len(points) * len(self._seeds)):
            return Proposal(trials, last=True, reason=f"it has spent its {self._most_runs:,} runs")
        return Proposal(trials)


class LearningSearch(SamplingSearch):
    """One whose later points depend on the results so far, and come whenever a worker is idle."""

    _idle = 1

    def is_due(self, queued: int, running: int, idle: int) -> bool:
        self._idle = max(idle, 1)
        return super().is_due(queued, running, idle)

    def go_on(self, results: Results) -> Proposal:
        if not (results.pending or np.isfinite(results.scores).any() or (results.state == "diverged").any()):
            return Proposal(last=True, reason=f"no run gave a value of {results.metric}")
        known, spent = set(map(key_of, results.configs)), len(results.state)
        wanted = self._affordable(self._round(len(known)), spent)
        # A sampler that is rebuilt with the same seed would repeat its draws.
        rng = np.random.default_rng([self._spec.search_seed, spent])
        learnt = self._learnt_points(Observed.of(results), known, rng)
        points = islice(chain(learnt, self._dimensions.fresh(known, sobol=True)), wanted)
        return self._proposal(list(points), wanted, spent)

    @abstractmethod
    def _round(self, configs: int) -> int:
        """How many points to propose, once the sweep has so many."""

    @abstractmethod
    def _learnt_points(self, seen: Observed, known: Known, rng: np.random.Generator) -> Iterator[Point]:
        """New ones, each added to `known`. Where they run out, Sobol points follow."""
