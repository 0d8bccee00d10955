"""Storing a run directory as generations: periodically while the program runs, and once after it exits."""

import math
import pickle
import shutil
import socket
import stat
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from sweeplaw_trainers.contract.runs import Channel, Ended, Event, Files, Output, Run, Warned
from sweeplaw_trainers.files.consistency import Clock, SaveTracker
from sweeplaw_trainers.files.names import PathClassifier
from sweeplaw_trainers.files.retention import MAX_FILE_COUNT, count_bytes, select_files
from sweeplaw_trainers.files.scan import Stamps
from sweeplaw_trainers.files.transfer import FileChangedError, Uploader, retry_while_unavailable
from sweeplaw_trainers.runners.base import Job, Supervision
from sweeplaw_trainers.runners.command.run_directory import RunDirectory
from sweeplaw_trainers.runners.command.stored_log import LogWriter

FINAL_SAVE = "final-save.pickle"
"""Beside a run directory whose last generation has not been stored yet."""
_RETRY_SECONDS = 2.0
_SHUTDOWN_RETRY_SECONDS = 10.0
_MAX_NAMED_FILES = 5
_MAX_LOG_UPLOAD_SECONDS = 300.0
"""A log is uploaded after `checkpoint_seconds`, and then at intervals that double up to this."""


@dataclass(frozen=True)
class _Snapshot:
    stamps: Stamps
    state_files: Stamps
    """The entries that must not change during the upload. The others are logs and directories."""
    is_complete: bool
    has_advanced: bool


@dataclass
class _GenerationWriter:
    """Applies the limits to a snapshot, uploads it and makes the events that report it."""

    run_id: str
    rank: int
    directory: Path
    classifier: PathClassifier
    uploader: Uploader
    max_bytes: float
    is_resumed: bool
    state_files: Stamps
    """Those of the last stored generation."""
    save_count: int = 0
    """How many stored generations changed `state_files`."""
    is_store_full: bool = False
    dropped_message: str | None = None

    def write(self, snapshot: _Snapshot, supervision: Supervision) -> list[Event]:
        """Raises FileChangedError, and OSError if the store is unavailable."""
        stamps = {
            path: stamp
            for path, stamp in snapshot.stamps.items()
            if path.isprintable() and stamp.mode & stat.S_IRUSR
        }
        stored = {path: stamp for path, stamp in stamps.items() if self.uploader.is_stored(path, stamp)}
        capacity = count_bytes(stored) + supervision.file_store.get_free_bytes()
        kept = select_files(stamps, min(self.max_bytes, capacity), self.classifier)
        self.is_store_full = count_bytes(kept) > capacity
        if self.is_store_full:
            return self._report_dropped(snapshot.stamps, stored, "the file store is full")
        generation = self.uploader.upload(supervision.file_store, kept, snapshot.state_files)
        is_new_state = snapshot.state_files != self.state_files
        self.state_files = snapshot.state_files
        self.save_count += is_new_state
        # Until a resumed program advances, the previous generation is the only one that is known to load.
        replaces_latest = not is_new_state or (self.is_resumed and not snapshot.has_advanced)
        files = Files(self.run_id, self.rank, generation, None, snapshot.is_complete, replaces_latest)
        return [files, *self._report_dropped(snapshot.stamps, kept, self._name_limit(stamps, capacity))]

    def _name_limit(self, stamps: Stamps, capacity: float) -> str:
        if count_bytes(stamps) > min(self.max_bytes, capacity):
            return "the file store is full" if capacity < self.max_bytes else "they exceed `keep.gb`"
        if len(stamps) > MAX_FILE_COUNT:
            return f"a run keeps at most {MAX_FILE_COUNT:,} files"
        return "they are unreadable or have unprintable names"

    def _report_dropped(self, stamps: Stamps, kept: Stamps, reason: str) -> list[Event]:
        dropped = {
            path: stamp for path, stamp in stamps.items() if path not in kept and not stamp.is_directory
        }
        if not dropped:
            message = ""
        else:
            largest = sorted(dropped, key=lambda path: -dropped[path].size)[:_MAX_NAMED_FILES]
            names = ", ".join(map(repr, largest)) + (", ..." if len(dropped) > len(largest) else "")
            size = f"{count_bytes(dropped) / 2**30:.3g} GiB"
            message = f"{len(dropped):,} file(s), {size} in total, were not stored because {reason}: {names}"
        is_news = message != (self.dropped_message or "")
        self.dropped_message = message
        return [Warned(self.run_id, message)] if is_news else []


