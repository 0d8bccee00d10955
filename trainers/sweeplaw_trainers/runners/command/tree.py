"""Finding and terminating a program's processes, even those that left its session or lost their parent."""

import os
import signal
import time
from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from pathlib import Path

import psutil

MARKS = "SWEEPLAW_MARKS"
"""Each process that is started for a run inherits this variable."""
_KILL_TIMEOUT_SECONDS = 10.0


def marked(mark: str, session: int | None = None, older: Set[int] = frozenset()) -> list[psutil.Process]:
    """The `older` processes were there before it, and a machine may have thousands."""
    found = []
    for pid in set(psutil.pids()) - older:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            is_ours = os.getsid(pid) == session or mark in process.environ().get(MARKS, "")
            if is_ours and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def send_signal(processes: Iterable[psutil.Process], signal_number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(signal_number)


def find_open_files(processes: Iterable[psutil.Process], directory: Path) -> dict[str, bool]:
    """Return, for each file under `directory` that is open for writing, whether it is in append mode."""
    prefix = f"{directory}/"
    open_files = {}
    for process in processes:
        with suppress(psutil.Error, OSError):
            for file in process.open_files():
                mode = getattr(file, "mode", "w")  # Only Linux reports it.
                if mode != "r" and file.path.startswith(prefix):
                    open_files[file.path.removeprefix(prefix)] = mode.startswith("a")
    return open_files


def terminate_processes(
    find: Callable[[], list[psutil.Process]],
    grace_seconds: float,
    wait: Callable[[], object] = lambda: time.sleep(0.05),
) -> bool:
    """Send SIGTERM, and SIGKILL after `grace_seconds`, calling `wait` meanwhile.

    Returns:
        Whether SIGKILL was needed.
    """
    deadline = time.monotonic() + grace_seconds
    signalled: set[psutil.Process] = set()
    was_killed = False
    while alive := {*find(), *filter(_is_alive, signalled)}:
        for process in list(alive):
            with suppress(psutil.Error):
                alive.update(filter(_is_alive, process.children(recursive=True)))
        if time.monotonic() >= deadline:
            send_signal(alive, signal.SIGKILL)
            was_killed = True
        elif not signalled:
            # Only on the first pass: processes spawned during the grace period may be shutdown helpers.
            send_signal(alive, signal.SIGTERM)
            send_signal(alive, signal.SIGCONT)
        signalled |= alive
        if time.monotonic() > deadline + _KILL_TIMEOUT_SECONDS:
            break  # A process in uninterruptible sleep dies when its system call returns.
        wait()
    return was_killed


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
