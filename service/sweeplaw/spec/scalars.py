"""Single values as a spec holds them."""

import math
import re
from collections.abc import Hashable
from typing import Annotated, Any, TypeGuard

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from sweeplaw.core import limits
from sweeplaw_trainers.contract.runs import Config, as_text

_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?")
_WITH_EXPONENT = re.compile(r"[-+]?[1-9](\.\d*)?[eE][-+]?\d{1,2}")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""Line breaks, terminal codes, changes of direction and halves of characters."""
_LARGEST_INTEGER = 2**63 - 1


def tidy(number: float) -> int | float:
    """Drop float noise, so that a computed 0.30000000000000004 and a typed 0.3 are the same run."""
    if number.is_integer() and abs(number) < 2**53:
        return int(number)
    rounded = float(f"{number:.12g}")
    return int(rounded) if rounded.is_integer() and abs(rounded) < 2**53 else rounded


def _printable(text: str) -> str:
    if _CONTROLS.search(text):
        raise ValueError("must be one line of printable text")
    if len(text) > limits.TEXT_CHARS:
        raise ValueError(f"must be at most {limits.TEXT_CHARS} characters long")
    return text


def _lines(text: str) -> str:
    text = text.replace("\r\n", "\n")
    if _CONTROLS.search(re.sub(r"[\n\t]", "", text)):
        raise ValueError("must be printable text")
    return text


def _value(value: object) -> Any:
    """As it was typed."""
    if isinstance(value, str):
        # YAML 1.1 readers such as PyYAML hand 1e-3 on as text.
        return float(value) if _WITH_EXPONENT.fullmatch(_printable(value)) else value
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("must be a finite number")
    if isinstance(value, int) and abs(value) > _LARGEST_INTEGER:
        raise ValueError("is too large a number")
    if isinstance(value, list):
        return [_value(each) for each in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {_printable(key): _value(each) for key, each in value.items()}
    if isinstance(value, int | float | None):
        return value
    raise ValueError("must be a number, text, true, false, null, a list or a mapping with text as its keys")


def _number(value: object) -> int | float:
    number = _value(float(value) if isinstance(value, str) and _NUMBER.fullmatch(value) else value)
    if not is_number(number):
        raise ValueError("must be a number" + ("; it is empty" if value is None else f", not {value!r:.80}"))
    return number


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def comparable(value: object) -> Hashable:
    """64 and 64.0 are one value. 1 and true are two, though Python calls them equal."""
    return ("JSON", as_text(value)) if isinstance(value, bool | list | dict) else value


def key_of(config: Config) -> frozenset[Hashable]:
    return frozenset((name, comparable(value)) for name, value in config.items())


def _lower_case(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


ANY_CASE = BeforeValidator(_lower_case)
"""For a keyword."""
Text = Annotated[str, Field(min_length=1), AfterValidator(_printable)]
Lines = Annotated[str, AfterValidator(_lines)]
Value = Annotated[Any, AfterValidator(_value)]
TypedNumber = Annotated[int | float, PlainValidator(_number, json_schema_input_type=float)]
Number = Annotated[float, BeforeValidator(_number)]
Count = Annotated[int, Field(ge=1, le=limits.RUNS_PER_SWEEP), BeforeValidator(_number)]
Seed = Annotated[int, Field(ge=0, lt=2**31), BeforeValidator(_number)]
