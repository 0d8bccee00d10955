"""Copying a generation of files to and from the file store, in chunks and in bounded memory."""

import os
import secrets
import stat
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import batched
from pathlib import Path

import xxhash

from sweeplaw_trainers.contract.files import CHUNK_BYTES, FileStore
from sweeplaw_trainers.contract.runs import Generation, Stopped, StoredFile
from sweeplaw_trainers.files.scan import FileStamp, Stamps

_THREAD_COUNT = 8
_MAX_OPEN_FILES = 256
_RETRY_SECONDS = 0.5


class FileChangedError(Exception):
    """The program modified or deleted a file between the scan and the end of its upload."""


class CorruptGenerationError(Exception):
    """The file store has lost or damaged a chunk."""


def retry_while_unavailable[Result](
    operation: Callable[[], Result], should_retry: Callable[[], bool]
) -> Result:
    """Call `operation` until it raises no OSError. Raises Stopped once `should_retry` returns False."""
    while True:
        try:
            return operation()
        except OSError:
            if not should_retry():
                raise Stopped from None
        time.sleep(_RETRY_SECONDS)


def make_chunk_key(prefix: str, digest: str) -> str:
    """The nonce keeps a key from being written again while the garbage collector deletes it."""
    return f"{prefix}/{digest}-{secrets.token_hex(4)}"


