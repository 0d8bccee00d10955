"""Listing a directory tree with the metadata that shows whether an entry has changed."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

_SKIPPED_DIRECTORIES = ("__pycache__", ".git")


class FileStamp(NamedTuple):
    size: int
    modified_ns: int
    changed_ns: int
    """The inode change time, which a rename updates and a program cannot set."""
    mode: int

    @classmethod
    def from_status(cls, status: os.stat_result) -> Self:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


Stamps = dict[str, FileStamp]
"""By POSIX path, relative to the scanned directory."""


def scan_directory(directory: Path) -> Stamps:
    """Return the files, links and subdirectories, without caches and virtual environments.

    Links are not followed.
    """
    return dict(_scan_entries(str(directory), ""))


def _scan_entries(directory: str, prefix: str) -> Iterator[tuple[str, FileStamp]]:
    try:
        entries = list(os.scandir(directory))
    except OSError:
        return
    if prefix and any(entry.name == "pyvenv.cfg" for entry in entries):
        return
    for entry in entries:
        with suppress(OSError):
            stamp = FileStamp.from_status(entry.stat(follow_symlinks=False))
            if stamp.is_file or stamp.is_link:
                yield prefix + entry.name, stamp
            elif stamp.is_directory and entry.name not in _SKIPPED_DIRECTORIES:
                yield prefix + entry.name, stamp
                yield from _scan_entries(entry.path, f"{prefix}{entry.name}/")
