"""From one parameter of a W&B sweep file to its form in a spec."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BaseModel

from sweeplaw.core.errors import InvalidInput
from sweeplaw.spec.parameters import listed
from sweeplaw.spec.scalars import ANY_CASE, Number, TypedNumber, tidy
from sweeplaw_trainers.contract.names import unknown_name

_SIGMAS = 5
"""Where a normal distribution is cut off."""
_QUANTISED = ("uniform", "log_uniform", "log_uniform_values", "normal", "log_normal", "beta")
_DISTRIBUTIONS = (
    *("constant", "categorical", "categorical_w_probabilities", "int_uniform"),
    *("inv_log_uniform", "inv_log_uniform_values"),
    *_QUANTISED,
    *(f"q_{each}" for each in _QUANTISED),
)


class WandbParameter(BaseModel, extra="allow"):
    distribution: Annotated[str, ANY_CASE] | None = None
    value: Any = None
    values: Any = None
    probabilities: Any = None
    min: TypedNumber | None = None
    max: TypedNumber | None = None
    q: TypedNumber = 1
    mu: Number = 0.0
    sigma: Number = 1.0
    a: Number = 1.0
    b: Number = 1.0
    parameters: dict[str, WandbParameter] | None = None


def translate_parameter(name: str, given: WandbParameter, *, is_grid: bool) -> dict[str, Any]:
    field = f"parameters.{name}"
    if given.distribution not in (None, *_DISTRIBUTIONS):
        raise InvalidInput(field, unknown_name("distribution", given.distribution, _DISTRIBUTIONS))
    if "value" in given.model_fields_set:
        return {"value": given.value}
    if "values" in given.model_fields_set:
        return {"values": listed(given.values)} | given.model_dump(
            include={"probabilities"}, exclude_none=True
        )
    kind = _infer_distribution(given)
    if kind.startswith(("constant", "categorical")):
        raise InvalidInput(field, f"`distribution: {kind}` needs `value` or `values`")
    try:
        form = _translate_range(field, kind.removeprefix("q_"), given)
    except OverflowError:
        raise InvalidInput(
            field, f"{kind} takes exponents; for the values themselves, use log_uniform_values"
        ) from None
    if is_grid and kind not in ("int_uniform", "q_uniform"):
        raise InvalidInput(field, "a grid needs `values`; list them, or choose `method: random`")
    if is_grid:
        step = given.q if kind == "q_uniform" else 1
        return form | {"step": step, "integer": type(step) is int and form["min"] % 1 == 0}
    if kind in ("q_normal", "q_log_normal") and given.q > 0:
        # The cut-off is not the user's range, so it must not exclude the nearest multiples of `q`.
        form["max"] += given.q
        form["min"] = max(form["min"] - given.q, -math.inf if kind == "q_normal" else form["min"] / 2)
    return form | ({"round_to": given.q} if kind.startswith("q_") else {})


def _translate_range(field: str, kind: str, given: WandbParameter) -> dict[str, Any]:
    if kind == "beta":
        return {"min": 0.0, "max": 1.0, "beta": [given.a, given.b]}
    if kind.endswith("normal"):
        low, high = given.mu - _SIGMAS * given.sigma, given.mu + _SIGMAS * given.sigma
        form: dict[str, Any] = {"normal": [given.mu, given.sigma]}
    elif given.min is None or given.max is None:
        raise InvalidInput(field, "it needs `value`, `values`, or `min` and `max`")
    else:
        low, high, form = float(given.min), float(given.max), {}
    if kind in ("log_uniform", "log_normal"):
        low, high = math.exp(low), math.exp(high)
    elif kind == "inv_log_uniform":
        low, high = math.exp(-high), math.exp(-low)
    form |= {"log": True} if "log" in kind else {"integer": True} if kind == "int_uniform" else {}
    return {"min": low, "max": high} | form


def list_parameter_notes(name: str, given: WandbParameter, form: Mapping[str, Any]) -> Iterator[str]:
    """Yield a warning for each way in which `form` may not be what the file's author expects."""
    kind = _infer_distribution(given)
    used_keys = {"distribution", *_list_used_keys(kind), *(given.model_extra or ())}
    if unused_keys := [
        key for key in WandbParameter.model_fields if key in given.model_fields_set - used_keys
    ]:
        keys = " and ".join(f"`{key}`" for key in unused_keys)
        yield f"parameters.{name}: as in W&B, the {kind} distribution leaves {keys} unused."
    if kind == "log_uniform" and 0 < (given.min or 0) < 1:
        span = f"{form['min']:.5g} to {form['max']:.5g}"
        yield f"log_uniform takes exponents, so {name} is {span}; log_uniform_values takes values."
    if kind == "q_uniform" and "step" in form and tidy((form["max"] - form["min"]) / (given.q or 1)) % 1 == 0:
        yield f"The grid of {name} includes its `max`, {form['max']:g}, which W&B's leaves out."


def _infer_distribution(given: WandbParameter) -> str:
    if "value" in given.model_fields_set:
        return "constant"
    if "values" in given.model_fields_set:
        return "categorical"
    return given.distribution or ("int_uniform" if type(given.min) is type(given.max) is int else "uniform")


def _list_used_keys(kind: str) -> list[str]:
    if kind.startswith("q_"):
        return ["q", *_list_used_keys(kind.removeprefix("q_"))]
    if kind.endswith("normal"):
        return ["mu", "sigma"]
    keys = {"constant": ["value"], "categorical": ["values", "probabilities"], "beta": ["a", "b"]}
    return keys.get(kind, ["min", "max"])