def compute_digest(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def _parse_digest(key: str) -> str | None:
    """Return None for a key of schema 0006, which has no prefix."""
    _, separator, name = key.partition("/")
    return name.partition("-")[0] if separator else None


class Uploader:
    """Uploads successive generations of one directory. A chunk of the last generation is not sent again."""

    def __init__(self, directory: Path, key_prefix: str, generation: Generation, stamps: Stamps) -> None:
        """`generation` is already stored, and `stamps` describes its files in `directory`."""
        self._directory = directory
        self._key_prefix = key_prefix
        self._unreferenced: dict[str, str] = {}
        """By digest, the keys that were uploaded since the last commit."""
        self._commit(generation, stamps)

    def upload(self, store: FileStore, stamps: Stamps, verified_paths: Collection[str]) -> Generation:
        """Upload the entries of `stamps`. The caller must report the returned generation.

        Raises:
            FileChangedError: One of `verified_paths` no longer matches its stamp.
            OSError: The store is unavailable. A later call reuses the chunks that were stored.
        """
        generation = {path: self._generation[path] for path in stamps if self.is_stored(path, stamps[path])}
        changed = sorted(stamps.keys() - generation.keys(), key=lambda path: -stamps[path].size)
        try:
            for paths in batched(changed, _MAX_OPEN_FILES):
                generation |= self._upload_batch(
                    store, {path: stamps[path] for path in paths}, verified_paths
                )
        except FileChangedError:
            self._delete_unreferenced(store, {})
            raise
        self._delete_unreferenced(store, generation)
        self._commit(generation, stamps)
        return generation

    def is_stored(self, path: str, stamp: FileStamp) -> bool:
        return self.stamps.get(path) == stamp and path in self._generation

    def _commit(self, generation: Generation, stamps: Stamps) -> None:
        self.stamps = stamps
        self._generation = generation
        keys = (key for file in generation.values() for key in file.chunks)
        self._referenced = {_parse_digest(key): key for key in keys}

    def _delete_unreferenced(self, store: FileStore, generation: Generation) -> None:
        unreferenced = set(self._unreferenced.values()).difference(
            *(file.chunks for file in generation.values())
        )
        self._unreferenced = {}
        with suppress(OSError):
            store.delete(unreferenced)

    def _upload_batch(self, store: FileStore, stamps: Stamps, verified_paths: Collection[str]) -> Generation:
        """All files are opened first, so that a program that saves by rename cannot invalidate the upload."""
        generation: dict[str, StoredFile] = {}
        descriptors: dict[str, int] = {}
        with ExitStack() as stack:
            for path, stamp in stamps.items():
                try:
                    if stamp.is_file:
                        descriptors[path] = os.open(self._directory / path, os.O_RDONLY | os.O_NOFOLLOW)
                        stack.callback(os.close, descriptors[path])
                    else:
                        generation[path] = self._describe_link_or_directory(path, stamp)
                except OSError as error:
                    if path in verified_paths:
                        raise FileChangedError(path) from error
            threads = ThreadPoolExecutor(_THREAD_COUNT)
            stack.callback(threads.shutdown, cancel_futures=True)

            def upload_chunk(path: str, offset: int) -> tuple[str, int]:
                stamp = stamps[path]
                content = os.pread(descriptors[path], min(CHUNK_BYTES, stamp.size - offset), offset)
                status = os.fstat(descriptors[path])
                if path in verified_paths and (status.st_size, status.st_mtime_ns) != (
                    stamp.size,
                    stamp.modified_ns,
                ):
                    raise FileChangedError(path)
                return self._put_chunk(store, content), len(content)

            uploads = {
                path: [
                    threads.submit(upload_chunk, path, offset)
                    for offset in range(0, stamps[path].size, CHUNK_BYTES)
                ]
                for path in descriptors
            }
            for path, futures in uploads.items():
                chunks = [future.result() for future in futures]
                generation[path] = StoredFile(
                    size=sum(size for _, size in chunks),
                    chunks=[key for key, _ in chunks],
                    is_executable=bool(stamps[path].mode & stat.S_IXUSR),
                    modified_ns=stamps[path].modified_ns,
                )
        return generation

    def _put_chunk(self, store: FileStore, content: bytes) -> str:
        digest = compute_digest(content)
        if stored_key := self._referenced.get(digest) or self._unreferenced.get(digest):
            return stored_key
        key = make_chunk_key(self._key_prefix, digest)
        store.put(key, content)
        # Another thread may have stored equal content meanwhile.
        if (stored_key := self._unreferenced.setdefault(digest, key)) != key:
            store.delete([key])
        return stored_key

    def _describe_link_or_directory(self, path: str, stamp: FileStamp) -> StoredFile:
        if stamp.is_directory:
            return StoredFile(0, [], modified_ns=stamp.modified_ns, is_directory=True)
        link = self._directory / path
        target = str(link.readlink())
        # The next attempt runs in another directory.
        if Path(target).is_relative_to(self._directory):
            target = os.path.relpath(target, link.parent)
        return StoredFile(0, [], modified_ns=stamp.modified_ns, link_target=target)


def restore_generation(
    store: FileStore, generation: Generation, directory: Path, should_continue: Callable[[], bool]
) -> None:
    """Write `generation` into `directory`, with its links, permissions and modification times.

    Raises:
        CorruptGenerationError: A chunk is missing or damaged.
        Stopped: `should_continue` returned False.
    """

    def get_chunk(key: str) -> bytes:
        content = retry_while_unavailable(lambda: store.get(key), should_continue)
        if content is None or _parse_digest(key) not in (None, compute_digest(content)):
            raise CorruptGenerationError(f"chunk {key} is missing from the file store, or damaged")
        return content

    restored = []
    with ThreadPoolExecutor(_THREAD_COUNT) as threads:

        def read_chunks(keys: Iterable[str]) -> Iterable[bytes]:
            for batch in batched(keys, _THREAD_COUNT):
                if not should_continue():
                    raise Stopped
                yield from threads.map(get_chunk, batch)

        for name, file in sorted(generation.items()):
            path = directory / name
            # A parent may be a link to an input, which must not be written to.
            if path.parent.resolve().is_relative_to(directory.resolve()):
                _write_entry(path, file, read_chunks(file.chunks))
                restored.append((path, file.modified_ns))
    # Creating an entry changes the modification time of its directory, so times are set last.
    for path, modified_ns in restored:
        if modified_ns is not None:
            os.utime(path, ns=(modified_ns, modified_ns), follow_symlinks=False)


def _write_entry(path: Path, file: StoredFile, chunks: Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_symlink() or path.is_file():
        path.unlink()
    if file.is_directory:
        path.mkdir(exist_ok=True)
    elif file.link_target is not None:
        path.symlink_to(file.link_target)
    else:
        with path.open("wb") as output:
            output.writelines(chunks)
        path.chmod(0o700 if file.is_executable else 0o600)
