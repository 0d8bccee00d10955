"""Asking a snapshot of users' code what it holds."""

import json
import os
import re
import tempfile
import threading
import time
from functools import lru_cache
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from sweeplaw.catalog.snapshot import Snapshot
from sweeplaw.core import limits
from sweeplaw_trainers.catalog import Entry
from sweeplaw_trainers.catalog.plugins import file_stamps
from sweeplaw_workers.processes.forking import ForkServer, users_environment

_PROBES_AT_ONCE = threading.Semaphore(4)
_NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
_MOST_REMEMBERED = 32
_PROBLEM_SECONDS = 30
"""A failed import is tried again after this long, since the missing library may have been installed."""


class ProbeFailed(Exception):
    def __init__(self, message: str, importing: str | None = None) -> None:
        super().__init__(message)
        self.importing = importing


class Contents(BaseModel):
    tables: dict[str, dict[str, Entry]]
    problems: dict[str, str]
    stamps: dict[str, int] = {}
    """Of the user's modules outside the snapshot, from which a default may come."""


_remembered: dict[str, tuple[float, Contents]] = {}
_inspecting = threading.Lock()


def contents(snapshot: Snapshot) -> Contents:
    with _inspecting:
        when, found = _remembered.get(snapshot.id, (0, None))
        is_due = found is not None and found.problems and time.monotonic() - when > _PROBLEM_SECONDS
        if found is None or is_due or file_stamps(found.stamps) != found.stamps:
            if len(_remembered) >= _MOST_REMEMBERED:
                _remembered.clear()
            _remembered[snapshot.id] = time.monotonic(), (found := _inspect(snapshot))
        return found


def _inspect(snapshot: Snapshot) -> Contents:
    """A module that kills or hangs its process is set aside, and the others are tried again."""
    fatal: dict[str, str] = {}
    while modules := [module for module in snapshot.modules if module not in fatal]:
        try:
            found = Contents(**probe(snapshot, limits.PLUGIN_IMPORT_SECONDS, kind="catalog", modules=modules))
            return found.model_copy(update={"problems": found.problems | fatal})
        except ProbeFailed as error:
            fatal[error.importing or modules[0]] = str(error)
    return Contents(tables={}, problems=fatal)


_forking = threading.Lock()


@lru_cache(maxsize=2)
def _fork_server(library: str, _python_path: str | None) -> ForkServer:
    """Importing torch takes longer than most probes, so it is done once for all the code that names it."""
    return ForkServer("sweeplaw.catalog.probe", {**_NO_GPU, "SWEEPLAW_PROBES_IMPORT": library})


def _run_child(library: str, mailbox: Path, seconds: float) -> bool:
    """Whether it was too late."""
    line, theirs = Pipe()
    with line:
        with theirs, (mailbox / "log").open("wb") as log, _forking:
            if not _fork_server(library, path := os.environ.get("PYTHONPATH")).is_alive:
                _fork_server.cache_clear()
            pid = (server := _fork_server(library, path)).fork([theirs.fileno(), log.fileno()])
        try:
            line.send((mailbox, users_environment() | _NO_GPU))
            return not line.poll(seconds)
        finally:
            with _forking:
                server.kill(pid)


def probe(snapshot: Snapshot, seconds: float, **job: Any) -> dict[str, Any]:
    code = (content for name, content in snapshot.files() if name.endswith(".py"))
    needs_torch = job["kind"] == "measures" or any(
        re.search(rb"(import|from) torch\b", each) for each in code
    )
    with _PROBES_AT_ONCE, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        mailbox = Path(folder)
        (mailbox / "archive").write_bytes(snapshot.archive)
        (mailbox / "job").write_text(json.dumps(job, default=str))
        late = _run_child("torch" if needs_torch else "numpy", mailbox, seconds)
        if not (mailbox / "answer").exists():
            fate = (
                f"It took over {seconds:g} s; keep training under `if __name__ == '__main__'`"
                if late
                else "Its process died"
            )
            printed = (mailbox / "log").read_bytes()[-2_000:].decode(errors="replace")
            importing = (mailbox / "importing").read_text() if (mailbox / "importing").exists() else None
            raise ProbeFailed(f"{fate}.\n{printed}".strip(), importing)
        answer: dict[str, Any] = json.loads((mailbox / "answer").read_text())
    if "error" in answer:
        raise ProbeFailed(answer["error"])
    return answer
