"""How long each model or program has taken on each kind of device."""

import sqlalchemy as sa

from sweeplaw.store.database import upsert
from sweeplaw.store.schema import paces

_KEPT = 0.9
"""Of the sums, at each pack, so that they follow a cluster that changes."""


def note_pace(connection: sa.Connection, kind: str, device: str, work: float, seconds: float) -> None:
    before = connection.execute(paces.select().filter_by(kind=kind, device=device)).first()
    if before:
        work, seconds = work + _KEPT * before.work, seconds + _KEPT * before.seconds
    upsert(connection, paces, [{"kind": kind, "device": device, "work": work, "seconds": seconds}])


def get_paces(connection: sa.Connection, kind: str) -> dict[str, tuple[float, float]]:
    """By device, the work and the seconds that it took."""
    return {
        row.device: (row.work, row.seconds) for row in connection.execute(paces.select().filter_by(kind=kind))
    }
