"""File stores in a directory and at a URL. `sweeplaw_trainers.contract.files` has their contract."""

import fcntl
import math
import mmap
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sweeplaw_trainers.contract.files import CHUNK_BYTES, FileStore
from sweeplaw_workers import private

_RESERVED_BYTES, _RESERVED_FRACTION = 2**30, 0.05
"""The smaller of these stays free, because the database is often on the same disk."""
_aligned_buffers: list[mmap.mmap] = []
"""Idle buffers of CHUNK_BYTES. Mapping a new one for each chunk would cost a page fault for each page."""


class StorageBackend(FileStore, ABC):
    @abstractmethod
    def list_keys(self, prefix: str) -> list[str]:
        """Return the keys of the form `prefix/name`."""


class DirectoryStore(StorageBackend):
    def __init__(self, directory: Path) -> None:
        private.make_folder(directory)
        self._directory = directory

    def put(self, key: str, content: bytes) -> None:
        with private.writing(self._directory / key) as file:
            written = _write_uncached(file.fileno(), content) if len(content) == CHUNK_BYTES else 0
            file.write(content[written:])

    def get(self, key: str) -> bytes | None:
        try:
            return (self._directory / key).read_bytes()
        except FileNotFoundError:
            # An unmounted store is unavailable, which is different from having lost the object.
            self._directory.stat()
            return None

    def delete(self, keys: Collection[str]) -> None:
        paths = [self._directory / key for key in keys]
        for path in paths:
            path.unlink(missing_ok=True)
        for parent in {path.parent for path in paths} - {self._directory}:
            with suppress(OSError):
                parent.rmdir()

    def get_free_bytes(self) -> float:
        usage = shutil.disk_usage(self._directory)
        return max(usage.free - min(_RESERVED_BYTES, _RESERVED_FRACTION * usage.total), 0)

    def list_keys(self, prefix: str) -> list[str]:
        return [f"{prefix}/{path.name}" for path in (self._directory / prefix).glob("*")]


class ObjectStore(StorageBackend):
    """Under a URL that fsspec supports, such as `s3://bucket/prefix`."""

    def __init__(self, url: str) -> None:
        """Raises ImportError if the protocol's package is missing, and ValueError for an unknown protocol."""
        import fsspec

        self._file_system, self._root = fsspec.url_to_fs(url, use_listings_cache=False)

    def put(self, key: str, content: bytes) -> None:
        path = f"{self._root}/{key}"
        with _translate_errors():
            self._file_system.makedirs(path.rpartition("/")[0], exist_ok=True)
            self._file_system.pipe_file(path, content)

    def get(self, key: str) -> bytes | None:
        with _translate_errors(), suppress(FileNotFoundError):
            return self._file_system.cat_file(f"{self._root}/{key}")
        return None

    def delete(self, keys: Collection[str]) -> None:
        paths = [f"{self._root}/{key}" for key in keys]
        with _translate_errors():
            try:
                if paths:
                    self._file_system.rm(paths)
            except FileNotFoundError:
                for path in filter(self._file_system.exists, paths):
                    self._file_system.rm_file(path)

    def get_free_bytes(self) -> float:
        return math.inf

    def list_keys(self, prefix: str) -> list[str]:
        with _translate_errors():
            paths = self._file_system.find(f"{self._root}/{prefix}")
        return [f"{prefix}/{path.rpartition('/')[2]}" for path in paths]


def _write_uncached(descriptor: int, chunk: bytes) -> int:
    """Write with O_DIRECT, and return the number of bytes written: 0 where the file system lacks it.

    The page cache would double the CPU time, and checkpoints would evict the training data from it.
    """
    try:
        buffer = _aligned_buffers.pop()
    except IndexError:
        buffer = mmap.mmap(-1, CHUNK_BYTES, flags=mmap.MAP_PRIVATE)
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, flags | getattr(os, "O_DIRECT", 0))
        buffer[:] = chunk
        return os.write(descriptor, buffer)
    except OSError:
        return 0
    finally:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, flags)
        _aligned_buffers.append(buffer)


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Each fsspec backend raises its own library's errors, whose text may contain credentials."""
    try:
        yield
    except Exception as error:
        raise OSError(f"the object store is unavailable ({type(error).__name__})") from error


def is_url(location: str) -> bool:
    return "://" in location


def open_backend(location: str) -> StorageBackend:
    """`location` is a URL or a directory."""
    return ObjectStore(location) if is_url(location) else DirectoryStore(Path(location))
