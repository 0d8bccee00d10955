"""Which of a snapshot's files can change a result."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import PurePosixPath

_ABOUT_THE_PROJECT = re.compile(
    r"(?i)(readme|licen[cs]e|copying|changelog|changes|contributing|notice|todo)(\.\w+)?"
)
_PROSE = (".md", ".rst")
SPEC_SUFFIXES = (".yaml", ".yml", ".json")
SPEC_PATTERN = re.compile(rb'(?m)^(parameters|\s*\{?\s*"parameters")\s*:')


def code_identity(files: Mapping[str, bytes]) -> str:
    """A hash of all but documentation and sweeps' specs. Those count too where the code names them."""
    code = b"".join(content for name, content in files.items() if name.endswith(".py") and name != "setup.py")
    digest = hashlib.sha256()
    for name, content in sorted(files.items()):
        if _may_be_read(PurePosixPath(name), content, code):
            digest.update(f"{name}\0{len(content)}\0".encode(errors="replace") + content)
    return digest.hexdigest()[:24]


def _may_be_read(path: PurePosixPath, content: bytes, code: bytes) -> bool:
    if path.suffix in ("", ".txt", *_PROSE) and _ABOUT_THE_PROJECT.fullmatch(path.name):
        ending = path.name
    elif path.suffix in _PROSE or (path.suffix in SPEC_SUFFIXES and SPEC_PATTERN.search(content)):
        # The code may make the name up, or list such files.
        ending = path.suffix
    else:
        return True
    return any(f"{ending}{quote}".encode() in code for quote in "'\"")
