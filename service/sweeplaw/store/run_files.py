"""The generations of runs' files. A chunk in the file store counts only once a row names it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from posixpath import normpath
from typing import Any, NamedTuple

import sqlalchemy as sa

from sweeplaw.core.errors import InvalidInput
from sweeplaw.records import RunRow, RunState
from sweeplaw.store.database import Database, in_batches, upsert
from sweeplaw.store.garbage import add_garbage, collect_garbage
from sweeplaw.store.run_logs import LOG_FILE_NAME, get_log_files
from sweeplaw.store.runs import at_point, get_run, runs_of_sweep
from sweeplaw.store.schema import database_id, log_chunks, run_files, runs
from sweeplaw.store.states import UNFINISHED, is_held_by, is_in_another_sweep
from sweeplaw.store.sweeps import sweep_row
from sweeplaw.system.settings import Settings
from sweeplaw_trainers.contract.runs import Files, Generation, StoredFile
from sweeplaw_workers.file_store.backends import StorageBackend, is_url, open_backend

type StoredGeneration = Mapping[str, Sequence[Any]]
"""A Generation as JSON returns it."""

_MAX_LINK_DEPTH = 8


class ResumePoint(NamedTuple):
    files: dict[int, Generation]
    """By rank. Empty if the run must start from an empty directory."""
    is_fallback: bool


def get_store_location(connection: sa.Connection, settings: Settings) -> str:
    root = settings.files.get_secret_value().rstrip("/") if settings.files else str(settings.home / "files")
    location = f"{root}/sweeplaw-{connection.scalar(database_id.select())}"
    return location if is_url(location) else str(Path(location).expanduser().absolute())


def open_store(connection: sa.Connection, settings: Settings) -> StorageBackend:
    try:
        return open_backend(get_store_location(connection, settings))
    except (ImportError, ValueError) as error:
        raise InvalidInput("--files", str(error)) from None


def register(connection: sa.Connection, lease: str, reported: Sequence[Files]) -> None:
    for event in reported:
        run = connection.execute(
            sa.select(runs.c.step, runs.c.fallback_count).where(runs.c.id == event.run_id, is_held_by(lease))
        ).first()
        row = connection.execute(run_files.select().filter_by(run_id=event.run_id, rank=event.rank)).first()
        old_keys = _list_keys([row.files, row.previous_files]) if row else set()
        if run is None or (row and None not in (row.score, event.score) and row.score >= event.score):
            uploaded = {key for key in _list_keys([event.files]) if key.startswith(f"{lease}/")}
            add_garbage(connection, "files", uploaded - old_keys)
            continue
        # After a fallback, the latest generation is the one that the program could not resume from.
        retains_latest = row and row.is_complete and not (event.replaces_latest or run.fallback_count)
        previous = {} if row is None else row.files if retains_latest else row.previous_files
        furthest_step = row.step if row else 0
        # A run that gets further each time is not to blame for earlier worker crashes.
        changes = {"fallback_count": 0} | ({"failures": 0} if run.step > furthest_step else {})
        connection.execute(runs.update().filter_by(id=event.run_id).values(changes))
        values = {
            "run_id": event.run_id,
            "rank": event.rank,
            "files": event.files,
            "is_complete": event.is_complete,
            "previous_files": previous,
            "score": event.score,
            "step": max(run.step, furthest_step),
        }
        upsert(connection, run_files, [values])
        add_garbage(connection, "files", old_keys - _list_keys([event.files, previous]))


def find_resume_points(connection: sa.Connection, lease: str) -> dict[str, ResumePoint]:
    """For each run of `lease` with a complete generation, choose the newest that has not failed to resume."""
    query = sa.select(run_files, runs.c.fallback_count).join(runs).where(runs.c.lease == lease)
    points: dict[str, ResumePoint] = {}
    for row in connection.execute(query):
        generations = [files for files in (row.files if row.is_complete else {}, row.previous_files) if files]
        if generations:
            point = points.setdefault(row.run_id, ResumePoint({}, is_fallback=row.fallback_count > 0))
            if row.fallback_count < len(generations):
                point.files[row.rank] = _parse_generation(generations[row.fallback_count])
    return points


def by_path(connection: sa.Connection, run_id: str) -> dict[str, StoredFile]:
    """Return the latest files. A link has its target's content, and a second node's lie under `node-1/`."""
    get_run(connection, run_id)
    query = sa.select(run_files.c.rank, run_files.c.files).filter_by(run_id=run_id).order_by(run_files.c.rank)
    listed = {}
    for rank, files in connection.execute(query):
        generation = _parse_generation(files)
        for path in sorted(generation):
            if file := _resolve_file(generation, path):
                listed[_prefix_with_node(path, rank)] = file
    logs = get_log_files(connection, run_id)
    return listed | {_prefix_with_node(LOG_FILE_NAME, rank): file for rank, file in logs.items()}


def _prefix_with_node(path: str, rank: int) -> str:
    return f"node-{rank}/{path}" if rank else path


def delete_files(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    deleted = run_files.delete().where(which).returning(run_files.c.files, run_files.c.previous_files)
    for generations in connection.execute(deleted).all():
        add_garbage(connection, "files", _list_keys(generations))


def drop_previous_generations(connection: sa.Connection, run_ids: Collection[str]) -> None:
    """For runs that have their result, and will not resume."""
    which = run_files.c.run_id.in_(run_ids) & run_files.c.is_complete
    for row in connection.execute(run_files.select().where(which)).all():
        if row.previous_files:
            add_garbage(connection, "files", _list_keys([row.previous_files]) - _list_keys([row.files]))
            connection.execute(
                run_files.update().filter_by(run_id=row.run_id, rank=row.rank).values(previous_files={})
            )


def collect_unreferenced_chunks(database: Database, store: StorageBackend) -> None:
    """Raises OSError if `store` is unavailable."""

    def find_referenced(connection: sa.Connection, keys: set[str]) -> set[str]:
        # A prefixed key belongs to one run. Only those of schema 0006 are shared, and need a full scan.
        shared = {key for key in keys if "/" not in key}
        return _find_referenced(connection, shared) if shared else set()

    collect_garbage(database, "files", store, find_referenced)


def find_orphans(database: Database, store: StorageBackend, pack_id: str) -> set[str]:
    """Return the keys that a pack which has ended uploaded and never reported. Raises OSError."""
    keys = set(store.list_keys(pack_id))
    with database.read() as connection:
        keys -= set(
            connection.scalars(sa.select(log_chunks.c.key).where(log_chunks.c.key.startswith(pack_id)))
        )
        return keys - _find_referenced(connection, keys) if keys else keys


def _find_referenced(connection: sa.Connection, keys: set[str]) -> set[str]:
    query = sa.select(run_files.c.files, run_files.c.previous_files).execution_options(yield_per=16)
    return {key for generations in connection.execute(query) for key in _list_keys(generations) & keys}


def _list_keys(generations: Iterable[StoredGeneration]) -> set[str]:
    return {key for files in generations for file in files.values() for key in StoredFile(*file).chunks}


def _parse_generation(files: StoredGeneration) -> Generation:
    return {path: StoredFile(*file) for path, file in files.items()}


def _resolve_file(generation: Generation, path: str) -> StoredFile | None:
    """Return None for a directory, and for a link that leads to no stored file."""
    for _ in range(_MAX_LINK_DEPTH):
        file = generation.get(path)
        if file is None or file.link_target is None:
            return file if file and not file.is_directory else None
        path = normpath(PurePosixPath(path).parent / file.link_target)
    return None


def keep_the_best(connection: sa.Connection, sweep_id: str, most: int) -> None:
    """Drop the files of a sweep's other runs, unless they may go on or another sweep has them too."""
    objective = sweep_row(connection, sweep_id).spec["objective"]
    have_files = runs_of_sweep(connection, sweep_id).where(
        runs.c.id.in_(sa.select(run_files.c.run_id)), runs.c.state.not_in((*UNFINISHED, RunState.CANCELLED))
    )

    def rank(run: RunRow) -> tuple[bool, bool, float]:
        value = run.metrics.get(objective["metric"])
        return (
            value is None,
            run.state != RunState.COMPLETED,
            (value or 0) * (1 if objective["goal"] == "min" else -1),
        )

    rows = at_point(connection, sweep_id, list(map(RunRow._make, connection.execute(have_files))), None)
    is_shared = is_in_another_sweep(run_files.c.run_id, sweep_id)
    for batch in in_batches(run.id for run in sorted(rows, key=rank)[most:]):
        delete_files(connection, run_files.c.run_id.in_(batch) & ~is_shared)
