"""From the text of a JSON or YAML document to plain data."""

import json
import re
from collections import Counter
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput, TooLarge
from sweeplaw.spec.wandb import is_from_wandb
from sweeplaw.spec.wandb_yaml import read_wandb_values

_TOO_DEEP = f"it is nested more than {limits.SPEC_DEPTH} levels deep"
_FENCE = re.compile(rb"\A```\w*|(?<=\n)```\s*\Z")
"""Around a spec that was copied out of Markdown."""
_NO_SPACE = re.compile(r"\s*[\w.-]+:[^\s/]")


class _DatesAsText(SafeConstructor):
    """YAML 1.2 has no dates, and `name: 2027-01-02` is a name."""


_DatesAsText.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def parse_document(body: bytes) -> dict[str, Any]:
    return _mapping(_checked(body))


def parse_documents(body: bytes) -> list[dict[str, Any]]:
    """A mapping, or a list of them."""
    parsed = _checked(body)
    return list(map(_mapping, parsed if isinstance(parsed, list) else [parsed]))


def _mapping(document: object) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise InvalidInput("spec", "must be a mapping with a `parameters` key")
    return document


def _checked(body: bytes) -> object:
    if len(body) > limits.SPEC_BYTES:
        raise TooLarge("spec", limits.SPEC_BYTES)
    try:
        return _parse(_FENCE.sub(b"", body))
    except RecursionError:
        raise InvalidInput("spec", _TOO_DEEP) from None
    except MarkedYAMLError as error:
        raise InvalidInput("spec", _explained(error, body)) from None
    except (YAMLError, ValueError, TypeError, LookupError) as error:
        raise InvalidInput("spec", f"not valid JSON or YAML: {error}") from None


def _parse(body: bytes) -> object:
    try:
        # JSON is YAML but for indentation by tabs, and this parser is a hundred times faster.
        return _shallow(json.loads(body, object_pairs_hook=_without_duplicates))
    except ValueError:
        pass
    _check_size(body)
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _DatesAsText
    document = yaml.load(body)
    if isinstance(document, dict) and is_from_wandb(document):
        return document | read_wandb_values(body)
    return document


def _shallow(document: object) -> object:
    level = [document]
    for _ in range(limits.SPEC_DEPTH + 1):
        if not (level := [each for each in level if isinstance(each, dict | list)]):
            return document
        level = [item for each in level for item in (each.values() if isinstance(each, dict) else each)]
    raise InvalidInput("spec", _TOO_DEEP)


def _explained(error: MarkedYAMLError, body: bytes) -> str:
    """A parser notices an open bracket or a missing colon only further on, so the place before counts too."""
    lines = body.decode(errors="replace").splitlines()
    mark, before = error.problem_mark, error.context_mark
    if mark is None:
        return str(error.problem)
    found = f"line {mark.line + 1}: {error.problem}"
    if "\\t" in str(error.problem) or "".join(lines[mark.line : mark.line + 1]).lstrip(" ").startswith("\t"):
        return f"line {mark.line + 1}: YAML is indented with spaces, and this line has a tab"
    for number, line in enumerate(lines[: mark.line + 1], 1):
        if re.match(r"\s*\xa0|[^:]*:\xa0", line):
            return f"line {number}: it has a no-break space where YAML needs an ordinary one"
        if line.lstrip().startswith("//"):
            return f"line {number}: a comment starts with #"
    if before and "flow" in str(error.context):
        return f"line {before.line + 1}: a bracket that opens here is not closed, or lacks a comma ({found})"
    if before and "quoted" in str(error.context):
        return f"line {before.line + 1}: a quotation mark that opens here is not closed ({found})"
    for number in range(mark.line, max(mark.line - 2, -1), -1):
        if number < len(lines) and _NO_SPACE.match(lines[number]):
            return f"line {number + 1}: put a space after the colon"
    if before and "simple key" in str(error.context):
        return f"line {before.line + 1}: a colon is missing"
    if "block" in str(error.context) or "mapping values" in str(error.problem):
        return f"line {mark.line + 1}: it is not indented as its neighbours are, or a colon needs quotes"
    return found


def _without_duplicates(pairs: list[tuple[str, object]]) -> dict[str, object]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise InvalidInput("spec", f"found duplicate key {key!r:.80}; keep one of them")
    return dict(pairs)


def _check_size(body: bytes) -> None:
    """Measure what the aliases would expand to, without expanding them."""
    anchored: dict[str | None, int] = {}
    unclosed: list[tuple[str | None, int]] = []
    nodes = 0
    for event in YAML(typ="safe", pure=True).parse(body):
        if isinstance(event, events.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in unclosed):
                raise InvalidInput("spec", f"the alias *{event.anchor} stands inside its own anchor")
            nodes += anchored.get(event.anchor, 1)
        elif isinstance(event, events.CollectionEndEvent):
            anchor, start = unclosed.pop()
            anchored[anchor] = nodes - start
        elif isinstance(event, events.NodeEvent):
            if isinstance(event, events.CollectionStartEvent):
                unclosed.append((event.anchor, nodes))
            nodes += 1
        if len(unclosed) > limits.SPEC_DEPTH:
            raise InvalidInput("spec", _TOO_DEEP)
        if nodes > limits.SPEC_NODES:
            raise InvalidInput("spec", f"its aliases expand to more than {limits.SPEC_NODES:,} values")
