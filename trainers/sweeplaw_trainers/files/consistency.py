"""Deciding, from outside a program, whether its directory holds a complete save.

A save is in progress while any of these holds:

- A file other than a log is open for writing.
- A file has been rewritten, and a file that followed it in earlier saves has not.
- The first save has just written a file, so the files that follow it are still unknown.
- The last checkpoint of a series has been deleted, and nothing has been written since.

Each condition can also arise outside a save, as when `best.pt` is skipped in one epoch. It therefore expires
once the program has reported further steps, which shows that it is training again, or after a timeout.
"""

import math
from collections.abc import Collection, Hashable, Iterator, Mapping
from itertools import permutations
from typing import NamedTuple

from sweeplaw_trainers.files.names import PathClassifier, get_series_name
from sweeplaw_trainers.files.scan import Stamps

_MIN_STEPS = 2
"""One step may be reported between two files of a save."""
_MAX_ORDERED_SERIES = 48
"""Write order is compared pairwise, among this many of the most recently written series."""


class _Expiry(NamedTuple):
    seconds_with_steps: float
    """The condition expires after this time if the program has reported _MIN_STEPS steps meanwhile."""
    timeout_seconds: float


_DEFAULT_EXPIRY = _Expiry(2, 60)
_FIRST_SAVE_EXPIRY = _Expiry(0, 3)
_IDLE_CHECKPOINT_EXPIRY = _Expiry(10, math.inf)
_BUSY_CHECKPOINT_EXPIRY = _Expiry(600, math.inf)
"""An asynchronous save takes minutes, while a database or a replay buffer stays open for the whole run."""


class Clock(NamedTuple):
    seconds: float
    step_count: int
    """The number of steps that the program has reported in this attempt."""


class _Inversion(NamedTuple):
    """`leader` has been written again since `follower`, which came after it in the first save."""

    leader: str
    follower: str
    follower_written_ns: int


