"""A sweep as the table that analyses read."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import sqlalchemy as sa
from pydantic_core import from_json

from sweeplaw.analysis.results import Results
from sweeplaw.records import RunRow
from sweeplaw.spec.objectives import Bounds
from sweeplaw.spec.options import Judging
from sweeplaw.store.database import Database
from sweeplaw.store.runs import at_point, runs_and_configs
from sweeplaw.store.schema import mistakes, points, sweep_runs
from sweeplaw.store.sweeps import fresh_seeds, sweep_row
from sweeplaw_trainers.contract.runs import Config, as_text


def load_results(database: Database, sweep_id: str, judging: Judging | None = None) -> Results:
    """Indexed by run id."""
    judging = judging or Judging()
    with database.read() as connection:
        sweep = sweep_row(connection, sweep_id)
        rows, texts = runs_and_configs(connection, sweep_id)
        index = pd.Index([row.id for row in rows])
        parameters = _parameters(texts).set_axis(index)
        spec = sweep.spec
        has_histories = not sweep.imported or any(row.step for row in rows)
        results = Results(
            parameters=parameters,
            metrics=_metrics(rows, index),
            state=pd.Series([row.state for row in rows], index),
            seed=pd.Series([row.seed for row in rows], index),
            metric=spec["objective"]["metric"],
            goal=spec["objective"]["goal"],
            # A default that comes with an optimiser, say, varies too, and is no axis.
            derived=frozenset(parameters).difference(sweep.swept).union(sweep.derived),
            point=judging.point or spec["objective"]["point"],
            configs=_Configs(texts),
            histories=partial(_histories, database, sweep_id) if has_histories else None,
            mistakes=partial(_mistakes, database, sweep_id),
            other_objectives={each["metric"]: each["goal"] for each in spec.get("other_objectives", [])},
            constraints={name: Bounds(**own) for name, own in spec.get("constraints", {}).items()},
            fresh_seeds=fresh_seeds(sweep),
        ).judged_by(judging.metric, judging.goal)
        chosen = at_point(connection, sweep_id, rows, judging.point, (results.metric, results.goal))
    return results if chosen is rows else replace(results, metrics=_metrics(chosen, index), mistakes=dict)


class _Configs(Sequence[Config]):
    """Parsed when they are read."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts

    def __len__(self) -> int:
        return len(self._texts)

    def __getitem__(self, at: Any) -> Any:
        return _Configs(self._texts[at]) if isinstance(at, slice) else from_json(self._texts[at])


def _parameters(texts: Sequence[str]) -> pd.DataFrame:
    """Lists and mappings become text. So do true and false beside numbers, which pandas takes for 1 and 0."""
    numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    columns: dict[str, list[Any]] = defaultdict(lambda: [math.nan] * len(numbers))
    for text, number in numbers.items():
        for name, value in from_json(text).items():
            columns[name][number] = value
    table = pd.DataFrame({name: pd.Series(columns.pop(name)) for name in list(columns)}, range(len(numbers)))
    for name in table.columns[table.dtypes == "object"]:
        kinds = set(map(type, table[name].dropna()))
        if kinds & {list, dict} or (bool in kinds and kinds & {int, float}):
            table[name] = table[name].map(
                lambda it: as_text(it) if isinstance(it, list | dict | bool) else it
            )
    return table.take([numbers[text] for text in texts])


def _metrics(rows: Sequence[RunRow], index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame([row.metrics for row in rows], index, dtype=float)


def _histories(database: Database, sweep_id: str, metrics: Sequence[str]) -> pd.DataFrame:
    query = (
        sa.select(points.c.run_id, points.c.step, points.c.metrics)
        .join_from(sweep_runs, points, sweep_runs.c.run_id == points.c.run_id)
        .where(sweep_runs.c.sweep_id == sweep_id)
        .order_by(sweep_runs.c.position, points.c.step)
    )
    with database.read() as connection:
        rows = [(run, step, *map(own.get, metrics)) for run, step, own in connection.execute(query)]
    return pd.DataFrame(rows, columns=["run", "step", *metrics]).astype(dict.fromkeys(metrics, float))


def _mistakes(database: Database, sweep_id: str) -> dict[str, bytes]:
    query = mistakes.select().join(sweep_runs, sweep_runs.c.run_id == mistakes.c.run_id)
    with database.read() as connection:
        rows = connection.execute(query.where(sweep_runs.c.sweep_id == sweep_id))
        return {row.run_id: row.content for row in rows}
