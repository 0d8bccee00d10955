"""The line of a spec's text that an error is about."""

import re
from contextlib import suppress

from ruamel.yaml import YAML, nodes
from ruamel.yaml.error import YAMLError

from sweeplaw.core.errors import InvalidInput


def line_of(error: InvalidInput, body: bytes) -> int | None:
    """Counted from 1. None where it is about the whole spec, or about a key that is missing from the top."""
    if named := re.match(r"line (\d+):", error.message):
        return int(named[1])
    # An unknown key is named in the message, and its parent in the field.
    unknown = re.match(r"unknown key '(.*?)'", error.message)
    path = ".".join(filter(None, [None if error.field == "spec" else error.field, unknown and unknown[1]]))
    with suppress(YAMLError):
        if path:
            return _deepest(YAML(typ="safe", pure=True).compose(body), path)
    return None


def _deepest(node: nodes.Node, path: str) -> int | None:
    """Names may hold dots, so the path is matched and not split."""
    children = []
    if isinstance(node, nodes.MappingNode):
        children = [(str(key.value), key, value) for key, value in node.value]
    elif isinstance(node, nodes.SequenceNode):
        children = [(str(at), each, each) for at, each in enumerate(node.value)]
    for name, key, value in sorted(children, key=lambda child: -len(child[0])):
        if f"{path}.".startswith(f"{name}."):
            return _deepest(value, path[len(name) + 1 :]) or key.start_mark.line + 1
    return None
