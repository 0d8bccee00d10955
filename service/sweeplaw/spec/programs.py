"""The parts of a spec that say how a user's program is run, and what is kept of it."""

import re
import shlex
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sweeplaw.core import limits
from sweeplaw.spec.base import SpecPart
from sweeplaw.spec.parameters import listed
from sweeplaw.spec.scalars import ANY_CASE, Number, Text


def _as_one_line(command: object) -> object:
    return shlex.join(map(str, command)) if isinstance(command, list) else command


def _splittable(command: str) -> str:
    # A command that was copied from a terminal may go on after a backslash.
    command = re.sub(r"(?<=\s)\\\s", " ", _sendable(command)).strip()
    if not shlex.split(command):
        raise ValueError("it is empty")
    return command


def _split_arguments(arguments: object) -> object:
    if isinstance(arguments, list):
        return [str(word) if isinstance(word, int | float) else word for word in arguments]
    return shlex.split(arguments) if isinstance(arguments, str) else arguments


def _sendable(text: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError("it holds a character that no program can be given")
    return text


def _with_a_group(pattern: str) -> str:
    try:
        groups = re.compile(pattern).groups
    except (re.error, OverflowError) as error:
        raise ValueError(f"it is not a regular expression: {error}") from None
    if not groups:
        raise ValueError(r"put brackets around the number, as in 'val loss (\S+)'")
    return pattern


def _within_the_folder(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or not path.parts or text.startswith("~"):
        raise ValueError("it must lie within the program's folder; a program reads any other path as it is")
    return str(path)


def _normalize_code_path(text: str) -> str | None:
    """Return None for the root of the code."""
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or text.startswith("~"):
        raise ValueError(f"{text!r} must be a relative path within the code that is sent, without `..`")
    return str(path) if path.parts else None


def _as_a_variable(value: object) -> object:
    return (
        str(value).lower()
        if isinstance(value, bool)
        else str(value)
        if isinstance(value, int | float)
        else value
    )


Command = Annotated[
    str, Field(max_length=limits.COMMAND_CHARS), BeforeValidator(_as_one_line), AfterValidator(_splittable)
]
Arguments = Annotated[
    list[Annotated[str, Field(max_length=limits.COMMAND_CHARS), AfterValidator(_sendable)]],
    Field(max_length=100),
    BeforeValidator(_split_arguments),
]
Patterns = Annotated[dict[Text, Annotated[Text, AfterValidator(_with_a_group)]], Field(max_length=100)]
InputPaths = Annotated[
    list[Annotated[Text, AfterValidator(_within_the_folder)]], Field(max_length=100), BeforeValidator(listed)
]
CodePath = Annotated[Text, AfterValidator(_normalize_code_path)]
Variables = Annotated[
    dict[
        Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,199}$")],
        Annotated[
            str,
            Field(max_length=limits.COMMAND_CHARS),
            BeforeValidator(_as_a_variable),
            AfterValidator(_sendable),
        ],
    ],
    Field(max_length=200),
]


class Keep(SpecPart):
    runs: Annotated[int, Field(ge=0, le=limits.RUNS_PER_SWEEP, strict=True)] | None = None
    """How many runs keep their files, the best first. By default, all."""
    weights: Annotated[Literal["final", "best"], ANY_CASE] | None = None
    """Of a built-in or `@model` run."""
    gb: Annotated[Number, Field(gt=0, le=1e6)] | None = None
    """The limit for one run of a program, in GiB. Its newest checkpoint is kept even if that is larger."""

    @model_validator(mode="before")
    @classmethod
    def _from_one_value(cls, data: object) -> object:
        return (
            {"weights": data} if isinstance(data, str) else {"runs": data} if isinstance(data, int) else data
        )
