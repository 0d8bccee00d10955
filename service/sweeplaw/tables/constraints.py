"""Optuna's constraints, which a trial satisfies where each value is at most 0."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sweeplaw.analysis.results import Results
from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from sweeplaw.spec.objectives import Bounds
from sweeplaw.tables.sheet import check_size

Attribute = tuple[int, str, Any]
"""A trial's index in the results, and the key and value of one of its system attributes."""


def add_constraints(results: Results, attributes: Iterable[Attribute]) -> Results:
    """Each constraint becomes a metric with a maximum of 0. As in Optuna, an unset one is satisfied."""
    by_name: dict[str, dict[int, float]] = {}
    for trial, name, value in _parse_constraints(attributes):
        by_name.setdefault(f"constraint_{name}", {})[trial] = value
    if not by_name:
        return results
    check_size(len(results.state), len(by_name))
    table = pd.DataFrame(by_name, results.state.index).fillna(0).replace(-np.inf, 0)
    if len(by_name) > limits.OBJECTIVES:
        table = table.max(axis="columns").to_frame("constraint_max")
    table = table.rename(columns=lambda name: make_unique_name(name, results.metrics, "system_attrs_"))
    # A metric cannot be infinite, and a missing one violates its constraint.
    table = table.where(np.isfinite(table) & results.state.isin(["completed", "pruned"]).to_numpy()[:, None])
    return replace(
        results, metrics=results.metrics.join(table), constraints=dict.fromkeys(table, Bounds(max=0))
    )


def make_unique_name(name: str, taken: Collection[str], prefix: str) -> str:
    while name in taken:
        name = prefix + name
    return name


def _parse_constraints(attributes: Iterable[Attribute]) -> Iterator[tuple[int, str, float]]:
    """`constraints_func` stores a list as `constraints`, and `set_constraint` a `constraints:NAME`."""
    for trial, key, value in attributes:
        if value is None:
            continue
        try:
            named = enumerate(value) if key == "constraints" else [(key.partition(":")[2], value)]
            yield from ((trial, str(name), float(number)) for name, number in named)
        except TypeError, ValueError:
            raise InvalidInput("csv", f"Optuna's {key!r:.80} must hold numbers, not {value!r:.80}") from None
