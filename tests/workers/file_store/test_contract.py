"""The contract of a FileStore."""

from contextlib import closing

import pytest

from sweeplaw_trainers.contract.files import CHUNK_BYTES
from sweeplaw_workers.file_store.access import PROBE_KEY, FileStoreAddress, NodeFileStore
from sweeplaw_workers.file_store.backends import DirectoryStore, open_backend
from sweeplaw_workers.file_store.relay import RelayAddress, RelayClient, RelayServer
from tests.support.postgres import free_port


@pytest.fixture
def relay(tmp_path):
    with closing(RelayServer(DirectoryStore(tmp_path / "relayed"), "127.0.0.1")) as server:
        yield server


@pytest.fixture(params=["directory", "url", "relay"])
def open_store(request, tmp_path, relay):
    return {
        "directory": lambda: open_backend(f"{tmp_path}/files"),
        "url": lambda: open_backend(f"memory://{tmp_path}"),
        "relay": lambda: RelayClient(relay.address),
    }[request.param]


@pytest.mark.parametrize("size", [0, 7, CHUNK_BYTES])
def test_content_survives_reopening(open_store, size):
    open_store().put("pack/chunk", b"x" * size)
    assert open_store().get("pack/chunk") == b"x" * size
    assert open_store().get_free_bytes() > 0


def test_delete_removes_only_the_given_keys_and_ignores_missing_ones(open_store):
    store = open_store()
    for key in ("pack/a", "pack/b", "pack/c"):
        store.put(key, b"x")
    store.delete(["pack/a", "pack/missing", "pack/c"])
    assert [store.get(f"pack/{name}") for name in "abc"] == [None, b"x", None]


@pytest.mark.parametrize("location", ["{}", "memory://{}"])
def test_backend_lists_keys_by_prefix(tmp_path, location):
    store = open_backend(location.format(tmp_path))
    for key in ("pack/a", "pack2/b"):
        store.put(key, b"x")
    assert (store.list_keys("pack"), store.list_keys("missing")) == (["pack/a"], [])


def test_directory_store_is_private_and_unavailable_when_unmounted(tmp_path):
    store = DirectoryStore(tmp_path / "files")
    store.put("pack/a", b"a")
    assert [path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")] == [0, 0, 0]
    (tmp_path / "files").rename(tmp_path / "elsewhere")
    with pytest.raises(OSError):
        store.get("pack/a")


def test_relay_refuses_wrong_token_foreign_paths_and_oversized_chunks(relay, tmp_path):
    (tmp_path / "private").write_text("not in the store")
    with pytest.raises(OSError, match="401"):
        RelayClient(relay.address._replace(token="wrong")).get("pack/a")
    client = RelayClient(relay.address)
    for key in ("../private", f"/{tmp_path}/private", "a/../../private"):
        with pytest.raises(OSError, match="400"):
            client.get(key)
    with pytest.raises(OSError):
        client.put("pack/large", bytes(CHUNK_BYTES + 1))
    assert client.get("pack/large") is None


@pytest.mark.parametrize(
    ("location", "node_key", "has_probe", "is_direct"),
    [
        ("{}/files", "server", False, True),
        ("{}/files", "worker", False, False),
        ("memory://{}", "worker", True, True),
        ("memory://{}", "worker", False, False),
    ],
)
def test_node_uses_relay_only_without_direct_access(
    relay, tmp_path, location, node_key, has_probe, is_direct
):
    backend = open_backend(location := location.format(tmp_path))
    if has_probe:
        backend.put(PROBE_KEY, b"")
    NodeFileStore(node_key, lambda: FileStoreAddress(location, "server", relay.address)).put("pack/a", b"a")
    assert (backend.get("pack/a"), relay.store.get("pack/a")) == ((b"a", None) if is_direct else (None, b"a"))


def test_unreachable_relay_raises_oserror():
    with pytest.raises(OSError):
        RelayClient(RelayAddress("127.0.0.1", free_port(), "token")).put("pack/a", b"a")
