"""Remembering the analysis of a line for the later lines that differ from it only in their numbers."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter

from sweeplaw_trainers.logs.line_layout import Span

_DIGITS = re.compile(r"[0-9]+")
_MAX_CACHED_CHARS = 4_000_000
_ENTRY_OVERHEAD_CHARS = 200
_MAX_TEMPLATES_PER_KEY = 64


def remove_digits(text: str) -> str:
    """Return the key of a line, or of each line in `text`."""
    return text.encode(errors="replace").translate(None, b"0123456789").decode()


@dataclass(slots=True)
class _Template[Plan]:
    match: Callable[[str], re.Match[str] | None]
    select_groups: Callable[[tuple[str, ...]], Sequence[str]]
    plan: Plan


class TemplateCache[Plan]:
    def __init__(self) -> None:
        self._templates: dict[str, list[_Template[Plan]]] = {}
        self._cached_chars = 0

    def find(self, key: str, line: str) -> tuple[Plan, Sequence[str]] | None:
        """Return the plan of a line like `line`, and the text of each of its slots."""
        for template in self._templates.get(key, ()):
            if match := template.match(line):
                return template.plan, template.select_groups(match.groups("nan"))
        return None

    def add(
        self, key: str, line: str, plan: Plan, slots: Sequence[Span | None], number_spans: Sequence[Span]
    ) -> None:
        """Remember `plan`. Compiling is slow, so that happens only once a key has occurred twice.

        Args:
            key: The line without its digits.
            line: The line that has been analysed.
            plan: The result.
            slots: The spans whose text `find` returns. For None it returns "nan".
            number_spans: Where other digits would give the same plan. Those of `top-5` would not.
        """
        self._cached_chars += len(key) + _ENTRY_OVERHEAD_CHARS
        if self._cached_chars > _MAX_CACHED_CHARS:
            self.clear()
        if (templates := self._templates.get(key)) is None:
            self._templates[key] = []
        elif len(templates) < _MAX_TEMPLATES_PER_KEY:
            captured = sorted(set(filter(None, slots)))
            indices = [captured.index(slot) if slot else len(captured) for slot in slots]
            pattern = _compile_pattern(line, captured, number_spans)
            templates.append(_Template(pattern.fullmatch, itemgetter(*indices) if indices else tuple, plan))

    def clear(self) -> None:
        self._templates = {}
        self._cached_chars = 0


def _compile_pattern(line: str, captured: Sequence[Span], number_spans: Sequence[Span]) -> re.Pattern[str]:
    """Its groups are the `captured` spans, and a last one that never matches."""
    is_variable = bytearray(len(line))
    for start, end in number_spans:
        is_variable[start:end] = b"\1" * (end - start)

    def convert_text(start: int, end: int) -> str:
        parts = []
        for run in _DIGITS.finditer(line, start, end):
            parts.append(re.escape(line[start : run.start()]))
            parts.append(_make_digits_pattern(line, run) if is_variable[run.start()] else run[0])
            start = run.end()
        return "".join(parts) + re.escape(line[start:end])

    parts, position = [], 0
    for start, end in captured:
        parts += [convert_text(position, start), f"({convert_text(start, end)})"]
        position = end
    return re.compile("".join(parts) + convert_text(position, len(line)) + "((?!))?")


def _make_digits_pattern(line: str, run: re.Match[str]) -> str:
    """Around a comma, the digits decide whether it separates thousands."""
    digits, before, after = (
        run[0],
        line[max(run.start() - 2, 0) : run.start()],
        line[run.end() : run.end() + 2],
    )
    if re.fullmatch(r"[0-9],", before):
        return "[0-9]{3}" if len(digits) == 3 else "(?![0-9]{3}(?![0-9]))[0-9]+"
    if re.fullmatch(r",[0-9]", after) and not re.fullmatch(r"[0-9][:.]", before):
        return "[1-9][0-9]{0,2}" if digits[0] != "0" and len(digits) <= 3 else "(?:0[0-9]*|[0-9]{4,})"
    return "[0-9]+"