@dataclass
class FinalSave:
    """The last generation of an attempt, the rest of its log, and the ending that is reported after them.

    It is pickled beside the run directory, so that a later supervisor can finish it if the store stays
    unreachable until this one has to exit.
    """

    writer: _GenerationWriter
    snapshot: _Snapshot | None
    """None if there is no new generation."""
    log_writer: LogWriter
    ending: Ended | None

    def execute(self, channel: Channel, supervision: Supervision) -> None:
        """Raises Stopped if the store is unavailable while the node is leaving or the pack is unclaimed."""
        directory = self.writer.directory
        pending = directory.with_name(FINAL_SAVE)
        # On a full disk the upload must still take place.
        with suppress(OSError):
            (temporary := pending.with_suffix(".tmp")).write_bytes(pickle.dumps(self))
            temporary.replace(pending)
        deadline = math.inf
        is_first_failure = True

        def should_retry() -> bool:
            nonlocal deadline, is_first_failure
            if is_first_failure:
                channel.emit(Output(self.writer.run_id, "sweeplaw: waiting for the file store\n"))
                is_first_failure = False
            if supervision.is_node_leaving() or supervision.is_unclaimed():
                deadline = min(deadline, time.monotonic() + _SHUTDOWN_RETRY_SECONDS)
            return time.monotonic() < deadline

        def upload() -> list[Event]:
            self.log_writer.upload(supervision.file_store, channel)
            return self.writer.write(self.snapshot, supervision) if self.snapshot else []

        for event in retry_while_unavailable(upload, should_retry):
            channel.emit(event)
        if self.snapshot and self.writer.is_store_full:
            destination = supervision.unsaved_directory / f"{self.writer.run_id}-{directory.parent.name}"
            destination.parent.mkdir(exist_ok=True)
            shutil.move(directory, destination)
            location = f"They remain in {destination} on {socket.gethostname()}"
            channel.emit(Warned(self.writer.run_id, f"{self.writer.dropped_message}. {location}"))
        if self.ending:
            channel.emit(
                self.ending if self.log_writer.is_complete else replace(self.ending, request_digest=None)
            )
        pending.unlink(missing_ok=True)


