"""A node's directory of spools, which gives the node an identity that survives restarts of Ray."""

import fcntl
import hashlib
import os
import secrets
import shutil
import signal
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Self

from sweeplaw_workers import private
from sweeplaw_workers.detached.spool import Spool

DIRECTORY_VARIABLE = "SWEEPLAW_NODE_DIRECTORY"
_SPOOL_FORMAT = 1
"""Increment it when a pickled type changes. A node then ignores the spools of the earlier version."""
_HANDOVER_SECONDS = 15.0


class NodeDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.unsaved_directory = path.with_name("unsaved")

    @classmethod
    def from_environment(cls, ray_node_id: str) -> Self:
        """A node that sweeplaw did not start keeps its Ray id for as long as its processes can live."""
        path = Path(os.environ.get(DIRECTORY_VARIABLE) or _make_root() / f"v{_SPOOL_FORMAT}-{ray_node_id}")
        private.lasting_secret(path / "key", ray_node_id)
        return cls(path)

    @cached_property
    def key(self) -> str:
        return private.lasting_secret(self.path / "key", secrets.token_hex(16))

    def get_spool(self, pack_id: str, rank: int) -> Spool:
        return Spool(self.path / "spools" / f"{pack_id}.{rank}")

    def list_spools(self) -> list[Spool]:
        return [Spool(path) for path in self.path.glob("spools/*")]

    @property
    def has_running_packs(self) -> bool:
        return any(spool.is_running for spool in self.list_spools())

    @property
    def is_leaving(self) -> bool:
        return (self.path / "leaving").exists()

    def announce_leaving(self) -> None:
        """Have every supervisor stop its programs, and the scheduler send no further pack."""
        with suppress(OSError):
            (self.path / "leaving").touch()
            return
        # The disk is full.
        for spool in self.list_spools():
            spool.signal_supervisor(signal.SIGTERM)

    def wait_for_handover(self) -> None:
        """Wait until the programs have stopped and their files are stored. A KeyboardInterrupt kills them."""
        try:
            while self.has_running_packs:
                time.sleep(0.05)
        except KeyboardInterrupt:
            for spool in self.list_spools():
                spool.kill_supervisor()
            raise
        # A worker removes a spool once its events are in the database. Any other waits for the next start.
        deadline = time.monotonic() + _HANDOVER_SECONDS
        while time.monotonic() < deadline and any(spool.is_claimed for spool in self.list_spools()):
            time.sleep(0.05)


@contextmanager
def claim_node_directory(*identity: object) -> Iterator[NodeDirectory]:
    """Lock the first free directory for `identity`, which an earlier process may have left with spools."""
    name = f"v{_SPOOL_FORMAT}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}"
    root = _make_root()
    index = 0
    while (descriptor := _try_lock(path := root / f"{name}-{index}")) is None:
        index += 1
    node = NodeDirectory(path)
    try:
        (path / "leaving").unlink(missing_ok=True)
        yield node
    finally:
        if not node.list_spools():
            shutil.rmtree(path, ignore_errors=True)
        os.close(descriptor)


def _try_lock(path: Path) -> int | None:
    path.mkdir(mode=0o700, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY)
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Its previous owner may have removed it before releasing the lock.
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            return descriptor
    os.close(descriptor)
    return None


def _make_root() -> Path:
    root = Path(tempfile.gettempdir()) / f"sweeplaw-runs-{os.getuid()}"
    root.mkdir(mode=0o700, exist_ok=True)
    status = root.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise PermissionError(
            f"{root} must be a directory that only this user can access; remove it or set TMPDIR"
        )
    return root
