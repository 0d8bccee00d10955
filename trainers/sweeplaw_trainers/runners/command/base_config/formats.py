"""The contract of a configuration file's format, and the formats whose nodes are plain Python values."""

import json
import re
import tomllib
from typing import Any, Protocol

_STRING_OR_INTEGER_MANTISSA = re.compile(r'"(?:[^"\\]|\\.)*"|(?<![\d.])(\d+)(?=e)')


class Format(Protocol):
    """A document is a tree of nodes, whose type is the format's own. No method mutates a node."""

    name: str

    def parse(self, text: str) -> Any:
        """Return the root node. Raises ValueError."""

    def serialize(self, root: Any) -> str: ...

    def create_node(self, value: object) -> Any:
        """Raises ValueError for a value that the format cannot represent."""

    def is_null(self, node: Any) -> bool: ...

    def get_children(self, node: Any) -> dict[str, Any] | list[Any] | None:
        """Return None for a scalar."""

    def replace_child(self, node: Any, key: str, child: Any) -> Any:
        """Return a copy of a mapping with `key` set, or of a list with the index `key` replaced."""


class _PlainFormat:
    def create_node(self, value: object) -> Any:
        return value

    def is_null(self, node: Any) -> bool:
        return node is None

    def get_children(self, node: Any) -> dict[str, Any] | list[Any] | None:
        return node if isinstance(node, dict | list) else None

    def replace_child(self, node: Any, key: str, child: Any) -> Any:
        copy = node.copy()
        copy[int(key) if isinstance(node, list) else key] = child
        return copy


class JsonFormat(_PlainFormat):
    name = "JSON"

    def parse(self, text: str) -> Any:
        return json.loads(text)

    def serialize(self, root: Any) -> str:
        """2e-05 is written as 2.0e-05, since programs also read JSON with YAML 1.1 parsers."""
        text = json.dumps(root, indent=2, ensure_ascii=False)
        return _STRING_OR_INTEGER_MANTISSA.sub(lambda match: f"{match[1]}.0" if match[1] else match[0], text)


class TomlFormat(_PlainFormat):
    name = "TOML"

    def parse(self, text: str) -> Any:
        return tomllib.loads(text)

    def serialize(self, root: Any) -> str:
        import tomli_w

        return tomli_w.dumps(root)

    def create_node(self, value: object) -> Any:
        try:
            self.serialize({"value": value})
        except TypeError:
            raise ValueError("TOML has no null") from None
        return value
