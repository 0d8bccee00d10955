"""Holds the scheduler's lock, and tells the API how the scheduler is doing."""

import threading
import time
from collections.abc import Sequence
from typing import NoReturn

import sqlalchemy as sa

from sweeplaw.records import Cluster
from sweeplaw.store import leader
from sweeplaw.store.database import Database

_BEAT_SECONDS = leader.TIMEOUT_SECONDS / 5
_STANDBY_SECONDS = 0.5
_LEAST_GAP_SECONDS = 0.2
_TIME_PER_BEAT = 50
"""A large cluster's status takes a while to write, and gets one part in so many of the time."""
_LOCK_LOST = "another scheduler has taken over this database"


class Heartbeat:
    def __init__(self, database: Database, scheduler_id: str) -> None:
        self._database = database
        self._scheduler_id = scheduler_id
        self._status = Cluster()
        self._changed = threading.Event()

    def wait_for_lock(self, predecessors: Sequence[str]) -> None:
        """Stand by for as long as another scheduler is alive."""
        while True:
            with self._database.write() as connection:
                for scheduler_id in predecessors:
                    leader.release_lock(connection, scheduler_id)
                if leader.take_lock(connection, self._scheduler_id):
                    return
            time.sleep(_STANDBY_SECONDS)

    def release_lock(self) -> None:
        with self._database.write() as connection:
            leader.release_lock(connection, self._scheduler_id)

    def confirm_lock(self, connection: sa.Connection) -> None:
        if not leader.holds_lock(connection, self._scheduler_id):
            raise RuntimeError(_LOCK_LOST)

    def publish(self, status: Cluster) -> None:
        if status != self._status:
            self._status = status
            self._changed.set()

    def beat_forever(self) -> NoReturn:
        while True:
            self._changed.wait(_BEAT_SECONDS)
            self._changed.clear()
            began = time.thread_time()
            with self._database.write() as connection:
                if not leader.renew_lock(connection, self._scheduler_id, self._status):
                    raise RuntimeError(_LOCK_LOST)
            time.sleep(
                min(max(_LEAST_GAP_SECONDS, _TIME_PER_BEAT * (time.thread_time() - began)), _BEAT_SECONDS)
            )
