"""Takes the searches that learn from results to their next round."""

import threading
import time
from typing import NoReturn

from sweeplaw.store import control, leases
from sweeplaw.store.database import Database
from sweeplaw.system.settings import Settings

_IDLE_SECONDS = 0.1
_SECONDS_TO_START = 10.0


class Searcher:
    """Has a thread of its own, so that a slow fit holds up no worker."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._news = threading.Event()
        self._idle = 0

    def wake(self) -> None:
        self._news.set()

    def note_idle(self, workers: int) -> None:
        """How many workers have found nothing to do."""
        before, self._idle = self._idle, workers
        if workers > before:
            self.wake()

    def _is_needed(self) -> bool:
        with self._database.read() as connection:
            return bool(leases.searching_sweeps(connection) or control.overdue_sweeps(connection))

    def search_forever(self) -> NoReturn:
        # These take a second to load, which is spent only when they are needed or nothing else is starting.
        quiet_at = time.monotonic() + _SECONDS_TO_START
        while not ((self._idle and time.monotonic() > quiet_at) or self._is_needed()):
            time.sleep(_IDLE_SECONDS)
        import optuna  # noqa: F401

        from sweeplaw.searches.rounds import Rounds

        rounds = Rounds(self._settings, self._database)
        while True:
            self._news.clear()
            if not rounds.advance_all(self._idle):
                self._news.wait(_IDLE_SECONDS)
