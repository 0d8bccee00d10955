"""Packing the code that a spec needs, for `POST /code`."""

import ast
import io
import json
import re
import tarfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import sweeplaw_trainers.catalog  # noqa: F401  It registers the built-in names.
from sweeplaw.catalog.identity import SPEC_PATTERN, SPEC_SUFFIXES
from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from sweeplaw.spec.parameters import listed
from sweeplaw.spec.secrets import secrets_among
from sweeplaw.system.folders import code_files, git_state
from sweeplaw_trainers.contract.files import ORIGIN
from sweeplaw_trainers.contract.redaction import Redactor
from sweeplaw_trainers.contract.registry import registered

_KINDS = ("trainer", "model", "dataset", "optimizer")
_SMALL_INPUTS_BYTES, _SMALL_INPUTS_FILES = 32 * 2**20, 2_000


def runs_a_program(spec: Mapping[str, Any]) -> bool:
    return bool(spec.get("command") or spec.get("program")) and not spec.get("trainer")


def own_components(spec: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Those that it names and that are not built in, each after its table's name."""
    parameters = spec.get("parameters")
    forms = (
        {"trainer": spec["trainer"]}
        if spec.get("trainer")
        else parameters
        if isinstance(parameters, Mapping)
        else {}
    )
    named = []
    for kind in _KINDS:
        form = forms.get(kind)
        values = form.get("values", form.get("value")) if isinstance(form, Mapping) else form
        named += [(f"{kind}s", name) for name in listed(values) if isinstance(name, str)]
    return [
        (kind, name)
        for kind, name in named
        if not ((found := vars(registered())[kind].get(name)) and found.is_built_in)
    ]


def folder_to_send(spec: Mapping[str, Any], folder: Path, skipped: Collection[Path]) -> Path | None:
    """`folder` for a program, and for plugins the part of it that holds them, if any does."""
    if runs_a_program(spec):
        return folder
    if not (names := {name for _, name in own_components(spec)}):
        return None
    holders = set()
    for path in islice(code_files(folder, skipped), limits.CODE_FILES):
        if path.suffix == ".py" and names.intersection(_registered_in(path.read_bytes())):
            holders.add(
                next(each for each in path.parents if each == folder or not (each / "__init__.py").exists())
            )
    return folder if folder in holders else holders.pop() if len(holders) == 1 else None


def _registered_in(source: bytes) -> Iterator[str]:
    """The names that a file gives to sweeplaw's decorators, read without running it."""
    if b"sweeplaw_trainers" not in source:
        return
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:
        # By any word in it, so that the server gets to show the mistake.
        yield from re.findall(r"[\w-]+", source.decode(errors="replace"))
        return
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and any(map(_registers, node.decorator_list)):
            yield node.name
        elif isinstance(node, ast.Call) and _registers(node):
            given = [*node.args[:1], *(each.value for each in node.keywords if each.arg == "name")]
            yield from (str(each.value) for each in given if isinstance(each, ast.Constant))


def _registers(node: ast.expr) -> bool:
    function = node.func if isinstance(node, ast.Call) else node
    return ast.unparse(function).rpartition(".")[2] in _KINDS


def folder_files(folder: Path, spec: Mapping[str, Any], skipped: Collection[Path]) -> dict[str, Path | bytes]:
    """By their names in the archive. Inputs come along while they are small."""
    if not folder.is_dir():
        raise InvalidInput("code", f"there is no folder {folder}")
    inputs = _resolve_paths(folder, spec.get("inputs"))
    # `base_config` is sent even if git ignores it. Sent alone, it would hide the rest of an input.
    base_configs = [
        path
        for path in _resolve_paths(folder, spec.get("base_config"))
        if path.is_file() and not any(map(path.is_relative_to, inputs))
    ]
    code = chain(base_configs, code_files(folder, [*skipped, *inputs]))
    paths = _within(code, limits.CODE_BYTES, limits.CODE_FILES)
    if not _fits(paths, limits.CODE_BYTES, limits.CODE_FILES):
        largest = max(paths, key=_size) if len(paths) <= limits.CODE_FILES else paths[-1].parent
        places = "under `inputs`, or in .gitignore"
        most = f"{limits.CODE_FILES:,} files or {limits.CODE_BYTES // 2**20} MiB"
        raise InvalidInput(
            "code",
            f"{folder} has over {most}; put {largest.relative_to(folder)} and its like {places}",
        )
    small: list[Path] = []
    for each in inputs:
        more = _within(
            [*small, *islice(_all_files(each), _SMALL_INPUTS_FILES + 1)],
            _SMALL_INPUTS_BYTES,
            _SMALL_INPUTS_FILES,
        )
        if _fits(more, _SMALL_INPUTS_BYTES, _SMALL_INPUTS_FILES) and _fits(
            paths + more, limits.CODE_BYTES - 4096, limits.CODE_FILES - 1
        ):
            small = more
    files: dict[str, Path | bytes] = {path.relative_to(folder).as_posix(): path for path in paths + small}
    return (
        files
        | _redact_spec_files(files, spec)
        | {ORIGIN: json.dumps({"folder": str(folder), **git_state(folder)}).encode()}
    )


def _resolve_paths(directory: Path, names: object) -> list[Path]:
    """Return those of `names` that lie within `directory`. The server refuses any other, and says why."""
    paths = (Path(name) for name in listed(names) if isinstance(name, str))
    return [
        directory / path for path in paths if path.parts and not (path.is_absolute() or ".." in path.parts)
    ]


def _redact_spec_files(files: Mapping[str, Path | bytes], spec: Mapping[str, Any]) -> dict[str, bytes]:
    """The spec usually lies in the directory that is sent, and the server stores that unencrypted."""
    variables = spec.get("env")
    if not isinstance(variables, Mapping):
        return {}
    secrets = secrets_among({str(name): str(value) for name, value in variables.items()})
    redactor = Redactor(secrets.values())
    redacted = {}
    for name, path in files.items():
        if secrets and isinstance(path, Path) and path.suffix in SPEC_SUFFIXES:
            content = path.read_bytes()
            if SPEC_PATTERN.search(content) and any(variable.encode() in content for variable in secrets):
                text = redactor.redact_text(content.decode(errors="surrogateescape"))
                redacted[name] = text.encode(errors="surrogateescape")
    return redacted


def packed(files: Mapping[str, Path | bytes]) -> bytes:
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz", compresslevel=1) as written:
        for name, source in files.items():
            content = source if isinstance(source, bytes) else source.read_bytes()
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = (
                len(content),
                0o600 if isinstance(source, bytes) else source.stat().st_mode & 0o700,
            )
            written.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


def _all_files(place: Path) -> Iterator[Path]:
    if place.is_file():
        yield place
    for folder, _, names in place.walk(follow_symlinks=True):
        yield from filter(Path.is_file, (folder / name for name in names))


def _within(paths: Iterable[Path], most_bytes: int, most_files: int) -> list[Path]:
    """Up to the first that is beyond a limit."""
    found, size = [], 0
    for path in paths:
        found.append(path)
        if (size := size + _size(path)) > most_bytes or len(found) > most_files:
            break
    return found


def _fits(paths: Collection[Path], most_bytes: int, most_files: int) -> bool:
    return len(paths) <= most_files and sum(map(_size, paths)) <= most_bytes


def _size(path: Path) -> int:
    return path.stat().st_size
