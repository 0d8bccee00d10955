"""The nodes that the administrator has drained, by name."""

import sqlalchemy as sa

from sweeplaw.store.schema import drained_nodes


def drained_names(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(drained_nodes.c.name)))


def set_drained(connection: sa.Connection, name: str, is_drained: bool) -> None:
    connection.execute(drained_nodes.delete().filter_by(name=name))
    if is_drained:
        connection.execute(drained_nodes.insert().values(name=name))
