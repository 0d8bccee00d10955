"""A dataset as a file on its node, which all training processes there map and so share."""

import mmap
import pickle
import tempfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from sweeplaw_trainers.contract.data import RawData

FOLDER = "sweeplaw-data"
"""In Ray's folder for the session."""
_ALIGNMENT = 64


def share(path: Path, fetch: Callable[[], RawData]) -> None:
    if not path.exists():
        path.parent.mkdir(mode=0o700, exist_ok=True)
        arrays: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(fetch(), protocol=5, buffer_callback=arrays.append)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            pickle.dump((rest, [array.raw().nbytes for array in arrays]), file)
            for array in arrays:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                file.write(array.raw())
        Path(file.name).rename(path)
    # It is removed an hour after its last use.
    path.touch()


@lru_cache(maxsize=4)
def mapped(path: Path) -> RawData:
    """Its arrays are read-only."""
    with path.open("rb") as file:
        rest, sizes = pickle.load(file)
        end, content = file.tell(), memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    arrays = []
    for size in sizes:
        start = end + -end % _ALIGNMENT
        arrays.append(content[start : (end := start + size)])
    return pickle.loads(rest, buffers=arrays)
