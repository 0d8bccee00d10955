"""Sweeps' snapshots of users' code, and what else they have pinned."""

import time
from typing import TYPE_CHECKING

import sqlalchemy as sa

from sweeplaw.store.database import in_batches
from sweeplaw.store.schema import runs, snapshots, sweeps
from sweeplaw_workers.protocol import Code

if TYPE_CHECKING:
    from sweeplaw.catalog.inputs import SweepInputs
    from sweeplaw.catalog.snapshot import Snapshot


_UNCLAIMED_SECONDS = 24 * 3600


def keep_upload(connection: sa.Connection, snapshot: Snapshot) -> None:
    """It waits for a while for a sweep to name it."""
    drop_unused_snapshots(connection)
    if not connection.execute(
        snapshots.update().filter_by(id=snapshot.id).values(uploaded_at=time.time())
    ).rowcount:
        connection.execute(
            snapshots.insert().values(id=snapshot.id, archive=snapshot.archive, uploaded_at=time.time())
        )


def keep_inputs(connection: sa.Connection, sweep_id: str, inputs: SweepInputs) -> None:
    wanted = inputs.pinned.snapshot
    if wanted and not connection.scalar(sa.select(snapshots.c.id).filter_by(id=wanted)):
        connection.execute(snapshots.insert().values(id=wanted, archive=inputs.snapshot.archive))
    changes = {"snapshot": wanted, "inputs": inputs.pinned.model_dump(mode="json")}
    connection.execute(sweeps.update().filter_by(id=sweep_id).values(changes))


def get_archive(connection: sa.Connection, snapshot_id: str) -> bytes | None:
    """None where its last sweep has just been deleted."""
    return connection.scalar(sa.select(snapshots.c.archive).filter_by(id=snapshot_id))


def drop_unused_snapshots(connection: sa.Connection) -> None:
    used = sa.select(sweeps.c.snapshot).where(sweeps.c.snapshot.is_not(None))
    is_unclaimed = sa.func.coalesce(snapshots.c.uploaded_at, 0) < time.time() - _UNCLAIMED_SECONDS
    unused = set(
        connection.scalars(sa.select(snapshots.c.id).where(snapshots.c.id.not_in(used), is_unclaimed))
    )
    if unused:
        # A run that another sweep shares goes on with the code of the sweep that made it.
        codes = map(Code.parse, connection.scalars(sa.select(runs.c.code).distinct()))
        unused -= {code.snapshot for code in codes if code}
    for batch in in_batches(unused):
        connection.execute(snapshots.delete().where(snapshots.c.id.in_(batch)))


def datasets_in_use(connection: sa.Connection) -> set[str]:
    inputs = connection.scalars(sa.select(sweeps.c.inputs))
    return {info["fingerprint"] for inputs in inputs for info in inputs.get("data", {}).values()}
