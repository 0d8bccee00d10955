"""A dataset's published files: found on disk or downloaded once, and always checked."""

import gzip
import hashlib
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sweeplaw_trainers.contract.data import DatasetUnavailable

_TIMEOUT_SECONDS = 15


@dataclass(frozen=True)
class PublishedFiles:
    name: str
    url: str
    checksums: Mapping[str, str]  # file name → "algorithm:digest"
    system_folder: Path | None = None  # where an operating system's package puts the same files
    # Such a package may compress them anew, so that only the content can be checked.
    unzipped_checksums: Mapping[str, str] = field(default_factory=dict)

    @property
    def fingerprint(self) -> str:
        """The checksums stand for the content, since no other content is ever accepted."""
        return hashlib.sha256(repr(sorted(self.checksums.items())).encode()).hexdigest()

    def fetch(self, folder: Path) -> dict[str, Path]:
        """Each file's checked path. Nothing is written where every file is present."""
        home = folder / self.name
        try:
            return {file: self._find(file, home) or self._download(file, home) for file in self.checksums}
        except (OSError, ValueError) as error:
            raise DatasetUnavailable(
                f"dataset {self.name!r} is unavailable. Put {', '.join(self.checksums)} from {self.url} "
                f"in {home}, or set SWEEPLAW_DATA to a folder that has them under {self.name}/. "
                f"Cause: {error}"
            ) from error

    def _find(self, file: str, home: Path) -> Path | None:
        if (home / file).exists():
            # A user's own file is never overwritten.
            if not self._is_intact(home / file):
                raise ValueError(f"{home / file} does not have the checksum {self.checksums[file]}")
            return home / file
        if self.system_folder and (packaged := self.system_folder / file).exists():
            return packaged if self._is_intact(packaged) else None
        return None

    def _is_intact(self, path: Path) -> bool:
        content = path.read_bytes()
        if _matches(content, self.checksums[path.name]):
            return True
        unzipped = self.unzipped_checksums.get(path.name)
        try:
            return unzipped is not None and _matches(gzip.decompress(content), unzipped)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            return False

    def _download(self, file: str, home: Path) -> Path:
        import pooch

        downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
        return Path(pooch.retrieve(self.url + file, self.checksums[file], file, home, downloader=downloader))


def _matches(content: bytes, checksum: str) -> bool:
    algorithm, expected = checksum.split(":")
    return hashlib.new(algorithm, content, usedforsecurity=False).hexdigest() == expected
