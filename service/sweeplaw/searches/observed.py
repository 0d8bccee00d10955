"""What a sweep's runs have shown of each config, for the searches that learn from that."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sweeplaw.analysis.estimate import Floats
from sweeplaw.analysis.objectives import as_costs, config_numbers, excesses, mean_values, undominated
from sweeplaw.analysis.results import Results
from sweeplaw_trainers.contract.runs import Config

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Observed:
    """A row for each config, with its means over seeds. A config with a cancelled run is left out."""

    configs: list[Config]
    costs: Floats
    """[config, objective], where lower is better."""
    excesses: Floats
    """[config, constraint]: at most 0 where it is kept."""
    pending: Mask
    pruned: Mask
    lost: Mask
    """One of its seeds diverged, failed or reported no result."""

    @classmethod
    def of(cls, results: Results) -> Observed:
        numbers = config_numbers(results)
        means = mean_values(results, numbers)
        states = pd.crosstab(numbers, results.state.to_numpy()) > 0

        def has(*names: str) -> Mask:
            return states.reindex(columns=names, fill_value=False).any(axis="columns").to_numpy()

        costs, kept = as_costs(results, means), ~has("cancelled")
        is_broken = has("diverged", "failed")
        pending = has("queued", "running") & ~is_broken
        lost = is_broken | (~pending & np.isnan(costs).any(axis=1))
        firsts = np.unique(numbers, return_index=True)[1]
        return cls(
            [results.configs[row] for row in firsts[kept].tolist()],
            costs[kept],
            excesses(results, means).to_numpy()[kept],
            pending[kept],
            (has("pruned") & ~pending & ~lost)[kept],
            lost[kept],
        )

    def only(self, rows: NDArray[np.intp]) -> Observed:
        arrays = {each.name: getattr(self, each.name)[rows] for each in fields(self)[1:]}
        return Observed([self.configs[row] for row in rows.tolist()], **arrays)

    @property
    def scored(self) -> Mask:
        return ~self.pending & ~self.lost

    @property
    def is_allowed(self) -> Mask:
        return (self.excesses <= 0).all(axis=1)

    @cached_property
    def places(self) -> Floats:
        """From 0 for the best. After those that keep the constraints come those that break them least, then
        the pruned, and then the lost. Several objectives are ranked front by front.
        """
        broken = pd.DataFrame(self.excesses).clip(lower=0).rank(na_option="bottom").sum(axis="columns")
        merit = self.costs[:, 0] if self.costs.shape[1] == 1 else self._fronts()
        order = np.lexsort((merit, np.where(self.is_allowed, 0, broken), self.pruned, ~self.scored))
        return np.argsort(order).astype(float)

    def thinned(self, most: int) -> NDArray[np.intp]:
        """About so many rows, so that a round's cost stays bounded: the best, the pending, and a spread."""
        rows = np.arange(len(self.configs))
        if len(rows) <= most:
            return rows
        is_spread = rows % -(-2 * len(rows) // most) == 0
        return rows[(self.places < most // 2) | is_spread | (self.pending & (rows >= len(rows) - most // 4))]

    def _fronts(self) -> Floats:
        fronts, number = np.full(len(self.costs), np.inf), 0
        left = np.flatnonzero(self.scored & self.is_allowed)
        while len(left):
            is_first = undominated(self.costs[left])
            fronts[left[is_first]], left, number = number, left[~is_first], number + 1
        return fronts
