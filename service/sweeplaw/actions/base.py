"""The contract of an action.

An action is one operation, with its permission and its transaction. It is given the Context first, which says
who asks, and it refuses before it reads or changes anything. It takes and returns plain records, raises
SweeplawError, and leaves the database as it was where it raises. Any user may take an `action`;
`owners_action` and `administrative` allow fewer.

    @action
    def count_runs(context: Context, sweep_id: str) -> int:
        with context.database.read() as connection:
            return submission.count_runs(connection, sweep_id)
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Concatenate

from sweeplaw.core.errors import Forbidden, Unauthorized
from sweeplaw.records import ADMINISTRATOR
from sweeplaw.store.database import Database
from sweeplaw.store.sweeps import sweep_row
from sweeplaw.system.settings import Settings


@dataclass(frozen=True)
class Context:
    settings: Settings
    database: Database
    user: str | None = None
    """None for a caller who has shown no token."""
    scheduler_problem: Callable[[], str | None] = lambda: None

    @property
    def is_administrator(self) -> bool:
        return self.user == ADMINISTRATOR

    def may_change(self, owner: str) -> bool:
        return self.is_administrator or self.user == owner


def action[**Given, Result](
    function: Callable[Concatenate[Context, Given], Result],
) -> Callable[Concatenate[Context, Given], Result]:
    @wraps(function)
    def permitted(context: Context, /, *args: Given.args, **kwargs: Given.kwargs) -> Result:
        if context.user is None:
            raise Unauthorized
        return function(context, *args, **kwargs)

    return permitted


def administrative[**Given, Result](
    function: Callable[Concatenate[Context, Given], Result],
) -> Callable[Concatenate[Context, Given], Result]:
    @wraps(function)
    def permitted(context: Context, /, *args: Given.args, **kwargs: Given.kwargs) -> Result:
        if not context.is_administrator:
            raise Forbidden("only the administrator may do that")
        return function(context, *args, **kwargs)

    return action(permitted)


def owners_action[**Given, Result](
    function: Callable[Concatenate[Context, str, Given], Result],
) -> Callable[Concatenate[Context, str, Given], Result]:
    """One that changes a sweep. An owner never changes, so the check needs no share in the transaction."""

    @wraps(function)
    def permitted(context: Context, sweep_id: str, /, *args: Given.args, **kwargs: Given.kwargs) -> Result:
        with context.database.read() as connection:
            owner = sweep_row(connection, sweep_id).owner
        if not context.may_change(owner):
            raise Forbidden(f"the sweep belongs to {owner!r}; only they or the administrator may change it")
        return function(context, sweep_id, *args, **kwargs)

    return action(permitted)
