"""Programs' stored logs, and parsing them again when their sweep asks for other metrics."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields

import sqlalchemy as sa

from sweeplaw.records import RunState
from sweeplaw.store.database import Database, as_json, insert_many, storable
from sweeplaw.store.garbage import add_garbage
from sweeplaw.store.schema import log_chunks, points, runs, sweep_runs, sweeps
from sweeplaw.store.states import correct_state
from sweeplaw_trainers.contract.files import FileStore
from sweeplaw_trainers.contract.runs import LogChunk, StoredFile
from sweeplaw_trainers.logs.run_log import MetricRequest, RunLog, RunMetrics
from sweeplaw_trainers.runners.command.history import classify_metrics
from sweeplaw_trainers.runners.command.stored_log import replay_log, select_continued_attempts

LOG_FILE_NAME = "sweeplaw-output.log"
_CHUNK_COLUMNS = [log_chunks.c[field.name] for field in fields(LogChunk)]


@dataclass(frozen=True)
class ParsedRun:
    run_id: str
    attempt_count: int
    request: MetricRequest
    metrics: RunMetrics


def get_log_files(connection: sa.Connection, run_id: str) -> dict[int, StoredFile]:
    """Return, by rank, all that the run's attempts have printed."""
    by_rank = defaultdict(list)
    for chunk in _list_chunks(connection, run_id):
        if chunk.stream == "output":
            by_rank[chunk.rank].append(chunk)
    return {
        rank: StoredFile(sum(chunk.size for chunk in chunks), [chunk.key for chunk in chunks])
        for rank, chunks in by_rank.items()
    }


def get_history_chunks(
    connection: sa.Connection, run_id: str, new_chunks: Sequence[LogChunk] = ()
) -> Sequence[LogChunk]:
    """Return the chunks from which the run's history is read. `new_chunks` are not stored yet."""
    chunks = [*_list_chunks(connection, run_id), *new_chunks]
    return select_continued_attempts([chunk for chunk in chunks if (chunk.run_id, chunk.rank) == (run_id, 0)])


def delete_logs(connection: sa.Connection, run_ids: Collection[str]) -> None:
    deleted = log_chunks.delete().where(log_chunks.c.run_id.in_(run_ids)).returning(log_chunks.c.key)
    add_garbage(connection, "files", set(connection.scalars(deleted)))


def get_metric_request(connection: sa.Connection, run_id: str) -> MetricRequest | None:
    """Return None for a run that has been deleted."""
    query = sa.select(sweeps.c.spec).join(sweep_runs).where(sweep_runs.c.run_id == run_id)
    specs = connection.scalars(query.order_by(sweeps.c.number)).all()
    return MetricRequest.from_specs(specs) if specs else None


def list_parsed_runs(
    connection: sa.Connection, sweep_id: str, *, only_clean_exits: bool = False
) -> dict[str, str]:
    """Return the request digest of each of the sweep's runs that has ended with its whole log stored."""
    query = (
        sa.select(runs.c.id, runs.c.request_digest).join(sweep_runs).where(sweep_runs.c.sweep_id == sweep_id)
    )
    if only_clean_exits:
        query = query.where(runs.c.has_exited_cleanly)
    rows = connection.execute(query.where(runs.c.request_digest.is_not(None)).order_by(sweep_runs.c.position))
    return {row.id: row.request_digest for row in rows}


def parse_run(
    database: Database,
    store: FileStore,
    run_id: str,
    request: MetricRequest,
    new_chunks: Sequence[LogChunk] = (),
) -> ParsedRun | None:
    """Return None if the run is gone, or a part of its log is. Raises OSError if `store` is unavailable."""
    with database.read() as connection:
        run = connection.execute(sa.select(runs.c.config, runs.c.attempt_count).filter_by(id=run_id)).first()
        chunks = get_history_chunks(connection, run_id, new_chunks)
    if run is None:
        return None
    log = RunLog(request, {*run.config, "seed"})
    is_whole = replay_log(chunks, store.get, log) or not chunks
    return ParsedRun(run_id, run.attempt_count, request, log.extract_metrics()) if is_whole else None


def store_parsed_run(connection: sa.Connection, parsed: ParsedRun, *, checks_attempt: bool = True) -> None:
    """Replace the run's history and metrics, unless `checks_attempt` and it has started again meanwhile."""
    which = runs.c.id == parsed.run_id
    if checks_attempt:
        which &= runs.c.attempt_count == parsed.attempt_count
    history = parsed.metrics.build_points()
    changes = {
        "step": max(history, default=0),
        "metrics": parsed.metrics.results,
        "request_digest": parsed.request.digest,
    }
    if not connection.execute(runs.update().where(which).values(changes)).rowcount:
        return
    connection.execute(points.delete().filter_by(run_id=parsed.run_id))
    insert_many(
        connection, points, [(parsed.run_id, step, as_json(metrics)) for step, metrics in history.items()]
    )
    state, error = classify_metrics(parsed.metrics, is_required=parsed.request.requires_objective)
    correct_state(connection, which & runs.c.has_exited_cleanly, RunState(state), error and storable(error))


def _list_chunks(connection: sa.Connection, run_id: str) -> list[LogChunk]:
    query = sa.select(*_CHUNK_COLUMNS).filter_by(run_id=run_id).order_by(log_chunks.c.number)
    return [LogChunk(*row) for row in connection.execute(query)]
