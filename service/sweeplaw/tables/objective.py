"""Which column is the result."""

from collections.abc import Collection, Sequence

import pandas as pd

from sweeplaw.core.errors import InvalidInput
from sweeplaw.tables import vocabulary as known
from sweeplaw.tables.numbers import is_text
from sweeplaw.tables.roles import Assignment
from sweeplaw.tables.structure import TableStructure, is_power_law
from sweeplaw_trainers.contract.metrics import counts_steps, judges_quality, usual_goal
from sweeplaw_trainers.contract.names import match_name, unknown_name, words

_VALIDATION = {"val", "valid", "validation", "eval", "dev", "cv"}
_TRAINING = {"train", "training"}
_TARGET = {"to", "until", "till", "needed", "required"}


def find_column(field: str, name: str, columns: Collection[str]) -> str:
    if found := match_name(name, columns):
        return found
    for shorten in (known.unmarked, known.short_name):
        shorts = [shorten(column) for column in columns]
        if (found := match_name(name, shorts)) and shorts.count(found) == 1:
            return list(columns)[shorts.index(found)]
    raise InvalidInput(field, unknown_name("column", name, columns))


def choose_objective(assignment: Assignment) -> str:
    """Of the columns that have no other role, the one that stands out."""
    table = assignment.table
    numeric = [
        name
        for name in assignment.unassigned
        if (table.is_numeric(name) or _holds_numbers_and_states(table.columns[name]))
        and assignment.header.short_names[name] not in (*known.STEPS, *known.RUN_IDS)
    ]
    candidates = _find_candidates(assignment, numeric)
    if len(candidates) == 1:
        return candidates[0]
    options = ", ".join((candidates or numeric)[:20]) or "none holds numbers"
    raise InvalidInput("objective", f"say which column is the result ({options:.600})")


def _holds_numbers_and_states(column: pd.Series) -> bool:
    """Whether its text, such as `OOM`, only says why there is no number."""
    texts = column[is_text(column)]
    return len(texts) < column.notna().sum() and all(map(known.state_of, texts.unique()))


def _find_candidates(assignment: Assignment, numeric: Sequence[str]) -> list[str]:
    exported = list(filter(known.is_exported_objective, numeric))
    if exported and assignment.header.marked:
        return exported
    table = assignment.table
    plausible = [name for name in numeric if not _is_count_or_setting(table, name)]
    named = [name for name in plausible if judges_quality(name) and "target" not in words(name)[:1]]
    step_counts = list(filter(counts_steps, named))
    steps_to_target = [name for name in step_counts if _TARGET.intersection(words(name))]
    if steps_to_target:
        return [*exported, *steps_to_target]
    measured_counts = [name for name in step_counts if not _is_budget(assignment, name)]
    metrics = _find_quality_metrics(table, [name for name in named if name not in step_counts], plausible)
    return list(dict.fromkeys([*exported, *measured_counts, *metrics])) or [
        name
        for name in plausible
        if (table.is_varying(name) if name in step_counts else not known.suggests_a_parameter(name))
    ]


def _find_quality_metrics(table: TableStructure, named: Sequence[str], numeric: Sequence[str]) -> list[str]:
    """The most preferred of the `named` metrics, and the unknown ones that may be preferable."""
    validation = [name for name in named if _VALIDATION.intersection(words(name))]
    if validation:
        return [name for name in validation if usual_goal(name) == "max"] or validation
    preferred = [name for name in named if _TRAINING.isdisjoint(words(name))] or list(named)
    unknown = [
        name
        for name in numeric
        if {*_VALIDATION, "test"}.intersection(words(name))
        and not (usual_goal(name) or known.suggests_a_parameter(name) or table.is_integer(name))
        and table.level_counts[name] > table.row_count / 2
    ]
    return [*preferred, *unknown]


def _is_count_or_setting(table: TableStructure, name: str) -> bool:
    """Such as the integers in `loss_tokens`, or the few values in `aux_loss_w`."""
    has_few_levels = table.columns[name].nunique() <= table.columns[name].count() / 4
    return known.has_metric_as_modifier(name) and (table.is_integer(name) or has_few_levels)


def _is_budget(assignment: Assignment, name: str) -> bool:
    """Whether the parameters fix a count of steps, which therefore was not measured."""
    table = assignment.table
    parameters = list(filter(table.is_numeric, assignment.roles.columns("parameter")))
    repeating = [
        key
        for key in (*parameters, *assignment.unassigned)
        if table.level_counts[key] <= table.row_count / 2 and not judges_quality(key)
    ]
    if not table.is_varying(name) or any(table.is_function_of(name, [key]) for key in repeating):
        return True
    values = table.get_numbers(name)
    return is_power_law(
        values, pd.DataFrame({key: table.get_numbers(key) for key in parameters}, values.index)
    )
