"""A worker's training processes: one for built-in code, and one for each sweep of a user's code."""

import contextlib
import os
import signal
import tempfile
import time
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import wait
from pathlib import Path

from sweeplaw_trainers.catalog.plugins import file_stamps, unpack
from sweeplaw_trainers.contract.data import RawData
from sweeplaw_workers.detached.node import NodeDirectory
from sweeplaw_workers.detached.supervisor import Supervise
from sweeplaw_workers.processes import datasets
from sweeplaw_workers.processes.forking import ForkServer, share
from sweeplaw_workers.processes.orders import Ask, News, Setup, Train, Tried, WindDown
from sweeplaw_workers.processes.printing import Printed
from sweeplaw_workers.protocol import Device, Pack, Progress, StopRequest, WorkerFailure

# Each process keeps some of a GPU's memory.
_MOST_PROCESSES: dict[Device, int] = {"cpu": 4, "gpu": 1}
_IDLE_SECONDS = 30.0
_BUILT_IN = ("", "")
_CHILD = "sweeplaw_workers.processes.child"
_SHARED = "SWEEPLAW_FORK_SERVER"


def import_torch_once(scratch: Path) -> None:
    """For all the workers of a node that this process is about to start."""
    share(_CHILD, scratch / "forks")
    os.environ[_SHARED] = str(scratch / "forks")


class _Process:
    def __init__(
        self,
        server: ForkServer,
        device: Device,
        folder: Path | None,
        environment: dict[str, str],
        scratch: Path,
        node_key: str,
    ) -> None:
        self.line, theirs = Pipe()
        self.printed = Printed() if folder else None
        with theirs:
            self.pid = server.fork([theirs.fileno(), *([self.printed.writing_end] if self.printed else [])])
        mark = self.printed.mark if self.printed else b""
        self.line.send(Setup(device, folder, mark, environment, scratch, node_key))
        self.stamps: dict[str, int] = {}
        self.heard_at = time.monotonic()
        self.is_asked = False

    @property
    def is_outdated(self) -> bool:
        """An idle process says nothing, so a line that can be read has been closed."""
        return self.line.poll() or file_stamps(self.stamps) != self.stamps

    def news(self, seconds: float) -> News | None:
        """None where it is too busy to answer. Raises EOFError or OSError where it has died."""
        if not self.is_asked:
            self.is_asked = True
            self.line.send(Ask(seconds))
        deadline = time.monotonic() + 2 * seconds
        while self.line not in wait([self.line, *([self.printed.pipe] if self.printed else [])], seconds):
            if self.printed:
                self.printed.read()
            if time.monotonic() > deadline:
                return None
        news: News = self.line.recv()
        self.is_asked, self.stamps, self.heard_at = False, news.stamps, time.monotonic() - news.silent_seconds
        return news

    def close(self) -> None:
        self.line.close()
        if self.printed:
            os.close(self.printed.pipe)
            os.close(self.printed.writing_end)


