"""Who may use the service."""

import hmac
import secrets

from sweeplaw.actions.base import Context, action, administrative
from sweeplaw.records import NewUser, Users
from sweeplaw.store import users


def session_of(token: str) -> str:
    """What a browser keeps in place of the token."""
    return hmac.new(token.strip().encode(errors="replace"), b"session", "sha256").hexdigest()


def identify(context: Context, session: str) -> str | None:
    """The user whose session it is. Anyone may ask."""
    with context.database.read() as connection:
        return users.holder_of(connection, session)


@action
def list_users(context: Context) -> Users:
    with context.database.read() as connection:
        return Users(items=users.list_users(connection))


@administrative
def add_user(context: Context, name: str) -> NewUser:
    token = secrets.token_hex(24)
    with context.database.write() as connection:
        return NewUser(**users.add_user(connection, name, session_of(token)).model_dump(), token=token)


@administrative
def revoke_user(context: Context, name: str) -> None:
    with context.database.write() as connection:
        users.revoke(connection, name)
