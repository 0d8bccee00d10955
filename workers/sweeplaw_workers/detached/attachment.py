"""A Ray worker's connection to the spool of a detached pack."""

import pickle
import time
from collections.abc import Callable

from sweeplaw_trainers.catalog.plugins import unpack
from sweeplaw_trainers.contract.runs import Event
from sweeplaw_workers.detached.node import NodeDirectory
from sweeplaw_workers.protocol import Pack, Progress, StopRequest, WorkerFailure

_POLL_SECONDS = 0.02
_MAX_REPORT_BYTES = 2**20

type StartSupervisor = Callable[[Pack, int], None]
"""Starts a supervisor for a pack, given the sequence number of the last stored batch."""


class Attachment:
    """While it exists, the supervisor counts the pack as claimed."""

    def __init__(self, node: NodeDirectory, pack: Pack, stored_sequence: int) -> None:
        self._node = node
        self._pack = pack
        self._sequence = stored_sequence
        self._spool = node.get_spool(pack.id, pack.placement.rank)
        self._failure: WorkerFailure | None = None

    def start(self, archive: bytes, start_supervisor: StartSupervisor) -> None:
        self._spool.create()
        unpack(archive, self._spool.code_directory)
        self._claim()
        start_supervisor(self._pack, self._sequence)

    def reattach(self, start_supervisor: StartSupervisor) -> None:
        """`pack.runs` must be empty: a new supervisor only uploads what the previous one could not."""
        if not self._spool.path.exists():
            self._failure = WorkerFailure("its worker died while starting it", is_excused=True)
            return
        self._claim()
        if not self._spool.is_running and self._spool.has_unsaved_files:
            start_supervisor(self._pack, self._sequence)

    def wind_down(self, stop_request: StopRequest) -> None:
        if not self._failure:
            self._spool.write_stop_request(stop_request)

    def progress(self) -> Progress:
        """Return the new events, as soon as the supervisor has exited or else after `report_seconds`."""
        deadline = time.monotonic() + self._pack.report_seconds
        while (is_running := self._spool.is_running) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        events: list[Event] = []
        total_bytes = 0
        for batch, size in self._spool.read_batches(self._sequence):
            events += batch
            self._sequence += 1
            if (total_bytes := total_bytes + size) > _MAX_REPORT_BYTES:
                return Progress(pickle.dumps(events), sequence=self._sequence)
        # Unsaved files stay in the spool until the node is back.
        if is_running or (self._spool.has_unsaved_files and self._node.is_leaving):
            time.sleep(max(deadline - time.monotonic(), 0))
            return Progress(pickle.dumps(events), sequence=self._sequence)
        failure = self._failure or self._spool.read_outcome()
        return Progress(pickle.dumps(events), done=True, failure=failure, sequence=self._sequence)

    def acknowledge(self, stored_sequence: int) -> None:
        self._spool.delete_batches(stored_sequence)

    def close(self) -> None:
        """Call this once the pack has been released in the database."""
        self._spool.remove()
        if not self._failure:
            self._lock.close()

    def _claim(self) -> None:
        assert self._pack.file_store is not None
        self._lock = self._spool.lock_as_worker()
        self._spool.write_file_store_address(self._pack.file_store)
