"""Sorting a log's lines into formats. Analysing a line is slow, so it is done once for each template."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from sweeplaw_trainers.logs import grids, vocabulary
from sweeplaw_trainers.logs.labels import Label
from sweeplaw_trainers.logs.line_format import LineFormat, Signature
from sweeplaw_trainers.logs.line_layout import Layout, Span, analyze_line
from sweeplaw_trainers.logs.numbers import parse_leading_number, parse_number
from sweeplaw_trainers.logs.templates import TemplateCache, remove_digits

SECTION_SPLITS: tuple[vocabulary.Split | None, ...] = (None, "train", "val", "test")
"""A row's section, modulo the length of this, is the split of the heading above it."""
_MAX_LINE_LENGTH = 16_384
_MAX_HEADING_LENGTH = 200
_MAX_HEADER_LENGTH = 2000
_MAX_FORMAT_COUNT = 500
_MIN_PROSE_WORDS = 10
_BAR_FILLS = (
    (re.compile(r"%\|[^|\r\n]*\|"), "%||"),
    (re.compile(r"\[[=>.]{8,}\]"), "[=]"),
    (re.compile(r"━[━╸╺─]*"), "━"),
)
_KEYWORDS = (
    "nan",
    "inf",
    "loss",
    "acc",
    "epoch",
    "step",
    "iter",
    "train",
    "val",
    "test",
    "dev",
    "|",
    "│",
    "┃",
)
_NUMBER_WITH_NOTATION = re.compile(r"[=:./\[][ '\"]*-?[0-9]|  [0-9]")
_NO_COUNTERS = (math.nan,) * 4


@dataclass(slots=True)
class _Plan:
    """What to do with the lines of one template."""

    line_format: LineFormat | None = None
    convert: Callable[[str], float] = float
    heading: int = 0
    """The index in SECTION_SPLITS of the section that the line starts."""
    ends_section: bool = False
    headers: dict[int, grids.Header] = field(default_factory=dict)
    is_box_row: bool = False


