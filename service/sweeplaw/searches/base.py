"""The contract of a search.

A search proposes points, and the planner makes runs of them. It keeps no state that it cannot rebuild from
the stored results, since another instance may be asked for the next round. It proposes no run twice, keeps
within `max_runs` if it takes that, and ends with a Proposal that is `last`.

    class Corners(Search):
        def start(self):
            space = self._planner.space
            ends = [{name: space.values(name)[end] for name in space.free} for end in (0, -1)]
            return Proposal([Trial(point, [0]) for point in ends], last=True)
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from sweeplaw.analysis.results import Results
from sweeplaw.planning.plan import Planner, Trial


@dataclass(frozen=True)
class Proposal:
    trials: list[Trial] = field(default_factory=list)
    last: bool = False
    """Whether the search is over once these have run."""
    reason: str | None = None
    """Why it is over, where that is news."""
    planned_runs: int | None = None
    """In a first round that is not the last: the most runs that the whole search makes, if it knows."""


class Search(ABC):
    keys: ClassVar[tuple[str, ...]] = ()
    """Those of a spec's keys that it takes, and that some searches do not."""
    seeks_a_winner: ClassVar[bool] = False
    """Whether its answer is the best config, unless the spec names a fit."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._spec = planner.spec

    def _runs_allowed(self, usual: int) -> int:
        """What is left of `max_runs` beside the runs that confirm the leaders."""
        spec = self._spec
        return spec.max_runs - (spec.confirm.runs if spec.confirm else 0) if spec.max_runs else usual

    @abstractmethod
    def start(self) -> Proposal:
        """The first trials. Raises InvalidInput where the spec does not suit the search."""

    def is_due(self, queued: int, running: int, idle: int) -> bool:
        """Whether to call `go_on` now, given the sweep's unfinished runs and the idle workers."""
        return queued + running == 0

    def go_on(self, results: Results) -> Proposal:
        return Proposal(last=True)
