"""Datasets as they were at submit, kept in the home folder under the hash of their content."""

import contextlib
import re
import time
from collections.abc import Collection
from pathlib import Path
from stat import S_ISREG

from sweeplaw_trainers.contract.data import DataInfo, RawData
from sweeplaw_workers import private

_UNCLAIMED_SECONDS = 24 * 3600
"""A preview leaves its datasets for the submit that follows."""
_OWN_NAME = re.compile(r"[0-9a-f]{32}\.npz")


def dataset_path(home: Path, fingerprint: str) -> Path:
    return home / "datasets" / f"{fingerprint}.npz"


def keep_dataset(home: Path, data: RawData) -> DataInfo:
    info = data.describe()
    path = dataset_path(home, info.fingerprint)
    if not path.exists():
        with private.writing(path) as file:
            data.save(file)
    path.touch()
    return info


def remove_datasets_but(home: Path, kept: Collection[str]) -> None:
    """The folder may hold the user's own files too."""
    for path in (home / "datasets").glob("*"):
        with contextlib.suppress(OSError):
            status = path.lstat()
            if path.stem in kept and _OWN_NAME.fullmatch(path.name):
                if status.st_mode & 0o077:
                    private.restrict(path)
            elif (
                status.st_mtime < time.time() - _UNCLAIMED_SECONDS
                and S_ISREG(status.st_mode)
                and _is_ours(path)
            ):
                path.unlink()


def _is_ours(path: Path) -> bool:
    if _OWN_NAME.fullmatch(path.name):
        return RawData.is_saved_in(path)
    return path.name.startswith(private.PREFIX) and path.suffix == private.UNFINISHED
