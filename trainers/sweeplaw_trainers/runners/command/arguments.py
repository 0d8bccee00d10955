"""From a command and a run's values to a program's arguments. No shell is involved.

A value is written as Python writes it, which is what `ast.literal_eval`, Fire and YAML 1.2 read.
"""

import ast
import json
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sweeplaw_trainers.contract.runs import Config

PLACEHOLDER = re.compile(r"\{\{([^{}]*)\}\}|(?<!\$)\{([A-Za-z_+~][\w./@+-]*|(?:args|env):[\w+-]+)\}")
"""`{name}`, or `{{text}}` for `{text}` itself. Other braces, as those of JSON, stay as they are."""
_PLAIN_FOR_HYDRA = re.compile(r"[A-Za-z_/][\w./-]*", re.ASCII)
_KEYWORDS_OF_HYDRA = ("true", "false", "null", "nan", "inf")


class Option(NamedTuple):
    """As a call of argparse's `add_argument` declares it."""

    flag: str
    kind: str


def _for_hydra(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_for_hydra, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_for_hydra(each)}" for key, each in value.items()) + "}"
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN_FOR_HYDRA.fullmatch(value) and value.lower() not in _KEYWORDS_OF_HYDRA:
        return value
    # Within quotes, Hydra halves only those backslashes that come before a quote.
    return "'" + re.sub(r"(\\*)('|$)", lambda found: 2 * found[1] + (found[2] and "\\'"), value) + "'"


def _for_argparse(name: str, value: object, option: Option | None) -> list[str]:
    flag, kind = option or (f"--{name}", "")
    if value is None and option:
        return []  # argparse has no way to write None, which is an option's usual default.
    if isinstance(value, list) and kind == "several":
        return [flag, *map(str, value)]
    if isinstance(value, list) and kind == "append":
        return [f"{flag}={each!s}" for each in value]
    if isinstance(value, bool) and kind in ("flag", "opposite flag"):
        return [flag] if value == (kind == "flag") else []
    if value is False and kind in ("bool", "BooleanOptionalAction"):
        # `type=bool` takes any text but the empty one for true.
        return [f"{flag}=" if kind == "bool" else f"--no-{flag[2:]}"]
    return [flag if value is True and kind == "BooleanOptionalAction" else f"{flag}={value!s}"]


def _as_a_flag(name: str, value: object, _: Option | None) -> list[str]:
    return _for_argparse(name, value, Option(f"--{name}", "flag") if isinstance(value, bool) else None)


def _overriding(prefix: str) -> Callable[[str, object, Option | None], list[str]]:
    return lambda name, value, _: [f"{prefix}{name}={_for_hydra(value)}"]


def _create_plain_form(prefix: str) -> Callable[[str, object, Option | None], list[str]]:
    return lambda name, value, _: [f"{prefix}{name}={value!s}"]


EACH_VALUE = {
    "args": _for_argparse,
    "args:flags": _as_a_flag,
    "args:spaced": lambda name, value, _: [
        f"--{name}",
        *map(str, value if isinstance(value, list) else [value]),
    ],
    "args:pairs": lambda name, value, _: [f"--{name}", str(value)],
    "args:plain": _create_plain_form(""),
    "args:+plain": _create_plain_form("+"),
    "args:++plain": _create_plain_form("++"),
    "args:hydra": _overriding(""),
    "args:+hydra": _overriding("+"),
    "args:++hydra": _overriding("++"),
}
FORMS = (*EACH_VALUE, "args:json", "args:json-text")


def placeholders(words: Sequence[str]) -> list[str]:
    return [found[2] for word in words for found in PLACEHOLDER.finditer(word) if found[2]]


def nested(values: Config, roots: Collection[str] | None = None) -> dict[str, Any]:
    """`optimizer.lr` as `lr` within `optimizer`. With `roots`, only under those."""
    tree: dict[str, Any] = {}
    for name, value in values.items():
        *path, leaf = name.split(".")
        is_taken = any(".".join(path[: end + 1]) in values for end in range(len(path)))
        if is_taken or (path and roots is not None and path[0] not in roots):
            path, leaf = [], name
        branch = tree
        for part in path:
            branch = branch.setdefault(part, {})
        branch[leaf] = value
    return tree


def filled(text: str, values: Config) -> str | None:
    """None where it names a parameter that does not apply to the run."""
    if not set(placeholders([text])) <= values.keys():
        return None
    return PLACEHOLDER.sub(lambda found: str(values[found[2]]) if found[2] else f"{{{found[1]}}}", text)


def arguments(command: str, passed: Config, named: Config, options: Mapping[str, Option]) -> Iterator[str]:
    """`passed` are the values behind `{args}`, and `named` those behind any other placeholder."""
    for word in shlex.split(command):
        if (form := EACH_VALUE.get(word[1:-1])) and word == f"{{{word[1:-1]}}}":
            for name, value in passed.items():
                yield from form(name, value, options.get(name.replace("-", "_")))
        elif (text := filled(word, named)) is not None:
            yield text


@cache
def declared_options(folder: Path, command: str) -> dict[str, Option]:
    """By name, those that the scripts of a command declare, or else any other file. None of them is run."""
    words = {word.removeprefix("./") for word in shlex.split(command)}
    words |= {word.replace(".", "/") + ending for word in words for ending in (".py", "/__main__.py")}
    scripts = [folder / word for word in words if word.endswith(".py") and (folder / word).is_file()]
    options = _declared_in(scripts)
    if options or not scripts:
        return options
    # A script with no parser of its own may import one. What other scripts declare must not count.
    source = b"".join(script.read_bytes() for script in scripts)
    imported = set(re.findall(rb"\w+", b" ".join(re.findall(rb"(?m)^\s*(?:from|import) .*", source))))
    return _declared_in([path for path in sorted(folder.rglob("*.py")) if path.stem.encode() in imported])


def _declared_in(files: Sequence[Path]) -> dict[str, Option]:
    options: dict[str, Option] = {}
    for file in files:
        with suppress(SyntaxError, ValueError):
            for call in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(call, ast.Call) and getattr(call.func, "attr", None) == "add_argument":
                    for name, option in _declared_by(call):
                        options.setdefault(name.replace("-", "_"), option)
    return options


def _declared_by(call: ast.Call) -> Iterator[tuple[str, Option]]:
    given = {each.arg: ast.unparse(each.value).strip("'").rpartition(".")[2] for each in call.keywords}
    texts = [
        each.value for each in call.args if isinstance(each, ast.Constant) and isinstance(each.value, str)
    ]
    action = kind = given.get("action", "")
    if action in ("store_true", "store_false"):
        kind = "flag"
    elif given.get("nargs", "?") != "?":
        kind = "several"
    elif given.get("type") == "bool":
        kind = "bool"
    for flag in (text for text in texts if text.startswith("--")):
        if "dest" in given:
            yield given["dest"], Option(flag, "opposite flag" if action == "store_false" else kind)
        yield flag[2:], Option(flag, kind)
