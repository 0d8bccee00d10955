"""A run's working directory: a copy of the code, a private view of the inputs, and the restored files."""

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath

from sweeplaw_trainers.contract.files import MODULE_LIST, ORIGIN
from sweeplaw_trainers.files.names import PathClassifier
from sweeplaw_trainers.files.scan import FileStamp, Stamps, scan_directory
from sweeplaw_trainers.runners.base import Job, Supervision

_MAX_COPIED_BYTES = 2 * 2**30
_MAX_PRIVATE_ENTRIES = 10_000
_FICLONE = 0x40049409
"""Linux's ioctl for a copy-on-write clone, which XFS, Btrfs and ZFS support."""


class RunDirectory:
    def __init__(self, path: Path, job: Job, supervision: Supervision) -> None:
        """Create the directory at `path`. Raises FileNotFoundError for an input that this machine lacks."""
        self.path = path
        self.working_directory = PurePosixPath(job.spec.get("working_directory") or ".")
        """Where the program starts, relative to the root of the code."""
        self.working_path = path / self.working_directory
        self.classifier = PathClassifier(str(self.working_directory))
        self.code_directory = supervision.code_directory
        self.origin: Path | None = None
        """The user's own directory, which need not exist on this machine."""
        if (self.code_directory / ORIGIN).exists():
            self.origin = Path(json.loads((self.code_directory / ORIGIN).read_bytes())["folder"])
        self._baselines = supervision.input_baselines
        self._shared_inputs: list[Path] = []
        reserved = [ORIGIN, MODULE_LIST]
        shutil.copytree(
            self.code_directory,
            path,
            ignore=lambda parent, _: reserved if Path(parent) == self.code_directory else [],
        )
        inputs = {Path(name) for name in job.spec.get("inputs", ())}
        # An input that was sent with the code has been copied with it.
        unsent = sorted(
            name for name in inputs if inputs.isdisjoint(name.parents) and not (path / name).exists()
        )
        self._copy_inputs([(self._find_input(name, job.data_folder), path / name) for name in unsent])
        self._initial_stamps = scan_directory(path)

    def add_file(self, name: PurePosixPath, text: str) -> Path:
        """Write a file that counts as part of the code, and so is not saved. Return its path."""
        path = self.path / name
        path.write_text(text, encoding="utf-8")
        self._initial_stamps[str(name)] = FileStamp.from_status(path.stat())
        return path

    def scan_changes(self) -> Stamps:
        """Return the entries that were created or changed after the code and the inputs were set up."""
        initial = self._initial_stamps
        stamps = {
            path: stamp
            for path, stamp in scan_directory(self.path).items()
            if initial.get(path) != stamp and not (stamp.is_directory and path in initial)
        }
        # An empty `checkpoint-500` is the start of a save, and a program would try to resume from it.
        parents = {path.rpartition("/")[0] for path in stamps}
        return {
            path: stamp
            for path, stamp in stamps.items()
            if not stamp.is_directory or path in parents or self.classifier.get_version_root(path) != path
        }

    def find_changed_input(self) -> Path | None:
        """Return a linked input that differs from what the sweep's first run on this node saw, if any."""
        if not self._shared_inputs:
            return None
        self._baselines.mkdir(parents=True, exist_ok=True)
        for source in self._shared_inputs:
            fingerprint = _compute_fingerprint(source)
            baseline = self._baselines / hashlib.sha256(os.fsencode(source)).hexdigest()
            # Creating a link is atomic and fails if it exists, so the first fingerprint is the baseline.
            with suppress(FileExistsError):
                baseline.symlink_to(fingerprint)
            if str(baseline.readlink()) != fingerprint:
                return source
        return None

    def _find_input(self, name: Path, data_directory: Path) -> Path:
        candidates = [directory / name for directory in (self.origin, data_directory) if directory]
        for candidate in candidates:
            if candidate.exists():
                return candidate
        locations = " or ".join(map(str, candidates))
        raise FileNotFoundError(
            f"Its input {name} was not sent with the code, and this machine has no {locations}"
        )

    def _copy_inputs(self, pending: list[tuple[Path, Path]]) -> None:
        """Clone or copy each (source, destination) breadth first, and link what exceeds the limits."""
        remaining_entries = _MAX_PRIVATE_ENTRIES
        remaining_bytes = min(_MAX_COPIED_BYTES, shutil.disk_usage(self.path).free // 4)
        for source, destination in pending:
            destination.parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                children = list(islice(source.iterdir(), remaining_entries + 1))
                if len(children) <= remaining_entries:
                    destination.mkdir()
                    remaining_entries -= len(children)
                    pending += [(child, destination / child.name) for child in sorted(children)]
                    continue
            elif source.is_file() and os.access(source, os.R_OK):
                if _clone_file(source, destination):
                    continue
                if (size := source.stat().st_size) <= remaining_bytes:
                    shutil.copy2(source, destination)
                    remaining_bytes -= size
                    continue
            destination.symlink_to(source)
            self._shared_inputs.append(source)


def _clone_file(source: Path, destination: Path) -> bool:
    try:
        with source.open("rb") as original, destination.open("wb") as clone:
            fcntl.ioctl(clone, _FICLONE, original.fileno())
    except OSError:
        destination.unlink(missing_ok=True)
        return False
    shutil.copystat(source, destination)
    return True


def _compute_fingerprint(source: Path) -> str:
    """Hash the name, size and modification time of each file under `source`."""
    digest = hashlib.sha256()
    for path in _walk_files(source):
        with suppress(OSError):
            status = path.stat()
            digest.update(b"%s\0%d\0%d\0" % (os.fsencode(path), status.st_size, status.st_mtime_ns))
    return digest.hexdigest()


def _walk_files(source: Path) -> Iterator[Path]:
    if not source.is_dir():
        yield source
    for parent, directories, names in source.resolve().walk():
        directories[:] = sorted(name for name in directories if name != "__pycache__")
        yield from (parent / name for name in sorted(names))
