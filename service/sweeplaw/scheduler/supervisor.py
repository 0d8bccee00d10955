"""Keeps a scheduler process running beside the API."""

import contextlib
import logging
import secrets
import socket
import threading
import time
from typing import Self

import sqlalchemy as sa
from pydantic import BaseModel

from sweeplaw.scheduler.node import make_node_environment, stop_programs
from sweeplaw.store.database import Database
from sweeplaw.store.leader import release_lock, scheduler_status
from sweeplaw.store.run_files import get_store_location
from sweeplaw.system.processes import Child
from sweeplaw.system.settings import Settings
from sweeplaw_workers import private
from sweeplaw_workers.detached.node import claim_node_directory
from sweeplaw_workers.file_store.access import PROBE_KEY, FileStoreAddress
from sweeplaw_workers.file_store.backends import is_url, open_backend
from sweeplaw_workers.file_store.relay import RelayServer
from sweeplaw_workers.ray.addresses import is_loopback

_logger = logging.getLogger("sweeplaw")
_HEALTHY_AFTER_SECONDS = 60.0
"""Counted from the end of its start-up, which on a loaded machine can itself take minutes."""
_LONGEST_PAUSE_SECONDS = 5.0
_EARLY_DEATHS_TO_REPORT = 3
LOG = "sweeplaw-scheduler.log"
_LOG_BYTES = 10 * 2**20


class SchedulerOrders(BaseModel):
    scheduler_id: str
    predecessors: list[str]
    """Dead schedulers of this server, whose lock need not lapse first."""
    settings: Settings
    file_store: FileStoreAddress


class Supervisor:
    """Also owns what must outlast a scheduler: this node's directory of spools, and the file relay."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._log = settings.home / LOG
        self._dead: list[str] = []
        self._early_deaths = 0
        self._started_at: float | None = None
        """When the current scheduler first published its status."""
        self._relay: RelayServer | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="supervisor", daemon=True)
        self._resources = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with self._database.read() as connection:
            self._store_location = get_store_location(connection, self._settings)
        self._node = self._resources.enter_context(
            claim_node_directory(self._settings.home, self._store_location)
        )
        self._environment = make_node_environment(self._settings, self._node, is_server=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Stop this machine's programs, and store what they save, before the scheduler is killed."""
        with self._resources:
            try:
                stop_programs(self._node)
            finally:
                self._stopping.set()
                self._thread.join()

    @property
    def problem(self) -> str | None:
        if self._early_deaths < _EARLY_DEATHS_TO_REPORT or self._started_at is not None:
            return None
        return (
            f"The scheduler has crashed {self._early_deaths} times in a row; see {LOG} in the server's home."
        )

    def _supervise(self) -> None:
        while True:
            try:
                self._run_scheduler()
            except OSError as error:
                _logger.error("The scheduler could not be started: %s", error)
                with contextlib.suppress(OSError), private.append_to(self._log) as log:
                    log.write(f"The scheduler could not be started: {error}\n".encode())
            self._early_deaths += 1
            if self._stopping.wait(min(0.5 * (self._early_deaths - 1), _LONGEST_PAUSE_SECONDS)):
                return
            _logger.warning("The scheduler stopped, and is starting again; see %s", self._log)

    def _run_scheduler(self) -> None:
        scheduler_id = secrets.token_hex(8)
        orders = SchedulerOrders(
            scheduler_id=scheduler_id,
            predecessors=self._dead,
            settings=self._settings,
            file_store=FileStoreAddress(self._store_location, self._node.key, self._start_relay().address),
        )
        with private.append_to(self._log) as log:
            scheduler = Child("sweeplaw.scheduler", orders.model_dump_json(), self._environment, log)
            while scheduler.alive and not self._stopping.wait(0.1):
                self._check_health()
                with contextlib.suppress(OSError):
                    if self._log.stat().st_size > _LOG_BYTES:
                        with private.writing(self._log.with_suffix(".log.1")) as older:
                            older.write(self._log.read_bytes())
                        log.truncate(0)
        self._started_at = None
        scheduler.kill()
        self._dead.append(scheduler_id)
        with contextlib.suppress(sa.exc.DBAPIError), self._database.write() as connection:
            for each in self._dead:
                release_lock(connection, each)
            self._dead = []

    def _check_health(self) -> None:
        """The count of crashes is reset only by a scheduler that has started and then kept running."""
        if self._early_deaths and self._started_at is None:
            with contextlib.suppress(sa.exc.DBAPIError), self._database.read() as connection:
                if scheduler_status(connection).nodes:
                    self._started_at = time.monotonic()
        if self._started_at is not None and time.monotonic() - self._started_at > _HEALTHY_AFTER_SECONDS:
            self._early_deaths = 0

    def _start_relay(self) -> RelayServer:
        """It is started once, as soon as the cluster's address can be resolved. Raises OSError."""
        if self._relay is None:
            store = open_backend(self._store_location)
            if is_url(self._store_location):
                # Without it, nodes use the relay.
                with contextlib.suppress(OSError):
                    store.put(PROBE_KEY, b"")
            self._relay = RelayServer(store, _find_cluster_interface(self._settings))
            self._resources.callback(self._relay.close)
        return self._relay


def _find_cluster_interface(settings: Settings) -> str:
    """Return this machine's address as the cluster's other nodes see it."""
    if settings.ray is None or is_loopback(settings.ray.host):
        return "127.0.0.1"
    if settings.cluster:
        return socket.gethostbyname(settings.ray.host)
    family, _, _, _, head = socket.getaddrinfo(*settings.ray, type=socket.SOCK_DGRAM)[0]
    # Connecting a datagram socket selects a route, and sends nothing.
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(head)
        return probe.getsockname()[0]
