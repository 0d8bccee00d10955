"""The lock of the one scheduler that trains a database's runs."""

import time

import sqlalchemy as sa

from sweeplaw.records import Cluster, RunState
from sweeplaw.store.schema import leader_lock, runs
from sweeplaw.store.states import move_runs

TIMEOUT_SECONDS = 10.0
"""A holder that has been silent for this long is taken for dead."""


def take_lock(connection: sa.Connection, scheduler_id: str) -> bool:
    lock = connection.execute(leader_lock.select()).first()
    if lock:
        if time.time() - lock.seen_at < TIMEOUT_SECONDS:
            return bool(lock.holder == scheduler_id)
        release_lock(connection, lock.holder)
    connection.execute(leader_lock.insert().values(id=1, holder=scheduler_id, seen_at=time.time(), status={}))
    return True


def renew_lock(connection: sa.Connection, scheduler_id: str, status: Cluster) -> bool:
    """Give a sign of life. False means that the lock is another's now."""
    update = (
        leader_lock.update()
        .filter_by(holder=scheduler_id)
        .values(seen_at=time.time(), status=status.model_dump())
    )
    return bool(connection.execute(update).rowcount)


def holds_lock(connection: sa.Connection, scheduler_id: str) -> bool:
    return bool(connection.scalar(sa.select(leader_lock.c.holder)) == scheduler_id)


def release_lock(connection: sa.Connection, scheduler_id: str) -> None:
    """Queue the scheduler's runs again, except those of detached packs, to which the next one reattaches."""
    if connection.execute(leader_lock.delete().filter_by(holder=scheduler_id)).rowcount:
        is_interrupted = runs.c.lease.is_not(None) & runs.c.detached_pack.is_(None)
        move_runs(connection, is_interrupted, RunState.QUEUED, restart_cause="the scheduler stopped")


def scheduler_status(connection: sa.Connection) -> Cluster:
    """What the living holder last said. Without one, the cluster is empty."""
    alive = leader_lock.c.seen_at > time.time() - TIMEOUT_SECONDS
    return Cluster(**connection.scalar(sa.select(leader_lock.c.status).where(alive)) or {})
