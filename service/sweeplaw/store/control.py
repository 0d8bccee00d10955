"""What users may do to a stored sweep."""

import time
from collections.abc import Mapping

import sqlalchemy as sa

from sweeplaw.core.errors import Conflict
from sweeplaw.records import RunState
from sweeplaw.spec.labels import SweepChanges
from sweeplaw.store.checkpoints import delete_checkpoints
from sweeplaw.store.database import in_batches
from sweeplaw.store.failures import cause_of
from sweeplaw.store.inputs import drop_unused_snapshots
from sweeplaw.store.run_files import delete_files
from sweeplaw.store.run_logs import delete_logs
from sweeplaw.store.schema import checkpoints, run_files, runs, sweep_runs, sweeps
from sweeplaw.store.states import GIVEN_UP, is_in_another_sweep, move_runs, wake_sweeps
from sweeplaw.store.sweeps import Row, get_sweep, require_not_given_up, sweep_row
from sweeplaw_trainers.logs.run_log import is_objective_error


def pause(connection: sa.Connection, sweep_id: str) -> None:
    """Its running runs are saved, and wait with the rest. Those that another sweep waits for go on."""
    if (sweep := get_sweep(connection, sweep_id)).finished:
        raise Conflict(f"the sweep is {sweep.state}, so there is nothing to pause")
    # A sweep that has paused itself may still have programs that train, which this stops.
    is_self_paused = (sweeps.c.id == sweep_id) & (sweeps.c.paused_because != "")
    connection.execute(sweeps.update().where(is_self_paused).values(paused_because=""))
    _set_control(connection, sweep_id, "paused")


def pause_if_all_fail(connection: sa.Connection, sweep_id: str, most: int) -> None:
    """Once `most` runs have failed alike, and none has shown that it can do better."""
    row, sweep = sweep_row(connection, sweep_id), get_sweep(connection, sweep_id)
    counts, objective = sweep.counts, sweep.objective.metric
    has_results = counts[RunState.COMPLETED] or counts[RunState.PRUNED] or counts[RunState.DIVERGED]
    if (
        has_results
        or counts[RunState.FAILED] < most
        or row.control != "active"
        or row.paused_because is not None
    ):
        return
    # Quick runs are handed out many at a time, and count as running while they wait their turn.
    if not (counts[RunState.QUEUED] or counts[RunState.RUNNING] >= most or row.searching):
        return
    begun = sa.select(runs.c.error, runs.c.metrics).where(
        _in_sweep(sweep_id), runs.c.state.in_((RunState.FAILED, RunState.RUNNING))
    )
    rows = connection.execute(begun).all()
    errors = [run.error for run in rows if run.error]
    reporting = {bool(run.error) for run in rows if objective in run.metrics}
    if len(set(map(cause_of, errors))) == 1 and reporting != {False}:
        reason = f"Its first {len(errors)} runs all failed alike, so it has paused.\n{errors[0].rstrip()}"
        pause_with_reason(connection, sweep_id, reason)


def pause_with_reason(connection: sa.Connection, sweep_id: str, reason: str) -> None:
    """Pause an active, unfinished sweep. Resuming it retries its failed runs."""
    if sweep_row(connection, sweep_id).control == "active" and not get_sweep(connection, sweep_id).finished:
        connection.execute(sweeps.update().filter_by(id=sweep_id).values(paused_because=reason))
        _set_control(connection, sweep_id, "paused")


def resume(connection: sa.Connection, sweep_id: str) -> None:
    """Undo a pause or a cancel, or give it its max_seconds again."""
    if not (sweep := sweep_row(connection, sweep_id)).imported:
        _set_control(connection, sweep_id, "active")
        if sweep.paused_because:
            connection.execute(sweeps.update().filter_by(id=sweep_id).values(paused_because=""))
            retry(connection, sweep_id)
        move_runs(connection, _in_sweep(sweep_id) & (runs.c.state == RunState.CANCELLED), RunState.QUEUED)


def cancel(connection: sa.Connection, sweep_id: str) -> None:
    """Give up its unfinished runs, except those that another sweep waits for."""
    sweep = get_sweep(connection, sweep_id)
    if sweep.finished and sweep.state != "cancelled":
        raise Conflict(f"the sweep has already {sweep.state}")
    _give_up(connection, sweep_id)


def retry(connection: sa.Connection, sweep_id: str) -> None:
    """Queue its failed runs again, and no others."""
    sweep = sweep_row(connection, sweep_id)
    if sweep.imported:
        raise Conflict("an imported sweep cannot be trained")
    require_not_given_up(sweep)
    connection.execute(sweeps.update().filter_by(id=sweep_id).values(retry_count=sweeps.c.retry_count + 1))
    failed = _in_sweep(sweep_id) & (runs.c.state == RunState.FAILED)
    if move_runs(connection, failed, RunState.QUEUED, failures=0):
        _restart_search(connection, sweep)


def _restart_search(connection: sa.Connection, sweep: Row) -> None:
    if sweep.search_ended:
        connection.execute(sweeps.update().filter_by(id=sweep.id).values(searching=True, search_ended=None))


def is_paused_for_its_objective(connection: sa.Connection, sweep_id: str) -> bool:
    """Return whether it has paused itself because its runs trained and did not report the objective."""
    reason = connection.scalar(sa.select(sweeps.c.paused_because).filter_by(id=sweep_id, control="paused"))
    return bool(reason) and is_objective_error(reason.partition("\n")[2])


