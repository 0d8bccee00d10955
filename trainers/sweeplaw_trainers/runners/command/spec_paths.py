"""Checking a spec's `working_directory` and `base_config` against the code that was sent."""

import hashlib
from collections.abc import Collection, Mapping
from typing import Any

from sweeplaw_trainers.contract.names import unknown_name
from sweeplaw_trainers.contract.parameters import ConfigError
from sweeplaw_trainers.contract.runs import Config, as_text
from sweeplaw_trainers.runners.base import Inputs
from sweeplaw_trainers.runners.command.base_config import BaseConfig
from sweeplaw_trainers.runners.command.values import CONFIG_PLACEHOLDER, select_file_values, select_values


def check_working_directory(directory: str, inputs: Inputs) -> None:
    paths = inputs.list_code_paths()
    if directory in paths:
        raise ConfigError("working_directory", f"{directory} is a file, not a directory")
    if not any(path.startswith(f"{directory}/") for path in paths):
        raise ConfigError("working_directory", f"the code that was sent has no file under {directory}/")


class BaseConfigChecker:
    """Checks at planning time that each run's copy of the file can be written."""

    def __init__(self, spec: Mapping[str, Any], inputs: Inputs, placed: Collection[str]) -> None:
        """`placed` are the command's placeholders. Raises ConfigError."""
        path = spec["base_config"]
        if CONFIG_PLACEHOLDER not in placed:
            raise ConfigError("command", f"it never passes the copy of {path} on; add {{config}} to it")
        if CONFIG_PLACEHOLDER in spec["parameters"]:
            raise ConfigError(CONFIG_PLACEHOLDER, "{config} is the copy of `base_config`; use another name")
        content = _read_file(path, inputs)
        self.digest = hashlib.sha256(content).hexdigest()
        self._base_config = BaseConfig(path, content)
        self._spec = spec
        self._placed = placed
        self._checked_shapes: set[str] = set()

    def check_config(self, config: Config) -> None:
        """Raises ConfigError."""
        # Numbers and strings fit the same positions, so one config stands for all that differ only in those.
        shape = as_text(
            {name: 0 if isinstance(value, int | float | str) else value for name, value in config.items()}
        )
        if shape not in self._checked_shapes:
            self._base_config.check_values(self._select_values(config))
            self._checked_shapes.add(shape)

    def list_warnings(self) -> list[str]:
        """A misspelt name would make all runs equal, but a new key may also override a program's default."""
        base_config = self._base_config
        return [
            f"Each run adds a key to {base_config.path}: "
            + unknown_name("key", name, base_config.list_alternatives(name))
            for name in self._select_values(self._spec["parameters"])
            if not base_config.has_key(name)
        ]

    def _select_values(self, config: Config) -> dict[str, Any]:
        return select_file_values(select_values(config, 0, self._spec), self._base_config, self._placed)


def _read_file(path: str, inputs: Inputs) -> bytes:
    paths = inputs.list_code_paths()
    if path in paths:
        return inputs.read_code_file(path)
    message = f"the code that was sent has no file {path}"
    if nested_path := next((other for other in paths if other.endswith(f"/{path}")), None):
        message += f"; the path is relative to the root of the code, as in {nested_path}"
    raise ConfigError("base_config", message)
