"""A program's own configuration file, and copies of it with a run's values set."""

from collections.abc import Collection
from pathlib import PurePosixPath
from typing import Any

from sweeplaw_trainers.contract.parameters import ConfigError
from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.runners.command.base_config.formats import Format, JsonFormat, TomlFormat

MAX_BYTES = 2**20


class BaseConfig:
    """A parameter's name is a path of keys and list indices, joined by dots: `callbacks.0.patience`."""

    def __init__(self, path: str, content: bytes) -> None:
        """Raises ConfigError unless `content` is a mapping in the format that `path`'s suffix names."""
        self.path = PurePosixPath(path)
        self._format = _select_format(self.path)
        if len(content) > MAX_BYTES:
            raise ConfigError("base_config", f"{path} has {len(content):,} bytes; the limit is {MAX_BYTES:,}")
        try:
            self._root = self._format.parse(content.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise ConfigError("base_config", f"{path} is not valid {self._format.name}: {error}") from None
        if not isinstance(self._format.get_children(self._root), dict):
            raise ConfigError("base_config", f"{path} must hold a mapping at its top level")

    @property
    def copy_path(self) -> PurePosixPath:
        """The copy lies beside the original, so that paths relative to the file stay valid."""
        return self.path.with_stem(f"{self.path.stem}-sweeplaw")

    def has_key(self, name: str) -> bool:
        return not self._descend(name)[1]

    def list_alternatives(self, name: str) -> list[str]:
        """Return the dotted names in the deepest mapping that exists on the path `name`."""
        node, remainder = self._descend(name)
        prefix = name.removesuffix(remainder)
        return [prefix + key for key in _index_children(self._format.get_children(node))]

    def check_values(self, values: Config) -> None:
        """Raises ConfigError for a value that has no position in the file, or that its format lacks."""
        self._set_values(values)

    def render(self, values: Config) -> str:
        """Return the file's text with `values` set. Raises ConfigError."""
        return self._format.serialize(self._set_values(values))

    def _descend(self, name: str) -> tuple[Any, str]:
        """Return the deepest node that exists on the path `name`, and the remainder of the path."""
        node = self._root
        while name:
            children = _index_children(self._format.get_children(node))
            key, remainder = _split_name(name, children)
            if key not in children:
                break
            node = children[key]
            name = remainder
        return node, name

    def _set_values(self, values: Config) -> Any:
        root = self._root
        # `optimizer` is set before `optimizer.lr`.
        for name in sorted(values):
            try:
                root = self._set_value(root, name, self._format.create_node(values[name]))
            except ValueError as error:
                raise ConfigError(name, f"it cannot be set in {self.path}: {error}") from None
        return root

    def _set_value(self, node: Any, name: str, value: Any) -> Any:
        """Return a copy of `node`. Nodes are never mutated, because YAML's aliases share them."""
        children = self._format.get_children(node)
        indexed = _index_children(children)
        key, remainder = _split_name(name, indexed)
        if children is None:
            raise ValueError(f"the parent of {key!r} is a scalar, not a mapping")
        if isinstance(children, list) and key not in indexed:
            raise ValueError(f"{key!r} is not an index of a list of length {len(children)}")
        if remainder:
            child = indexed.get(key)
            if child is None or self._format.is_null(child):
                child = self._format.create_node({})
            value = self._set_value(child, remainder, value)
        return self._format.replace_child(node, key, value)


def _select_format(path: PurePosixPath) -> Format:
    match path.suffix.lower():
        case ".yaml" | ".yml":
            # PyYAML must not be needed to import the package.
            from sweeplaw_trainers.runners.command.base_config.yaml_format import YamlFormat

            return YamlFormat()
        case ".json":
            return JsonFormat()
        case ".toml":
            return TomlFormat()
    raise ConfigError("base_config", f"{path} must end in .yaml, .yml, .json or .toml")


def _index_children(children: dict[str, Any] | list[Any] | None) -> dict[str, Any]:
    if isinstance(children, list):
        return {str(index): child for index, child in enumerate(children)}
    return children or {}


def _split_name(name: str, keys: Collection[str]) -> tuple[str, str]:
    """Return the first key of `name` and the remainder. An existing key may itself contain dots."""
    matches = (key for key in keys if f"{name}.".startswith(f"{key}."))
    key = max(matches, key=len, default=name.partition(".")[0])
    return key, name[len(key) + 1 :]
