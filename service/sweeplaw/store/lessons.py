"""What a sweep has taken from the ones that it learns from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from sweeplaw.core.errors import InvalidInput
from sweeplaw.store.schema import lessons, sweeps
from sweeplaw.store.sweeps import Row


class Lesson(NamedTuple):
    """An earlier sweep's configs, in the new one's names and at its size."""

    configs: list[dict[str, Any]]
    costs: list[float | None]
    """Lower is better. None where the config diverged."""


def source_row(connection: sa.Connection, id_or_name: str, user: str) -> Row:
    """Of several with one name, the latest, and if possible the user's own."""
    for column in (sweeps.c.id, sweeps.c.spec["name"].as_string()):
        query = (
            sweeps.select()
            .where(column == id_or_name)
            .order_by(sweeps.c.owner != user, sweeps.c.number.desc())
        )
        if row := connection.execute(query.limit(1)).first():
            return row
    raise InvalidInput("learn_from", f"no sweep has the id or the name {id_or_name!r:.80}")


def keep_lessons(connection: sa.Connection, sweep_id: str, learnt: Sequence[Lesson]) -> None:
    if learnt:
        connection.execute(lessons.insert().values(sweep_id=sweep_id, content=list(map(list, learnt))))


def get_lessons(connection: sa.Connection, sweep_id: str) -> list[Lesson]:
    content = connection.scalar(sa.select(lessons.c.content).filter_by(sweep_id=sweep_id))
    return list(map(Lesson._make, content or ()))
