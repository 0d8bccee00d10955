"""One parameter's type, bounds and default, read from a function's signature."""

import inspect
import math
import operator
import sys
from contextlib import suppress
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PydanticUserError, create_model

from sweeplaw_trainers.contract.names import unknown_name
from sweeplaw_trainers.contract.registry import Component
from sweeplaw_trainers.contract.runs import Scalar


class ConfigError(ValueError):
    """A config that cannot be trained. The message names the mend."""

    def __init__(self, parameter: str, message: str) -> None:
        super().__init__(parameter, message)
        self.parameter = parameter
        self.message = message

    def __str__(self) -> str:
        return self.message


class ImpossiblePoint(ConfigError):
    """Values that are each valid but cannot go together, so that a grid leaves the point out."""


class Parameter(BaseModel):
    """The part of JSON Schema that describes a scalar."""

    model_config = ConfigDict(frozen=True)

    type: Literal["integer", "number", "boolean", "string", "any"]
    description: str = ""
    required: bool = False
    nullable: bool = False
    default: Scalar | None = None
    enum: list[Scalar] | None = None
    minimum: int | float | None = None
    maximum: int | float | None = None
    exclusive_minimum: int | float | None = None
    exclusive_maximum: int | float | None = None

    def coerce(self, name: str, value: object) -> Any:
        """The value in its canonical type."""
        coerced: Any
        if value is None and not self.nullable:
            raise ConfigError(name, f"{name} must have a value; it is empty")
        if self.type == "any" or value is None:
            coerced = value
        elif self.type in ("integer", "number"):
            coerced = self._number(name, value)
            self._check_bounds(name, coerced)
        elif isinstance(value, bool | str) and isinstance(value, bool) == (self.type == "boolean"):
            coerced = value
        else:
            raise _must_be(name, "true or false" if self.type == "boolean" else "text", value)
        if self.enum is not None and value is not None and coerced not in self.enum:
            raise ConfigError(name, unknown_name(name, coerced, map(str, self.enum)))
        return coerced

    def _number(self, name: str, value: object) -> int | float:
        if isinstance(value, str):
            with suppress(ValueError):
                value = float(value)
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise _must_be(name, "a number", value)
        try:
            finite = math.isfinite(value)
        except OverflowError:
            raise ConfigError(name, f"{name} is too large; use a smaller number") from None
        if not finite:
            raise _must_be(name, "a finite number", value)
        if self.type == "number":
            return float(value) + 0.0  # The sum turns -0.0 into 0.0, so that both name the same run.
        if value != int(value):
            raise _must_be(name, f"a whole number such as {round(value)}", value)
        return int(value)

    def _check_bounds(self, name: str, value: float) -> None:
        for bound, holds, words in (
            (self.minimum, operator.ge, "at least"),
            (self.maximum, operator.le, "at most"),
            (self.exclusive_minimum, operator.gt, "above"),
            (self.exclusive_maximum, operator.lt, "below"),
        ):
            if bound is not None and not holds(value, bound):
                raise _must_be(name, f"{words} {bound}", value)


def _must_be(name: str, wanted: str, value: object) -> ConfigError:
    return ConfigError(name, f"{name} must be {wanted}, not {value!r:.80}")


def declared_parameters(component: Component) -> dict[str, Parameter]:
    """The parameters that a function's annotations and defaults declare."""
    scope = vars(sys.modules.get(getattr(component.function, "__module__", ""), sys))
    declared = {name: _declared(each, scope) for name, each in component.parameters.items() if name != "seed"}
    # To built-in code, a parameter that is left out is the only way to say none.
    return {
        name: each.model_copy(
            update={"nullable": not component.is_built_in and _takes_none(component, name, each)}
        )
        for name, each in declared.items()
    }


def _takes_none(component: Component, name: str, declared: Parameter) -> bool:
    given = component.parameters[name]
    return declared.type == "any" or given.default is None or "None" in str(given.annotation)


def _declared(parameter: inspect.Parameter, scope: dict[str, Any]) -> Parameter:
    default = ... if parameter.default is parameter.empty else parameter.default
    if isinstance(default, list | tuple | dict):
        # Where a spec gives none, the function's own default holds.
        return Parameter(type="any")
    annotation = parameter.annotation
    if annotation is parameter.empty:
        annotation = Any if default in (..., None) else type(default)
    try:
        # Text, under `from __future__ import annotations`.
        field: Any = (eval(annotation, scope) if isinstance(annotation, str) else annotation, default)
        return parameters_of(create_model("Signature", value=field))["value"]
    except (NameError, PydanticUserError):
        return Parameter(type="any", required=default is ..., default=None if default is ... else default)


def parameters_of(fields: type[BaseModel]) -> dict[str, Parameter]:
    """A pydantic model's fields as parameters. An optional field is described by its other type."""
    whole = fields.model_json_schema()
    parameters = {}
    for name, described in whole["properties"].items():
        choices = [each for each in described.get("anyOf", [{}]) if each.get("type") != "null"]
        schema = described | (choices[0] if len(choices) == 1 else {})
        if schema.get("type") not in ("integer", "number", "boolean", "string"):
            schema["type"] = "any"
        parameters[name] = Parameter(
            **schema,
            required=name in whole.get("required", ()),
            exclusive_minimum=schema.get("exclusiveMinimum"),
            exclusive_maximum=schema.get("exclusiveMaximum"),
        )
    return parameters
