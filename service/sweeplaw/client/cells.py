"""Sending what a notebook's cells define. They have no file, so they travel pickled, as a plugin."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cloudpickle

from sweeplaw.client.code import own_components
from sweeplaw.core.errors import InvalidInput
from sweeplaw_trainers.contract.registry import Component, Trainer, registered
from sweeplaw_trainers.state.origins import is_library

_PLUGIN = b"""\
import pickle
from pathlib import Path

from sweeplaw_trainers.contract.registry import registered

for (kind, name), component in pickle.loads(Path(__file__).with_suffix(".pickle").read_bytes()).items():
    vars(registered())[kind][name] = component
"""


def from_cells(spec: Mapping[str, Any]) -> tuple[Mapping[str, Any], dict[str, Path | bytes]]:
    """The spec with a name in place of a function, and the files that it needs. None for other specs."""
    components: dict[tuple[str, str], Component] = {}
    if callable(function := spec.get("trainer")):
        name = getattr(function, "__name__", "trainer").strip("<>")
        spec, components["trainers", name] = {**spec, "trainer": name}, Trainer(function, 2)
    elif not hasattr(sys.modules["__main__"], "__file__"):
        for kind, name in own_components(spec):
            if (found := vars(registered())[kind].get(name)) and found.function.__module__ == "__main__":
                components[kind, name] = found
    if not components:
        return spec, {}
    try:
        pickled = cloudpickle.dumps(components)
    except Exception as error:
        raise InvalidInput("trainer", f"it uses something that cannot be sent to a worker: {error}") from None
    return spec, _imported_files() | {"notebook_cells.py": _PLUGIN, "notebook_cells.pickle": pickled}


def _imported_files() -> dict[str, Path | bytes]:
    """The user's own modules beside the notebook, which a pickle names and does not hold."""
    here, files = Path.cwd(), dict[str, Path | bytes]()
    for name, module in list(sys.modules.items()):
        path = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        if name != "__main__" and path.suffix == ".py" and path.is_relative_to(here) and not is_library(name):
            files[path.relative_to(here).as_posix()] = path
    return files
