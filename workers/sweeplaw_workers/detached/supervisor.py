"""The process that runs one pack of programs, in its own session, and spools their events."""

import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, NoReturn

from sweeplaw_trainers.catalog.plugins import Plugins
from sweeplaw_trainers.contract.runs import Event, Output, Preempted, Stopped
from sweeplaw_trainers.runners import RUNNERS
from sweeplaw_trainers.runners.base import Job, Supervision
from sweeplaw_workers.detached.node import NodeDirectory
from sweeplaw_workers.detached.spool import Spool
from sweeplaw_workers.file_store.access import NodeFileStore
from sweeplaw_workers.protocol import EVICTED, Pack, StopRequest, WorkerFailure
from sweeplaw_workers.watchdog import start_watchdog

_FLUSH_SECONDS = 0.25
_POLL_SECONDS = 0.05
_MAX_OUTPUT_CHARS = 64 * 1024
"""The database keeps only this much of a run's output, so a batch holds no more."""


class Supervise(NamedTuple):
    """The first and only message to a process that is to become a supervisor."""

    pack: Pack
    node: NodeDirectory
    environment: dict[str, str]
    stored_sequence: int = 0


class _SpoolChannel:
    """Buffers events, which `flush` appends to the spool as one batch."""

    def __init__(self, order: Supervise, spool: Spool) -> None:
        self._spool = spool
        self._node = order.node
        self._redactor = order.pack.redactor
        self._unclaimed_seconds = order.pack.unclaimed_seconds
        self._sequence = max(order.stored_sequence, spool.find_last_sequence())
        self._lock = threading.Lock()
        self._events: list[Event] = []
        self._claimed_at = time.monotonic()
        self._polled_at = 0.0
        self._stop_request: StopRequest = "go"
        self.has_received_sigterm = False
        self.is_unclaimed = False
        self.failure: WorkerFailure | None = None
        """Why the supervisor stops the pack on its own."""

    def emit(self, event: Event) -> None:
        event = self._redactor.redact_event(event)
        with self._lock:
            if isinstance(event, Output):
                self._append_output(event)
            else:
                self._events.append(event)

    def keep_going(self, resumable: bool = True) -> bool:
        if time.monotonic() - self._polled_at > _POLL_SECONDS:
            self._poll()
        return not self.failure and (
            self._stop_request == "go" or (self._stop_request == "yield" and not resumable)
        )

    def is_node_leaving(self) -> bool:
        if is_leaving := self.has_received_sigterm or self._node.is_leaving:
            self.failure = self.failure or EVICTED
        return is_leaving

    def flush(self) -> None:
        """Raises OSError if the disk is full, in which case the events stay buffered."""
        with self._lock:
            if self._events:
                self._spool.write_batch(self._sequence + 1, self._events)
                self._sequence += 1
                self._events = []

    def flush_periodically(self) -> NoReturn:
        while True:
            time.sleep(_FLUSH_SECONDS)
            self._poll()
            with suppress(OSError):
                self.flush()

    def _poll(self) -> None:
        self._polled_at = now = time.monotonic()
        self._stop_request = self._spool.read_stop_request()
        self.is_node_leaving()
        if self._spool.is_claimed:
            self._claimed_at = now
        self.is_unclaimed = now - self._claimed_at > self._unclaimed_seconds
        if self.is_unclaimed and not self.failure:
            reason = f"no scheduler claimed it for {self._unclaimed_seconds:g} s"
            self.failure = WorkerFailure(reason, is_excused=True)

    def _append_output(self, output: Output) -> None:
        """Merge it into the run's buffered output, whose position among the other events does not matter."""
        for index in reversed(range(len(self._events))):
            event = self._events[index]
            if isinstance(event, Output) and event.run_id == output.run_id:
                self._events[index] = Output(output.run_id, (event.text + output.text)[-_MAX_OUTPUT_CHARS:])
                return
        self._events.append(output)


def become_supervisor(order: Supervise, confirm_start: Callable[[], object]) -> NoReturn:
    """Daemonize, call `confirm_start` once the spool is locked, and run the pack."""
    if os.fork():
        os._exit(0)
    os.setsid()
    pack = order.pack
    spool = order.node.get_spool(pack.id, pack.placement.rank)
    with spool.log_file.open("ab") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    os.environ.update(order.environment)
    start_watchdog(grace_seconds=0)
    channel = _SpoolChannel(order, spool)
    signal.signal(signal.SIGTERM, lambda *_: setattr(channel, "has_received_sigterm", True))
    with spool.lock_as_supervisor():
        confirm_start()
        threading.Thread(target=channel.flush_periodically, daemon=True).start()
        failure = _run_pack(order, spool, channel)
        channel.flush()
        # A supervisor without runs has only finished its predecessor's upload.
        spool.write_outcome(failure if pack.runs else failure or spool.read_outcome())
    os._exit(0)


def _run_pack(order: Supervise, spool: Spool, channel: _SpoolChannel) -> WorkerFailure | None:
    pack, node = order.pack, order.node
    supervision = Supervision(
        code_directory=spool.code_directory,
        work_directory=spool.work_directory,
        input_baselines=node.path / "inputs" / f"{pack.sweep}-{pack.retry_count}",
        unsaved_directory=node.unsaved_directory,
        file_store=NodeFileStore(node.key, spool.read_file_store_address),
        key_prefix=pack.id,
        grace_seconds=pack.grace_seconds,
        redactor=pack.redactor,
        is_node_leaving=channel.is_node_leaving,
        is_unclaimed=lambda: channel.is_unclaimed,
    )
    job = Job(
        runs=pack.runs,
        device="cuda" if pack.placement.gpus else "cpu",
        channel=channel,
        allowance=pack.allowance,
        plugins=Plugins(),
        data=None,
        data_folder=pack.data_folder,
        is_fresh=lambda: True,
        spec=pack.spec,
        placement=pack.placement,
        supervision=supervision,
    )
    try:
        RUNNERS[pack.runner].train(job)
    except Stopped:
        pass
    except Preempted as error:
        return channel.failure or WorkerFailure(pack.redactor.redact_text(str(error)))
    except Exception:
        return WorkerFailure(pack.redactor.redact_text(traceback.format_exc()))
    return channel.failure
