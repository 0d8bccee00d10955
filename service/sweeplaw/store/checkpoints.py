"""Checkpoints. Their parts are in a file store, and count only once a row names them."""

import hashlib
import time
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import sqlalchemy as sa

from sweeplaw.records import RunState
from sweeplaw.store.database import Database, in_batches
from sweeplaw.store.garbage import add_garbage, collect_garbage
from sweeplaw.store.run_files import delete_files
from sweeplaw.store.schema import checkpoints, points, run_files, runs
from sweeplaw.store.states import UNFINISHED, is_held_by
from sweeplaw_trainers.contract.runs import Checkpoint, Config, Saved
from sweeplaw_trainers.contract.timeline import evaluation_steps, trunk_steps
from sweeplaw_workers.file_store.backends import StorageBackend

_KEPT_SECONDS = 7 * 24 * 3600


class Written(NamedTuple):
    checkpoint: Checkpoint
    keys: dict[str, str]
    """By part."""


class Checkpoints:
    def __init__(self, files: StorageBackend, kept_bytes: float, database_id: str) -> None:
        """`kept_bytes` is the capacity for those of ended runs. Other databases may share `files`."""
        self._files, self._kept_bytes, self._database_id = files, kept_bytes, database_id

    def write(self, checkpoint: Checkpoint) -> Written:
        """Raises OSError. Call this, `register` and `collect_garbage` on one thread."""
        keys = {}
        for name, part in checkpoint.saved.parts.items():
            keys[name] = f"sweeplaw-{self._database_id}/{hashlib.sha256(part).hexdigest()}"
            self._files.put(keys[name], part)
        return Written(checkpoint, keys)

    def register(self, connection: sa.Connection, lease: str, written: Sequence[Written]) -> None:
        for checkpoint, keys in written:
            own = runs.c.id.in_(checkpoint.run_ids) & (runs.c.lease == lease)
            step, size = checkpoint.saved.step, sum(map(len, checkpoint.saved.parts.values()))
            # A new checkpoint shows progress, so earlier worker crashes no longer count against this run.
            stuck = sa.exists().where(checkpoints.c.run_id == runs.c.id, checkpoints.c.step >= step)
            connection.execute(runs.update().where(own, runs.c.failures > 0, ~stuck).values(failures=0))
            held = connection.scalars(sa.select(runs.c.id).where(own)).all()
            delete_checkpoints(connection, checkpoints.c.run_id.in_(held))
            row = {"step": step, "parts": keys, "bytes": size, "saved_at": time.time()}
            if held:
                connection.execute(checkpoints.insert(), [row | {"run_id": run_id} for run_id in held])
            else:
                add_garbage(connection, "checkpoints", keys.values())

    def rewind(
        self, connection: sa.Connection, lease: str, resuming: Collection[str] = ()
    ) -> dict[str, Saved]:
        """Where each of a new lease's runs goes on from. Its history is cut back to that step.

        The `resuming` ones go on from their own files, and say themselves where.
        """
        read = cache(self._files.get)
        saved: dict[str, Saved] = {}
        starts = [row for query in _starting_points(lease) for row in connection.execute(query)]
        for run_id, config, parent, source, its_config, step, keys in starts:
            # A shorter run may have left the trunk to cool down.
            if run_id in saved or (source not in (run_id, parent) and step > trunk_steps(its_config)):
                continue
            parts = {name: content for name, key in keys.items() if (content := read(key)) is not None}
            if len(parts) < len(keys):
                continue
            if source == run_id:
                connection.execute(points.delete().where(points.c.run_id == run_id, points.c.step >= step))
            elif not _inherit_history(connection, run_id, None if source == parent else config, source, step):
                continue
            saved[run_id] = Saved(step, parts)
            own = sa.select(points.c.metrics).filter_by(run_id=run_id).order_by(points.c.step.desc())
            latest = connection.scalar(own.limit(1)) or {}
            connection.execute(runs.update().filter_by(id=run_id).values(step=step, metrics=latest))
        _clear_history(connection, (runs.c.lease == lease) & runs.c.id.not_in([*saved, *resuming]))
        return saved

    def void(self, connection: sa.Connection, lease: str, run_ids: Sequence[str]) -> None:
        """The runs start again from nothing."""
        own = is_held_by(lease) & runs.c.id.in_(run_ids)
        delete_checkpoints(connection, checkpoints.c.run_id.in_(sa.select(runs.c.id).where(own)))
        delete_files(connection, run_files.c.run_id.in_(sa.select(runs.c.id).where(own)))
        _clear_history(connection, own)

    def tidy(self, connection: sa.Connection) -> None:
        """Keep those of unfinished runs, and the newest others that a longer run or a retry may want."""
        rows = connection.execute(
            sa.select(checkpoints, runs.c.state).join(runs).order_by(checkpoints.c.saved_at.desc())
        ).all()
        room, oldest, dropped = self._kept_bytes, time.time() - _KEPT_SECONDS, []
        for row in (row for row in rows if row.state not in UNFINISHED):
            is_wanted = row.state != RunState.DIVERGED and row.saved_at > oldest
            room -= row.bytes if is_wanted else 0
            if not is_wanted or room < 0:
                dropped.append(row.run_id)
        for batch in in_batches(dropped):
            delete_checkpoints(connection, checkpoints.c.run_id.in_(batch))

    def collect_garbage(self, database: Database) -> None:
        """Raises OSError. Equal parts share a key, so each key is checked against every row."""

        def find_referenced(connection: sa.Connection, keys: set[str]) -> set[str]:
            return {
                key for parts in connection.scalars(sa.select(checkpoints.c.parts)) for key in parts.values()
            }

        collect_garbage(database, "checkpoints", self._files, find_referenced)


