"""The columns that hold a model's size and its amount of training data."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from sweeplaw.core.errors import InvalidInput
from sweeplaw.fits.optimum.definition import TUNED
from sweeplaw.fits.scaling.cells import DATA, SIZES
from sweeplaw.tables import vocabulary as known
from sweeplaw.tables.numbers import is_text
from sweeplaw.tables.roles import Assignment
from sweeplaw.tables.structure import Columns

_MAX_CHECKPOINTS_PER_RUN = 50
"""More rows than this are a training curve, whose early points follow no scaling law."""
_MIN_BUDGET = 100_000
_MAX_BUDGET_RATIO = 1.02
"""Between two roundings of one budget."""
_MIN_BUDGET_GAP = 1.1
"""The ratio between two different budgets."""


def merge_rounded_budgets(columns: Columns) -> dict[str, pd.Series]:
    """The columns of large counts in which one budget has several values, with one value for each.

    A run stops after a whole number of batches, so its count of tokens depends slightly on its batch size.
    """
    merged = {}
    for name, column in columns.items():
        levels = column.dropna().drop_duplicates()
        if len(levels) < 2 or is_text(levels).any():
            continue
        values = np.sort(levels.to_numpy(float))
        if values[0] < _MIN_BUDGET or not np.isfinite(values[-1]) or (values % 1).any():
            continue
        clusters = np.split(values, np.flatnonzero(values[1:] > _MIN_BUDGET_GAP * values[:-1]) + 1)
        if (
            len(clusters) == len(values)
            or max(cluster[-1] / cluster[0] for cluster in clusters) > _MAX_BUDGET_RATIO
        ):
            continue
        if len(clusters) > 1 or known.short_name(name).lower() in DATA:
            budgets = {
                value: float(f"{np.median(cluster):.3g}")
                for cluster in clusters
                if len(cluster) > 1
                for value in cluster
            }
            merged[name] = pd.Series(
                [budgets.get(value, value) for value in column], column.index, dtype=object, name=name
            )
    return merged


def assign_scales(assignment: Assignment, *, may_add_parameters: bool) -> None:
    """Makes the size and the data of a scaling study parameters, under names that `scaling-law` finds."""
    roles = assignment.roles
    sizes = _find_scale_columns(assignment, SIZES)
    data = _find_scale_columns(assignment, DATA)
    if not may_add_parameters:
        sizes = [name for name in sizes if roles.of[name] == "parameter"]
        data = [name for name in data if roles.of[name] == "parameter"]
    if sizes and data and _holds_checkpoints(assignment, sizes[0], data[0]):
        [step] = roles.columns("step")
        roles.warnings.append(
            f"Each checkpoint is taken as a result at its {data[0]}. If the learning rate decays, early "
            f"checkpoints overstate the loss: set `step` to {step!r} to use only each run's last."
        )
        assignment.assign([step], "metric")
        assignment.assign(data[:1], "parameter")
        roles.run_id = None
    if (
        sizes
        and any(roles.of[name] == "parameter" for name in data)
        and not _is_usual(assignment, sizes[0], SIZES)
    ):
        assignment.assign([name for name in sizes if name not in assignment.declared][:1], "parameter")
    _rename_scale(assignment, sizes, SIZES)
    _rename_scale(assignment, data, DATA)


def _is_usual(assignment: Assignment, name: str, usual_names: Collection[str]) -> bool:
    return assignment.roles.renamed.get(name, assignment.header.short_names[name]).lower() in usual_names


def _find_scale_columns(assignment: Assignment, usual_names: Sequence[str]) -> list[str]:
    """The varying columns with one of `usual_names`, or if there is none, those that count the same thing."""
    table = assignment.table
    numeric = list(filter(table.is_numeric, assignment.roles.columns("parameter", "metric")))
    names = [name for name in numeric if _is_usual(assignment, name, usual_names)] or [
        name
        for name in numeric
        if name not in assignment.header.marked and known.get_counted_scale(name) == usual_names[0]
    ]
    return list(filter(table.is_varying, names))


def _rename_scale(assignment: Assignment, columns: Sequence[str], usual_names: Sequence[str]) -> None:
    roles = assignment.roles
    parameters = [name for name in columns if roles.of[name] == "parameter"]
    if not parameters or parameters[0] in roles.renamed or _is_usual(assignment, parameters[0], usual_names):
        return
    name = usual_names[0]
    candidates = [column for column in columns if column in parameters or column not in assignment.declared]
    if len(candidates) > 1:
        raise InvalidInput(
            "parameters",
            f"say which column to use as {name!r} ({', '.join(candidates):.400}), "
            f"as in {name}:{candidates[0]:.80}, or `ignore` the others",
        )
    if name not in assignment.header.short_names.values():
        roles.renamed[parameters[0]] = name


def _holds_checkpoints(assignment: Assignment, size: str, data: str) -> bool:
    """Whether each size has one run and all end at one budget, so that only checkpoints vary `data`."""
    table = assignment.table
    roles = assignment.roles
    steps = roles.columns("step")
    if (
        not steps
        or steps[0] in assignment.declared
        or (data in assignment.declared and roles.of[data] != "parameter")
    ):
        return False
    parameters = [name for name in roles.columns("parameter") if name != data]
    run_keys = [roles.run_id] if roles.run_id else [size, *parameters, *roles.columns("seed")]
    numeric = list(filter(table.is_numeric, parameters))
    categories = [name for name in parameters if name not in numeric]
    if (
        not table.is_constant_within(size, run_keys)
        or table.count_groups([*run_keys, data]) < table.row_count
        or table.get_group_sizes(run_keys).max() > _MAX_CHECKPOINTS_PER_RUN
        or not all(table.is_constant_within(name, [size, *categories]) for name in numeric)
    ):
        return False
    # A learning rate that changes along a run is a schedule, and one that is unrelated to size is a search.
    tuned = [name for name in table.columns if assignment.header.short_names[name] in TUNED]
    if not all(
        table.is_constant_within(name, run_keys) and table.is_monotonic(name, size, categories)
        for name in tuned
    ):
        return False
    budgets = table.get_numbers(data).groupby(table.get_groups(run_keys)).max()
    return bool((budgets * _MIN_BUDGET_GAP > budgets.max()).mean() > 0.5)


def find_dependent_settings(parameters: pd.DataFrame) -> list[str]:
    """The tunable parameters that have one value for each model size, and so no optimum to fit."""
    size = next((name for name in parameters if name.lower() in SIZES), None)
    if size is None or parameters[size].nunique() > len(parameters) / 2:
        return []
    return [
        name for name in TUNED if name in parameters and parameters.groupby(size)[name].nunique().max() == 1
    ]