class SaveTracker:
    """Learns the order in which a program writes its files, from repeated scans of its directory."""

    def __init__(self, restored: Stamps, classifier: PathClassifier) -> None:
        """`restored` is a complete save, whose modification times give the initial write order."""
        self._classifier = classifier
        self.state_files: Stamps = {}
        """The files and links at the last update, without logs."""
        self.open_paths: set[str] = set()
        """The files that were open for writing at the last update."""
        self._writers: set[str] = set()
        self._written_ns: dict[str, int] = {}
        self._first_written_ns: dict[str, int] = {}
        self._rewritten: set[str] = set()
        self._has_repeated = False
        self._deleted_series: set[str] = set()
        self._onsets: dict[Hashable, Clock] = {}
        self._closed_files = self._select_state_files(restored)
        self._active_conditions: set[Hashable] = set()
        self._inversions: dict[_Inversion, int] = {}
        """The leader's write time for each."""
        # Another node's clock may be ahead, so restored files are ordered before time zero.
        newest_ns = max((stamp.modified_ns for stamp in self._closed_files.values()), default=0)
        self._record_writes(
            {path: stamp.modified_ns - newest_ns for path, stamp in self._closed_files.items()}
        )
        self._has_repeated = bool(self._closed_files)

    def update(self, stamps: Stamps, open_files: Mapping[str, bool], clock: Clock) -> bool:
        """Return whether `stamps` is a complete save.

        Args:
            stamps: The entries that the program has created or changed.
            open_files: For each path that is open for writing, whether it is open in append mode.
            clock: The time and the program's progress at the scan.
        """
        files = self._select_state_files(stamps)
        previous_onsets, self._onsets = self._onsets, {}

        def is_active(condition: Hashable, expiry: _Expiry) -> bool:
            onset = self._onsets[condition] = previous_onsets.get(condition, clock)
            has_trained = clock.step_count - onset.step_count >= _MIN_STEPS
            limit = expiry.seconds_with_steps if has_trained else expiry.timeout_seconds
            return clock.seconds - onset.seconds < limit

        self.open_paths = files.keys() & open_files.keys()
        self._writers = set()
        for path in self.open_paths:
            if self._classifier.is_checkpoint_path(path):
                is_recently_opened = is_active(("open", path), _BUSY_CHECKPOINT_EXPIRY)
                is_recently_written = is_active(("written", path, files[path]), _IDLE_CHECKPOINT_EXPIRY)
                is_writer = is_recently_opened and is_recently_written
            else:
                is_writer = not open_files[path] and is_active(("open", path), _DEFAULT_EXPIRY)
            if is_writer:
                self._writers.add(path)
        self.state_files = {path: files[path] for path in files.keys() - (self.open_paths - self._writers)}
        self._record_changes(files)
        conditions: dict[Hashable, _Expiry] = dict.fromkeys(self._inversions, _DEFAULT_EXPIRY)
        conditions |= {("deleted", series): _DEFAULT_EXPIRY for series in self._deleted_series}
        if not self._has_repeated:
            conditions |= {("new", path): _FIRST_SAVE_EXPIRY for path in self._closed_files}
        self._active_conditions = {
            condition for condition, expiry in conditions.items() if is_active(condition, expiry)
        }
        return not (self._writers or self._active_conditions)

    def is_complete_after_exit(self, stamps: Stamps, signal_ns: int | None, clock: Clock) -> bool:
        """Return whether a program that exited by itself left a complete save.

        What it wrote from `signal_ns` on is its own response to SIGTERM, and may be a subset of its files.
        """
        writers = self._writers
        self.update(stamps, {}, clock)
        interrupted_ns = [
            written_ns
            for inversion, written_ns in self._inversions.items()
            if inversion in self._active_conditions
        ]
        if signal_ns is None:
            return not interrupted_ns
        interrupted_ns += [self._written_ns[path] for path in writers if path in self._closed_files]
        return all(written_ns >= signal_ns for written_ns in interrupted_ns)

    def _record_changes(self, files: Stamps) -> None:
        closed_files = {path: stamp for path, stamp in files.items() if path not in self.open_paths}
        if closed_files == self._closed_files:
            return
        writes = {
            path: stamp.changed_ns
            for path, stamp in closed_files.items()
            if self._closed_files.get(path) != stamp
        }
        deleted = [
            path
            for path in self._closed_files
            if path not in files and self._classifier.is_checkpoint_path(path)
        ]
        self._closed_files = closed_files
        self._record_writes(writes)
        if writes:
            self._deleted_series = set()
        elif deleted:
            self._deleted_series |= set(map(get_series_name, deleted)) - set(map(get_series_name, files))
        self._inversions = dict(self._find_inversions(closed_files))

    def _record_writes(self, writes: Mapping[str, int]) -> None:
        self._has_repeated |= any(get_series_name(path) in self._first_written_ns for path in writes)
        for path in sorted(writes, key=writes.__getitem__):
            if path in self._written_ns:
                self._rewritten.add(path)
            self._written_ns[path] = writes[path]
            self._first_written_ns.setdefault(path, writes[path])
            self._first_written_ns.setdefault(get_series_name(path), writes[path])

    def _find_inversions(self, paths: Collection[str]) -> Iterator[tuple[_Inversion, int]]:
        last_ns: dict[str, int] = {}
        for path in sorted(paths, key=self._written_ns.__getitem__, reverse=True):
            series = path if path in self._rewritten else get_series_name(path)
            last_ns.setdefault(series, self._written_ns[path])
        first_ns = self._first_written_ns
        for leader, follower in permutations(list(last_ns)[:_MAX_ORDERED_SERIES], 2):
            if first_ns[leader] <= first_ns[follower] and last_ns[follower] < last_ns[leader]:
                yield _Inversion(leader, follower, last_ns[follower]), last_ns[leader]

    def _select_state_files(self, stamps: Stamps) -> Stamps:
        return {
            path: stamp
            for path, stamp in stamps.items()
            if not (stamp.is_directory or self._classifier.is_log_path(path))
        }
