"""SaveTracker on a simulated directory and clock."""

import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeplaw_trainers.files.consistency import Clock, SaveTracker
from sweeplaw_trainers.files.names import PathClassifier
from sweeplaw_trainers.files.scan import FileStamp


class Directory:
    def __init__(self):
        self.stamps, self.open_files = {}, {}
        self._tracker = SaveTracker({}, PathClassifier())
        self._seconds, self._step_count = 1.0, 0

    def write(self, *paths):
        for path in paths:
            self._seconds += 0.001
            self.stamps[path] = FileStamp(1, *[round(self._seconds * 1e9)] * 2, stat.S_IFREG)

    def is_complete(self, after_seconds=0, after_steps=0):
        self._tracker.update(self.stamps, self.open_files, Clock(self._seconds, self._step_count))
        self._seconds += after_seconds
        self._step_count += after_steps
        return self._tracker.update(self.stamps, self.open_files, Clock(self._seconds, self._step_count))

    def restore(self):
        self._tracker = SaveTracker(self.stamps, PathClassifier())


@pytest.fixture
def directory():
    return Directory()


LAYOUTS = [
    ["model.pt", "optimizer.pt", "trainer.json"],
    ["shard_0.pt", "shard_1.pt", "shard_2.pt"],
    ["0.pt", "1.pt"],
    [
        "checkpoint-{}/model-00001-of-00002.bin",
        "checkpoint-{}/model-00002-of-00002.bin",
        "checkpoint-{}/state",
    ],
    ["epoch_{}.pt", "latest"],
]


@given(st.sampled_from(LAYOUTS), st.lists(st.booleans(), min_size=2, max_size=4), st.floats(0, 50))
def test_only_the_last_file_of_a_save_completes_it(layout, restarts, stall_seconds):
    directory = Directory()
    directory.write("config.json", *(path.format(0) for path in layout))
    assert directory.is_complete(after_steps=2)
    for version, is_restarted in enumerate(restarts, start=1):
        if is_restarted:
            directory.restore()
        for path in layout:
            directory.write(path.format(version), "train.log")
            assert directory.is_complete(stall_seconds, after_steps=1) == (path == layout[-1])


def test_first_save_is_incomplete_until_the_program_moves_on(directory):
    directory.write("model.pt")
    assert [directory.is_complete(after_seconds=2), directory.is_complete(after_seconds=2)] == [False, True]


def test_stalled_writer_blocks_for_as_long_as_no_step_is_reported(directory):
    directory.write("model.pt")
    directory.open_files = {"model.pt": False}
    assert not directory.is_complete(after_seconds=3600)


def test_asynchronous_writer_blocks_while_it_writes(directory):
    directory.open_files = {"model.pt": False}
    for _ in range(20):
        directory.write("model.pt")
        assert not directory.is_complete(after_seconds=5, after_steps=10)


@pytest.mark.parametrize(
    ("path", "is_appended"), [("out.txt", True), ("out.txt", False), ("state.db", False)]
)
def test_file_that_stays_open_during_training_does_not_block(directory, path, is_appended):
    directory.write(path)
    directory.open_files = {path: is_appended}
    assert directory.is_complete(after_seconds=11, after_steps=2)


def test_skipped_best_checkpoint_delays_a_save_only_until_training_continues(directory):
    directory.write("last.pt", "best.pt")
    assert directory.is_complete(after_steps=2)
    directory.write("last.pt")
    assert [directory.is_complete(3), directory.is_complete(after_steps=2)] == [False, True]


def test_deleting_the_only_checkpoint_is_the_start_of_a_save(directory):
    directory.write("epoch_1.pt")
    assert directory.is_complete(after_steps=2)
    del directory.stamps["epoch_1.pt"]
    assert not directory.is_complete(after_seconds=10)
    directory.write("epoch_2.pt")
    assert directory.is_complete()
