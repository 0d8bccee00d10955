"""A file as results. A row becomes a run or a point of one, and `warnings` names every other line."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sweeplaw.analysis.axes import is_numeric
from sweeplaw.analysis.results import Results
from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from sweeplaw.fits import usual_fit
from sweeplaw.fits.base import Outline
from sweeplaw.spec.options import ImportOptions
from sweeplaw.tables import vocabulary as known
from sweeplaw.tables.cleaning import clean_columns
from sweeplaw.tables.constraints import Attribute, add_constraints
from sweeplaw.tables.formats import read_table
from sweeplaw.tables.header import Header
from sweeplaw.tables.inference import assign_roles
from sweeplaw.tables.numbers import is_given, is_mostly_numbers, is_text, require_numbers
from sweeplaw.tables.roles import Roles
from sweeplaw.tables.scales import find_dependent_settings, merge_rounded_budgets
from sweeplaw.tables.structure import Columns, is_power_law
from sweeplaw.tables.studies import SQLITE, Study, read_study
from sweeplaw_trainers.contract.metrics import Goal, odd_goal, usual_goal
from sweeplaw_trainers.contract.names import unknown_name, usual_name
from sweeplaw_trainers.contract.runs import Scalar

_MOST_NAMED = 12


@dataclass(frozen=True)
class Imported:
    results: Results
    roles: Roles
    reading: str
    """What was taken for what."""
    warnings: list[str]
    space: Mapping[str, Any] = field(default_factory=dict)
    """Where a sampler drew the runs, the ranges that it drew them from."""

    @property
    def fit(self) -> dict[str, Any] | None:
        # Only the ranking honours constraints.
        if self.space or self.results.constraints:
            return None
        table = self.results.parameters[self.results.swept]
        numeric = [name for name in table if is_numeric(table[name])]
        levels = table[numeric].nunique().drop(find_dependent_settings(table[numeric]))
        return usual_fit(Outline(self.results.metric, levels.to_dict()))


def read_results(body: bytes, options: ImportOptions) -> Imported:
    if body.startswith(SQLITE):
        if options.given_roles:
            raise InvalidInput("roles", "an Optuna study says itself what its columns are")
        return _of_a_study(read_study(body, options))
    columns, skipped = clean_columns(read_table(body, options.sheet))
    header = Header(columns)
    budgets = merge_rounded_budgets(columns)
    roles = assign_roles(columns | budgets, header, options)
    budgets = {name: column for name, column in budgets.items() if roles.of[name] == "parameter"}
    columns |= budgets
    [objective] = roles.columns("objective")
    metric = options.objective or _metric_name(header, objective)
    goal = _goal(objective, metric, options)
    named = _parameter_names(columns, header, roles)
    if not all(name.isprintable() and len(name) <= limits.TEXT_CHARS for name in (*named, objective)):
        raise InvalidInput("csv", f"a column's name must be at most {limits.TEXT_CHARS} printable characters")
    values, excuses = _objective_values(columns[objective])
    others = {
        name: each
        for name, each in _other_metrics(columns, header, roles).items()
        if name not in (metric, *named)
    }
    rows = Results(
        pd.DataFrame({name: _parameter(columns[column]) for name, column in named.items()}),
        pd.DataFrame({metric: values} | others),
        _stated(columns, roles).mask(excuses.notna(), excuses),
        _seeds(columns, roles),
        metric,
        goal,
    )
    given = is_given(columns[objective]) & excuses.isna()
    if steps := roles.columns("step"):
        run_ids = columns[roles.run_id] if roles.run_id else None
        rows, given = _as_histories(rows, given, require_numbers(columns[steps[0]]), run_ids)
    finite = np.isfinite(rows.metrics)
    state = rows.state.mask(
        (rows.state == "completed") & ~finite[metric], np.where(given, "diverged", "failed")
    )
    results = replace(
        rows, metrics=rows.metrics.where(finite), state=state, derived=_derived(rows.parameters)
    )
    results = add_constraints(results, _parse_constraint_columns(columns))
    repeated = pd.DataFrame(columns).duplicated()
    warnings = [
        *filter(None, [odd_goal(objective, goal)]),
        *roles.warnings,
        *(f"Values of {name} within 2% of each other are taken as one." for name in budgets),
        *_warnings(results, skipped, repeated),
    ]
    return Imported(results, roles, _reading(results, columns, roles, named), warnings)


def column_names(body: bytes, options: ImportOptions) -> list[str]:
    """Of a table, whether or not their roles can be told."""
    return [] if body.startswith(SQLITE) else list(clean_columns(read_table(body, options.sheet))[0])


def _of_a_study(study: Study) -> Imported:
    results = study.results
    roles = Roles(dict.fromkeys(results.metrics, "metric"))
    roles.of |= dict.fromkeys(results.parameters, "parameter")
    roles.of |= dict.fromkeys([results.metric, *results.other_objectives], "objective")
    if not all(name.isprintable() and 0 < len(name) <= limits.TEXT_CHARS for name in roles.of):
        raise InvalidInput("csv", f"a name must be at most {limits.TEXT_CHARS} printable characters")
    reading = f"{results.goal.capitalize()}imising {results.metric}, in Optuna's study {study.name!r:.80}."
    reading += f" Parameters: {_some(list(study.space), _MOST_NAMED)}.{_describe_constraints(results)}"
    return Imported(results, roles, reading, study.warnings, study.space)


def _parse_constraint_columns(columns: Columns) -> Iterator[Attribute]:
    """The constraints in the CSV of Optuna's `trials_dataframe`, where a list is written as text."""
    for name, column in columns.items():
        key = name.removeprefix("system_attrs_")
        if key != name and key.partition(":")[0] == "constraints":
            for line, cell in column.dropna().items():
                is_list = isinstance(cell, str) and key == "constraints"
                yield line, key, list(filter(None, cell.strip("[]()").split(","))) if is_list else cell


