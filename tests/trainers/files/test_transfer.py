import os
import random

import pytest

from sweeplaw_trainers.contract.files import CHUNK_BYTES
from sweeplaw_trainers.files.scan import scan_directory
from sweeplaw_trainers.files.transfer import (
    CorruptGenerationError,
    FileChangedError,
    Uploader,
    restore_generation,
)
from sweeplaw_workers.file_store.backends import DirectoryStore

CONTENT = random.Random(0).randbytes(2 * CHUNK_BYTES + 5)


@pytest.fixture
def store(tmp_path):
    return DirectoryStore(tmp_path / "store")


@pytest.fixture
def model(tmp_path):
    (tmp_path / "run").mkdir()
    (path := tmp_path / "run/model.pt").write_bytes(CONTENT)
    return path


@pytest.fixture
def upload(model, store):
    uploader = Uploader(model.parent, "pack", {}, {})
    return lambda: uploader.upload(store, stamps := scan_directory(model.parent), stamps)


def call_before_each_put(store, action):
    put = store.put
    store.put = lambda key, content: (action(), put(key, content))


def test_only_changed_chunks_are_uploaded_again(model, store, upload, tmp_path):
    upload()
    model.write_bytes(CONTENT + b"more")
    model.with_name("best.pt").write_bytes(CONTENT)
    generation = upload()
    assert len(store.list_keys("pack")) == 4
    restore_generation(store, generation, tmp_path / "restored", lambda: True)
    assert [path.read_bytes() for path in sorted(tmp_path.glob("restored/*"))] == [CONTENT, CONTENT + b"more"]


def test_rewrite_during_upload_stores_nothing(model, store):
    stamps = scan_directory(model.parent)
    model.write_bytes(CONTENT[::-1])
    os.utime(model, ns=(0, 0))
    with pytest.raises(FileChangedError):
        Uploader(model.parent, "pack", {}, {}).upload(store, stamps, stamps)
    assert store.list_keys("pack") == []


def test_rename_during_upload_stores_the_old_content(model, store, upload, tmp_path):
    call_before_each_put(store, lambda: model.unlink(missing_ok=True))
    restore_generation(store, upload(), tmp_path / "restored", lambda: True)
    assert (tmp_path / "restored/model.pt").read_bytes() == CONTENT


def test_upload_after_a_store_failure_reuses_the_stored_chunks(store, upload):
    outcomes = iter([None, OSError("unavailable"), None, None, None])

    def fail_once():
        if error := next(outcomes):
            raise error

    call_before_each_put(store, fail_once)
    with pytest.raises(OSError, match="unavailable"):
        upload()
    assert sorted(upload()["model.pt"].chunks) == sorted(store.list_keys("pack"))


@pytest.mark.parametrize(
    "damage", [lambda store, key: store.put(key, b"x"), lambda store, key: store.delete([key])]
)
def test_damaged_or_missing_chunk_is_detected(store, upload, tmp_path, damage):
    generation = upload()
    damage(store, generation["model.pt"].chunks[1])
    with pytest.raises(CorruptGenerationError):
        restore_generation(store, generation, tmp_path / "restored", lambda: True)
