"""Tells the administrator's webhooks when a sweep ends."""

import html
import logging
import time
from contextlib import suppress
from typing import Any, NoReturn
from urllib.parse import urlsplit

from sweeplaw.core.errors import NotFound
from sweeplaw.records import Sweep
from sweeplaw.store import announcements
from sweeplaw.store.database import Database
from sweeplaw.store.sweeps import Row, get_sweep
from sweeplaw.system.settings import Settings
from sweeplaw_workers.ray.addresses import is_loopback

_logger = logging.getLogger("sweeplaw")
_PATIENCE_SECONDS = 10


class Announcer:
    """Without a webhook it still notes each ending, so that a later one hears only of new endings."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._addresses = {announcements.key_of(each): each for each in settings.webhooks}

    def announce_forever(self) -> NoReturn:
        while True:
            time.sleep(1)
            self.announce()

    def announce(self) -> None:
        with self._database.read() as connection:
            watched = announcements.watched_sweeps(connection)
        for row in watched:
            with suppress(NotFound):
                self._look_at(row)
        with self._database.read() as connection:
            due = announcements.due(connection)
        silent = set()
        for each in due:
            address = self._addresses.get(each.address)
            # One that does not answer must not hold up the others once for each sweep.
            if address and (address in silent or not _send(address, each.body)):
                silent.add(address)
            with self._database.write() as connection:
                announcements.settle(connection, each, is_done=address not in silent)

    def _look_at(self, row: Row) -> None:
        with self._database.read() as connection:
            sweep = get_sweep(connection, row.id)
        if not sweep.finished and row.control == "active":
            return
        body = _body(sweep)
        ending = body["id"] if sweep.finished else row.announced
        with self._database.write() as connection:
            if announcements.stop_watching(connection, row, ending) and ending != row.announced:
                announcements.queue(connection, self._addresses.values(), body)


def _body(sweep: Sweep) -> dict[str, Any]:
    return {
        "id": announcements.key_of(f"{sweep.id} {sweep.state} {sweep.runs} {sweep.finished_at}"),
        "event": "sweep.ended",
        # Chat services show this, and take angle brackets for links and mentions.
        "text": html.escape(f"Sweep {sweep.id} ({sweep.name}) of {sweep.owner}: {sweep.state}", quote=False),
        # A spec and an error may hold more than a chat should see.
        "sweep": sweep.model_dump(
            mode="json",
            include={"id", "name", "owner", "tags", "state", "runs", "counts", "created_at", "finished_at"},
        ),
    }


def _send(address: str, body: dict[str, Any]) -> bool:
    import httpx

    host = urlsplit(address).hostname or ""
    try:
        options: dict[str, Any] = {"timeout": _PATIENCE_SECONDS, "trust_env": not is_loopback(host)}
        with httpx.stream("POST", address, json=body, **options) as response:
            problem = None if response.is_success else f"status {response.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        problem = type(error).__name__
    if problem:
        # The rest of its address is a secret.
        _logger.warning(
            "The webhook at %s did not take the news of sweep %s: %s", host, body["sweep"]["id"], problem
        )
    return not problem
