import numpy as np
import pytest
from PIL import Image

from sweeplaw.catalog import datafiles
from sweeplaw.catalog.storage import dataset_path
from sweeplaw_trainers.contract.data import DatasetUnavailable, DataShape, RawData

ROWS = [(f"{n * 0.5}", ["red", "blue"][n % 2], ["cat", "dog", "eel"][n % 3]) for n in range(40)]


@pytest.fixture
def load(tmp_path):
    def load(name="mine", **arguments):
        info = datafiles.prepare(tmp_path / ".home", tmp_path, name, arguments)
        return RawData.load(dataset_path(tmp_path / ".home", info.fingerprint))

    return load


def test_a_table_is_the_same_however_it_is_saved(tmp_path, load):
    (tmp_path / "mine.csv").write_text("size,colour,label\n" + "\n".join(map(",".join, ROWS)))
    clean = load()
    assert clean.shape == DataShape((3,), 3)
    assert [len(split) for split in clean.splits.values()] == [32, 4, 4]
    np.testing.assert_allclose(clean.train.inputs.std(axis=0), 1, rtol=1e-5)
    rows = "\r\n\r\n".join(";".join(row).replace(".", ",") for row in ROWS)
    (tmp_path / "mine.csv").write_text(f"My animals\r\nSize;Colour;Label\r\n{rows}", encoding="utf-16")
    assert load().describe() == clean.describe()
    shape = load(target="size").shape
    assert (shape.inputs, shape.outputs, shape.task) == ((5,), 1, "regression")


def test_a_missing_value_is_refused_with_its_line(tmp_path, load):
    (tmp_path / "mine.csv").write_text("a,b,y\n1,2,0\n3,,1\n5,6,0\n7,8,1\n")
    with pytest.raises(DatasetUnavailable, match="line 3 has no 'b'"):
        load()
    assert load(ignore="b").shape.inputs == (1,)


def test_arrays_keep_their_own_splits_and_images_get_their_channels_first(tmp_path, load):
    images = np.random.default_rng(0).integers(0, 255, (30, 8, 8, 3), np.uint8)
    labels = np.arange(30) % 2 * 2 - 1
    np.savez(
        tmp_path / "mine.npz",
        X_train=images[:20],
        y_train=labels[:20],
        X_test=images[20:],
        y_test=labels[20:],
    )
    data = load()
    assert (data.shape, len(data.train), len(data.val)) == (DataShape((3, 8, 8), 2), 18, 2)
    assert np.array_equal(data.test.inputs, images[20:].transpose(0, 3, 1, 2))
    assert np.array_equal(data.test.targets, np.arange(10) % 2)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.array([{}, {}]), "y": np.zeros(2)}, "nothing is unpickled"),
        ({"a": np.zeros(2)}, "needs x and y"),
        ({"x": np.zeros(3), "y": np.zeros(2)}, "targets of shape"),
        ({"x": np.array([1, np.nan]), "y": np.arange(2)}, "first in example 1"),
    ],
)
def test_bad_arrays_are_refused(tmp_path, load, arrays, message):
    np.savez(tmp_path / "mine.npz", **arrays)
    with pytest.raises(DatasetUnavailable, match=message):
        load()


def test_images_of_any_size_and_format_are_labelled_by_their_folder(tmp_path, load):
    for label, (colour, suffix) in {"a": ("red", "png"), "b": ("blue", "JPG")}.items():
        (tmp_path / "mine" / label).mkdir(parents=True)
        for number in range(10):
            Image.new("RGB", (12 + number, 12), colour).save(tmp_path / "mine" / label / f"{number}.{suffix}")
    data = load()
    assert data.shape == DataShape((3, 12, 12), 2)
    assert np.array_equal(data.train.inputs[:, 2, 0, 0] > 200, data.train.targets)


def test_parallel_text_is_shifted_for_the_decoder_and_must_line_up(tmp_path, load):
    (tmp_path / "mine").mkdir()
    for language, sentence in {"en": "a dog runs", "fr": "un chien\tcourt\u2028vite"}.items():
        (tmp_path / "mine" / f"train.{language}").write_text(f"{sentence}\r\n" * 20)
    data = load(vocabulary=64, max_tokens=8)
    assert (data.shape.task, data.train.inputs.shape) == ("translation", (18, 2, 8))
    assert np.array_equal(data.train.inputs[:, 1, 1:], data.train.targets[:, :-1])
    (tmp_path / "mine" / "train.fr").write_text("un\n")
    with pytest.raises(DatasetUnavailable, match="has 1 lines"):
        load()


def test_a_text_is_a_language_models_examples_in_bytes_or_subwords(tmp_path, load):
    words = np.random.default_rng(0).choice(["the", "größte", "cat", "sat", "on", "mat"], (400, 8))
    (tmp_path / "mine.txt").write_text(text := "\n".join(map(" ".join, words)))
    data = load(context=16)
    assert data.shape == DataShape((16,), 256, "tokens")
    assert text.encode().startswith(bytes(data.train.inputs.ravel().tolist()))
    assert text.encode()[1:].startswith(bytes(data.train.targets.ravel().tolist()))
    assert len(data.val) == pytest.approx(len(data.train) / 19, abs=2)
    subwords = load(context=16, vocabulary=64)
    assert subwords.shape.outputs <= 64 and len(subwords.train) < len(data.train) / 3


def test_token_files_keep_their_splits_and_say_when_they_do_not_fit(tmp_path, load):
    (tmp_path / "mine").mkdir()
    np.arange(1001, dtype=np.uint16).tofile(tmp_path / "mine" / "train.bin")
    np.arange(101, dtype=np.uint16).tofile(tmp_path / "mine" / "val.bin")
    data = load(context=10)
    assert (data.shape.outputs, len(data.train), len(data.val)) == (1001, 100, 10)
    for arguments, message in ({"vocabulary": 500}, "outside"), ({"context": 200}, "lower `context`"):
        with pytest.raises(DatasetUnavailable, match=message):
            load(**arguments)
