"""Storing what a pack reports."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from sweeplaw.records import RunState
from sweeplaw.store.database import as_json, insert_many, storable, upsert
from sweeplaw.store.garbage import add_garbage
from sweeplaw.store.schema import log_chunks, mistakes, outputs, points, runs
from sweeplaw.store.states import is_held_by, move_runs
from sweeplaw.store.sweeps import Row
from sweeplaw_trainers.contract.runs import (
    Ended,
    Event,
    Launched,
    LogChunk,
    Output,
    Point,
    Rewound,
    Routed,
    Started,
    Summary,
    Warned,
)

_OUTPUT_CHARS = 64 * 1024


def record_events(connection: sa.Connection, lease: str, events: Sequence[Event]) -> None:
    """Those about runs that the lease still holds."""
    events = _after_rewinding(connection, lease, events)
    query = sa.select(runs.c.id, runs.c.step, runs.c.metrics, runs.c.pruner).where(is_held_by(lease))
    held = {row.id: row for row in connection.execute(query)}
    _record_routes(connection, [event for event in events if isinstance(event, Routed)], lease)
    own = [
        event
        for event in events
        if isinstance(event, Started | Launched | Point | Summary | Output | Warned | Ended)
        and event.run_id in held
    ]
    if started := [event.run_id for event in own if isinstance(event, Started)]:
        start_attempts(connection, runs.c.id.in_(started))
    if reported := [event for event in own if isinstance(event, Point)]:
        _record_points(connection, reported, held)
    if printed := [event for event in own if isinstance(event, Output)]:
        _record_output(connection, printed)
    for event in own:
        if isinstance(event, Warned):
            connection.execute(
                runs.update().filter_by(id=event.run_id).values(warning=storable(event.message) or None)
            )
        elif isinstance(event, Summary):
            own_row = runs.c.id == event.run_id
            latest = connection.scalar(sa.select(runs.c.metrics).where(own_row))
            connection.execute(runs.update().where(own_row).values(metrics=latest | event.metrics))
        elif isinstance(event, Launched):
            connection.execute(
                runs.update().filter_by(id=event.run_id).values(resolved_command=storable(event.command))
            )
    if chunks := [event for event in events if isinstance(event, LogChunk)]:
        _record_log_chunks(connection, chunks, held)
    _record_endings(connection, [event for event in own if isinstance(event, Ended)], held)


def start_attempts(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    """Count an attempt of each run, and log the cause of each one that is a restart."""
    changes = {
        "attempt_count": runs.c.attempt_count + 1,
        "restart_cause": sa.case((runs.c.attempt_count > 0, runs.c.restart_cause)),
        "has_exited_cleanly": False,
        "request_digest": None,
    }
    update = (
        runs.update().where(which).values(changes).returning(*runs.c["id", "attempt_count", "restart_cause"])
    )
    if restarts := [row for row in connection.execute(update) if row.attempt_count > 1]:
        lines = [
            Output(
                run_id,
                f"sweeplaw: attempt {count} starts, because {cause or 'the previous one was interrupted'}\n",
            )
            for run_id, count, cause in restarts
        ]
        _record_output(connection, lines)
        connection.execute(runs.update().where(which).values(restart_cause=None, warning=None))


def _after_rewinding(connection: sa.Connection, lease: str, events: Sequence[Event]) -> list[Event]:
    """Removes the points that are void, from the store and from the events."""
    void_from: dict[str, float] = {}
    kept: list[Event] = []
    for event in reversed(events):
        if isinstance(event, Rewound):
            void_from[event.run_id] = min(event.step, void_from.get(event.run_id, event.step))
        elif not (isinstance(event, Point) and event.step >= void_from.get(event.run_id, event.step + 1)):
            kept.append(event)
    if void_from:
        for run_id in connection.scalars(
            sa.select(runs.c.id).where(runs.c.id.in_(void_from), is_held_by(lease))
        ).all():
            own = points.c.run_id == run_id
            if connection.execute(points.delete().where(own, points.c.step >= void_from[run_id])).rowcount:
                last = connection.execute(
                    points.select().where(own).order_by(points.c.step.desc()).limit(1)
                ).first()
                changes = {"step": last.step, "metrics": last.metrics} if last else {"step": 0, "metrics": {}}
                connection.execute(runs.update().filter_by(id=run_id).values(changes))
    return kept[::-1]


def _record_routes(connection: sa.Connection, routes: Sequence[Routed], lease: str) -> None:
    for routed in routes:
        changes = {
            "path": routed.path,
            "path_reason": storable(routed.reason),
            "packing": not routed.for_good,
        }
        own = runs.update().where(runs.c.id.in_(routed.run_ids), runs.c.lease == lease)
        # Steps that it took on the fast path before a pause still count.
        kept = sa.true() if routed.for_good else runs.c.path.is_distinct_from("fast") | (runs.c.step == 0)
        connection.execute(own.where(kept).values(changes))


def _record_points(connection: sa.Connection, reported: Sequence[Point], held: Mapping[str, Row]) -> None:
    """A second point at one step holds all of the first. A run keeps the latest value of each metric."""
    by_run: dict[str, dict[float, dict[str, float]]] = defaultdict(dict)
    for run_id, step, metrics in reported:
        by_run[run_id][step] = metrics
    fresh, latest = [], []
    for run_id, by_step in by_run.items():
        stored_step, merged = held[run_id].step, held[run_id].metrics
        for step, metrics in by_step.items():
            merged |= metrics
            if step > stored_step:
                fresh.append((run_id, step, as_json(metrics)))
            else:
                upsert(connection, points, [{"run_id": run_id, "step": step, "metrics": metrics}])
        latest.append({"run_id": run_id, "step": max(stored_step, *by_step), "metrics": merged})
    insert_many(connection, points, fresh)
    connection.execute(runs.update().where(runs.c.id == sa.bindparam("run_id")), latest)


def _record_log_chunks(
    connection: sa.Connection, chunks: Sequence[LogChunk], held: Mapping[str, Row]
) -> None:
    if rows := [vars(chunk) for chunk in chunks if chunk.run_id in held]:
        connection.execute(log_chunks.insert(), rows)
    add_garbage(connection, "files", {chunk.key for chunk in chunks if chunk.run_id not in held})


def _record_output(connection: sa.Connection, printed: Sequence[Output]) -> None:
    earlier = outputs.select().where(outputs.c.run_id.in_({each.run_id for each in printed}))
    texts = defaultdict(str, {row.run_id: row.text for row in connection.execute(earlier)})
    for each in printed:
        texts[each.run_id] = (texts[each.run_id] + storable(each.text))[-_OUTPUT_CHARS:]
    upsert(connection, outputs, [{"run_id": run_id, "text": text} for run_id, text in texts.items()])


def _record_endings(connection: sa.Connection, ended: Sequence[Ended], held: Mapping[str, Row]) -> None:
    endings: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for each in ended:
        # Meanwhile a sweep that stops no run early may have asked for it.
        wanted_whole = each.state == "pruned" and not held[each.run_id].pruner
        endings["queued" if wanted_whole else each.state, each.error].append(each.run_id)
    for (state, error), run_ids in endings.items():
        which, text = runs.c.id.in_(run_ids), error and storable(error)
        if state == "not_resumed":
            changes = {"restart_cause": text, "fallback_count": runs.c.fallback_count + 1}
            move_runs(connection, which, RunState.QUEUED, detached_pack=None, **changes)
        else:
            move_runs(connection, which, RunState(state), error=text, detached_pack=None, fallback_count=0)
    for each in ended:
        if each.has_exited_cleanly or each.request_digest:
            update = runs.update().filter_by(id=each.run_id)
            connection.execute(
                update.values(has_exited_cleanly=each.has_exited_cleanly, request_digest=each.request_digest)
            )
    if rows := [{"run_id": each.run_id, "content": each.mistakes} for each in ended if each.mistakes]:
        upsert(connection, mistakes, rows)
