"""Telling a user's own code from the libraries that it imports."""

import sys
import sysconfig
from functools import cache
from pathlib import Path

# These may be installed from a checkout, where nothing else marks them as libraries.
_ALWAYS_LIBRARIES = {"numpy", "scipy", "torch", "sweeplaw", "sweeplaw_trainers", "sweeplaw_workers"}


def is_library(module_name: str) -> bool:
    """Whether an imported module is Python's own, or was installed by a package manager."""
    top = module_name.partition(".")[0]
    # Some modules compute their attributes, and answer to any name.
    file = getattr(sys.modules.get(module_name), "__dict__", {}).get("__file__")
    if top in _ALWAYS_LIBRARIES or not isinstance(file, str):
        return True
    return _is_installed(file)


@cache
def _is_installed(file: str) -> bool:
    """The nearest folder on the path decides, since a virtual environment may lie in a user's project."""
    if not Path(file).is_absolute():
        return True
    homes = [Path(entry).absolute() for entry in sys.path if file.startswith(str(Path(entry).absolute()))]
    return bool(homes) and _holds_libraries(max(homes, key=lambda home: len(home.parts)))


@cache
def _holds_libraries(folder: Path) -> bool:
    is_pythons = folder.is_relative_to(sysconfig.get_path("stdlib"))
    return is_pythons or folder.name in ("site-packages", "dist-packages") or any(folder.glob("*.dist-info"))


def is_a_librarys_global(value: object) -> bool:
    """Whether a class or a function can be imported by its name from a library."""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if not (isinstance(module, str) and isinstance(name, str) and module in sys.modules):
        return False
    found: object = sys.modules[module]
    for part in name.split("."):
        found = getattr(found, part, None)
    return found is value and is_library(module)
