"""The log scale on which a parameter is fitted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sweeplaw.analysis.estimate import Floats, Integers, Value, finite_exp

_ROUNDING = 0.006
"""Three significant digits move a value by at most 0.5%."""


def is_reversed(name: str) -> bool:
    return name == "momentum"


def term(name: str) -> str:
    return f"1 − {name}" if is_reversed(name) else name


def to_log(name: str, values: Any) -> Floats:
    """NaN where the value has no logarithm."""
    numbers = np.asarray(values, dtype=float)
    numbers = 1 - numbers if is_reversed(name) else numbers
    return np.log(np.where((numbers > 0) & np.isfinite(numbers), numbers, np.nan))


def from_log(name: str, log: float) -> float:
    return 1 - finite_exp(log) if is_reversed(name) else finite_exp(log)


def is_numeric(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) in ("integer", "floating", "mixed-integer-float")


def plain(value: Any) -> Value:
    """A table's cell as JSON holds it."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        if not np.isfinite(value):
            return None
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    return value if isinstance(value, bool | int | str) else None


def merge_roundings(name: str, values: Floats) -> Floats:
    """Replace 0.00391 by 0.003906 where both occur."""
    distinct, index = np.unique(values, return_inverse=True)
    merged = distinct.copy()
    for left in np.flatnonzero(np.abs(np.diff(to_log(name, distinct))) < _ROUNDING):
        for rough, exact in ((left, left + 1), (left + 1, left)):
            if any(float(f"{distinct[exact]:.{digits}g}") == distinct[rough] for digits in range(3, 16)):
                merged[rough] = merged[exact]
    return merged[index]


def barely_varies(values: Any) -> bool:
    """By less than a twentieth, which cannot show a power of it."""
    numbers = np.asarray(values, dtype=float)
    numbers = numbers[np.isfinite(numbers)]
    return bool(len(numbers) and numbers.min() > 0 and numbers.max() < 1.05 * numbers.min())


def group_numbers(table: pd.DataFrame, names: Sequence[str]) -> Integers:
    if not names:
        return np.zeros(len(table), dtype=np.intp)
    return np.asarray(table.groupby(list(names), dropna=False).ngroup(), dtype=np.intp)


def as_loss(metric: pd.Series, goal: str) -> pd.Series:
    """Lower is better, and where the metric is a share or a percentage, 0 is perfect."""
    if goal == "min":
        return metric
    return (1 if metric.max() <= 1 else 100 if metric.max() <= 100 else 0) - metric
