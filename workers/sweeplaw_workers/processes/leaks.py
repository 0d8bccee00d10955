"""Noticing what runs leave behind in their process."""

import os
import sys
import threading
import time

import psutil

_SECONDS_APART = 0.02
_MOST_GROWTH = {"bytes": 128 * 2**20, "GPU bytes": 128 * 2**20, "threads": 8, "files": 32}


class Leaks:
    """The first run pays for libraries and caches, so growth is counted from its end."""

    def __init__(self) -> None:
        self._first: dict[str, int] | None = None
        self._looked_at = 0.0
        self._found = False

    def have_built_up(self) -> bool:
        """Ask between runs."""
        if time.monotonic() - self._looked_at > _SECONDS_APART and not self._found:
            now = _held()
            self._first = self._first or now
            self._found = any(now[name] - self._first[name] > most for name, most in _MOST_GROWTH.items())
            self._looked_at = time.monotonic()
        return self._found


def _held() -> dict[str, int]:
    process, cuda = psutil.Process(), sys.modules["torch"].cuda
    return {
        "bytes": process.memory_info().rss,
        "GPU bytes": cuda.memory_allocated() if cuda.is_initialized() else 0,
        "threads": threading.active_count(),
        "files": process.num_fds(),
    }


def has_children() -> bool:
    """Other than the one that multiprocessing keeps for as long as a process lives."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return any("resource_tracker" not in " ".join(each.cmdline()) for each in psutil.Process().children())
    except ChildProcessError:
        return False
    except psutil.Error:
        return True
