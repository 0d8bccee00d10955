"""Tables in a log. Their rows are analysed as lines of labelled values."""

import re
from typing import NamedTuple

from sweeplaw_trainers.logs import vocabulary
from sweeplaw_trainers.logs.line_layout import Layout, Span, Value, analyze_line

_CELL_SEPARATORS = [
    re.compile(pattern) for pattern in (r"\s*[|│┃]\s*", r"\s*[,;]\s*", r"\s*\t\s*|\s{2,}", r"\s+")
]
_BORDER = " \t\r|│┃"
_PROGRESS_BAR = re.compile(r":\s+\d+% ?[|━].*")
_LOGGER_PREFIX = re.compile(r"^.*\b(?:INFO|DEBUG)\b\]?(?: - [\w.]+ -)?[ :|-]*|^\[[^\]]*\d:\d\d[^\]]*\][ :]*")
_BOX_ROW = re.compile(r"\s*[|│┃]( *)([^\W\d][^|│┃]*?)\s*[|│┃]\s*([^|│┃\s]*)\s*[|│┃]\s*$")
_NUMERIC_CELL = re.compile(r"(?i)(?:\[ *)?[-+]?(?:\.?\d|nan$|inf$)")
_SEPARATE_NUMBER = re.compile(r"(?<![\w@.:-])\d")
_SHORT_COLUMN_NAMES = {"E": "epoch", "#": "step"}
_MAX_BOX_ROWS = 500
_MAX_BOX_ROW_LENGTH = 300


class Header(NamedTuple):
    names: list[str]
    spans: list[Span]
    """Of the names in their line."""


def parse_header(line: str) -> dict[int, Header]:
    """Return the columns that `line` could name, by their count. It is empty for other lines."""
    headers: dict[int, Header] = {}
    for cells in _split_cells(line):
        if not all(map(_is_column_name, cells)):
            return {}
        names_a_metric = any(
            vocabulary.is_quality_name(cell) or vocabulary.find_counter(cell) for cell in cells
        )
        if names_a_metric or _are_splits(cells):
            names = [_SHORT_COLUMN_NAMES.get(cell, cell) for cell in cells]
            headers.setdefault(len(cells), Header(names, _locate_cells(line, cells)))
    return headers


def analyze_row(line: str, headers: dict[int, Header], own_layout: Layout) -> Layout | None:
    """Return the layout of `line` with each cell labelled by its column, or None if no header fits."""
    for cells in _split_cells(line) if headers else ():
        is_numeric = 2 * sum(bool(_NUMERIC_CELL.match(cell)) for cell in cells) >= len(cells)
        if is_numeric and (names := _name_cells(line, cells, headers)):
            return _analyze_cells(line, list(zip(names, cells, strict=True)), own_layout)
    return None


def _is_column_name(cell: str) -> bool:
    is_prose = cell.lower() in ("the", "is", "of", "to", "-") or cell.endswith((":", "."))
    return not (is_prose or _SEPARATE_NUMBER.search(cell))


def _are_splits(names: list[str]) -> bool:
    return all(name.lower() in vocabulary.SPLITS for name in names)


def _locate_cells(line: str, cells: list[str]) -> list[Span]:
    prefix = _LOGGER_PREFIX.match(line)
    spans, end = [], prefix.end() if prefix else 0
    for cell in cells:
        start = line.index(cell, end)
        spans.append((start, end := start + len(cell)))
    return spans


def _name_cells(line: str, cells: list[str], headers: dict[int, Header]) -> list[str] | None:
    if (header := headers.get(len(cells) - 1)) and _are_splits(header.names):
        # Under `Training | Validation`, the first cell names the row's metric.
        return ["", *(f"{split.lower()}_{cells[0]}" for split in header.names)]
    if header := headers.get(len(cells)):
        return header.names
    # In a row with empty cells, each of the others starts or ends where its column's name does.
    spans = _locate_cells(line, cells)
    for header in headers.values():
        columns = list(zip(header.names, header.spans, strict=True))
        names = [name for start, end in spans for name, span in columns if start == span[0] or end == span[1]]
        if len(set(names)) == len(names) == len(cells) > 2:
            return names
    return None


def _analyze_cells(line: str, pairs: list[tuple[str, str]], own_layout: Layout) -> Layout:
    """Analyse the row as a line of pairs, and move the spans back to `line`."""
    row_labels = [
        cell for name, cell in pairs[:2] if name and not _NUMERIC_CELL.match(cell) and cell != "No log"
    ]
    text = " ".join(row_labels) + " | "
    shifts: dict[Span, int] = {}
    """By a numeric cell's span in `text`, the offset to its span in `line`."""
    for (name, cell), (start, _) in zip(pairs, _locate_cells(line, [cell for _, cell in pairs]), strict=True):
        if _NUMERIC_CELL.match(cell):
            text += _format_pairs([(name, cell)])
            shifts[len(text) - len(cell), len(text)] = start - (len(text) - len(cell))
            text += ", "

    def move_span(span: Span) -> Span | None:
        """Return None for a number in a label."""
        shift = next(
            (shift for (start, end), shift in shifts.items() if start <= span[0] and span[1] <= end), None
        )
        return None if shift is None else (span[0] + shift, span[1] + shift)

    layout = analyze_line(text)
    layout.values = [Value(value.label, span) for value in layout.values if (span := move_span(value.span))]
    layout.counters = {name: moved for name, span in layout.counters.items() if (moved := move_span(span))}
    layout.total = layout.total and move_span(layout.total)
    layout.number_spans = [*own_layout.number_spans, *filter(None, map(move_span, shifts))]
    return layout


class Box:
    """Collects a table of two columns, names and values, so that its counter applies to all of its rows."""

    def __init__(self) -> None:
        self._pairs: list[tuple[str, str]] = []
        self._group = ""
        self.rows: list[str] = []

    @staticmethod
    def is_row(line: str) -> bool:
        return len(line) <= _MAX_BOX_ROW_LENGTH and bool(_BOX_ROW.match(line))

    def add_row(self, line: str) -> None:
        match = _BOX_ROW.match(line)
        assert match is not None
        indentation, name, value = match.groups()
        if name.endswith("/") and not value:
            self._group = name
        elif len(self._pairs) < _MAX_BOX_ROWS:
            is_in_group = len(indentation) > 1 and not vocabulary.find_counter(name)
            self.rows.append(line.strip())
            self._pairs.append((self._group + name if is_in_group else name, value))

    def format_line(self) -> str:
        return _format_pairs(self._pairs)


def _split_cells(line: str) -> list[list[str]]:
    text = _LOGGER_PREFIX.sub("", _PROGRESS_BAR.sub("", line)).strip(_BORDER)
    return [cells for separator in _CELL_SEPARATORS if len(cells := separator.split(text)) > 1]


def _format_pairs(pairs: list[tuple[str, str]]) -> str:
    return ", ".join(f'"{name}": {value}' for name, value in pairs if _NUMERIC_CELL.match(value))
