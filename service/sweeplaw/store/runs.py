"""Reading runs and their histories."""

import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json

from sweeplaw.core.errors import NotFound
from sweeplaw.records import History, HistoryPoint, Metrics, Run, RunPage, RunRow, RunState
from sweeplaw.spec.options import Which
from sweeplaw.store.database import in_batches
from sweeplaw.store.schema import outputs, points, runs, sweep_runs
from sweeplaw.store.sweeps import sweep_row
from sweeplaw_trainers.contract.metrics import Goal
from sweeplaw_trainers.contract.names import chosen_on

_COLUMNS = [runs.c[name] for name in Run.model_fields]
_BATCH = 2000


def runs_of_sweep(connection: sa.Connection, sweep_id: str) -> sa.Select[*tuple[Any, ...]]:
    sweep_row(connection, sweep_id)
    return (
        sa.select(*_COLUMNS, sweep_runs.c.position)
        .join_from(sweep_runs, runs)
        .where(sweep_runs.c.sweep_id == sweep_id)
        .order_by(sweep_runs.c.position)
    )


def all_runs(connection: sa.Connection, sweep_id: str) -> list[RunRow]:
    """In the order of the grid, with their latest metrics."""
    return list(each_run(connection, sweep_id, "final"))


def each_run(connection: sa.Connection, sweep_id: str, point: Which | None) -> Iterator[RunRow]:
    """Only a batch of them is held at a time. The seeds of one config share one mapping."""
    parse = lru_cache(_BATCH)(from_json)
    for batch in _batches(connection, sweep_id):
        rows = [
            RunRow(run_id, state, seed, parse(config), *rest) for run_id, state, seed, config, *rest in batch
        ]
        yield from at_point(connection, sweep_id, rows, point)


def runs_and_configs(connection: sa.Connection, sweep_id: str) -> tuple[list[RunRow], list[str]]:
    """All runs with empty configs, and those as JSON, in which they take a third of the memory."""
    rows, configs, distinct, empty = list[RunRow](), list[str](), dict[str, str](), dict[str, Any]()
    for batch in _batches(connection, sweep_id):
        for run_id, state, seed, config, *rest in batch:
            rows.append(RunRow(run_id, sys.intern(state), seed, empty, *rest))
            configs.append(distinct.setdefault(config, config))
    return rows, configs


def _batches(connection: sa.Connection, sweep_id: str) -> Iterator[Sequence[Any]]:
    columns: list[Any] = [sa.cast(each, sa.Text) if each is runs.c.config else each for each in _COLUMNS]
    query: sa.Select[*tuple[Any, ...]] = runs_of_sweep(connection, sweep_id).with_only_columns(
        *columns, sweep_runs.c.position
    )
    return connection.execute(query.execution_options(yield_per=_BATCH)).partitions()


def at_point(
    connection: sa.Connection,
    sweep_id: str,
    rows: Sequence[RunRow],
    point: Which | None,
    objective: tuple[str, Goal] | None = None,
) -> Sequence[RunRow]:
    """The one meaning of a run's result: its latest metrics, or those of its best validation point."""
    own = sweep_row(connection, sweep_id).spec["objective"]
    if (point or own["point"]) == "final":
        return rows
    metric, goal = objective or (own["metric"], own["goal"])
    sign, best = 1 if goal == "max" else -1, dict[str, tuple[float, int, Metrics]]()
    choosers = {row.id: chosen_on(metric, row.metrics) for row in rows}
    for batch in in_batches(choosers):
        for run_id, step, metrics in connection.execute(points.select().where(points.c.run_id.in_(batch))):
            value = metrics.get(choosers[run_id])
            # Of equally good points, the earliest.
            if value is not None and (run_id not in best or (sign * value, -step) > best[run_id][:2]):
                best[run_id] = sign * value, -step, metrics
    return [
        row._replace(step=-best[row.id][1], metrics=best[row.id][2]) if row.id in best else row
        for row in rows
    ]


def page_of_runs(
    connection: sa.Connection,
    sweep_id: str,
    limit: int,
    cursor: int | None,
    state: RunState | None,
    point: Which | None,
) -> RunPage:
    query = runs_of_sweep(connection, sweep_id).where(sweep_runs.c.position > (cursor or 0)).limit(limit + 1)
    rows = list(map(RunRow._make, connection.execute(query.where(runs.c.state == state) if state else query)))
    return RunPage(
        items=[
            Run.model_validate(row._asdict()) for row in at_point(connection, sweep_id, rows[:limit], point)
        ],
        next=str(rows[limit - 1].position) if len(rows) > limit else None,
    )


def get_run(connection: sa.Connection, run_id: str) -> Run:
    if run_id.isalnum() and (row := connection.execute(sa.select(*_COLUMNS).filter_by(id=run_id)).first()):
        return Run.model_validate(row, from_attributes=True)
    raise NotFound(f"there is no run {run_id!r:.80}")


def get_history(connection: sa.Connection, run_id: str) -> History:
    get_run(connection, run_id)
    rows = connection.execute(points.select().filter_by(run_id=run_id).order_by(points.c.step))
    return History(items=[HistoryPoint(step=row.step, metrics=row.metrics) for row in rows])


def get_output(connection: sa.Connection, run_id: str) -> str:
    get_run(connection, run_id)
    return connection.scalar(sa.select(outputs.c.text).filter_by(run_id=run_id)) or ""
