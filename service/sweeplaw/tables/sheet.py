"""A table as people save it: any separator, a title above the header, blank rows."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import charset_normalizer
import pandas as pd

from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from sweeplaw.tables.numbers import looks_numeric

_SEPARATORS = ",;\t|"
_ROWS_SEARCHED = 50
_REMARKS = ("#", "```")


@dataclass(frozen=True)
class Sheet:
    cells: pd.DataFrame
    """Text, indexed by line number."""
    skipped: list[int]
    """The lines that are not blank, and are neither the header nor data."""


Rows = Iterable[tuple[int, list[str]]]
"""Each with its line."""


def decoded(body: bytes) -> str:
    text = charset_normalizer.from_bytes(body, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None or "\0" in str(text):
        raise InvalidInput("csv", "the file is not text; save it as CSV")
    return str(text)


def read_sheet(body: bytes) -> Sheet:
    text = decoded(body)
    separator = max(
        _SEPARATORS, key=lambda each: _names_in(_header(_filled(_rows(text[:1_000_000], each)))[1])
    )
    return sheet_of_rows(_rows(text, separator))


def sheet_of_rows(given: Rows) -> Sheet:
    top, rest = itertools.tee(_filled(given))
    header_line, header = _header(top)
    del top
    if _names_in(header) < 2:
        raise InvalidInput("csv", "found no header: a row that names two or more columns")
    rows: dict[int, list[str]] = {}
    skipped = []
    for line, row in rest:
        if line < header_line or (row == header and line > header_line) or _is_remark(row):
            skipped.append(line)
        elif len(row) > len(header):
            raise InvalidInput(
                "csv", f"line {line} has {len(row)} values, and the header names {len(header)} columns"
            )
        elif line > header_line:
            rows[line] = row + [""] * (len(header) - len(row))
        check_size(len(rows), len(header))
    if not rows:
        raise InvalidInput("csv", "there are no rows below the header")
    cells = pd.DataFrame(rows.values(), index=list(rows), columns=_checked(header), dtype=object)
    # A column without a name is a row number, as pandas writes it, and reads it back.
    return Sheet(cells.loc[:, ~cells.columns.str.fullmatch(r"|Unnamed: \d+")], skipped)


def check_size(rows: int, columns: int) -> None:
    if columns > limits.CSV_COLUMNS:
        raise InvalidInput("csv", f"a table may have {limits.CSV_COLUMNS:,} columns")
    if rows > limits.RUNS_PER_SWEEP or rows * columns > limits.CSV_CELLS:
        raise InvalidInput(
            "csv", f"a table may have {limits.RUNS_PER_SWEEP:,} rows and {limits.CSV_CELLS:,} cells"
        )


def _rows(text: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        raise InvalidInput("csv", f"line {reader.line_num}: {error}; is a quote left open?") from None


def _filled(rows: Rows) -> Rows:
    """The rows that hold anything, without their empty last cells."""
    for line, raw in rows:
        row = [cell.strip() for cell in raw]
        while row and not row[-1]:
            row.pop()
        if row:
            yield line, row


def _header(rows: Rows) -> tuple[int, list[str]]:
    """The first of the top rows with the most words. Titles above it have fewer, and so have data."""
    top = list(itertools.islice(rows, _ROWS_SEARCHED))
    first_data = next((n for n, (_, row) in enumerate(top) if _is_data(row)), len(top))
    candidates = [(line, row) for line, row in top[:first_data] if not _is_remark(row)]
    # A title with commas in it can be wider than a narrow table.
    widest = max((len(row) for _, row in top[first_data:]), default=0)
    exact = [(line, row) for line, row in candidates if len(row) == widest and all(row)]
    return max(exact or candidates, key=lambda found: _names_in(found[1]), default=(0, []))


def _is_data(row: list[str]) -> bool:
    """Two numbers, since a line such as `Seed, 3` may stand above the header."""
    return sum(map(looks_numeric, row)) >= 2 and sum(map(looks_numeric, row)) > len(row) / 10


def _names_in(row: list[str]) -> int:
    return sum(bool(cell) and not looks_numeric(cell) for cell in row)


def _is_remark(row: list[str]) -> bool:
    return row[0].startswith(_REMARKS) and (len(row) == 1 or row[0].startswith("# "))


def _checked(header: list[str]) -> list[str]:
    names = [" ".join(name.split()) for name in header]
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InvalidInput("csv", f"two columns are called {name!r:.80}; rename one")
    return names
