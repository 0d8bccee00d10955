"""The record of detached packs, from which a new scheduler reattaches to them."""

import time
from collections.abc import Sequence
from dataclasses import asdict

import sqlalchemy as sa

from sweeplaw.records import RunState
from sweeplaw.store.schema import pack_parts, runs
from sweeplaw.store.states import move_runs, wake_sweeps_of
from sweeplaw.store.sweeps import Row
from sweeplaw_trainers.contract.runs import Ended
from sweeplaw_workers.protocol import Pack, Worker


def add_parts(connection: sa.Connection, pack: Pack, crews: Sequence[Sequence[Worker]]) -> None:
    now = time.time()
    common = {
        "pack_id": pack.id,
        "sweep_id": pack.sweep,
        "runner": pack.runner,
        "stored_sequence": 0,
        "is_lost": False,
        "has_orphans": False,
        "started_at": now,
        "charged_at": now,
    }
    rows = [common | {"rank": rank, "workers": list(map(asdict, crew))} for rank, crew in enumerate(crews)]
    connection.execute(pack_parts.insert(), rows)
    connection.execute(runs.update().filter_by(lease=pack.id).values(detached_pack=pack.id))


def list_running_packs(connection: sa.Connection) -> list[str]:
    return list(connection.scalars(select_running_packs().distinct()))


def select_running_packs() -> sa.Select[str]:
    return sa.select(pack_parts.c.pack_id).where(~pack_parts.c.is_lost)


def get_parts(connection: sa.Connection, pack_id: str) -> Sequence[Row]:
    return connection.execute(
        pack_parts.select().filter_by(pack_id=pack_id).order_by(pack_parts.c.rank)
    ).all()


def record_progress(connection: sa.Connection, pack: Pack, sequence: int, ending: Ended | None) -> None:
    changes = {"stored_sequence": sequence} | ({"ending": asdict(ending)} if ending else {})
    connection.execute(
        pack_parts.update().filter_by(pack_id=pack.id, rank=pack.placement.rank).values(changes)
    )


def record_charge(connection: sa.Connection, pack_id: str) -> None:
    connection.execute(pack_parts.update().filter_by(pack_id=pack_id).values(charged_at=time.time()))


def release_parts(
    connection: sa.Connection, pack_id: str, *, is_recoverable: bool, has_orphans: bool
) -> None:
    """Let the pack's unfinished runs be leased again.

    Args:
        is_recoverable: Whether the pack keeps its claim, in case its node rejoins before they restart.
        has_orphans: Whether its unreported uploads are to be deleted.
    """
    own_runs = runs.c.detached_pack == pack_id
    wake_sweeps_of(
        connection,
        connection.scalars(sa.select(runs.c.id).where(own_runs, runs.c.state == RunState.QUEUED)).all(),
    )
    if not is_recoverable:
        connection.execute(runs.update().where(own_runs).values(detached_pack=None))
    if is_recoverable or has_orphans:
        connection.execute(
            pack_parts.update().filter_by(pack_id=pack_id).values(is_lost=True, has_orphans=has_orphans)
        )
    else:
        delete_parts(connection, pack_id)


def recover_parts(connection: sa.Connection, pack_id: str) -> bool:
    """Give a lost pack its lease back. Return False if its runs have been leased again or deleted."""
    own_runs = runs.c.detached_pack == pack_id
    if not connection.scalar(sa.select(sa.exists().where(own_runs))):
        return False
    move_runs(connection, own_runs, RunState.RUNNING, lease=pack_id, restart_cause=None)
    changes = {"is_lost": False, "charged_at": time.time()}
    return bool(connection.execute(pack_parts.update().filter_by(pack_id=pack_id).values(changes)).rowcount)


def list_unrecoverable_packs(connection: sa.Connection) -> dict[str, bool]:
    """Return `has_orphans` for each lost pack whose runs have all been leased again or deleted."""
    has_runs = sa.exists().where(runs.c.detached_pack == pack_parts.c.pack_id)
    query = sa.select(pack_parts.c.pack_id, pack_parts.c.has_orphans).where(pack_parts.c.is_lost, ~has_runs)
    return dict(connection.execute(query).all())


def delete_parts(connection: sa.Connection, pack_id: str) -> None:
    connection.execute(pack_parts.delete().filter_by(pack_id=pack_id))
