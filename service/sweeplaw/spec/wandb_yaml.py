"""Reading the values of a W&B sweep file as W&B does: with PyYAML, which follows YAML 1.1."""

import re
from typing import Any

import yaml

_TAG_PREFIX = "tag:yaml.org,2002:"
_KEYS_WITH_VALUES = ("parameters", "command", "exclude")
"""Those whose values reach the program, or are compared with ones that do."""


class _Loader(yaml.SafeLoader):  # type: ignore[misc]
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # A parameter may be named `on`.
        for key, _ in node.value:
            if key.tag == f"{_TAG_PREFIX}bool":
                key.tag = f"{_TAG_PREFIX}str"
        return super().construct_mapping(node, deep)


_Loader.add_constructor(f"{_TAG_PREFIX}timestamp", yaml.SafeLoader.construct_yaml_str)
# PyYAML leaves 25e-5 a string, but W&B's runs get a number.
_Loader.add_implicit_resolver(
    f"{_TAG_PREFIX}float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def read_wandb_values(body: bytes) -> dict[str, Any]:
    """Return the top-level keys in which `yes` is true and `010` is 8. Raises ValueError."""
    try:
        document = yaml.load(body, _Loader)
    except yaml.YAMLError as error:
        raise ValueError(f"W&B's sweep files are YAML 1.1: {error}") from None
    return {key: document[key] for key in _KEYS_WITH_VALUES if key in document}
