"""An Optuna study, from its SQLite database."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sweeplaw.analysis.results import Results
from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from sweeplaw.spec.options import ImportOptions
from sweeplaw.spec.scalars import is_number
from sweeplaw.tables.constraints import Attribute, add_constraints, make_unique_name
from sweeplaw.tables.sheet import check_size
from sweeplaw_trainers.contract.metrics import Goal, usual_goal
from sweeplaw_trainers.contract.names import unknown_name

SQLITE = b"SQLite format 3\0"
_STATES = {"COMPLETE": "completed", "PRUNED": "pruned", "FAIL": "failed"}
_GOALS: dict[str, Goal] = {"MINIMIZE": "min", "MAXIMIZE": "max"}
_MOST_INSTRUCTIONS = 50_000_000
"""For one query. A file may hold a view that never ends in the place of a table."""
_MOST_POINTS = 2_000_000


class Study(NamedTuple):
    name: str
    results: Results
    space: dict[str, Any]
    """Its distributions, as a spec's `parameters`."""
    warnings: list[str]


def read_study(body: bytes, options: ImportOptions) -> Study:
    """`sheet` selects a study. `objective` selects a value or user attribute, or names an unnamed value."""
    with closing(sqlite3.connect(":memory:")) as database:
        # These two bytes ask for a write-ahead log, which a database in memory cannot have.
        database.deserialize(body[:18] + b"\1\1" + body[20:])
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, limits.SPEC_BYTES)
        database.set_progress_handler(lambda: 1, _MOST_INSTRUCTIONS)
        try:
            return _Reader(database, options).study()
        except (sqlite3.Error, ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            raise InvalidInput(
                "csv", f"it is SQLite, but no database of Optuna 3 or later: {error}"
            ) from None


class _Reader:
    def __init__(self, database: sqlite3.Connection, options: ImportOptions) -> None:
        self._database, self._options = database, options
        studies = dict(database.execute("SELECT study_name, study_id FROM studies LIMIT 1000"))
        if options.sheet and options.sheet not in studies:
            raise InvalidInput("sheet", unknown_name("study", options.sheet, studies))
        if not options.sheet and len(studies) != 1:
            raise InvalidInput(
                "sheet", f"say which study to take ({', '.join(studies) or 'it has none':.600})"
            )
        self._name = options.sheet or next(iter(studies))
        self._id = studies[self._name]

    def _rows(self, query: str) -> list[Any]:
        rows = self._database.execute(query, [self._id]).fetchmany(_MOST_POINTS + 1)
        if len(rows) > _MOST_POINTS:
            raise InvalidInput("csv", f"a study may hold {_MOST_POINTS:,} values of each kind")
        return rows

    def _of_trials(self, columns: str, table: str) -> list[Any]:
        return self._rows(
            f"SELECT number, {columns} FROM {table} JOIN trials USING (trial_id) WHERE study_id = ?"
        )

    def study(self) -> Study:
        states = dict(self._rows("SELECT number, state FROM trials WHERE study_id = ? ORDER BY number"))
        if not states:
            raise InvalidInput("csv", f"the study {self._name!r:.80} has no trial")
        configs, space = self._parameters()
        metrics, goals = self._read_metrics(list(states))
        check_size(len(states), len(space) + len(goals))
        first_value = next(iter(goals))
        metric = self._options.objective or first_value
        is_diverged = np.isinf(metrics[metric]) | ~np.isfinite(
            metrics[metric if metric in goals else first_value]
        )
        state = pd.Series([_STATES.get(each, "cancelled") for each in states.values()], metrics.index)
        state = state.mask((state == "completed") & is_diverged, "diverged")
        state = state.mask((state == "completed") & metrics[metric].isna(), "failed")
        warnings = []
        if metric not in goals:
            warnings.append(
                f"The objective {metric} is a user attribute; the study optimised {', '.join(goals)}."
            )
            goals = {metric: self._get_attribute_goal(metric)}
        points = (
            pd.DataFrame(
                self._of_trials("step, intermediate_value", "trial_intermediate_values"),
                columns=["run", "step", "value"],
            )
            .astype({"step": "int64", "value": float})
            .sort_values(["run", "step"])
        )
        results = Results(
            parameters=pd.DataFrame([configs.get(number, {}) for number in states], metrics.index),
            metrics=metrics.where(np.isfinite),
            state=state,
            seed=pd.Series(0, metrics.index),
            metric=metric,
            goal=self._options.goal or goals[metric],
            other_objectives={name: goal for name, goal in goals.items() if name != metric},
            histories=lambda names: points.rename(columns={"value": first_value}).reindex(
                columns=["run", "step", *names]
            ),
        )
        return Study(self._name, add_constraints(results, self._read_constraints()), space, warnings)

    def _read_metrics(self, trials: list[int]) -> tuple[pd.DataFrame, dict[str, Goal]]:
        """The values and the numeric user attributes of each trial, and the goal of each value."""
        values = self._read_table(self._of_trials("objective, value", "trial_values"), trials)
        attributes = self._read_table(self._read_user_attributes(), trials)
        requested = self._options.objective
        is_copy = requested in attributes and 0 in values and _is_copy(attributes[requested], values[0])
        # The value takes the name of an attribute that only repeats it, and so keeps its intermediate values.
        goals = self._goals(attributes.columns, is_copy)
        if is_copy and requested in goals:
            attributes = attributes.drop(columns=requested)
        taken = [*goals, *attributes]
        attributes = attributes.rename(
            columns={name: make_unique_name(name, taken, "user_attrs_") for name in goals}
        )
        values = values.reindex(columns=range(len(goals))).set_axis(list(goals), axis="columns")
        return values.join(attributes), goals

    def _get_attribute_goal(self, name: str) -> Goal:
        if goal := self._options.goal or usual_goal(name):
            return goal
        raise InvalidInput("goal", f"say whether the user attribute {name!r:.80} should be min or max")

    def _goals(self, attributes: Collection[str], is_copy_requested: bool) -> dict[str, Goal]:
        directions = self._rows(
            "SELECT direction FROM study_directions WHERE study_id = ? ORDER BY objective"
        )
        named = self._rows(
            "SELECT value_json FROM study_system_attributes WHERE study_id = ? AND key = 'study:metric_names'"
        )
        numbered = [f"value_{number}" for number in range(len(directions))] if directions[1:] else ["value"]
        names = list(map(str, json.loads(named[0][0]))) if named else numbered
        requested = self._options.objective
        if requested and named and requested not in (*names, *attributes):
            raise InvalidInput("objective", unknown_name("objective", requested, [*names, *attributes]))
        if requested and requested not in names and (is_copy_requested or requested not in attributes):
            names[0] = requested
        return {name: _GOALS[each] for name, [each] in zip(names, directions, strict=True)}

    def _parameters(self) -> tuple[dict[int, dict[str, Any]], dict[str, Any]]:
        """By trial, and the last distribution of each."""
        from optuna.distributions import json_to_distribution

        rows = self._of_trials("param_name, param_value, distribution_json", "trial_params")
        distributions = {text: json_to_distribution(text) for text in {row[-1] for row in rows}}
        configs: dict[int, dict[str, Any]] = {}
        for number, name, value, text in rows:
            configs.setdefault(number, {})[name] = distributions[text].to_external_repr(value)
        return configs, {name: _form(distributions[text]) for _, name, _, text in sorted(rows)}

    @staticmethod
    def _read_table(cells: Iterable[tuple[int, Any, float]], trials: list[int]) -> pd.DataFrame:
        """A row for each trial, from (trial, column, value)."""
        columns: dict[Any, dict[int, float]] = {}
        for trial, column, value in cells:
            columns.setdefault(column, {})[trial] = value
        check_size(len(trials), len(columns))
        return pd.DataFrame(columns, trials, dtype=float)

    def _read_user_attributes(self) -> Iterator[tuple[int, str, float]]:
        """Those that are numbers."""
        for number, key, text in self._of_trials("key, value_json", "trial_user_attributes"):
            if is_number(value := json.loads(text)):
                yield number, key, value

    def _read_constraints(self) -> Iterator[Attribute]:
        rows = self._rows(
            "SELECT number, key, value_json FROM trial_system_attributes JOIN trials USING (trial_id) "
            "WHERE study_id = ? AND (key = 'constraints' OR key GLOB 'constraints:*') ORDER BY key"
        )
        return ((number, key, json.loads(text)) for number, key, text in rows)


def _is_copy(attribute: pd.Series, value: pd.Series) -> bool:
    differences = (attribute - value).dropna()
    return not differences.empty and not differences.any()


def _form(distribution: Any) -> dict[str, Any]:
    if hasattr(distribution, "choices"):
        return {"values": list(distribution.choices)}
    form = {"min": distribution.low, "max": distribution.high, "log": distribution.log}
    is_whole = isinstance(distribution.low, int)
    if distribution.step is None or (is_whole and distribution.step == 1):
        return form | {"integer": is_whole}
    return form | {"integer": is_whole, "step": distribution.step}
