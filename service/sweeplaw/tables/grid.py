"""A full factorial grid among a table's columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sweeplaw.tables.structure import TableStructure

_MIN_CELL_COUNT = 6
_MIN_SINGLE_ROW_FRACTION = 0.75


@dataclass(frozen=True)
class Grid:
    """Every combination of the factors' levels occurs, and nearly all once, unlike in a random search."""

    factors: list[str]
    table: TableStructure
    """The rows that are alone in their cells. The other cells hold reruns, or variations of a baseline."""

    def explains(self, name: str) -> bool:
        """Whether the column may be set by design: balanced, or a regular function of the factors."""
        table = self.table
        complements = {factor: [key for key in self.factors if key != factor] for factor in self.factors}
        if name in self.factors or not table.is_numeric(name) or table.is_balanced(name):
            return True
        if any(table.is_function_of(name, keys) for keys in complements.values()):
            return True
        return all(
            table.is_monotonic(name, factor, keys)
            for factor, keys in complements.items()
            if table.is_numeric(factor)
        )


def find_grid(table: TableStructure, candidates: Sequence[str]) -> Grid | None:
    """The largest complete crossing of `candidates` that a greedy search from each of them finds."""
    varying = list(filter(table.is_varying, candidates))
    crossings = (_extend_crossing(table, first, varying) for first in varying)
    factors = max(crossings, key=lambda keys: (table.count_groups(keys), len(keys)), default=[])
    cell_count = table.count_groups(factors)
    is_single = table.get_group_sizes(factors) == 1
    if cell_count < _MIN_CELL_COUNT or np.sum(is_single) < _MIN_SINGLE_ROW_FRACTION * cell_count:
        return None
    return Grid(factors, TableStructure({name: table.columns[name][is_single] for name in varying}))


def _extend_crossing(table: TableStructure, first: str, candidates: Sequence[str]) -> list[str]:
    factors = [first]
    cell_count = table.level_counts[first]
    for name in candidates:
        extended_count = cell_count * table.level_counts[name]
        if extended_count <= table.row_count and table.count_groups([*factors, name]) == extended_count:
            factors.append(name)
            cell_count = extended_count
    return factors
