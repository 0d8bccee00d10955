"""Files that only their owner can read, in folders that may be the user's own and are left as they are."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

PREFIX = "sweeplaw-"
UNFINISHED = ".unfinished"


def make_folder(folder: Path) -> None:
    if not folder.parent.exists():
        make_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)


def restrict(file: Path) -> None:
    """One that sweeplaw wrote, if it exists and this user may change it."""
    with contextlib.suppress(FileNotFoundError, PermissionError):
        file.chmod(0o600)


def append_to(file: Path) -> IO[bytes]:
    return open(file, "ab", opener=lambda path, flags: os.open(path, flags, 0o600))


@contextlib.contextmanager
def writing(file: Path) -> Iterator[IO[bytes]]:
    """The file appears whole, or not at all."""
    make_folder(file.parent)
    descriptor, name = tempfile.mkstemp(UNFINISHED, PREFIX, file.parent)
    try:
        with os.fdopen(descriptor, "wb") as unfinished:
            yield unfinished
            unfinished.flush()
            os.fsync(descriptor)
        Path(name).replace(file)
    finally:
        Path(name).unlink(missing_ok=True)


def lasting_secret(file: Path, fresh: str) -> str:
    """The one in the file, which is made where there is none."""
    make_folder(file.parent)
    with append_to(file) as secret:
        # Two servers may start on one home at the same moment.
        fcntl.flock(secret, fcntl.LOCK_EX)
        if not file.stat().st_size:
            secret.write(fresh.encode())
    return file.read_text().strip()