def _describe_constraints(results: Results) -> str:
    if not results.constraints:
        return ""
    return f" Constraints, each at most 0: {', '.join(results.constraints)}."


def _goal(column: str, metric: str, options: ImportOptions) -> Goal:
    # scikit-learn's scores are all better when higher.
    if goal := options.goal or (
        "max" if column.startswith("mean_test_") else usual_goal(known.unmarked(column))
    ):
        return goal
    raise InvalidInput("goal", f"say whether {metric!r:.80} should be min or max")


def _metric_name(header: Header, column: str) -> str:
    return usual_name(header.unmarked_names[column])


def _parameter_names(columns: Columns, header: Header, roles: Roles) -> dict[str, str]:
    """Each parameter's column. Where a table has too many, constants are left out."""
    chosen = roles.columns("parameter")
    if len(chosen) > limits.PARAMETERS:
        for name in chosen:
            if columns[name].nunique(dropna=False) == 1 and header.short_names[name] not in known.PARAMETERS:
                roles.of[name] = "ignored"
        chosen = roles.columns("parameter")
    if not 0 < len(chosen) <= limits.PARAMETERS:
        listed = ", ".join(list(columns)[:30])
        raise InvalidInput("parameters", f"name 1 to {limits.PARAMETERS} of the columns {listed:.600}")
    short = [roles.renamed.get(column) or header.short_names[column] for column in chosen]
    return {
        name if short.count(name) == 1 or column in roles.renamed else header.unmarked_names[column]: column
        for name, column in zip(short, chosen, strict=True)
    }


