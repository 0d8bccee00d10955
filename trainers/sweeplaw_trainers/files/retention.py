"""Choosing the files to keep when they exceed a limit. The newest checkpoint is always kept whole."""

import posixpath
from collections import defaultdict
from typing import NamedTuple

from sweeplaw_trainers.files.names import PathClassifier, get_series_name
from sweeplaw_trainers.files.scan import Stamps

MAX_FILE_COUNT = 100_000


class _Unit(NamedTuple):
    """What is kept or dropped as a whole: a versioned checkpoint directory, or else a single file."""

    root: str
    paths: list[str]
    size: int
    modified_ns: int


def count_bytes(stamps: Stamps) -> int:
    return sum(stamp.size for stamp in stamps.values() if stamp.is_file)


def select_files(stamps: Stamps, max_bytes: float, classifier: PathClassifier) -> Stamps:
    """Return the entries to keep. They exceed the limits only if the newest checkpoint alone does.

    After the newest checkpoint comes the latest version of each series, smallest first, and then the older
    versions, newest first.
    """
    if count_bytes(stamps) <= max_bytes and len(stamps) <= MAX_FILE_COUNT:
        return stamps
    newest_first = sorted(_group_into_units(stamps, classifier), key=lambda unit: -unit.modified_ns)
    latest = list({get_series_name(unit.root): unit for unit in reversed(newest_first)}.values())
    kept = {unit.root: unit for unit in _find_newest_checkpoint(latest, classifier)}
    size = sum(unit.size for unit in kept.values())
    count = sum(len(unit.paths) for unit in kept.values())
    for unit in (*sorted(latest, key=lambda unit: unit.size), *newest_first):
        is_within_limits = (
            size + unit.size <= max(max_bytes, size) and count + len(unit.paths) <= MAX_FILE_COUNT
        )
        if unit.root not in kept and is_within_limits:
            kept[unit.root] = unit
            size += unit.size
            count += len(unit.paths)
    return {path: stamps[path] for unit in kept.values() for path in unit.paths}


def _group_into_units(stamps: Stamps, classifier: PathClassifier) -> list[_Unit]:
    groups: dict[str, Stamps] = defaultdict(dict)
    for path, stamp in stamps.items():
        groups[classifier.get_version_root(path) or path][path] = stamp
    return [
        _Unit(root, list(group), count_bytes(group), max(stamp.modified_ns for stamp in group.values()))
        for root, group in groups.items()
    ]


def _find_newest_checkpoint(latest: list[_Unit], classifier: PathClassifier) -> list[_Unit]:
    """Return the newest unit that holds weights, with the checkpoint files in the same directory."""
    candidates = [unit for unit in latest if unit.size and not classifier.is_log_path(unit.root)]
    named = [unit for unit in candidates if any(map(classifier.is_checkpoint_path, unit.paths))]
    if not candidates:
        return []
    # A tokenizer or a model card may be newer than the weights, but is far smaller.
    min_size = max(unit.size for unit in named or candidates) / 10
    newest = max(
        (unit for unit in named or candidates if unit.size >= min_size), key=lambda unit: unit.modified_ns
    )
    return [
        newest,
        *(unit for unit in named if posixpath.dirname(unit.root) == posixpath.dirname(newest.root)),
    ]
