"""Which of a run's values its program gets, and which of those go into the copy of `base_config`."""

from collections.abc import Collection, Mapping
from typing import Any

from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.runners.command.arguments import FORMS
from sweeplaw_trainers.runners.command.base_config import BaseConfig

CONFIG_PLACEHOLDER = "config"


def select_values(config: Config, seed: int, spec: Mapping[str, Any]) -> dict[str, Any]:
    values = {name: value for name, value in config.items() if name != "command"}
    # A program that is never given a seed need not have the option.
    if spec.get("seeds", 1) != 1:
        values["seed"] = seed
    return values


def select_file_values(values: Config, base_config: BaseConfig, placed: Collection[str]) -> dict[str, Any]:
    """A key is added to the file only if none of the `placed` placeholders passes its value.

    Many programs reject a key that they do not know.
    """
    passes_all = any(form in placed for form in FORMS)
    return {
        name: value
        for name, value in values.items()
        if base_config.has_key(name) or not (passes_all or name in placed)
    }