def _objective_values(column: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The numbers, and the state of each run that has a word such as `OOM` in its number's place."""
    excuses = column.where(is_text(column)).map(known.state_of, na_action="ignore")
    excuses = excuses.mask(excuses == "completed")
    return require_numbers(column.mask(excuses.notna(), np.nan)), excuses


def _parameter(column: pd.Series) -> pd.Series:
    # Beside numbers, a word such as `auto` or `sqrt` is a value, and text with a digit a slip.
    has_words = all(text.isalpha() for text in column[is_text(column)]) and is_text(column).sum() > 1
    if is_mostly_numbers(column) and not has_words:
        numbers = require_numbers(column)
        if np.isinf(numbers).any():
            raise InvalidInput("csv", f"line {np.isinf(numbers).idxmax()}: {column.name!r:.80} is infinite")
        return numbers
    # `Adam` and `adam` are one value, in the spelling that comes first.
    spellings: dict[str, Scalar] = {"true": True, "false": False}

    def tidy(value: float | str | None) -> Scalar | None:
        if not isinstance(value, str):
            return value if value is not None and math.isfinite(value) else None
        # Our export puts a quote before text that a spreadsheet would run.
        text = value[1:] if value.startswith(("'=", "'+", "'-", "'@")) else value
        return spellings.setdefault(text.casefold(), text)

    return pd.Series(map(tidy, column), column.index, dtype=object)


def _other_metrics(columns: Columns, header: Header, roles: Roles) -> dict[str, pd.Series]:
    """A fit may use any of them as its metric, or as an input."""
    usable = roles.columns("metric")
    short = [_metric_name(header, name) for name in usable]
    return {
        (brief if short.count(brief) == 1 else name): columns[name].mask(is_text(columns[name])).astype(float)
        for brief, name in zip(short, usable, strict=True)
    }


def _stated(columns: Columns, roles: Roles) -> pd.Series:
    if not (names := roles.columns("state")):
        return pd.Series("completed", next(iter(columns.values())).index)
    words = columns[names[0]].fillna("completed").astype(str)
    stated = words.map({word: known.state_of(word) for word in words.unique()})
    if stated.isna().any():
        line = stated.isna().idxmax()
        raise InvalidInput("csv", f"line {line}: {unknown_name('state', words[line], known.STATES)}")
    return stated


def _seeds(columns: Columns, roles: Roles) -> pd.Series:
    index = next(iter(columns.values())).index
    table = pd.DataFrame({name: columns[name] for name in roles.columns("seed")} or {"seed": 0.0}, index)
    first = table.iloc[:, 0]
    if table.shape[1] == 1 and all(
        isinstance(it, float) and it.is_integer() and abs(it) < 2**53 for it in first
    ):
        return first.astype("int64")
    return table.astype(str).groupby(list(table), dropna=False).ngroup()


def _as_histories(
    rows: Results, given: pd.Series, steps: pd.Series, run_ids: pd.Series | None
) -> tuple[Results, pd.Series]:
    """A run for each group of rows, under its last one's line, and whether it gives the objective."""
    keys = rows.parameters.assign(**{" seed": rows.seed}) if run_ids is None else run_ids.to_frame()
    keys = keys.astype(str)
    order = steps.sort_values(kind="stable", na_position="first").index
    groups = keys.groupby(list(keys), dropna=False, sort=False).ngroup()[order]
    last = pd.Series(order, order).groupby(groups).last()
    runs = groups.map(last).rename("run")
    # The last value that is given counts even if it is NaN.
    final = rows.metrics.loc[order].groupby(runs).last()
    final[rows.metric] = rows.metrics[rows.metric][order][given[order]].groupby(runs).last(skipna=False)
    # Fractional epochs keep their order in thousandths.
    whole = (steps * (1 if (steps.dropna() % 1 == 0).all() else 1000)).round().clip(0, 2**53).rename("step")
    points = rows.metrics.loc[order].groupby([runs, whole[order]]).last().reset_index(names=[" run", " step"])
    results = replace(
        rows,
        parameters=rows.parameters.loc[order].groupby(runs).last(),
        metrics=final,
        state=rows.state[final.index],
        seed=rows.seed[final.index],
        histories=partial(_histories, points),
    )
    return results, given[order].groupby(runs).any()


def _histories(points: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    own = {name: points.get(name, np.nan) for name in metrics if name not in ("run", "step")}
    return pd.DataFrame({"run": points[" run"], "step": points[" step"].astype("int64"), **own})


def _derived(parameters: pd.DataFrame) -> frozenset[str]:
    """A duration that is a power law of other parameters, as steps = 100 / lr, is a budget, not an axis."""
    numbers = parameters.select_dtypes("number")
    durations = [name for name in known.DURATIONS if name in numbers]
    return frozenset(
        name for name in durations if is_power_law(numbers[name], numbers.drop(columns=durations))
    )


def _reading(results: Results, columns: Columns, roles: Roles, named: Mapping[str, str]) -> str:
    def varying(names: Iterable[str]) -> list[str]:
        return [name for name in names if columns[name].nunique(dropna=False) > 1]

    parameters = [
        column if name == column else f"{column} (as {name})"
        for name, column in named.items()
        if varying([column])
    ]
    parts = {
        "Parameters": parameters or ["none varies"],
        "Seeds": roles.columns("seed") or ["none"],
        "Steps": roles.columns("step") or ["none"],
        "Other metrics": varying(roles.columns("metric")),
        "Ignored": varying(roles.columns("ignored")),
    }
    listed = (f"{title}: {_some(names, _MOST_NAMED)}." for title, names in parts.items() if names)
    objective = f"{results.goal.capitalize()}imising {roles.columns('objective')[0]}."
    return " ".join([objective, *listed]) + _describe_constraints(results)


def _warnings(results: Results, skipped: list[int], repeated: pd.Series) -> Iterator[str]:
    incomplete: Mapping[str, pd.Series] = results.parameters.isna()
    lines, metric = results.state.index, results.metric
    twins = results.parameters.assign(**{" seed": results.seed}).duplicated() & ~repeated[lines]
    ends = results.histories([]).groupby("run")["step"].max() if results.histories else pd.Series(0, lines)
    for what, found in {
        "Not data, so skipped": skipped,
        "The same as an earlier row, and kept": repeated.index[repeated],
        "The same settings as an earlier run, so taken for another seed": lines[twins],
        f"No {metric}, so not a result": lines[results.metrics[metric].isna() & (results.state == "failed")],
        "Failed, so its value is not used": lines[
            results.metrics[metric].notna() & (results.state == "failed")
        ],
        "Unfinished, so not a result": lines[results.state == "cancelled"],
        "Ends at an earlier step than others, and is read there": ends.index[ends < ends.max()],
        **{f"No {name}": missing.index[missing] for name, missing in incomplete.items() if not missing.all()},
    }.items():
        if len(found):
            yield f"{what}: line{'s' * (len(found) > 1)} {_some(list(map(str, found)), 5)}."


def _some(items: Sequence[str], most: int) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")
