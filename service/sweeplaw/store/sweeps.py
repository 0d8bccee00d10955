"""Reading sweeps. A sweep's state is derived from its runs, so the two cannot disagree."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import sqlalchemy as sa

from sweeplaw.core.errors import Conflict, NotFound
from sweeplaw.records import Cluster, RunState, Sweep, SweepPage, SweepState
from sweeplaw.spec.labels import SweepFilter
from sweeplaw.spec.model import Extension, SweepSpec
from sweeplaw.spec.objectives import Confirmation
from sweeplaw.spec.parameters import listed
from sweeplaw.store.leader import scheduler_status
from sweeplaw.store.schema import runs, sweep_runs, sweeps
from sweeplaw.store.states import GIVEN_UP, UNFINISHED, WITHOUT_RESULT
from sweeplaw_trainers.contract.names import unknown_name
from sweeplaw_trainers.logs.run_log import is_objective_error
from sweeplaw_trainers.runners import runner_of
from sweeplaw_trainers.runners.opaque import OUTPUT_FOLLOWS

type Row = sa.Row[*tuple[Any, ...]]
type UsualFit = Callable[[Row], dict[str, Any] | None]
"""The fit that answers a sweep whose spec names none."""


SCHEDULER_NOT_STARTED = "the scheduler has not started yet"
_ROWS_AT_ONCE = 200
# A user's own loop may not have said how long it is.
TRAINED_FRACTION = sa.case(
    (runs.c.step <= runs.c.planned_steps, 1.0 * runs.c.step / runs.c.planned_steps), else_=0
)


def sweep_row(connection: sa.Connection, sweep_id: str) -> Row:
    # PostgreSQL refuses some characters outright, and no id holds any of them.
    if sweep_id.isalnum() and (row := connection.execute(sweeps.select().filter_by(id=sweep_id)).first()):
        return row
    raise NotFound(f"there is no sweep {sweep_id!r:.80}")


def require_not_given_up(sweep: Row) -> None:
    if sweep.control in GIVEN_UP:
        state = "is cancelled" if sweep.control == "cancelled" else _what_it_spent(sweep)
        raise Conflict(f"the sweep {state}; resume it first")


def _what_it_spent(sweep: Row) -> str:
    return (
        f"has spent its {' or '.join(key for key in ('max_seconds', 'max_gpu_hours') if sweep.spec.get(key))}"
    )


def fresh_seeds(sweep: Row) -> range:
    return Confirmation(**own).fresh_seeds if (own := sweep.spec.get("confirm")) is not None else range(0)


def extensions_of(sweep: Row) -> list[Extension]:
    """Those that came in one request are stored as a list."""
    return [Extension.model_validate(each) for added in sweep.extensions for each in listed(added)]


def get_spec(connection: sa.Connection, sweep_id: str) -> SweepSpec:
    return SweepSpec.model_validate(sweep_row(connection, sweep_id).spec)


def get_sweep(connection: sa.Connection, sweep_id: str, usual_fit: UsualFit = lambda _: None) -> Sweep:
    return _describe(connection, [sweep_row(connection, sweep_id)], usual_fit)[0]


def sweeps_of_run(connection: sa.Connection, run_id: str) -> list[Sweep]:
    """Oldest first."""
    query = sweeps.select().join(sweep_runs).where(sweep_runs.c.run_id == run_id).order_by(sweeps.c.number)
    return _describe(connection, connection.execute(query.limit(_ROWS_AT_ONCE)).all(), lambda _: None)


def get_secrets_of_run(connection: sa.Connection, run_id: str) -> Sequence[Row]:
    """Return the `owner` and the encrypted `secrets` of each sweep that has the run."""
    query = sa.select(sweeps.c.owner, sweeps.c.secrets).join(sweep_runs).where(sweep_runs.c.run_id == run_id)
    return connection.execute(query).all()


def list_sweeps(
    connection: sa.Connection,
    limit: int,
    cursor: int | None,
    wanted: SweepFilter,
    state: SweepState | None,
    usual_fit: UsualFit,
) -> SweepPage:
    """Newest first."""
    admitted = (
        row for row in _newest_first(connection, cursor) if wanted.admits(row.id, row.owner, row.spec)
    )
    found: list[tuple[int, Sweep]] = []
    # A state is derived from the runs, so only describing a sweep tells it.
    while len(found) <= limit and (rows := list(islice(admitted, limit + 1))):
        described = zip(rows, _describe(connection, rows, usual_fit), strict=True)
        found += [(row.number, sweep) for row, sweep in described if state in (None, sweep.state)]
    return SweepPage(
        items=[sweep for _, sweep in found[:limit]],
        next=str(found[limit - 1][0]) if len(found) > limit else None,
    )


def count_runs_by_owner(connection: sa.Connection) -> Sequence[Row]:
    """Each owner and state, with its count. A run counts for each sweep that has it."""
    keys = sweeps.c.owner, runs.c.state
    query = sa.select(*keys, sa.func.count()).select_from(sweeps.join(sweep_runs).join(runs))
    return connection.execute(query.group_by(*keys)).all()


def _newest_first(connection: sa.Connection, below: int | None) -> Iterator[Row]:
    query = sweeps.select().order_by(sweeps.c.number.desc()).limit(_ROWS_AT_ONCE)
    while rows := connection.execute(query if below is None else query.where(sweeps.c.number < below)).all():
        yield from rows
        below = rows[-1].number


def _describe(connection: sa.Connection, rows: Sequence[Row], usual_fit: UsualFit) -> list[Sweep]:
    tallies: dict[str, dict[str, Row]] = defaultdict(dict)
    for tally in connection.execute(
        sa.select(
            sweep_runs.c.sweep_id,
            runs.c.state,
            sa.func.count().label("runs"),
            sa.func.sum(runs.c.work).label("work"),
            sa.func.sum(runs.c.work * TRAINED_FRACTION).label("trained"),
            sa.func.max(runs.c.ended_at).label("ended_at"),
            sa.func.min(sweep_runs.c.position).label("first"),
            sa.func.count(runs.c.warning).label("warning_count"),
            sa.func.min(runs.c.id + ": " + runs.c.warning).label("warning"),
        )
        .join_from(sweep_runs, runs)
        .where(sweep_runs.c.sweep_id.in_([row.id for row in rows]))
        .group_by(sweep_runs.c.sweep_id, runs.c.state)
    ):
        tallies[tally.sweep_id][tally.state] = tally
    cluster = scheduler_status(connection)
    return [_sweep(connection, row, tallies[row.id], cluster, usual_fit) for row in rows]


def _sweep(
    connection: sa.Connection, row: Row, by_state: Mapping[str, Row], cluster: Cluster, usual_fit: UsualFit
) -> Sweep:
    searching = row.searching and row.control not in GIVEN_UP
    unfinished = searching or any(state in by_state for state in UNFINISHED)
    tallies = by_state.values()
    done = sum(it.trained if it.state in (*UNFINISHED, RunState.CANCELLED) else it.work for it in tallies)
    work = sum(tally.work for tally in tallies)
    count = sum(tally.runs for tally in tallies)
    state = _state(row, by_state, unfinished)
    progress = done / work if work and (unfinished or state == "cancelled") else 1
    if searching or (row.searching and state == "cancelled"):
        # A search that learns from results may spend its whole budget, or twice what it has so far.
        progress *= count / max(row.planned_runs or row.spec.get("max_runs") or 2 * count, count)
    if row.deadline and unfinished:
        progress = max(progress, 1 - (row.deadline - time.time()) / row.spec["max_seconds"])
    hours_left = None if row.gpu_seconds_left is None else max(row.gpu_seconds_left, 0) / 3600
    if hours_left is not None and unfinished:
        progress = max(progress, 1 - hours_left / row.spec["max_gpu_hours"])
    progress = min(progress, 1)
    failed = by_state.get(RunState.FAILED)
    return Sweep(
        id=row.id,
        name=row.spec["name"],
        owner=row.owner,
        tags=row.spec.get("tags", []),
        note=row.spec.get("note", ""),
        priority=row.spec.get("priority", 0),
        max_workers=row.spec.get("resources", {}).get("max_workers"),
        state=state,
        runs=count,
        counts={each: by_state[each].runs if each in by_state else 0 for each in RunState},
        reused=row.reused,
        progress=progress,
        objective=row.spec["objective"],
        swept=row.swept,
        fit=row.spec.get("fit") or usual_fit(row),
        imported=row.imported,
        out_of_time=row.control == "expired",
        search_ended=f"it {_what_it_spent(row)}" if row.control == "expired" else row.search_ended,
        waiting=_waiting(row, cluster) if unfinished else None,
        paused_because=row.paused_because
        if row.control == "paused" and unfinished and row.paused_because
        else None,
        commit=row.inputs.get("commit"),
        dirty=row.inputs.get("dirty"),
        seconds_left=_seconds_left(cluster.started.get(row.id), progress) if unfinished else None,
        gpu_hours_left=0 if hours_left and row.control == "expired" else hours_left,
        warnings=[
            *row.warnings,
            *_missing_objective(connection, row, by_state.get(RunState.COMPLETED)),
            *_format_run_warnings(tallies),
        ],
        error=_reason(connection, row.id, failed.first) if failed and not row.imported else None,
        created_at=row.created_at,
        finished_at=None if unfinished else max([row.created_at, *(tally.ended_at for tally in tallies)]),
        spec=row.spec | ({"extensions": row.extensions} if row.extensions else {}),
    )


def _format_run_warnings(tallies: Collection[Row]) -> list[str]:
    examples = [tally.warning for tally in tallies if tally.warning]
    count = sum(tally.warning_count for tally in tallies)
    return [f"{count} run(s) have a warning. Run {min(examples)}"] if examples else []


def _waiting(row: Row, cluster: Cluster) -> str | None:
    if row.control != "active":
        return None
    return cluster.waiting.get(row.id) if cluster.nodes else SCHEDULER_NOT_STARTED


def _seconds_left(start: tuple[float, float] | None, progress: float) -> float | None:
    if start is None or progress <= start[1]:
        return None
    return max(time.time() - start[0], 0) * (1 - progress) / (progress - start[1])


def _state(row: Row, by_state: Mapping[str, Row], unfinished: bool) -> SweepState:
    if row.control == "cancelled":
        return "cancelled"
    if not unfinished:
        if any(state not in WITHOUT_RESULT for state in by_state):
            return "completed"
        return "cancelled" if row.control == "expired" and RunState.CANCELLED in by_state else "failed"
    if row.control == "paused":
        return "paused"
    return "queued" if by_state.keys() == {RunState.QUEUED} else "running"


def _missing_objective(connection: sa.Connection, sweep: Row, completed: Row | None) -> list[str]:
    """A user's own loop need not say beforehand what it reports."""
    if not (completed and runner_of(sweep.spec).is_opaque):
        return []
    first = sa.select(runs.c.metrics).join_from(runs, sweep_runs)
    reported = connection.execute(first.filter_by(sweep_id=sweep.id, position=completed.first)).scalar_one()
    metric = sweep.spec["objective"]["metric"]
    return (
        []
        if metric in reported
        else [f"The objective is never reported: {unknown_name('metric', metric, reported)}"]
    )


def _reason(connection: sa.Connection, sweep_id: str, position: int) -> str:
    error: str = connection.execute(
        sa.select(runs.c.error).join_from(runs, sweep_runs).filter_by(sweep_id=sweep_id, position=position)
    ).scalar_one()
    return error if OUTPUT_FOLLOWS in error or is_objective_error(error) else without_frames(error)


def without_frames(error: str) -> str:
    """A traceback's frames are its indented lines."""
    _, traceback, frames = error.rpartition("Traceback (most recent call last):\n")
    return " ".join(line for line in frames.splitlines() if not (traceback and line.startswith(" ")))
