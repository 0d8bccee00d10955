"""The contract of a file store, and the reserved file names of a code snapshot."""

from collections.abc import Collection
from typing import Protocol

CHUNK_BYTES = 8 * 2**20
"""Files are transferred and stored in chunks of at most this size, which bounds memory use."""
MODULE_LIST = ".modules"
"""In a snapshot: the plugins to import."""
ORIGIN = ".sweeplaw-origin"
"""In a snapshot that a client sent: the directory that it was taken from, and that directory's commit."""


class FileStore(Protocol):
    """Immutable objects by key. Every method is thread-safe, and raises OSError if the store is unavailable.

    store.put("pack/chunk", b"weights")
    store.get("pack/chunk")  # b"weights"
    store.delete(["pack/chunk"])
    store.get("pack/chunk")  # None
    """

    def put(self, key: str, content: bytes) -> None:
        """Store `content` atomically. It is durable when the call returns."""

    def get(self, key: str) -> bytes | None:
        """Return the content of `key`, or None if there is no such object."""

    def delete(self, keys: Collection[str]) -> None:
        """Delete those of `keys` that exist."""

    def get_free_bytes(self) -> float:
        """Return the remaining capacity, which is infinite if the store reports none."""