class ProcessPool:
    """One pack at a time."""

    def __init__(self, device: Device, session: Path, cores: int = 1, node_key: str = "") -> None:
        """`session` is a folder that the node's workers share, and that goes when the node does."""
        self._device, self._session, self._node_key = device, session, node_key
        self._folder = Path(tempfile.mkdtemp(dir=session))
        # A cluster that sweeplaw did not start may show its GPUs to a worker that was given none.
        hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
        threads = {"OMP_NUM_THREADS": str(cores)}
        self._server = ForkServer(_CHILD, threads | hidden, os.environ.get(_SHARED))
        self._processes: dict[tuple[str, str], _Process] = {}
        """By sweep and code. The last has the present pack."""

    def probe_device(self) -> Tried:
        """Start the process for built-in code, which tests the device and warms it up."""
        return self._start(_BUILT_IN, None, {})

    def start_supervisor(self, node: NodeDirectory, pack: Pack, stored_sequence: int) -> None:
        """Return once the supervisor of the detached `pack` holds its spool's lock."""
        if self._device == "gpu":
            for key in list(self._processes):
                self._end(key)
        connection, child_connection = Pipe()
        with connection:
            with child_connection:
                pid = self._server.fork([child_connection.fileno()])
            environment = _make_resource_variables(pack) | dict(pack.environment)
            connection.send(Supervise(pack, node, environment, stored_sequence))
            try:
                connection.recv()
            finally:
                self._server.kill(pid)

    def begin(self, pack: Pack, data: Callable[[], RawData], archive: Callable[[], bytes]) -> None:
        environment = _make_resource_variables(pack)
        key = (pack.sweep, f"{pack.code} {environment}") if pack.code else _BUILT_IN
        if key in self._processes and self._processes[key].is_outdated:
            self._end(key)
        if key not in self._processes:
            folder = self._folder / pack.code.snapshot if pack.code else None
            if folder and not folder.exists():
                unpack(archive(), folder)
            self._start(key, folder, environment | dict(pack.environment) if folder else {})
        self._processes[key] = process = self._processes.pop(key)
        process.heard_at, self._report_seconds = time.monotonic(), pack.report_seconds
        if process.printed:
            process.printed.begin([run.id for run in pack.runs])
        data_file = self._session / datasets.FOLDER / pack.data_key if pack.data_key else None
        if data_file:
            datasets.share(data_file, data)
        self._tell(Train(pack, data_file))

    def wind_down(self, stop_request: StopRequest) -> None:
        self._tell(WindDown(stop_request))

    def progress(self) -> Progress:
        """As soon as the pack is done, and otherwise after a moment."""
        key, process = next(reversed(self._processes.items()))
        try:
            news = process.news(self._report_seconds)
        except EOFError, OSError:
            printed = process.printed.last_words() if process.printed else []
            return Progress(printed=printed, done=True, failure=WorkerFailure(_death(self._end(key))))
        printed = process.printed.take() if process.printed else []
        if news is None:
            return Progress(printed=printed, silent_seconds=time.monotonic() - process.heard_at)
        if news.done and (news.is_spent or news.failure):
            self._end(key)
        failure = WorkerFailure(news.failure) if news.done and news.failure else None
        return Progress(news.events, printed, news.silent_seconds, news.done, failure)

    def end_idle_processes(self) -> None:
        """Call this between packs. It frees what users' code holds."""
        for key, process in list(self._processes.items()):
            if key != _BUILT_IN and time.monotonic() - process.heard_at > _IDLE_SECONDS:
                self._end(key)

    def _tell(self, order: object) -> None:
        # `progress` finds out if it has died.
        with contextlib.suppress(OSError):
            next(reversed(self._processes.values())).line.send(order)

    def _start(self, key: tuple[str, str], folder: Path | None, environment: dict[str, str]) -> Tried:
        while len(self._processes) >= _MOST_PROCESSES[self._device]:
            self._end(next(iter(self._processes)))
        scratch = Path(tempfile.mkdtemp(dir=self._folder)) if folder else self._folder
        process = _Process(self._server, self._device, folder, environment, scratch, self._node_key)
        self._processes[key] = process
        return Tried(None, None) if folder else process.line.recv()

    def _end(self, key: tuple[str, str]) -> int:
        process = self._processes.pop(key)
        code = self._server.kill(process.pid)
        process.close()
        return code


def _make_resource_variables(pack: Pack) -> dict[str, str]:
    variables = {"OMP_NUM_THREADS": str(pack.placement.cores)}
    if pack.placement.gpus:
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(pack.placement.gpus)
    return variables


def _death(code: int) -> str:
    if code >= 0:
        return f"its process exited with status {code}"
    hint = ", as happens when the memory runs out" if code == -signal.SIGKILL else ""
    return f"its process was ended by the signal {signal.strsignal(-code)!r}{hint}"
