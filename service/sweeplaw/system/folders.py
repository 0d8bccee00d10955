"""Which of a folder's files are a user's code, and which commit they are from."""

import subprocess
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

_IN_THE_HOME = (
    "sweeplaw.db*",
    "sweeplaw-token",
    "sweeplaw-scheduler.log*",
    "cluster-token",
    "checkpoints/sweeplaw-*",
    "files/sweeplaw-*",
    f"datasets/{'[0-9a-f]' * 32}.npz",
    f"reports/{'[0-9a-f]' * 12}.html",
)
_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")

type Rules = list[tuple[Path, GitIgnoreSpec]]
"""Each with the folder that it is for, the innermost first."""


def code_files(folder: Path, skipped: Collection[Path] = ()) -> Iterator[Path]:
    """All but what git would ignore, environments and sweeplaw's own state.

    A hidden file may hold a secret, so it counts only if git tracks it.
    """
    listed = (_git(folder, "ls-files", "-z", "--recurse-submodules") or "").split("\0")
    tracked = {folder / path for name in filter(None, listed) for path in (Path(name), *Path(name).parents)}
    left_out = {path.resolve() for path in skipped}

    def walk(place: Path, rules: Rules, above: tuple[Path, ...], is_in_ignored: bool) -> Iterator[Path]:
        rules = _rules(place, place / ".gitignore") + rules
        is_a_home = any(
            (place / name).exists() for name in ("sweeplaw.db", "sweeplaw-token", "sweeplaw-scheduler.log")
        )
        stored = {path for pattern in _IN_THE_HOME for path in place.glob(pattern)} if is_a_home else set()
        left_out.update(path.resolve() for path in stored)
        for path in sorted(place.iterdir()):
            is_ignored = is_in_ignored or _is_ignored(path, rules)
            if (
                path not in tracked and (is_ignored or path.name.startswith("."))
            ) or path.name == "__pycache__":
                continue
            if (real := path.resolve()) in left_out or real in above:
                continue
            if path.is_file():
                yield path
            elif path.is_dir() and not any((path / name).exists() for name in _OF_AN_ENVIRONMENT):
                yield from walk(path, rules, (*above, real), is_ignored)

    return walk(folder, _rules_above(folder), (folder.resolve(),), False)


def _rules(folder: Path, file: Path) -> Rules:
    if not file.is_file():
        return []
    return [(folder, GitIgnoreSpec.from_lines(file.read_text("utf-8-sig", "replace").splitlines()))]


def _rules_above(folder: Path) -> Rules:
    rules: Rules = []
    for place in (folder, *folder.parents):
        rules += _rules(place, place / ".gitignore") if place != folder else []
        if (place / ".git").exists():
            rules += _rules(place, place / ".git/info/exclude")
            # A folder that its repository ignores as a whole is not meant to be empty.
            return [] if place != folder and _is_ignored(folder, rules) else rules
    return []


def _is_ignored(path: Path, rules: Rules) -> bool:
    ending = "/" if rules and path.is_dir() else ""
    for folder, patterns in rules:
        if (verdict := patterns.check_file(f"{path.relative_to(folder)}{ending}").include) is not None:
            return verdict
    return False


def git_state(folder: Path) -> dict[str, str | bool]:
    """Its `commit`, and whether it is `dirty`. Empty outside a repository."""
    if not (commit := _git(folder, "rev-parse", "HEAD")):
        return {}
    return {"commit": commit.strip(), "dirty": bool(_git(folder, "status", "--porcelain", "."))}


def _git(folder: Path, *arguments: str) -> str | None:
    # Without the option, `status` writes to the repository.
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", str(folder), *arguments]
    with suppress(OSError, subprocess.CalledProcessError):
        return subprocess.run(command, capture_output=True, check=True, errors="surrogateescape").stdout
    return None
