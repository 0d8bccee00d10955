"""Importing a snapshot of users' code, and knowing whether it is still as it was imported."""

import contextlib
import importlib
import io
import stat
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from sweeplaw_trainers.contract.registry import registered
from sweeplaw_trainers.state import State
from sweeplaw_trainers.state.origins import is_library
from sweeplaw_trainers.state.seeding import seed_everything


def unpack(archive: bytes, folder: Path) -> None:
    if not folder.exists():
        unfinished = folder.with_suffix(".partial")
        with zipfile.ZipFile(io.BytesIO(archive)) as files:
            files.extractall(unfinished)
            for entry in files.infolist():
                if entry.external_attr >> 16 & stat.S_IXUSR:
                    (unfinished / entry.filename).chmod(0o700)
        unfinished.mkdir(parents=True, exist_ok=True)
        unfinished.rename(folder)


def file_stamps(files: Iterable[str]) -> dict[str, int]:
    """When each of the files that exist last changed."""
    stamps = {}
    for file in files:
        with contextlib.suppress(OSError):
            stamps[file] = Path(file).stat().st_ctime_ns
    return stamps


class Plugins:
    """The users' code in this process, which imports one snapshot in its life. Without a folder, none."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self._earlier = set(sys.modules)
        self._modules: dict[str, ModuleType] = {}
        self._module_count = 0
        self.state = State([])
        """Of the user's modules, just after the import."""
        self.stamps: dict[str, int] = {}
        """Of their files that lie outside the snapshot, and so can be edited."""
        if folder:
            sys.path.insert(0, str(folder))
            importlib.invalidate_caches()

    def load(self, names: Iterable[str]) -> None:
        # What a module draws as it is imported is then the same in every process.
        seed_everything(0, with_torch="torch" in sys.modules)
        for name in names:
            top = name.partition(".")[0]
            if top in sys.modules and not self._is_in_folder(sys.modules[top]):
                raise ImportError(f"a library is called {top} too; rename the file or folder")
            importlib.import_module(name)

    def note_state(self) -> None:
        """Call this once all are loaded."""
        self._modules, self._module_count = self._users_modules(), len(sys.modules)
        users = [each for _, _, each in registered().entries() if not each.is_built_in]
        functions = [part.function for each in users for part in (each, *each.helpers)]
        self.state = State([*self._modules.values(), *functions])
        self.stamps = self.stamp_outside_files()

    def stamp_outside_files(self) -> dict[str, int]:
        outside = [module for module in self._users_modules().values() if not self._is_in_folder(module)]
        return file_stamps(str(module.__file__) for module in outside)

    def imported_since(self) -> list[ModuleType]:
        """The user's modules that a function of theirs has imported."""
        if self.folder is None or len(sys.modules) == self._module_count:
            return []
        found = [module for name, module in self._users_modules().items() if name not in self._modules]
        if not found:
            self._module_count = len(sys.modules)
        return found

    def why_not_fresh(self) -> str | None:
        """Why a run that began now might differ from one in a new process."""
        if self.state.unreadable:
            return f"a variable of its module is a {self.state.unreadable}, which does not show what it holds"
        if modules := self.imported_since():
            return f"it imports {modules[0].__name__} inside a function"
        return "it changes a variable of its module" if self.state.has_changed() else None

    def _users_modules(self) -> dict[str, ModuleType]:
        return {
            name: module
            for name, module in sorted(sys.modules.items())
            if name not in self._earlier and (self._is_in_folder(module) or not is_library(name))
        }

    def _is_in_folder(self, module: object) -> bool:
        # Some modules compute their attributes, and answer to any name.
        spec = getattr(module, "__dict__", {}).get("__spec__")
        places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
        return any(str(place).startswith(str(self.folder)) for place in places)
