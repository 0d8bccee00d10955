"""From a sweep file of Weights & Biases to a spec. docs/programs.md lists what becomes of each key."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StrictInt, ValidationError

from sweeplaw.core.errors import InvalidInput, invalid_input
from sweeplaw.spec.parameters import listed
from sweeplaw.spec.scalars import ANY_CASE, Count, Number, is_number
from sweeplaw.spec.wandb_parameters import WandbParameter, list_parameter_notes, translate_parameter
from sweeplaw_trainers.contract.budgets import budget_of
from sweeplaw_trainers.contract.metrics import usual_goal
from sweeplaw_trainers.contract.names import unknown_name

_SEARCHES = {"grid": "grid", "random": "random", "bayes": "gp"}
_USUAL_RUN_CAP = 100
_MACROS = {
    "env": "env",
    "interpreter": "python",
    "args": "{args}",
    "args_no_boolean_flags": "{args:flags}",
    "args_no_hyphens": "{args:plain}",
    "args_no_equals": "{args:pairs}",
    "args_append_hydra": "{args:+plain}",
    "args_override_hydra": "{args:++plain}",
    "args_json": "{args:json-text}",
    "args_json_file": "{args:json}",
}
_MACRO_OR_BRACES = re.compile(r"\$\{([^{}]*)\}|\{[^{}]*\}")


class _Metric(BaseModel, extra="allow"):
    name: str
    goal: (
        Annotated[Literal["minimize", "maximize", "minimise", "maximise", "min", "max"], ANY_CASE] | None
    ) = None


class _Hyperband(BaseModel, extra="allow"):
    type: Annotated[Literal["hyperband"], ANY_CASE] = "hyperband"
    min_iter: Count | None = None
    max_iter: Count | None = None
    s: Annotated[StrictInt, Field(ge=1, le=100)] | None = None
    eta: Annotated[Number, Field(ge=1.5, le=100)] = 3


class _File(BaseModel, extra="allow"):
    method: Annotated[Literal["grid", "random", "bayes"], ANY_CASE]
    parameters: dict[str, WandbParameter]
    program: str | None = None
    command: list[Any] | str | None = None
    metric: _Metric | None = None
    run_cap: Count | None = None
    early_terminate: _Hyperband | None = None


def is_from_wandb(document: Mapping[str, Any]) -> bool:
    return "method" in document or "program" in document


def translate(document: Mapping[str, Any], own_keys: Collection[str]) -> tuple[dict[str, Any], list[str]]:
    """The spec, and notes on where it differs. Any of a spec's `own_keys` may stand beside W&B's."""
    try:
        file = _File.model_validate(document)
    except ValidationError as error:
        raise invalid_input(error.errors()[0]) from None
    given = dict(_flattened(file.parameters))
    is_grid = file.method == "grid"
    parameters = {name: translate_parameter(name, each, is_grid=is_grid) for name, each in given.items()}
    own = {key: value for key, value in (file.model_extra or {}).items() if key in own_keys}
    spec: dict[str, Any] = {"parameters": parameters, "search": _SEARCHES[file.method]}
    notes = [
        f"W&B's `{key:.80}` has no equivalent here, and does nothing."
        for key in _unread(file, given)
        if key not in own
    ]
    for name, each in given.items():
        notes += list_parameter_notes(name, each, parameters[name])
    if "trainer" not in own:
        spec |= {"name": (file.program or "sweep").rpartition("/")[2], "command": _command(file)}
        spec |= (
            {"nested": roots}
            if (roots := [name for name, each in file.parameters.items() if each.parameters])
            else {}
        )
    seeds = parameters.get("seed", {})
    if "value" in seeds or ("values" in seeds and file.method == "grid"):
        spec["seeds"] = listed(seeds.get("values", seeds.get("value")))
        del parameters["seed"]
    if file.metric:
        goal = file.metric.goal or usual_goal(file.metric.name) or "min"
        spec["objective"] = {"metric": file.metric.name, "goal": goal[:3]}
        if file.method == "bayes":
            spec["objective"]["point"] = "best"
    elif "objective" not in own:
        spec |= {"objective": "loss"} | ({"requires_objective": False} if "command" in spec else {})
        notes.append("The file names no `metric`, so runs are ranked by `loss` if they report it.")
    if file.method == "bayes":
        notes.append("W&B's `method: bayes` runs as `search: gp`.")
        if file.metric and "objective" not in own:
            notes.append(f"As in W&B's `bayes`, a run's result is its best {file.metric.name:.80}.")
    if file.method != "grid":
        spec["max_runs"] = file.run_cap or _USUAL_RUN_CAP
        if not (file.run_cap or "max_runs" in own):
            notes.append(f"The file has no `run_cap`, so the search ends after {_USUAL_RUN_CAP} runs.")
    elif file.run_cap and file.run_cap < math.prod(map(_size, parameters.values())) * len(
        spec.get("seeds", [0])
    ):
        spec |= {"search": "random", "max_runs": file.run_cap}
        notes.append("`run_cap` is below the grid's size, so its points are drawn at random.")
    if file.early_terminate:
        spec["early_stopping"] = halving = _halving(file.early_terminate, parameters)
        notes.append(f"`early_terminate` runs as halving, first at {halving['grace']:.0%} of a run's length.")
    return spec | own, notes


def _unread(file: _File, parameters: Mapping[str, WandbParameter]) -> Iterator[str]:
    parts = {"": file, "metric.": file.metric, "early_terminate.": file.early_terminate}
    for prefix, part in (
        *parts.items(),
        *((f"parameters.{name}.", each) for name, each in parameters.items()),
    ):
        yield from (prefix + key for key in (part.model_extra or {} if part else ()))


def _flattened(
    parameters: Mapping[str, WandbParameter], prefix: str = ""
) -> Iterator[tuple[str, WandbParameter]]:
    for name, each in parameters.items():
        if each.parameters:
            yield from _flattened(each.parameters, f"{prefix}{name}.")
        else:
            yield prefix + name, each


def _size(form: Mapping[str, Any]) -> float:
    if "step" in form:
        return (form["max"] - form["min"]) // (form["step"] or 1) + 1
    return len(listed(form.get("values")))


def _halving(hyperband: _Hyperband, parameters: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """W&B counts reports, and sweeplaw shares of a run's length."""
    longest = {
        name: max(
            filter(is_number, listed(form.get("value", form.get("values", form.get("max"))))), default=0
        )
        for name, form in parameters.items()
    }
    budget = budget_of(longest)
    length = hyperband.max_iter or (budget.amount if budget and not budget.counts_steps else None)
    grace = hyperband.eta ** -(hyperband.s or 2)
    if hyperband.min_iter and length and hyperband.min_iter < length:
        grace = hyperband.min_iter / length
    return {"rule": "halving", "factor": hyperband.eta, "grace": min(max(round(grace, 4), 0.001), 0.9)}


def _command(file: _File) -> list[str] | str:
    if isinstance(file.command, str):
        return _with_placeholders(file.command, file.program)
    words = [
        _with_placeholders(str(word), file.program)
        for word in file.command or ("${interpreter}", "${program}", "${args}")
    ]
    return words[1:] if words[:1] == ["env"] and not re.search("^-|=", "".join(words[1:2])) else words


def _with_placeholders(word: str, program: str | None) -> str:
    def replaced(found: re.Match[str]) -> str:
        if (macro := found[1]) is None:
            return f"{{{found[0]}}}"
        if macro == "program" and not program:
            raise InvalidInput("program", "name the script to run")
        if macro.startswith("envvar:"):
            return f"{{env:{macro.removeprefix('envvar:')}}}"
        known = _MACROS | {"program": program or ""}
        # Within a word it may be meant for the program, as Hydra's own are.
        if macro not in known and found[0] == word:
            raise InvalidInput("command", unknown_name("macro", macro, known))
        return known.get(macro, found[0])

    return _MACRO_OR_BRACES.sub(replaced, word)
