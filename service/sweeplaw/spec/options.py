"""The options of analyses and imports, which a query string, the CLI and a spec all give alike."""

import json
import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, FiniteFloat, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from sweeplaw.core.errors import InvalidInput
from sweeplaw.spec.base import SpecPart
from sweeplaw.spec.scalars import Text
from sweeplaw_trainers.contract.metrics import Goal

_BETWEEN_COMMAS = re.compile(r'(?:(?<![^:=,\s])"(?:[^"\\]|\\.)*+"?|[^,])++')


def _as_text(value: object) -> object:
    """A spec may write a list or a mapping where a query string has commas."""
    if isinstance(value, dict):
        value = [f"{name}:{number}" for name, number in value.items()]
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


def _blank_as_none(value: object) -> object:
    return None if value == "" else value


BLANK_AS_NONE = BeforeValidator(_blank_as_none)
Listed = Annotated[Annotated[str, Field(max_length=4_000)] | None, BeforeValidator(_as_text)]
Name = Annotated[Text | None, BLANK_AS_NONE]


@dataclass(frozen=True)
class Shown:
    """How the dashboard asks for an option. Without one it is a text box under its own name."""

    label: str
    picks: Literal["parameter", "parameters", "column", "metrics", "inputs"] | None = None
    """One or several of the sweep's, or a value for each of the fit's `inputs`."""
    follows: tuple[str, ...] = ()
    """The options whose change makes it meaningless."""

    @classmethod
    def of(cls, name: str, field: FieldInfo) -> Shown:
        own = (each for each in field.metadata if isinstance(each, cls))
        return next(own, cls(name.replace("_", " ").capitalize()))


def names(text: str | None) -> list[str]:
    """`lr, train_size`. A comma in double quotes is text."""
    return [name for part in _BETWEEN_COMMAS.findall(text or "") if (name := part.strip())]


def pairs(text: str | None) -> list[tuple[str, str]]:
    """`lr:0.1, layers:"64,64"`. The values keep their quotes."""
    split = (pair.partition(":" if ":" in pair.partition('"')[0] else "=") for pair in names(text))
    return [(name.strip(), value.strip()) for name, _, value in split]


def quoted(value: str) -> str:
    """As `pairs` needs it."""
    is_plain = "," not in value and '"' not in value
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def point(field: str, text: str | None) -> dict[str, float | str]:
    """`lr:0.4, optimizer:adam`"""
    values: dict[str, float | str] = {}
    for pair in names(text):
        name, _, word = (part.strip() for part in pair.replace("=", ":").rpartition(":"))
        if not (name and word):
            raise InvalidInput(field, f"{pair!r:.80} is not a name and a value; write it like lr:0.4")
        try:
            value: float | str = float(word) if math.isfinite(float(word)) else word
        except ValueError:
            value = word
        if values.setdefault(name, value) != value:
            raise InvalidInput(field, f"{name!r:.80} has two values; keep one")
    return values


Role = Literal["parameter", "objective", "metric", "seed", "step", "state", "ignored"]
Which = Literal["final", "best"]


class Judging(SpecPart):
    metric: Name = None
    """In place of the sweep's objective."""
    goal: Annotated[Goal | None, BLANK_AS_NONE, Shown("Goal", follows=("metric",))] = None
    point: Annotated[Which | None, BLANK_AS_NONE] = None
    """A run's final metrics, or those of its best validation point."""


class FitOptions(Judging):
    where: Listed = None
    """The runs to keep, as `optimizer:adam,width:64`."""


class SummaryOptions(FitOptions):
    x: Text
    group: Name = None


class MeanFieldOptions(SpecPart):
    activation: Literal["tanh", "relu", "erf"] = "tanh"
    bias_variance: Annotated[FiniteFloat, Field(ge=0, le=100)] = 0.0
    weight_variance: Annotated[FiniteFloat, Field(gt=0, le=100)] | Literal["critical"] = "critical"
    spread: Annotated[FiniteFloat, Field(ge=0, le=1)] = 1.0
    """A 3×3 kernel's variance profile, from one-hot at 0 to uniform at 1."""
    profile: Listed = None
    """In place of `spread`, a one-dimensional kernel's variances, as `0.1,0.8,0.1`."""
    size: Annotated[int, Field(ge=3, le=64)] = 7
    """The image's side, which sets the Fourier modes."""


class ImportOptions(SpecPart):
    name: Text = "import"
    objective: Name = None
    """The column of results. May be left out where one stands out."""
    goal: Annotated[Goal | None, BLANK_AS_NONE] = None
    """May be left out for a metric that the field knows."""
    parameters: Listed = None
    """Columns, as `batch_size:bs,lr,N`, where `name:column` renames. May be left out for usual names."""
    seed: Listed = None
    """Columns that count repeats."""
    step: Name = None
    """The column that counts along a run's rows, where each run has several."""
    ignore: Listed = None
    """Columns to leave out."""
    sheet: Name = None
    """Of a workbook that holds several tables, or a study of an Optuna database that holds several."""
    roles: Annotated[str, Field(max_length=60_000)] | None = None
    """A JSON object that gives columns their roles, as `{"rep": "seed"}`. The others' are found as usual."""

    @cached_property
    def given_roles(self) -> dict[str, Role]:
        try:
            return TypeAdapter(dict[str, Role]).validate_json(self.roles or "{}")
        except ValidationError as error:
            raise InvalidInput("roles", error.errors()[0]["msg"]) from None
