"""`confirm`: after any search for a winner, its leaders run again on fresh seeds."""

from sweeplaw.analysis.best import rank_configs
from sweeplaw.analysis.results import Results
from sweeplaw.core.errors import InvalidInput
from sweeplaw.planning.plan import Planner, Trial
from sweeplaw.searches.base import Proposal, Search
from sweeplaw.searches.dimensions import Dimensions
from sweeplaw.spec.objectives import Confirmation


class Confirming(Search):
    def __init__(self, planner: Planner, search: Search, confirmation: Confirmation) -> None:
        super().__init__(planner)
        self._search, self._confirmation = search, confirmation

    def start(self) -> Proposal:
        if self._runs_allowed(1) < 1:
            raise InvalidInput("confirm", f"its {self._confirmation.runs:,} runs leave none of max_runs")
        first = self._search.start()
        if not (
            planned := sum(len(each.seeds) for each in first.trials) if first.last else first.planned_runs
        ):
            raise InvalidInput(
                "confirm", "a search that ends by the clock leaves no time for it; give max_runs"
            )
        return Proposal(first.trials, planned_runs=planned + self._confirmation.runs)

    def is_due(self, queued: int, running: int, idle: int) -> bool:
        return self._search.is_due(queued, running, idle)

    def go_on(self, results: Results) -> Proposal:
        seeds = self._confirmation.fresh_seeds
        if results.seed.isin(seeds).any():
            return Proposal(last=True)
        proposal = self._search.go_on(results)
        if proposal.trials or results.pending or not proposal.last:
            return Proposal(proposal.trials)
        point_of = Dimensions(self._planner).point_of
        leaders = rank_configs(results, self._confirmation.leaders).items
        trials = [Trial(point_of(each.config), seeds) for each in leaders]
        if not trials:
            return proposal
        return Proposal(
            trials, last=True, reason=f"its {len(trials)} best ran again on {len(seeds)} fresh seeds"
        )
