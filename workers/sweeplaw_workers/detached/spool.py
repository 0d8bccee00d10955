"""The directory through which a pack's supervisor and the attached worker communicate."""

import fcntl
import os
import pickle
import shutil
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

from sweeplaw_trainers.contract.runs import Event
from sweeplaw_trainers.runners.command.saver import FINAL_SAVE
from sweeplaw_workers.file_store.access import FileStoreAddress
from sweeplaw_workers.protocol import StopRequest, WorkerFailure

_KILL_TIMEOUT_SECONDS = 5.0


class Spool:
    """Its two locks are flocks, which the kernel releases however their holder exits."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.code_directory = path / "code"
        self.work_directory = path / "work"
        self.log_file = path / "supervisor.log"
        self._events = path / "events"

    @property
    def pack_id(self) -> str:
        return self.path.name.rpartition(".")[0]

    def create(self) -> None:
        for directory in (self._events, self.work_directory):
            directory.mkdir(parents=True)

    def remove(self) -> None:
        self.kill_supervisor()
        # Renaming is atomic, so a worker that is killed meanwhile leaves no partial spool.
        with suppress(OSError):
            removed = self.path.rename(self.path.parents[1] / f"removed-{self.path.name}")
            shutil.rmtree(removed, ignore_errors=True)

    # The supervisor's lock, and the attached worker's.

    def lock_as_supervisor(self) -> IO[bytes]:
        lock = self._lock("supervisor.lock")
        lock.write(b"%d" % os.getpid())
        return lock

    def lock_as_worker(self) -> IO[bytes]:
        return self._lock("worker.lock", fcntl.LOCK_SH)

    @property
    def is_running(self) -> bool:
        return self._is_locked("supervisor.lock", fcntl.LOCK_SH)

    @property
    def is_claimed(self) -> bool:
        return self._is_locked("worker.lock", fcntl.LOCK_EX)

    def signal_supervisor(self, signal_number: int) -> None:
        with suppress(OSError, ValueError):
            if self.is_running:
                os.kill(int((self.path / "supervisor.lock").read_bytes()), signal_number)

    def kill_supervisor(self) -> None:
        """Its watchdog then kills the programs."""
        deadline = time.monotonic() + _KILL_TIMEOUT_SECONDS
        while self.is_running and time.monotonic() < deadline:
            self.signal_supervisor(signal.SIGKILL)
            time.sleep(0.05)

    # From the worker to the supervisor.

    def write_stop_request(self, request: StopRequest) -> None:
        if request != "go":
            (self.path / request).touch()

    def read_stop_request(self) -> StopRequest:
        requests: tuple[StopRequest, ...] = ("stop", "yield")
        return next((request for request in requests if (self.path / request).exists()), "go")

    def write_file_store_address(self, address: FileStoreAddress) -> None:
        _write_pickle(self.path / "file-store", address)

    def read_file_store_address(self) -> FileStoreAddress:
        return cast(FileStoreAddress, _read_pickle(self.path / "file-store"))

    # From the supervisor to the worker.

    def write_batch(self, sequence: int, events: list[Event]) -> None:
        _write_pickle(self._events / str(sequence), events)

    def read_batches(self, after_sequence: int) -> Iterator[tuple[list[Event], int]]:
        """Yield each consecutive batch with its size in bytes, up to one that a power failure has damaged."""
        sequence = after_sequence + 1
        with suppress(FileNotFoundError, EOFError, pickle.UnpicklingError):
            while True:
                content = (self._events / str(sequence)).read_bytes()
                yield pickle.loads(content), len(content)
                sequence += 1

    def find_last_sequence(self) -> int:
        return max(self._list_sequences(), default=0)

    def delete_batches(self, through_sequence: int) -> None:
        for sequence in self._list_sequences():
            if sequence <= through_sequence:
                (self._events / str(sequence)).unlink(missing_ok=True)

    def write_outcome(self, failure: WorkerFailure | None) -> None:
        _write_pickle(self.path / "outcome", failure)

    def read_outcome(self) -> WorkerFailure | None:
        """Return why the pack ended early, once its supervisor has exited."""
        try:
            return cast(WorkerFailure | None, _read_pickle(self.path / "outcome"))
        except FileNotFoundError, EOFError, pickle.UnpicklingError:
            return WorkerFailure("its supervisor process was killed")

    @property
    def has_unsaved_files(self) -> bool:
        return any(self.work_directory.glob(f"*/{FINAL_SAVE}"))

    def _list_sequences(self) -> list[int]:
        return [int(path.name) for path in self._events.glob("*") if path.name.isdecimal()]

    def _lock(self, name: str, operation: int = fcntl.LOCK_EX) -> IO[bytes]:
        lock = (self.path / name).open("wb", buffering=0)
        fcntl.flock(lock, operation)
        return lock

    def _is_locked(self, name: str, conflicting_operation: int) -> bool:
        try:
            with (self.path / name).open("rb") as lock:
                fcntl.flock(lock, conflicting_operation | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False


def _write_pickle(path: Path, value: object) -> None:
    temporary = path.with_suffix(".tmp")
    temporary.write_bytes(pickle.dumps(value))
    temporary.replace(path)


def _read_pickle(path: Path) -> Any:
    return pickle.loads(path.read_bytes())
