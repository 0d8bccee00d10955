"""Choosing how a node reaches the file store: directly where it can, and otherwise through the relay."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from sweeplaw_trainers.contract.files import FileStore
from sweeplaw_workers.file_store.backends import is_url, open_backend
from sweeplaw_workers.file_store.relay import RelayAddress, RelayClient

PROBE_KEY = "access-probe"
"""The server writes this object to a store at a URL. A node that can rewrite it has direct access."""


@dataclass(frozen=True)
class FileStoreAddress:
    location: str = field(repr=False)
    """A URL, or a directory on the server."""
    server_node: str
    """The `key` of the server's own node."""
    relay: RelayAddress = field(repr=False)


class NodeFileStore(FileStore):
    """Follows `get_address`, whose result changes when the server restarts."""

    def __init__(self, node_key: str, get_address: Callable[[], FileStoreAddress]) -> None:
        self._node_key = node_key
        self._get_address = get_address

    def put(self, key: str, content: bytes) -> None:
        self._connect().put(key, content)

    def get(self, key: str) -> bytes | None:
        return self._connect().get(key)

    def delete(self, keys: Collection[str]) -> None:
        self._connect().delete(keys)

    def get_free_bytes(self) -> float:
        return self._connect().get_free_bytes()

    def _connect(self) -> FileStore:
        return _open_store(self._get_address(), self._node_key)


@lru_cache(maxsize=1)
def _open_store(address: FileStoreAddress, node_key: str) -> FileStore:
    if not is_url(address.location):
        return (
            open_backend(address.location) if node_key == address.server_node else RelayClient(address.relay)
        )
    # The node may lack the protocol's package, or credentials.
    with suppress(ImportError, ValueError, OSError):
        store = open_backend(address.location)
        if (content := store.get(PROBE_KEY)) is not None:
            store.put(PROBE_KEY, content)
            return store
    return RelayClient(address.relay)
