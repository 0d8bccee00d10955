"""Numbers as people write them: decimal commas, thousands separators and percent signs."""

import re
import unicodedata
from collections import Counter

import pandas as pd

from sweeplaw.core.errors import InvalidInput

_MISSING = {"", "-", "–", "—", "n/a", "na", "#n/a", "null", "none", "<na>"}
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity|∞)")


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{thousands} '_][0-9]{{3}})+)"
    return re.compile(rf"[-+]?({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)(e[-+]?[0-9]+)?( ?%)?")


_BY_DECIMAL_MARK = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).lower().replace("−", "-")


def looks_numeric(cell: str) -> bool:
    return any(pattern.fullmatch(_plain(cell)) for pattern in _BY_DECIMAL_MARK.values())


def decimal_mark(cells: pd.DataFrame) -> str:
    """The mark that most of the file's unambiguous numbers use."""
    votes: Counter[str] = Counter()
    ambiguous = None
    for name, column in cells.items():
        for line, cell in column.drop_duplicates().head(1_000).items():
            marks = [mark for mark, pattern in _BY_DECIMAL_MARK.items() if pattern.fullmatch(_plain(cell))]
            if len(marks) == 1:
                votes[marks[0]] += 1
            elif marks and "," in cell:
                ambiguous = ambiguous or f"line {line}: {cell!r} in {name!r:.80}"
    if ambiguous and not votes:
        raise InvalidInput("csv", f"{ambiguous} may be a decimal or a thousand; write it without the comma")
    return "," if votes[","] > votes["."] else "."


def read_cell(cell: str, mark: str) -> float | str | None:
    """None where the cell is empty, or says so."""
    plain = _plain(cell)
    if plain in _MISSING:
        return None
    if _NOT_FINITE.fullmatch(plain):
        return float(plain.replace("∞", "inf"))
    if not _BY_DECIMAL_MARK[mark].fullmatch(plain):
        return cell
    digits = re.sub(rf"[^-+0-9e{mark}]", "", plain).replace(mark, ".")
    return float(f"{float(digits) / 100:.15g}") if plain.endswith("%") else float(digits)


def read_columns(cells: pd.DataFrame) -> dict[str, pd.Series]:
    """Each cell as a float, a text or None."""
    mark = decimal_mark(cells)
    columns = {}
    for name, column in cells.items():
        read = {cell: read_cell(cell, mark) for cell in column.unique()}
        columns[name] = pd.Series(
            [read[cell] for cell in column.tolist()], column.index, dtype=object, name=name
        )
    return columns


def is_text(column: pd.Series) -> pd.Series:
    return pd.Series([isinstance(value, str) for value in column.tolist()], column.index, dtype=bool)


def is_given(column: pd.Series) -> pd.Series:
    """NaN is a value: a run that diverged."""
    return pd.Series([value is not None for value in column.tolist()], column.index, dtype=bool)


def is_mostly_numbers(column: pd.Series) -> bool:
    return bool(is_text(column).sum() <= 0.2 * column.notna().sum())


def require_numbers(column: pd.Series) -> pd.Series:
    if (text := is_text(column)).any():
        line = text.idxmax()
        raise InvalidInput(
            "csv",
            f"line {line}: {column[line]!r:.80} in {column.name!r:.80} is not a number; mend or clear it",
        )
    return column.astype(float)
