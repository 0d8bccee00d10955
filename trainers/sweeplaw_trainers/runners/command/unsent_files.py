"""Explaining a failure that a file caused by not being sent with the code."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sweeplaw_trainers.contract.runs import Ended
from sweeplaw_trainers.runners.command.run_directory import RunDirectory
from sweeplaw_trainers.runners.opaque import OUTPUT_FOLLOWS

_MISSING_FILE = re.compile(
    r"(?i)no such|not ?found|n[o']t exist|missing|(n[o']t|unable to|failed to) (open|find|load|read|access)"
)
_MISSING_MODULE = re.compile(r"No module named '([\w.]+)'")
_QUOTED = re.compile(r"""(?<!\w)(['"`‘])(.+?)['"`’]""")
_WORD = re.compile(r"[\w./@+~-]+")


def explain_unsent_file(ending: Ended, directory: RunDirectory) -> Ended:
    """Return `ending` with advice, if its output reports a missing file that was not sent."""
    summary, separator, output = (ending.error or "").partition(OUTPUT_FOLLOWS)
    if ending.state != "failed" or directory.origin is None:
        return ending
    for name in _list_candidates(output):
        if advice := _create_advice(name, directory, directory.origin, output):
            return replace(ending, error=f"{summary}{advice} {separator}{output}")
    return ending


def _list_candidates(output: str) -> Iterator[str]:
    """Yield the words that may be paths, in the last line and in lines that report something missing."""
    for index, line in enumerate(reversed(output.splitlines())):
        if module := _MISSING_MODULE.search(line):
            path = module[1].replace(".", "/")
            yield from (f"{path}.py", path)
        elif _MISSING_FILE.search(line):
            yield from (match[2] for match in _QUOTED.finditer(line))
            yield from _list_path_words(line)
            yield from (field.strip() for field in line.split(": "))
        elif index == 0:
            yield from _list_path_words(line)


def _list_path_words(line: str) -> list[str]:
    words = (word.rstrip(".") for word in _WORD.findall(line))
    return [word for word in words if "/" in word or "." in word]


def _create_advice(name: str, directory: RunDirectory, origin: Path, output: str) -> str | None:
    path = Path(os.path.normpath(directory.working_path / name))
    is_inside = path.is_relative_to(directory.path)
    if not (is_inside or name.startswith("..") or path.is_relative_to(directory.path.parent)):
        return None
    relative = os.path.relpath(path, directory.path)
    if _path_exists(path) or (is_inside and _path_exists(directory.code_directory / relative)):
        return None
    if not _path_exists(origin):
        # This node cannot see the user's directory, so only an explicit error counts.
        if is_inside and f"No such file or directory: '{name}'" in output:
            return f"{relative!r} was not sent with the code. If it exists in {origin}, add it to `inputs`."
        return None
    if not _path_exists(origin / relative):
        return None
    if is_inside:
        return f"{relative!r} exists in {origin} but was not sent with the code: add it to `inputs`."
    return (
        f"{relative!r} lies outside {origin}, so it was not sent: send a directory that contains both "
        "with `--code`, set `working_directory`, and add it to `inputs`."
    )


def _path_exists(path: Path) -> bool:
    """Unlike Path.exists in Python 3.12, it does not raise for a name that is too long."""
    return os.path.exists(path)  # noqa: PTH110
