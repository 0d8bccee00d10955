import gzip
import hashlib
import os
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeplaw_trainers.contract.data import DatasetUnavailable
from sweeplaw_trainers.contract.registry import registered
from sweeplaw_trainers.datasets import load_dataset
from sweeplaw_trainers.datasets.assembling import assemble, sketch
from sweeplaw_trainers.datasets.files import PublishedFiles
from sweeplaw_trainers.datasets.mnist import FASHION_MNIST
from sweeplaw_trainers.engine.batches import resident_splits
from sweeplaw_trainers.engine.order import batch_indices
from tests.support.training import make_runs, sample

CONTENT = gzip.compress(b"pixels", mtime=0)


def md5(content):
    return "md5:" + hashlib.md5(content).hexdigest()


@pytest.fixture
def no_downloads(monkeypatch):
    monkeypatch.setattr(PublishedFiles, "_download", lambda *_: pytest.fail("tried to download"))


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A server on loopback, and the description of the one file it publishes."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "published").mkdir()
    (tmp_path / "published" / "a.gz").write_bytes(CONTENT)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "published")
    server = HTTPServer(("127.0.0.1", 0), handler)
    Thread(target=server.serve_forever, args=(0.01,)).start()

    def stop():
        server.shutdown()
        server.server_close()

    yield PublishedFiles("toy", f"http://127.0.0.1:{server.server_port}/", {"a.gz": md5(CONTENT)}), stop
    stop()


def test_a_file_is_downloaded_once(host, tmp_path):
    files, stop = host
    paths = files.fetch(tmp_path)
    stop()
    assert files.fetch(tmp_path) == paths == {"a.gz": tmp_path / "toy" / "a.gz"}
    assert paths["a.gz"].read_bytes() == CONTENT


def test_offline_the_error_says_which_files_to_put_where(host, tmp_path):
    files, stop = host
    stop()
    with pytest.raises(DatasetUnavailable) as error:
        files.fetch(tmp_path)
    assert f"Put a.gz from {files.url} in {tmp_path / 'toy'}" in str(error.value)


def test_a_download_with_the_wrong_checksum_is_not_kept(host, tmp_path):
    with pytest.raises(DatasetUnavailable, match="does not match"):
        replace(host[0], checksums={"a.gz": md5(b"other")}).fetch(tmp_path)
    assert not (tmp_path / "toy" / "a.gz").exists()


def test_a_damaged_file_is_refused_and_left_alone(host, tmp_path):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy" / "a.gz").write_bytes(CONTENT[:-9])
    with pytest.raises(DatasetUnavailable, match="does not have the checksum"):
        replace(host[0], unzipped_checksums={"a.gz": md5(b"pixels")}).fetch(tmp_path)
    assert (tmp_path / "toy" / "a.gz").read_bytes() == CONTENT[:-9]


def test_a_system_package_may_have_compressed_the_files_anew(host, tmp_path, no_downloads):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"pixels", mtime=1))
    files = replace(host[0], system_folder=tmp_path, unzipped_checksums={"a.gz": md5(b"pixels")})
    assert files.fetch(tmp_path) == {"a.gz": tmp_path / "a.gz"}


def assert_full_size(data, first_labels):
    sizes = [(split.inputs.shape, len(split.targets)) for split in (data.train, data.val, data.test)]
    assert sizes == [((size, 1, 28, 28), size) for size in (50_000, 10_000, 10_000)]
    assert data.train.targets[:3].tolist() == first_labels


@pytest.mark.skipif("SWEEPLAW_DATA" not in os.environ, reason="SWEEPLAW_DATA names no folder with MNIST")
def test_mnist_is_read_from_the_data_folder(no_downloads):
    assert_full_size(load_dataset("mnist", Path(os.environ["SWEEPLAW_DATA"])), [5, 0, 4])


@pytest.mark.skipif(not FASHION_MNIST.system_folder.exists(), reason="dataset-fashion-mnist is not installed")
def test_fashion_mnist_is_read_from_the_system_package(tmp_path, no_downloads):
    assert_full_size(load_dataset("fashion-mnist", tmp_path), [9, 0, 0])


def test_the_samples_splits_are_balanced_and_disjoint():
    splits = (sample().train, sample().val, sample().test)
    assert [np.bincount(split.targets).tolist() for split in splits] == [[300] * 10, [100] * 10, [100] * 10]
    assert len({image.tobytes() for split in splits for image in split.inputs}) == 5000


def test_a_smaller_training_set_is_a_prefix_and_held_out_data_never_changes():
    small, large, other = (
        resident_splits(sample(), run.config, "cpu")
        for run in make_runs({"train_size": 100}, {"train_size": 300}, {"data_seed": 1})
    )
    assert torch.equal(small["train"].inputs, large["train"].inputs[:100])
    assert not torch.equal(small["train"].inputs, other["train"].inputs)
    assert len(small["train"].targets.unique()) == 10
    for name in ("val", "test"):
        torch.testing.assert_close([large[name], other[name]], [small[name]] * 2)


def test_images_are_downsampled_by_averaging():
    (run,) = make_runs({"image_size": 14})
    expected = sample().val.inputs.reshape(-1, 1, 14, 2, 14, 2).mean(axis=(3, 5)) / 255
    np.testing.assert_allclose(
        resident_splits(sample(), run.config, "cpu")["val"].inputs, expected, atol=1e-6
    )


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(size=st.sampled_from([7, 1000, 20_000]), batch_size=st.integers(1, 7), cut=st.integers(1, 39_999))
def test_every_epoch_is_a_shuffle_however_the_steps_are_cut(size, batch_size, cut):
    whole = batch_indices(3, size, batch_size, 0, 40_000)
    assert np.array_equal(batch_indices(3, size, batch_size, cut * batch_size, 40_000 - cut), whole[cut:])
    epochs = whole.ravel()[: whole.size // size * size].reshape(-1, size)
    assert (np.sort(epochs) == np.arange(size)).all()
    assert not np.array_equal(epochs[0], epochs[1])
    assert not np.array_equal(batch_indices(4, size, batch_size, 0, 40_000), whole)


def test_fingerprints_tell_datasets_apart_without_their_files(tmp_path, no_downloads):
    names = ("mnist", "mnist-5k", "fashion-mnist")
    assert len({registered().datasets[name].info(tmp_path).fingerprint for name in names}) == 3


def test_a_sketch_reads_a_few_examples_and_has_the_true_sizes():
    read = []

    class Lazy(torch.utils.data.Dataset):
        def __len__(self):
            return 5000

        def __getitem__(self, index):
            read.append(index)
            return torch.full((3,), float(index)), index % 2

    sketched, reads = sketch(Lazy()), len(read)
    assert reads < 100
    whole = assemble(Lazy()).describe()
    assert (sketched.shape, sketched.train_size, sketched.held_out_size) == (whole.shape, 4000, 1000)
    assert (whole.train_size, whole.held_out_size) == (4000, 1000)