class LogParser:
    def __init__(self, patterns: Mapping[str, str] | None = None) -> None:
        """`patterns` are the spec's `metrics`. The one named `step` replaces all counters."""
        self.formats: dict[Signature, LineFormat] = {}
        self.attempt = 0
        self._line_count = 0
        self._patterns = {name: re.compile(pattern) for name, pattern in (patterns or {}).items()}
        self._step_pattern = self._patterns.pop("step", None)
        self._has_patterns = bool(patterns)
        self._templates = TemplateCache[_Plan]()
        self._headers: dict[int, grids.Header] = {}
        self._box: grids.Box | None = None
        self._section = self._section_count = 0

    def parse_text(self, text: str) -> None:
        """Parse whole lines without escape sequences. A line that ends in `\\r` is redrawn by the next."""
        # Each line keeps its carriage return, by which it is known to be redrawn.
        text = text.replace("\r", "\r\n")
        original_lines = text.split("\n")[:-1]
        for pattern, replacement in _BAR_FILLS:
            text = pattern.sub(replacement, text)
        lines, keys = text.split("\n"), remove_digits(text).split("\n")
        for original_line, line, key in zip(original_lines, lines, keys, strict=False):
            if line != "\r":
                self._parse_line(original_line, line, key)

    def end_attempt(self) -> None:
        self.close_box()
        self.attempt += 1
        self._section = 0

    def close_box(self) -> None:
        """Parse the rows of a table of names and values that no other line has ended."""
        if self._box:
            box, self._box = self._box, None
            line = box.format_line()
            key = remove_digits(line)
            plan, texts = self._templates.find(key, line) or self._analyze(key, line, "\n".join(box.rows))
            if plan.line_format:
                plan.line_format.append((self._line_count, self.attempt, 0, False), map(plan.convert, texts))

    def _parse_line(self, original_line: str, line: str, key: str) -> None:
        plan, texts = self._templates.find(key, line) or self._analyze(key, line, original_line)
        if plan.is_box_row:
            self._box = self._box or grids.Box()
            self._box.add_row(line)
        elif self._box:
            self.close_box()
        self._line_count += 1
        if plan.headers and any(self._headers.get(count) != header for count, header in plan.headers.items()):
            self._headers |= plan.headers
            self._templates.clear()
        if plan.heading:
            self._section_count += 1
            self._section = self._section_count * len(SECTION_SPLITS) + plan.heading
        elif plan.ends_section:
            self._section = 0
        origin = self._line_count, self.attempt, self._section, line[-1:] == "\r"
        if self._has_patterns:
            self._apply_patterns(original_line[:_MAX_LINE_LENGTH].rstrip("\r"), origin, plan, texts)
        elif plan.line_format:
            plan.line_format.append(origin, map(plan.convert, texts))

    def _apply_patterns(
        self, line: str, origin: tuple[int, int, int, bool], plan: _Plan, texts: Sequence[str]
    ) -> None:
        numbers = list(map(plan.convert, texts) if plan.line_format else _NO_COUNTERS)
        counters, values = numbers[: len(_NO_COUNTERS)], numbers[len(_NO_COUNTERS) :]
        rows = [(plan.line_format, values)]
        if self._step_pattern:
            step = _search_number(self._step_pattern, line)
            counters = list(_NO_COUNTERS)
            if step is not None and step >= 0:
                counters[1] = step
                rows.append((self._get_format(Signature((), is_pattern=True), line), []))
        is_progress_bar = bool(plan.line_format and plan.line_format.signature.is_progress_bar)
        for name, pattern in self._patterns.items():
            if (value := _search_number(pattern, line)) is not None:
                signature = Signature((Label(name),), is_progress_bar=is_progress_bar, is_pattern=True)
                rows.append((self._get_format(signature, line), [value]))
        for line_format, row_values in rows:
            if line_format:
                line_format.append(origin, counters + row_values)

    def _analyze(self, key: str, line: str, example: str) -> tuple[_Plan, Sequence[str]]:
        """Return the plan of a line that has no template yet, and the texts of its numbers."""
        if _is_prose(key, line):
            return _Plan(), ()
        layout = analyze_line(line[:_MAX_LINE_LENGTH])
        has_pairs = any(value.label.is_explicit for value in layout.values)
        if layout.bare_number_count and not has_pairs:
            layout = grids.analyze_row(line, self._headers, layout) or layout
        plan = self._make_plan(line, layout, example)
        slots = _list_slots(layout) if plan.line_format else []
        texts = [line[slice(*slot)] if slot else "nan" for slot in slots]
        if not all(map(_is_plain_number, texts)):
            plan.convert = parse_number
        if len(line) <= _MAX_LINE_LENGTH:
            self._templates.add(key, line, plan, slots, layout.number_spans)
        return plan, texts

    def _make_plan(self, line: str, layout: Layout, example: str) -> _Plan:
        if grids.Box.is_row(line):
            return _Plan(is_box_row=True)
        has_own_split = any(vocabulary.find_split(value.label.name) for value in layout.values)
        plan = _Plan(ends_section=has_own_split or ("epoch" in layout.counters and not layout.values))
        if not layout.values and len(line) < _MAX_HEADER_LENGTH:
            plan.headers = grids.parse_header(line)
        if not layout.values and len(line) < _MAX_HEADING_LENGTH:
            plan.heading = SECTION_SPLITS.index(vocabulary.SPLITS.get(layout.split_word))
        if layout.values or layout.counters:
            signature = Signature(
                labels=tuple(value.label for value in layout.values),
                counters=frozenset(layout.counters),
                context=tuple(dict.fromkeys([*layout.context, *[layout.split_word] * (not layout.values)])),
                is_progress_bar=layout.is_progress_bar,
                has_running_averages=layout.has_running_averages,
                has_second_values=layout.has_second_values,
            )
            plan.line_format = self._get_format(signature, example)
        return plan

    def _get_format(self, signature: Signature, example: str) -> LineFormat | None:
        """Return None once there are too many formats, as where a program prints generated text."""
        if signature not in self.formats:
            max_count = _MAX_FORMAT_COUNT * (2 if signature.has_quality_label else 1)
            if len(self.formats) >= max_count and not signature.is_pattern:
                return None
            self.formats[signature] = LineFormat(signature, example.strip())
        return self.formats[signature]


def _is_prose(key: str, line: str) -> bool:
    """Return whether `line` is not worth analysing, since it shows no sign of a metric or a heading."""
    has_digits = len(key) < len(line)
    if has_digits and (key.count(" ") < _MIN_PROSE_WORDS or _NUMBER_WITH_NOTATION.search(line)):
        return False
    lowercase = key.lower()
    return not any(keyword in lowercase for keyword in _KEYWORDS)


def _is_plain_number(text: str) -> bool:
    return not re.search("[,/− ]", text)


def _search_number(pattern: re.Pattern[str], line: str) -> float | None:
    match = pattern.search(line)
    return parse_leading_number(match[1] or "") if match else None


def _list_slots(layout: Layout) -> list[Span | None]:
    """Return the spans of a row's columns from EPOCH on."""
    counters = layout.counters
    step = counters.get("global_step") or counters.get("step")
    return [
        counters.get("epoch"),
        step,
        counters.get("batch"),
        layout.total,
        *(value.span for value in layout.values),
    ]
