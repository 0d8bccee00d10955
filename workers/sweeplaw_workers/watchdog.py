"""A process that terminates what users' code has started, once a training process or supervisor has died."""

import os
import secrets
import shutil
import signal
from pathlib import Path

from sweeplaw_trainers.runners.command.tree import MARKS, marked, terminate_processes


def start_watchdog(grace_seconds: float, scratch: Path | None = None) -> None:
    """Call this before any thread is started. However this process ends, its end of a pipe closes."""
    mark, (reading, _) = secrets.token_hex(8), os.pipe()
    if pid := os.fork():
        os.waitpid(pid, 0)
        os.close(reading)
        os.environ[MARKS] = mark
        return
    try:
        # It leaves the session and the tree of processes, since each of those is killed as a whole.
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if not os.fork():
            os.dup2(reading, 0)
            os.closerange(1, os.sysconf("SC_OPEN_MAX"))
            os.read(0, 1)
            terminate_processes(lambda: marked(mark), grace_seconds)
            if scratch:
                shutil.rmtree(scratch, ignore_errors=True)
    finally:
        os._exit(0)