def continue_after_correction(connection: sa.Connection, sweep_id: str) -> None:
    """Undo the pause and the end of the search that a wrong objective has caused."""
    if is_paused_for_its_objective(connection, sweep_id):
        connection.execute(sweeps.update().filter_by(id=sweep_id).values(paused_because=None))
        _set_control(connection, sweep_id, "active")
    if (sweep := sweep_row(connection, sweep_id)).control == "active":
        _restart_search(connection, sweep)
        wake_sweeps(connection, sweeps.c.id == sweep_id)


def has_shared_runs(connection: sa.Connection, sweep_id: str) -> bool:
    is_shared = is_in_another_sweep(runs.c.id, sweep_id)
    return connection.scalar(sa.select(runs.c.id).where(_in_sweep(sweep_id), is_shared).limit(1)) is not None


def apply_correction(
    connection: sa.Connection, sweep_id: str, pruner: str | None, identities: Mapping[str, str]
) -> None:
    """Update what follows from the sweep's objective and patterns. `identities` are by run id."""
    connection.execute(sweeps.update().filter_by(id=sweep_id).values(pruner=pruner))
    # A run that is training would be pruned by the old objective, so it is not pruned at all.
    own_pruner = sa.case((runs.c.state == RunState.RUNNING, None), else_=pruner)
    connection.execute(
        runs.update().where(_in_sweep(sweep_id), runs.c.pruner.is_not(None)).values(pruner=own_pruner)
    )
    if rows := [{"run_id": run_id, "identity": identity} for run_id, identity in identities.items()]:
        connection.execute(runs.update().where(runs.c.id == sa.bindparam("run_id")), rows)


def change(connection: sa.Connection, sweep_id: str, changes: SweepChanges) -> None:
    """A new revision has the scheduler read its priority and its limit again."""
    spec = changes.applied_to(sweep_row(connection, sweep_id).spec)
    connection.execute(
        sweeps.update().filter_by(id=sweep_id).values(spec=spec, revision=sweeps.c.revision + 1)
    )


def delete(connection: sa.Connection, sweep_id: str) -> None:
    """Remove it with its runs, except those that another sweep has too."""
    sweep_row(connection, sweep_id)
    _give_up(connection, sweep_id)
    shared = is_in_another_sweep(runs.c.id, sweep_id)
    own = connection.scalars(sa.select(runs.c.id).where(_in_sweep(sweep_id), ~shared)).all()
    connection.execute(sweeps.delete().filter_by(id=sweep_id))
    for batch in in_batches(own):
        delete_checkpoints(connection, checkpoints.c.run_id.in_(batch))
        delete_files(connection, run_files.c.run_id.in_(batch))
        delete_logs(connection, batch)
        connection.execute(runs.delete().where(runs.c.id.in_(batch)))
    drop_unused_snapshots(connection)


def overdue_sweeps(connection: sa.Connection) -> list[str]:
    is_spent = (sweeps.c.deadline < time.time()) | (sweeps.c.gpu_seconds_left <= 0)
    return list(connection.scalars(sa.select(sweeps.c.id).where(is_spent)))


def charge_gpus(connection: sa.Connection, sweep_id: str, seconds: float) -> None:
    left = sweeps.c.gpu_seconds_left - seconds
    connection.execute(sweeps.update().filter_by(id=sweep_id, control="active").values(gpu_seconds_left=left))


def expire(connection: sa.Connection, sweep_id: str) -> None:
    """Its wall time or its GPUs' time is up. If it is resumed or extended, it has as much again."""
    if not (sweep := get_sweep(connection, sweep_id)).finished:
        _give_up(connection, sweep_id, "expired")
    hours = sweep.spec.get("max_gpu_hours")
    changes = {
        "deadline": None,
        "seconds_left": sweep.spec.get("max_seconds"),
        "gpu_seconds_left": hours and hours * 3600,
    }
    connection.execute(sweeps.update().filter_by(id=sweep_id).values(changes))


def _give_up(connection: sa.Connection, sweep_id: str, control: str = "cancelled") -> None:
    _set_control(connection, sweep_id, control)
    members = sweep_runs.alias()
    wanted = sa.exists().where(
        members.c.run_id == runs.c.id, members.c.sweep_id == sweeps.c.id, sweeps.c.control.not_in(GIVEN_UP)
    )
    move_runs(connection, _in_sweep(sweep_id) & ~wanted, RunState.CANCELLED)


def _set_control(connection: sa.Connection, sweep_id: str, control: str) -> None:
    """Any change stops its clock, and the next run to start sets it going."""
    left = sa.func.coalesce(sweeps.c.deadline - time.time(), sweeps.c.seconds_left)
    changes = {"control": control, "deadline": None, "seconds_left": left}
    connection.execute(
        sweeps.update().where(sweeps.c.id == sweep_id, sweeps.c.control != control).values(changes)
    )
    wake_sweeps(connection, sweeps.c.id == sweep_id)


def _in_sweep(sweep_id: str) -> sa.ColumnElement[bool]:
    return runs.c.id.in_(sa.select(sweep_runs.c.run_id).filter_by(sweep_id=sweep_id))
