"""Telling whether a worker has the server's code."""

import hashlib
from functools import cache
from pathlib import Path

import sweeplaw_trainers


@cache
def source_fingerprint(root: Path = Path(sweeplaw_trainers.__file__).parent) -> str:
    """A hash of the trainers' source, wherever it is installed."""
    digest = hashlib.sha256()
    for path in sorted(root.rglob("*.py")):
        # Reading as text makes the line endings of a checkout irrelevant.
        digest.update(f"{path.relative_to(root).as_posix()}\0{path.read_text('utf-8')}\0".encode())
    return digest.hexdigest()
