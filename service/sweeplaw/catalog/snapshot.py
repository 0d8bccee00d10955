"""A copy of users' code as it is now: the plugins folder, and the packages that have an entry point."""

import hashlib
import io
import json
import os
import sys
import zipfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib import invalidate_caches
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sweeplaw.catalog.identity import code_identity
from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from sweeplaw.system.folders import code_files
from sweeplaw.system.settings import Settings
from sweeplaw_trainers.contract.files import MODULE_LIST, ORIGIN

_GROUP = "sweeplaw.plugins"


@dataclass(frozen=True)
class Snapshot:
    archive: bytes

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.archive).hexdigest()[:24]

    @cached_property
    def identity(self) -> str:
        """Equal for snapshots that give the same results."""
        return code_identity({name: content for name, content in self.files() if name != ORIGIN})

    def files(self) -> Iterator[tuple[str, bytes]]:
        with zipfile.ZipFile(io.BytesIO(self.archive)) as files:
            yield from ((name, files.read(name)) for name in files.namelist())

    def list_paths(self) -> list[str]:
        with zipfile.ZipFile(io.BytesIO(self.archive)) as files:
            return files.namelist()

    def read_file(self, path: str) -> bytes:
        with zipfile.ZipFile(io.BytesIO(self.archive)) as files:
            return files.read(path)

    @property
    def origin(self) -> dict[str, Any]:
        """What the client said of the folder that it sent."""
        return json.loads(self.read_file(ORIGIN)) if ORIGIN in self.list_paths() else {}

    @property
    def modules(self) -> list[str]:
        """Those to import for what they register."""
        return self.read_file(MODULE_LIST).decode().splitlines()


def take_snapshot(settings: Settings) -> Snapshot:
    """Equal files give equal bytes."""
    declared = _entry_points(tuple(Path(path).stat().st_mtime_ns for path in sys.path if Path(path).is_dir()))
    sources = [(place, place.parent) for module in declared for place in _top_level(module)]
    sources += [(settings.plugins, settings.plugins)] if settings.plugins else []
    files: dict[str, bytes] = {}
    modules, size, executable = list(declared), 0, set()
    for place, root in dict.fromkeys(sources):
        for path in [place] if place.is_file() else code_files(place, (settings.home, settings.data)):
            if (size := size + path.stat().st_size) > limits.PLUGIN_BYTES or len(
                files
            ) >= limits.PLUGIN_FILES:
                most = f"{limits.PLUGIN_FILES:,} files and {limits.PLUGIN_BYTES // 2**20} MiB"
                raise InvalidInput(
                    "plugins", f"they may hold {most}; move {path.name} and its like to the data folder"
                )
            name = path.relative_to(root)
            files[name.as_posix()] = content = path.read_bytes()
            if os.access(path, os.X_OK):
                executable.add(name.as_posix())
            if root == settings.plugins:
                modules += plugin_modules({name.as_posix(): content})
    return make_snapshot(files, modules, executable)


def plugin_modules(files: Mapping[str, bytes]) -> list[str]:
    """Any other file is a helper or a script, and importing a script would run it."""
    plugins = (
        name for name, content in files.items() if name.endswith(".py") and b"sweeplaw_trainers" in content
    )
    return [name.removesuffix(".py").replace("/", ".").removesuffix(".__init__") for name in plugins]


def make_snapshot(
    files: Mapping[str, bytes], modules: Collection[str], executable: Collection[str] = ()
) -> Snapshot:
    archive, listed = io.BytesIO(), "\n".join(sorted(set(modules))).encode()
    with zipfile.ZipFile(archive, "w") as written:
        for name, content in sorted({**files, MODULE_LIST: listed}.items()):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o700 if name in executable else 0o600) << 16
            written.writestr(entry, content)
    return Snapshot(archive.getvalue())


NO_CODE = make_snapshot({}, [])


@lru_cache(maxsize=1)
def _entry_points(changed_at: tuple[int, ...]) -> list[str]:
    """Reading every installed package's metadata is slow, so it is done again only after an install."""
    invalidate_caches()
    return sorted({each.module for each in entry_points(group=_GROUP)})


def _top_level(module: str) -> list[Path]:
    """Found without running any of it."""
    spec = find_spec(module.partition(".")[0])
    return (
        [Path(place) for place in spec.submodule_search_locations or [spec.origin or ""] if place]
        if spec
        else []
    )
