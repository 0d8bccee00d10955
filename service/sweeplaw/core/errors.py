"""The errors that users are meant to read."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any


class SweeplawError(Exception):
    """The API turns one of these into a problem document, and the CLI into one line."""

    status = HTTPStatus.INTERNAL_SERVER_ERROR


class InvalidInput(SweeplawError):
    """Something the user wrote is wrong. The message says how to mend it."""

    status = HTTPStatus.UNPROCESSABLE_ENTITY

    def __init__(self, field: str, message: str) -> None:
        super().__init__(f"{field}: {message}")
        self.field = field
        self.message = message


class Unauthorized(SweeplawError):
    status = HTTPStatus.UNAUTHORIZED

    def __init__(self) -> None:
        super().__init__(
            "this server needs a token: your own from its administrator, or the one that `sweeplaw token` "
            "prints there; send `Authorization: Bearer TOKEN`, or set SWEEPLAW_TOKEN"
        )


class Forbidden(SweeplawError):
    status = HTTPStatus.FORBIDDEN


class NotFound(SweeplawError):
    status = HTTPStatus.NOT_FOUND


class Conflict(SweeplawError):
    status = HTTPStatus.CONFLICT


class TooLarge(SweeplawError):
    status = HTTPStatus(413)

    def __init__(self, what: str, limit_bytes: int) -> None:
        super().__init__(f"the {what} is larger than the limit of {limit_bytes:,} bytes")


def invalid_input(error: Mapping[str, Any]) -> InvalidInput:
    """One of pydantic's errors as ours. Union members are tagged `<like this>`, and are not fields."""
    path = [str(part)[:80] for part in error["loc"] if not str(part).startswith("<")]
    return InvalidInput(".".join(path) or "spec", error["msg"].removeprefix("Value error, "))
