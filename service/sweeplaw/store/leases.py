"""The scheduler's side of the store: which runs wait, and who trains them."""

import time
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from sweeplaw.records import RunState
from sweeplaw.store.database import in_batches, storable
from sweeplaw.store.pack_parts import select_running_packs
from sweeplaw.store.schema import points, runs, sweep_runs, sweeps
from sweeplaw.store.states import move_runs
from sweeplaw.store.sweeps import Row
from sweeplaw_trainers.contract.runs import Run
from sweeplaw_workers.protocol import WorkerFailure

MOST_FAILURES = 6
"""A worker's death counts 1 against each run of its pack, and 2 against a run that was alone."""
_BUDGETS = list(runs.c["id", "config", "planned_steps", "step", "pruner"])


def sweeps_with_work(connection: sa.Connection) -> dict[str, Row]:
    """Oldest first."""
    query = sa.select(sweeps.c.id, sweeps.c.revision, sweeps.c.searching).filter_by(
        has_work=True, control="active"
    )
    return {row.id: row for row in connection.execute(query.order_by(sweeps.c.number))}


def searching_sweeps(connection: sa.Connection) -> dict[str, tuple[int, int]]:
    """How many runs of each are queued, and how many running."""
    counts = [sa.func.count().filter(runs.c.state == state) for state in (RunState.QUEUED, RunState.RUNNING)]
    query = (
        sa.select(sweeps.c.id, *counts)
        .select_from(sweeps.join(sweep_runs).join(runs))
        .where(sweeps.c.searching, sweeps.c.control == "active")
        .group_by(sweeps.c.id)
    )
    return {sweep_id: (queued, running) for sweep_id, queued, running in connection.execute(query)}


def mark_idle(connection: sa.Connection, sweep_id: str, revision: int) -> None:
    """Stop watching a sweep, unless it has changed since `revision`."""
    connection.execute(sweeps.update().filter_by(id=sweep_id, revision=revision).values(has_work=False))


def queued_runs(connection: sa.Connection, sweep_id: str) -> Sequence[Row]:
    return connection.execute(
        sa.select(
            *runs.c["id", "runner", "pack_key", "lineage", "dataset", "code", "work", "memory", "failures"]
        )
        .join_from(sweep_runs, runs)
        .where(sweep_runs.c.sweep_id == sweep_id, runs.c.state == RunState.QUEUED)
        .order_by(sweep_runs.c.position)
    ).all()


def lease_runs(connection: sa.Connection, lease: str, run_ids: Sequence[str]) -> list[Run]:
    """Take those of the runs that are still queued, and whose previous attempt is not still saving."""
    is_free = runs.c.detached_pack.is_(None) | runs.c.detached_pack.not_in(select_running_packs())
    for batch in in_batches(run_ids):
        move_runs(connection, runs.c.id.in_(batch) & is_free, RunState.RUNNING, lease=lease)
    query = sa.select(*runs.c["id", "config", "seed", "packing", "path_reason"]).filter_by(lease=lease)
    return [
        Run(row.id, row.config, row.seed, plain=None if row.packing else row.path_reason)
        for row in connection.execute(query)
    ]


def get_last_steps(connection: sa.Connection, run_ids: Collection[str], metric: str) -> dict[str, float]:
    """Return the last stored step of each of the runs that has reported `metric`."""
    rows = connection.execute(sa.select(*runs.c["id", "step", "metrics"]).where(runs.c.id.in_(run_ids)))
    return {row.id: row.step for row in rows if metric in row.metrics}


def held(connection: sa.Connection, leases: Iterable[str]) -> set[str]:
    """Those of the leases that still have a run."""
    return set(connection.scalars(sa.select(runs.c.lease).where(runs.c.lease.in_(list(leases))).distinct()))


def start_clock(connection: sa.Connection, sweep_id: str) -> None:
    stopped = sweeps.update().filter_by(id=sweep_id, deadline=None, control="active")
    connection.execute(stopped.values(deadline=time.time() + sweeps.c.seconds_left))


def budgets(connection: sa.Connection, lease: str) -> Sequence[Row]:
    return connection.execute(sa.select(*_BUDGETS).filter_by(lease=lease)).all()


def begun_runs(connection: sa.Connection, sweep_id: str) -> Sequence[Row]:
    return connection.execute(
        _budgets_of(sweep_id).where((runs.c.step > 0) | runs.c.lease.is_not(None))
    ).all()


def completed_runs(connection: sa.Connection, sweep_id: str, most: int) -> Sequence[Row]:
    return connection.execute(
        _budgets_of(sweep_id).where(runs.c.state == RunState.COMPLETED).limit(most)
    ).all()


def _budgets_of(sweep_id: str) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*_BUDGETS).join_from(sweep_runs, runs).where(sweep_runs.c.sweep_id == sweep_id)


def points_in_order(connection: sa.Connection, sweep_id: str) -> Iterable[Row]:
    query = sa.select(points).select_from(sweep_runs.join(runs).join(points))
    return connection.execute(query.where(sweep_runs.c.sweep_id == sweep_id).order_by(points.c.step))


def count_failure(connection: sa.Connection, lease: str, failure: WorkerFailure, *, alone: bool) -> None:
    """A run survives the deaths of only a few workers, and no hang that can only be its own."""
    own = runs.c.lease == lease
    blame = (MOST_FAILURES if failure.hung else 2) if alone else 1
    connection.execute(runs.update().where(own).values(failures=runs.c.failures + blame))
    error = (
        f"It hung: {failure.reason}"
        if failure.hung
        else f"Its worker kept dying. The last time: {failure.reason}"
    )
    move_runs(
        connection,
        own & (runs.c.failures >= MOST_FAILURES),
        RunState.FAILED,
        error=storable(error),
        fallback_count=0,
    )


def release_runs(connection: sa.Connection, lease: str, cause: str | None = None) -> None:
    """Queue what a pack left unfinished. `cause` says why, for the log of each run that had started."""
    move_runs(connection, runs.c.lease == lease, RunState.QUEUED, restart_cause=cause and storable(cause))
