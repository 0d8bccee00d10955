"""Relations between the values of a table's columns, independent of the columns' names."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd

from sweeplaw.tables.numbers import is_mostly_numbers, is_text

Columns = Mapping[str, pd.Series]

_MAX_POWER_LAW_RESIDUAL = 0.03
"""As a fraction of the standard deviation of the logarithms."""


class TableStructure:
    """A level is a distinct value of a column. A group is the rows that have equal values in `keys`."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.codes = {name: pd.factorize(column)[0] for name, column in columns.items()}
        self.level_counts = {name: len(np.unique(codes)) for name, codes in self.codes.items()}
        self.row_count = len(next(iter(columns.values())))
        self._numeric = {
            name for name, column in columns.items() if column.notna().any() and is_mostly_numbers(column)
        }

    def is_numeric(self, name: str) -> bool:
        return name in self._numeric

    def is_integer(self, name: str) -> bool:
        return self.is_numeric(name) and bool((self.get_numbers(name).dropna() % 1 == 0).all())

    def is_varying(self, name: str) -> bool:
        return self.level_counts[name] > 1

    def get_numbers(self, name: str) -> pd.Series:
        """NaN where a cell is empty or holds text."""
        return self.columns[name].mask(is_text(self.columns[name])).astype(float)

    def get_groups(self, keys: Iterable[str]) -> np.ndarray:
        """Each row's group index, from 0."""
        groups = np.zeros(self.row_count, np.int64)
        for key in keys:
            groups = pd.factorize(groups * (self.row_count + 2) + self.codes[key])[0]
        return groups

    def get_group_sizes(self, keys: Iterable[str]) -> np.ndarray:
        """For each row, the number of rows in its group."""
        groups = self.get_groups(keys)
        return np.bincount(groups)[groups]

    def count_groups(self, keys: Iterable[str]) -> int:
        return int(self.get_groups(keys).max()) + 1

    def is_function_of(self, name: str, keys: Collection[str]) -> bool:
        return self.count_groups([*keys, name]) == self.count_groups(keys)

    def is_constant_within(self, name: str, keys: Collection[str]) -> bool:
        """As `is_function_of`, except that empty cells are skipped."""
        return bool(self.columns[name].groupby(self.get_groups(keys)).nunique().max() <= 1)

    def is_crossed(self, name: str, keys: Collection[str]) -> bool:
        """Whether nearly every group has every level of the column equally often, unlike a measurement."""
        group_count = self.count_groups(keys)
        level_count = self.level_counts[name]
        if min(group_count, level_count) == 1:
            return False
        cell_sizes = np.bincount(self.get_groups([*keys, name]))
        is_even = np.bincount(cell_sizes).max() >= 0.9 * len(cell_sizes)
        return bool(is_even and len(cell_sizes) >= 0.9 * group_count * level_count)

    def is_balanced(self, name: str) -> bool:
        """Whether every level has the same number of rows, and more than one."""
        sizes = self.get_group_sizes([name])
        return bool(sizes.min() == sizes.max() > 1)

    def is_monotonic(self, name: str, along: str, keys: Collection[str] = ()) -> bool:
        """Whether the column moves in one direction as `along` rises, the same in every group."""
        order = np.argsort(self.get_numbers(along).to_numpy(), kind="stable")
        differences = self.get_numbers(name).iloc[order].groupby(self.get_groups(keys)[order]).diff()
        return not ((differences > 0).any() and (differences < 0).any())


def is_power_law(values: pd.Series, inputs: pd.DataFrame) -> bool:
    """Whether `values` vary as a product of powers of the positive columns of `inputs`."""
    if not (values > 0).all() or values.nunique() < 2:
        return False
    logs = np.log(values)
    positive = inputs.loc[:, ((inputs > 0) & np.isfinite(inputs)).all()]
    design = np.column_stack([np.ones(len(logs)), np.log(positive)])
    if len(np.unique(design, axis=0)) <= np.linalg.matrix_rank(design):
        return False
    residuals = logs - design @ np.linalg.lstsq(design, logs)[0]
    return bool(residuals.std() < _MAX_POWER_LAW_RESIDUAL * logs.std())
