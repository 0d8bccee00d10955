"""Sweeps' endings, on their way to webhooks."""

import hashlib
import time
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from sweeplaw.store.database import upsert
from sweeplaw.store.schema import announcements, sweeps
from sweeplaw.store.sweeps import Row

_FIRST_PAUSE_SECONDS, _MOST_TRIES = 5, 13
"""Each pause doubles, so the last try comes after about six hours."""


def key_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def watched_sweeps(connection: sa.Connection) -> list[Row]:
    """Those that may have ended since they were last looked at."""
    query = sa.select(*sweeps.c["id", "revision", "control", "announced"]).filter_by(is_watched=True)
    return list(connection.execute(query.where(~sweeps.c.has_work | (sweeps.c.control != "active"))))


def stop_watching(connection: sa.Connection, sweep: Row, ending: str | None) -> bool:
    """False where it has changed since it was read."""
    update = sweeps.update().filter_by(id=sweep.id, revision=sweep.revision)
    return bool(connection.execute(update.values(is_watched=False, announced=ending)).rowcount)


def queue(connection: sa.Connection, addresses: Collection[str], body: dict[str, Any]) -> None:
    for address in map(key_of, addresses):
        row = {"id": key_of(address + body["id"]), "address": address, "body": body, "tries": 0}
        upsert(connection, announcements, [row | {"due_at": time.time()}])


def due(connection: sa.Connection) -> list[Row]:
    query = announcements.select().where(announcements.c.due_at <= time.time())
    return list(connection.execute(query.order_by(announcements.c.due_at).limit(100)))


def settle(connection: sa.Connection, announcement: Row, *, is_done: bool) -> None:
    own = announcements.c.id == announcement.id
    if is_done or announcement.tries + 1 >= _MOST_TRIES:
        connection.execute(announcements.delete().where(own))
    else:
        due_at = time.time() + _FIRST_PAUSE_SECONDS * 2**announcement.tries
        connection.execute(
            announcements.update().where(own).values(tries=announcement.tries + 1, due_at=due_at)
        )
