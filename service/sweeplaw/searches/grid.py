"""Every combination."""

from sweeplaw.planning.plan import Trial
from sweeplaw.searches.base import Proposal, Search
from sweeplaw.spec.model import seed_values


class GridSearch(Search):
    keys = ("confirm",)

    def start(self) -> Proposal:
        seeds = seed_values(self._spec.seeds)
        points = self._planner.space.grid(len(seeds), self._planner.space.free)
        return Proposal([Trial(point, seeds) for point in points], last=True)
