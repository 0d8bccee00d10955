"""Data that is read as it is needed: lazy datasets, streams and mapped files."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import IterableDataset

from sweeplaw_trainers import dataset
from sweeplaw_trainers.contract.parameters import ConfigError
from sweeplaw_trainers.datasets import load_dataset, token_files
from sweeplaw_trainers.engine import drawing
from sweeplaw_trainers.engine.order import shuffled
from tests.support.recipes import (
    DECODER,
    SIZE,
    assert_equal,
    by_class,
    by_token,
    loaded,
    on_every_path,
    runs_of,
    stopped_and_resumed,
    tensors,
    trained,
)

pytestmark = pytest.mark.usefixtures("own_registry")


@on_every_path
def test_lazy_arrays_are_packed(strategy, monkeypatch):
    monkeypatch.setattr(drawing, "_BUFFER_BYTES", 3000)
    source = loaded(lambda rows: (tensors()[1][rows], tensors()[2][rows]), lazy=True)
    assert_equal(source, runs_of(source, **DECODER), strategy, by_token)


def test_a_lazy_dataset_is_read_only_where_it_is_needed(monkeypatch):
    class Huge:
        def __len__(self):
            return 10**10

        def __getitem__(self, row):
            reads.append(row)
            return tensors()[0][row % 120], tensors()[3][row % 120]

    reads = []
    dataset("own", lazy=True)(lambda: Huge())
    [run] = runs_of(source := partial(load_dataset, "own", Path()), {"lr": 0.3}, width=8, steps=40)
    assert run.config["train_size"] == 10**10 - 2000
    reads.clear()
    first, last = trained(source, [run]).points(run)
    assert len(reads) == 4000 + 40 * 8 and set(reads[1000:3000]).isdisjoint(reads[3000:])
    assert last.metrics["val_loss"] < first.metrics["val_loss"] < 1
    assert stopped_and_resumed(source, run, monkeypatch) == last.metrics["val_loss"]


class Stream(IterableDataset):
    def __init__(self, rows, noise=0):
        self.rows, self.noise = range(120)[rows], noise

    def __iter__(self):
        return ((tensors()[0][row] + self.noise * torch.randn(6), tensors()[3][row]) for row in self.rows)


def test_a_stream_is_read_in_its_order_and_again_when_it_ends():
    runs = runs_of(source := loaded(Stream), width=8, steps=30)
    assert_equal(source, runs, None, by_class, path="plain", rows=(np.arange(240) % SIZE).reshape(30, 8))
    with pytest.raises(ConfigError, match="stream"):
        runs_of(source, train_size=50)


def test_a_random_stream_is_seeded_and_resumed(monkeypatch):
    [run] = runs_of(source := loaded(partial(Stream, noise=1)), {"lr": 0.1}, width=8, steps=30)
    whole = trained(source, [run]).points(run)[-1].metrics["val_loss"]
    assert stopped_and_resumed(source, run, monkeypatch) == whole


def test_a_mapped_token_file_holds_the_examples_of_one_that_is_read_whole(tmp_path, monkeypatch):
    np.random.default_rng(0).integers(300, size=2001).astype(np.uint16).tofile(tmp_path / "books.bin")
    whole = load_dataset("books", tmp_path, {"context": 10})
    monkeypatch.setattr(token_files, "_MOST_IN_MEMORY", 100)
    mapped = load_dataset("books", tmp_path, {"context": 10})
    assert (mapped.shape, mapped.train_size, whole.train_size) == (whole.shape, 190, 190)
    assert np.array_equal(mapped.draw(np.arange(190)).targets, whole.train.targets)
    assert np.array_equal(whole.train.inputs.ravel()[1:], whole.train.targets.ravel()[:-1])
    assert np.array_equal(mapped.val.inputs, whole.val.inputs)


@given(st.integers(1, 3000), st.integers(0, 9))
def test_a_computed_order_is_a_permutation(size, seed):
    order = shuffled(np.arange(size), size, [seed])
    assert sorted(order) == list(range(size))
    assert size < 1000 or abs(np.corrcoef(order, np.arange(size))[0, 1]) < 0.15
