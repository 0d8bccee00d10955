"""Storing what packs report, without making the thread that dispatches them wait for a disk."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby

import sqlalchemy as sa

from sweeplaw.store import run_files, run_logs
from sweeplaw.store.checkpoints import Checkpoints, Written
from sweeplaw.store.database import Database
from sweeplaw.store.reports import record_events
from sweeplaw_trainers.contract.files import FileStore
from sweeplaw_trainers.contract.runs import Checkpoint, Ended, Event, Files, LogChunk, Output, Restarted
from sweeplaw_trainers.logs.run_log import MetricRequest

_logger = logging.getLogger("sweeplaw")
_MOST_WAITING = 32
"""Beyond so many jobs the dispatching thread waits after all, or checkpoints would fill the memory."""

type Callback = Callable[[sa.Connection], None]


class Recorder:
    """Checkpoints are written on a thread of their own, and their pack's next events queue behind them."""

    def __init__(
        self,
        database: Database,
        checkpoints: Checkpoints,
        on_ending: Callable[[], None],
        open_file_store: Callable[[], FileStore],
    ) -> None:
        self._database = database
        self._open_file_store = open_file_store
        self._checkpoints = checkpoints
        self._on_ending = on_ending
        self._thread = ThreadPoolExecutor(1, "checkpoints")
        self._waiting: list[tuple[str | None, Future[None]]] = []

    def record(self, pack_id: str, events: Sequence[Event], before_commit: Callback | None = None) -> None:
        """Store `events` in one transaction. The call is synchronous for a pack without checkpoints."""
        requests = self._find_changed_requests(events)
        if requests or self.is_behind(pack_id) or any(isinstance(event, Checkpoint) for event in events):
            self.later(lambda: self._store(pack_id, events, requests, before_commit), pack_id)
        else:
            self._store(pack_id, events, requests, before_commit)

    def later(self, job: Callable[[], None], pack_id: str | None = None) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            self._waiting.pop(0)[1].result()
        self._waiting.append((pack_id, self._thread.submit(job)))

    def is_behind(self, pack_id: str | None) -> bool:
        """Whether some of a pack's events are yet to be stored. Raises what a job has raised."""
        while self._waiting and self._waiting[0][1].done():
            self._waiting.pop(0)[1].result()
        return any(owner == pack_id for owner, _ in self._waiting)

    def _find_changed_requests(self, events: Sequence[Event]) -> dict[str, MetricRequest]:
        """Return the current request of each run that ends after its objective or patterns have changed."""
        endings = [event for event in events if isinstance(event, Ended) and event.request_digest]
        if not endings:
            return {}
        with self._database.read() as connection:
            requests = [run_logs.get_metric_request(connection, ending.run_id) for ending in endings]
        return {
            ending.run_id: request
            for ending, request in zip(endings, requests, strict=True)
            if request and request.digest != ending.request_digest
        }

    def _parse_again(
        self, events: Sequence[Event], requests: Mapping[str, MetricRequest]
    ) -> Iterator[run_logs.ParsedRun]:
        chunks = [event for event in events if isinstance(event, LogChunk)]
        for run_id, request in requests.items():
            try:
                if parsed := run_logs.parse_run(
                    self._database, self._open_file_store(), run_id, request, chunks
                ):
                    yield parsed
            except Exception:
                # An unavailable store or a parser bug must not stop the scheduler, or lose the run's ending.
                _logger.exception("The log of run %s could not be parsed again; its metrics are kept", run_id)

    def _store(
        self,
        pack_id: str,
        events: Sequence[Event],
        requests: Mapping[str, MetricRequest],
        before_commit: Callback | None,
    ) -> None:
        parsed_runs = list(self._parse_again(events, requests))
        # What came before a restart is stored first, and then undone.
        groups = [list(group) for _, group in groupby(events, lambda event: isinstance(event, Restarted))]
        checkpoints = [self._write_checkpoints(group) for group in groups]
        with self._database.write() as connection:
            for group, (written, warnings) in zip(groups, checkpoints, strict=True):
                restarted = [
                    run_id for event in group if isinstance(event, Restarted) for run_id in event.run_ids
                ]
                if restarted:
                    self._checkpoints.void(connection, pack_id, restarted)
                    continue
                self._checkpoints.register(connection, pack_id, written)
                # A generation is registered after the points that precede it, and before its run's ending.
                endings = [event for event in group if isinstance(event, Ended)]
                if generations := [event for event in group if isinstance(event, Files)]:
                    record_events(
                        connection, pack_id, [event for event in group if not isinstance(event, Ended)]
                    )
                    run_files.register(connection, pack_id, generations)
                record_events(connection, pack_id, [*warnings, *(endings if generations else group)])
            for parsed in parsed_runs:
                run_logs.store_parsed_run(connection, parsed, checks_attempt=False)
            if before_commit:
                before_commit(connection)
        if any(isinstance(event, Ended) for event in events):
            self._on_ending()

    def _write_checkpoints(self, events: Sequence[Event]) -> tuple[list[Written], list[Output]]:
        """A checkpoint that cannot be written is skipped with a warning, and the previous one stays valid."""
        written, warnings = [], []
        for checkpoint in (event for event in events if isinstance(event, Checkpoint)):
            try:
                written.append(self._checkpoints.write(checkpoint))
            except OSError as error:
                text = f"sweeplaw: a checkpoint was not stored: {error.strerror}\n"
                warnings += [Output(run_id, text) for run_id in checkpoint.run_ids]
        return written, warnings
