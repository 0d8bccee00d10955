"""Users. Their tokens are random and long, so one round of SHA-256 hides them."""

import hashlib
import time

import sqlalchemy as sa

from sweeplaw.core.errors import Conflict, NotFound
from sweeplaw.records import ADMINISTRATOR, User
from sweeplaw.store.database import upsert
from sweeplaw.store.schema import users


def _hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def list_users(connection: sa.Connection) -> list[User]:
    rows = connection.execute(users.select().order_by(users.c.created_at))
    return [User(name=row.name, revoked=row.session_hash is None, created_at=row.created_at) for row in rows]


def _named(connection: sa.Connection, name: str) -> User | None:
    if name.casefold() == ADMINISTRATOR:
        raise Conflict("the administrator's token is the server's own; change it with SWEEPLAW_TOKEN")
    return next((each for each in list_users(connection) if each.name.casefold() == name.casefold()), None)


def add_user(connection: sa.Connection, name: str, session: str) -> User:
    """One whose token has been revoked gets a new one, and keeps their sweeps."""
    user = _named(connection, name) or User(name=name, revoked=True, created_at=time.time())
    if not user.revoked:
        raise Conflict(f"{user.name!r} has a token already; revoke it first")
    row = {"name": user.name, "created_at": user.created_at.timestamp(), "session_hash": _hashed(session)}
    upsert(connection, users, [row])
    return user.model_copy(update={"revoked": False})


def revoke(connection: sa.Connection, name: str) -> None:
    if not (user := _named(connection, name)):
        raise NotFound(f"there is no user {name!r:.80}")
    connection.execute(users.update().filter_by(name=user.name).values(session_hash=None))


def holder_of(connection: sa.Connection, session: str) -> str | None:
    return connection.scalar(sa.select(users.c.name).filter_by(session_hash=_hashed(session)))
