"""Editing YAML as a graph of nodes, without constructing its values.

Each scalar keeps its text, its quoting and its tag. So `1e-5`, `no`, `010` and `!include` mean in the copy
what they meant in the original, whichever version of YAML the program reads.
"""

from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

_TAG_PREFIX = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):  # type: ignore[misc]
    def compose_scalar_node(self, anchor: str | None) -> ScalarNode:
        # The serializer would drop the tag of `!!str 1e-5`, which is redundant only in YAML 1.1.
        has_string_tag = self.peek_event().tag == f"{_TAG_PREFIX}str"
        node = super().compose_scalar_node(anchor)
        if has_string_tag:
            node.style = '"'
        return node


class _Dumper(yaml.SafeDumper):  # type: ignore[misc]
    def serialize_node(self, node: Node, parent: Node | None, index: object) -> None:
        if isinstance(node, ScalarNode):
            # A shared scalar is repeated, since parsers disagree on an alias that is a key.
            self.serialized_nodes.pop(node, None)
            self.anchors[node] = None
        else:
            # In flow style, the emitter would quote some plain scalars.
            node.flow_style = False
        super().serialize_node(node, parent, index)


class YamlFormat:
    name = "YAML"

    def __init__(self) -> None:
        self._version: tuple[int, int] | None = None

    def parse(self, text: str) -> Any:
        try:
            loader = _Loader(text)
            root = loader.get_single_node()
        except yaml.MarkedYAMLError as error:
            problem = ", ".join(filter(None, [error.context, error.problem]))
            raise ValueError(f"line {error.problem_mark.line + 1}: {problem}") from None
        except yaml.YAMLError as error:
            raise ValueError(str(error).splitlines()[0]) from None
        self._version = loader.yaml_version
        return root

    def serialize(self, root: Node) -> str:
        return yaml.serialize(
            root, Dumper=_Dumper, allow_unicode=True, width=float("inf"), version=self._version
        )

    def create_node(self, value: object) -> Node:
        """Strings are quoted, and a float has a point: both versions of YAML read `2.0e-05` as one."""
        if isinstance(value, str):
            return ScalarNode(f"{_TAG_PREFIX}str", value, style='"')
        if isinstance(value, list):
            return SequenceNode(f"{_TAG_PREFIX}seq", [self.create_node(item) for item in value])
        if isinstance(value, dict):
            pairs = [(self.create_node(key), self.create_node(item)) for key, item in value.items()]
            return MappingNode(f"{_TAG_PREFIX}map", pairs)
        return yaml.representer.SafeRepresenter().represent_data(value)

    def is_null(self, node: Node) -> bool:
        return node.tag == f"{_TAG_PREFIX}null"

    def get_children(self, node: Node | None) -> dict[str, Node] | list[Node] | None:
        if isinstance(node, SequenceNode):
            return node.value
        return _collect_entries(node, set()) if isinstance(node, MappingNode) else None

    def replace_child(self, node: Node, key: str, child: Node) -> Node:
        if isinstance(node, SequenceNode):
            items = node.value.copy()
            items[int(key)] = child
            return SequenceNode(node.tag, items)
        pairs = [(name, child if name.value == key else value) for name, value in node.value]
        if all(name.value != key for name, _ in pairs):
            pairs.append((self.create_node(key), child))
        return MappingNode(node.tag, pairs)


def _collect_entries(mapping: MappingNode, visited: set[Node]) -> dict[str, Node]:
    """Return the mapping's own entries, and those that it inherits through `<<`."""
    visited.add(mapping)
    own: dict[str, Node] = {}
    inherited: dict[str, Node] = {}
    for key, value in mapping.value:
        if key.tag == f"{_TAG_PREFIX}merge":
            for source in value.value if isinstance(value, SequenceNode) else [value]:
                if isinstance(source, MappingNode) and source not in visited:
                    inherited = _collect_entries(source, visited) | inherited
        elif isinstance(key, ScalarNode):
            own[key.value] = value
    return inherited | own
