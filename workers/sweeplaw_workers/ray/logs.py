"""Ray writes files for every process and trial, and never removes them."""

import contextlib
import time
from pathlib import Path
from typing import NoReturn

from sweeplaw_workers.processes import datasets

_KEPT_SECONDS = 3600
_PER_PROCESS = ("logs/worker-*", "logs/python-core-worker-*", "logs/events/event_CORE_WORKER*")
_PER_TRIAL = ("artifacts/*/*/*/*/*", "artifacts/*/*/*/*")


def ray_folder(scratch: Path) -> Path:
    """Ray opens its folder to every user, so that lies inside a private one. Sockets need a short path."""
    return scratch / "r"


def remove_old_logs(scratch: Path, before: float) -> None:
    for pattern in (*_PER_PROCESS, *_PER_TRIAL, f"{datasets.FOLDER}/*"):
        for path in ray_folder(scratch).glob(f"session_2*/{pattern}"):
            with contextlib.suppress(OSError):
                if path.stat().st_mtime < before:
                    path.rmdir() if path.is_dir() else path.unlink()


def remove_old_logs_forever(scratch: Path) -> NoReturn:
    while True:
        time.sleep(_KEPT_SECONDS / 4)
        remove_old_logs(scratch, time.time() - _KEPT_SECONDS)