def delete_checkpoints(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    deleted = connection.scalars(checkpoints.delete().where(which).returning(checkpoints.c.parts))
    add_garbage(connection, "checkpoints", {key for parts in deleted for key in parts.values()})


def _starting_points(lease: str) -> Iterator[sa.Executable]:
    """A run's checkpoint and those of shorter runs of its training, furthest first; then its parent's."""
    source = runs.alias()
    is_whole = source.c.state == RunState.COMPLETED
    is_shorter = is_whole & (source.c.planned_steps < runs.c.planned_steps)
    columns = (*runs.c["id", "config", "parent"], *source.c["id", "config"], *checkpoints.c["step", "parts"])
    for is_kin, suits in (
        (source.c.lineage == runs.c.lineage, (source.c.id == runs.c.id) | is_shorter),
        (source.c.id == runs.c.parent, is_whole),
    ):
        yield (
            sa.select(*columns)
            .join_from(runs, source, is_kin)
            .join(checkpoints, checkpoints.c.run_id == source.c.id)
            .where(runs.c.lease == lease, suits)
            .order_by(checkpoints.c.step.desc(), source.c.id != runs.c.id)
        )


def _inherit_history(
    connection: sa.Connection, run_id: str, config: Config | None, source: str, step: int
) -> bool:
    """The points that a run of the config would have made before `step`, or without one all of the source's.

    False unless the source has them all.
    """
    theirs = connection.execute(points.select().filter_by(run_id=source)).all()
    wanted = {
        each for each in (evaluation_steps(config) if config else (row.step for row in theirs)) if each < step
    }
    inherited = [
        {"run_id": run_id, "step": row.step, "metrics": row.metrics} for row in theirs if row.step in wanted
    ]
    if len(inherited) < len(wanted):
        return False
    connection.execute(points.delete().filter_by(run_id=run_id))
    if inherited:
        connection.execute(points.insert(), inherited)
    return True


def _clear_history(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    connection.execute(points.delete().where(points.c.run_id.in_(sa.select(runs.c.id).where(which))))
    connection.execute(runs.update().where(which, runs.c.step > 0).values(step=0, metrics={}))
