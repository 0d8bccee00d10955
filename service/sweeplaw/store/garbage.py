"""Deleting the objects that rows have stopped naming.

An object is listed as garbage in the transaction that drops its last known reference. An object that this
database has never named, such as a newer run's after a backup is restored, is therefore never deleted.
"""

from collections.abc import Callable, Collection
from typing import Literal

import sqlalchemy as sa

from sweeplaw.store.database import Database
from sweeplaw.store.schema import garbage
from sweeplaw_workers.file_store.backends import StorageBackend

type StoreName = Literal["checkpoints", "files"]
type FindReferenced = Callable[[sa.Connection, set[str]], set[str]]
"""Returns those of the listed keys that a row still names."""

_MAX_ROWS = 1_000


def add_garbage(connection: sa.Connection, store: StoreName, keys: Collection[str]) -> None:
    if keys:
        connection.execute(garbage.insert().values(store=store, keys=sorted(keys)))


def collect_garbage(
    database: Database, store: StoreName, backend: StorageBackend, find_referenced: FindReferenced
) -> None:
    """Raises OSError if `backend` is unavailable, in which case the keys stay listed."""
    query = sa.select(garbage.c.number, garbage.c["keys"]).filter_by(store=store).limit(_MAX_ROWS)
    while True:
        with database.read() as connection:
            rows: dict[int, list[str]] = dict(connection.execute(query).all())
            listed = set().union(*rows.values())
            unreferenced = listed - find_referenced(connection, listed) if listed else listed
        if not rows:
            return
        backend.delete(unreferenced)
        with database.write() as connection:
            connection.execute(garbage.delete().where(garbage.c.number.in_(rows)))
