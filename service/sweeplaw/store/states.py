"""The one place where a run's state changes."""

import time
from collections.abc import Iterable

import sqlalchemy as sa

from sweeplaw.records import RunState
from sweeplaw.store.database import in_batches
from sweeplaw.store.schema import runs, sweep_runs, sweeps

UNFINISHED = (RunState.QUEUED, RunState.RUNNING)
GIVEN_UP = ("cancelled", "expired")
"""The controls of a sweep that waits for no run."""
WITHOUT_RESULT = (RunState.FAILED, RunState.CANCELLED)

_SOURCES: dict[RunState, tuple[RunState, ...]] = {
    RunState.QUEUED: (RunState.RUNNING, RunState.PRUNED, *WITHOUT_RESULT),
    RunState.RUNNING: (RunState.QUEUED,),
    RunState.COMPLETED: (RunState.RUNNING,),
    RunState.DIVERGED: (RunState.RUNNING,),
    RunState.PRUNED: (RunState.RUNNING,),
    RunState.FAILED: (RunState.RUNNING,),
    RunState.CANCELLED: UNFINISHED,
}
_RESTART_CAUSES = {
    RunState.FAILED.value: "it failed and was retried",
    RunState.CANCELLED.value: "it was cancelled and resumed",
    RunState.PRUNED.value: "it was pruned, and another sweep needs its full result",
}


def is_held_by(lease: str) -> sa.ColumnElement[bool]:
    """Match the runs whose events `lease` may report. A program saves after a cancel has ended its lease."""
    return (runs.c.lease == lease) | (runs.c.detached_pack == lease)


def is_in_another_sweep(run_id: sa.ColumnElement[str], sweep_id: str) -> sa.ColumnElement[bool]:
    others = sweep_runs.alias()
    return sa.exists().where(others.c.run_id == run_id, others.c.sweep_id != sweep_id)


def move_runs(
    connection: sa.Connection, which: sa.ColumnElement[bool], to: RunState, **changes: object
) -> list[str]:
    """Move those of the runs that may make this move, and return their ids."""
    usual = {"state": to, "lease": None, "error": None, "ended_at": None if to in UNFINISHED else time.time()}
    if to is RunState.QUEUED:
        cause = changes.pop("restart_cause", None) or sa.case(_RESTART_CAUSES, value=runs.c.state)
        # The first cause stands if a pack releases the run again without starting it.
        changes["restart_cause"] = sa.func.coalesce(runs.c.restart_cause, cause)
    update = runs.update().where(which, runs.c.state.in_(_SOURCES[to])).values(usual | changes)
    moved: list[str] = list(connection.scalars(update.returning(runs.c.id)))
    if to is RunState.QUEUED:
        wake_sweeps_of(connection, moved)
    return moved


def correct_state(
    connection: sa.Connection, which: sa.ColumnElement[bool], to: RunState, error: str | None
) -> None:
    """Change the state of ended runs whose metrics have been read again."""
    has_ended = runs.c.state.in_((RunState.COMPLETED, RunState.DIVERGED, RunState.FAILED))
    connection.execute(runs.update().where(which, has_ended).values(state=to, error=error))


def wake_sweeps(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    """Have the scheduler look at these sweeps' runs again."""
    changes = {"has_work": True, "revision": sweeps.c.revision + 1}
    connection.execute(sweeps.update().where(which).values(changes | {"is_watched": True}))


def wake_sweeps_of(connection: sa.Connection, run_ids: Iterable[str]) -> None:
    for batch in in_batches(run_ids):
        owners = sa.select(sweep_runs.c.sweep_id).where(sweep_runs.c.run_id.in_(batch))
        wake_sweeps(connection, sweeps.c.id.in_(owners))