class Saver:
    """Scans a run directory, and uploads its complete saves on a background thread."""

    def __init__(
        self, run: Run, job: Job, supervision: Supervision, directory: RunDirectory, log_writer: LogWriter
    ) -> None:
        self._run = run
        self._channel = job.channel
        self._supervision = supervision
        self._directory = directory
        self._interval_seconds = job.allowance.checkpoint_seconds
        self.stamps = directory.scan_changes()
        """The result of the last scan."""
        self._tracker = SaveTracker(self.stamps, directory.classifier)
        self._tracker.update(self.stamps, {}, Clock(time.monotonic(), 0))
        self._restored_state = self._complete_state = self._tracker.state_files
        generation = run.files.get(job.placement.rank, {})
        self._writer = _GenerationWriter(
            run_id=run.id,
            rank=job.placement.rank,
            directory=directory.path,
            classifier=directory.classifier,
            uploader=Uploader(directory.path, supervision.key_prefix, generation, self.stamps),
            max_bytes=((job.spec.get("keep") or {}).get("gb") or math.inf) * 2**30,
            is_resumed=run.is_resumed,
            state_files=self._restored_state,
        )
        self._stored_stamps = self.stamps
        self._thread = ThreadPoolExecutor(1, "upload")
        self._upload: tuple[Stamps, Future[list[Event]]] | None = None
        self._next_save_at = time.monotonic() + self._interval_seconds
        self._is_store_failing = False
        self._log_writer = log_writer
        self._log_interval_seconds = self._interval_seconds
        self._next_log_upload_at = self._next_save_at

    @property
    def has_changed_state(self) -> bool:
        """Whether the program has written anything but logs."""
        return self._tracker.state_files != self._restored_state

    @property
    def has_saved_checkpoint(self) -> bool:
        """Whether the program has completed a save, as opposed to writing its configuration at start-up."""
        changed = (
            path for path, stamp in self._complete_state.items() if self._restored_state.get(path) != stamp
        )
        return self._writer.save_count > 1 or any(map(self._directory.classifier.is_checkpoint_path, changed))

    def observe(self, find_open_files: Callable[[], Mapping[str, bool]], step_count: int) -> bool:
        """Scan the directory, and return whether it holds a complete save."""
        previous, stamps = self.stamps, self._directory.scan_changes()
        open_files: dict[str, bool] = {}
        if self._tracker.open_paths or any(
            not self._directory.classifier.is_log_path(path) for path, _ in stamps.items() - previous.items()
        ):
            open_files |= find_open_files()
            # A file that was closed just before that check is still partial in the first scan.
            first_scan, stamps = stamps, self._directory.scan_changes()
            open_files = {path: False for path, _ in stamps.items() - first_scan.items()} | open_files
        self.stamps = stamps
        is_complete = self._tracker.update(stamps, open_files, Clock(time.monotonic(), step_count))
        if is_complete:
            self._complete_state = self._tracker.state_files
        return is_complete

    @property
    def is_upload_due(self) -> bool:
        is_idle = self._upload is None and time.monotonic() > self._next_save_at
        return is_idle and self.stamps != self._stored_stamps

    def start_upload(self, *, has_advanced: bool) -> None:
        """Call this directly after `observe` has returned True."""
        snapshot = _Snapshot(self.stamps, self._complete_state, True, has_advanced)

        def upload() -> list[Event]:
            self._log_writer.upload(self._supervision.file_store, self._channel)
            return self._writer.write(snapshot, self._supervision)

        if has_advanced or not self._run.is_fallback:
            self._upload = self.stamps, self._thread.submit(upload)

    def start_log_upload_if_due(self) -> None:
        """If it fails, the next upload includes its part of the log."""
        if time.monotonic() > self._next_log_upload_at:
            self._thread.submit(self._log_writer.upload, self._supervision.file_store, self._channel)
            self._log_interval_seconds = min(2 * self._log_interval_seconds, _MAX_LOG_UPLOAD_SECONDS)
            self._next_log_upload_at = time.monotonic() + self._log_interval_seconds

    @property
    def has_finished_upload(self) -> bool:
        return self._upload is not None and self._upload[1].done()

    def report_upload(self) -> None:
        """Wait for the upload in progress, if there is one, and emit its events."""
        if self._upload is None:
            return
        (stamps, future), self._upload = self._upload, None
        try:
            events = future.result()
        except FileChangedError:
            return
        except OSError as error:
            self._next_save_at = time.monotonic() + min(_RETRY_SECONDS, self._interval_seconds)
            if not self._is_store_failing:
                self._channel.emit(
                    Output(self._run.id, f"sweeplaw: retrying an upload that failed: {error}\n")
                )
            self._is_store_failing = True
            return
        self._stored_stamps, self._is_store_failing = stamps, False
        self._next_save_at = time.monotonic() + self._interval_seconds
        for event in events:
            self._channel.emit(event)

    def check_final_state(self, signal_ns: int | None, step_count: int, *, was_killed: bool) -> bool:
        """Scan the directory after every process has exited, and return whether it holds a complete save.

        Args:
            signal_ns: When the program received SIGTERM, if it did.
            step_count: The number of steps that it has reported.
            was_killed: Whether it was terminated by a signal while it could have been writing.
        """
        open_logs = self._tracker.open_paths - self._tracker.state_files.keys()
        self.stamps = self._directory.scan_changes()
        stamps = {path: stamp for path, stamp in self.stamps.items() if path not in open_logs}
        is_ordered = self._tracker.is_complete_after_exit(
            stamps, signal_ns, Clock(time.monotonic(), step_count)
        )
        if self._tracker.state_files == self._complete_state or (is_ordered and not was_killed):
            self._complete_state = self._tracker.state_files
            return True
        return False

    def has_written_since(self, time_ns: int) -> bool:
        stamps = self._directory.scan_changes().items()
        return any(
            stamp.changed_ns >= time_ns and stamp.is_file and not self._directory.classifier.is_log_path(path)
            for path, stamp in stamps
        )

    def finish(self, ending: Ended | None, *, is_complete: bool, has_advanced: bool) -> None:
        """Store the state that `check_final_state` saw, and then emit `ending`. Raises Stopped."""
        is_result = ending is not None and ending.state not in ("failed", "not_resumed")
        if ending is None and not is_complete:
            # An interrupted save would hide the stored checkpoint from the user.
            is_worth_storing = not (self._run.is_resumed or self._writer.state_files)
        elif self._run.is_resumed and not (is_result or has_advanced):
            # An attempt that achieved nothing must not displace the generations that it may fall back to.
            is_worth_storing = ending is None and not self._run.is_fallback
        else:
            is_worth_storing = True
        snapshot = None
        if is_worth_storing and self.stamps != self._stored_stamps:
            snapshot = _Snapshot(
                self.stamps, self._tracker.state_files, is_complete, has_advanced or is_result
            )
        self._thread.shutdown()
        FinalSave(self._writer, snapshot, self._log_writer, ending).execute(self._channel, self._supervision)
