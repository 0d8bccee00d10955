import stat

import pytest

from sweeplaw_trainers.files import retention
from sweeplaw_trainers.files.names import PathClassifier
from sweeplaw_trainers.files.scan import FileStamp


def make_stamps(sizes):
    """`sizes` is in the order of writing."""
    return {
        path: FileStamp(size, index, index, stat.S_IFREG) for index, (path, size) in enumerate(sizes.items())
    }


@pytest.mark.parametrize("prefix", ["", "language_model/", "step1_sft/"])
@pytest.mark.parametrize(
    ("sizes", "max_bytes", "dropped"),
    [
        ({"epoch_9.pt": 40, "epoch_10.pt": 40, "epoch_11.pt": 40, "a.log": 5}, 90, {"epoch_9.pt"}),
        ({"model.pt": 100, "optimizer.pt": 200, "predictions.npy": 50}, 10, {"predictions.npy"}),
        ({"shard_0.pt": 50, "shard_1.pt": 50, "a.log": 5}, 10, {"a.log"}),
        (
            {"step-1/a.pt": 50, "step-1/b": 1, "step-2/a.pt": 50, "step-2/b": 1},
            60,
            {"step-1/a.pt", "step-1/b"},
        ),
        ({"out/model.bin": 100, "tokenizer.model": 1, "cache.npy": 100}, 101, {"cache.npy"}),
        ({"old": 50, "new": 50, "a.log": 1}, 60, {"old"}),
    ],
)
def test_newest_checkpoint_is_kept_whole(sizes, max_bytes, dropped, prefix):
    stamps = make_stamps({prefix + path: size for path, size in sizes.items()})
    kept = retention.select_files(stamps, max_bytes, PathClassifier(prefix.rstrip("/") or "."))
    assert stamps.keys() - kept.keys() == {prefix + path for path in dropped}


def test_file_count_limit_never_drops_the_model(monkeypatch):
    monkeypatch.setattr(retention, "MAX_FILE_COUNT", 10)
    sizes = {"model.pt": 1000} | {f"samples/{index}.png": 1 for index in range(20)}
    kept = retention.select_files(make_stamps(sizes), float("inf"), PathClassifier())
    assert len(kept) == 10 and {"model.pt", "samples/19.png"} <= kept.keys()
