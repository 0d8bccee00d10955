"""From a sheet to columns of values, without what is no run."""

import ast
import re
from collections.abc import Mapping

import pandas as pd

from sweeplaw.core.errors import InvalidInput
from sweeplaw.tables import vocabulary as known
from sweeplaw.tables.formats import sheet_of_records
from sweeplaw.tables.numbers import is_given, is_text, read_columns
from sweeplaw.tables.sheet import Sheet
from sweeplaw_trainers.contract.names import words

_CHART_COLUMN = re.compile(r".+ - .+__(MIN|MAX)")
_LONGEST_MAPPING = 100_000


def clean_columns(sheet: Sheet) -> tuple[dict[str, pd.Series], list[int]]:
    """The columns, and the lines that were skipped."""
    if any(map(_CHART_COLUMN.fullmatch, sheet.cells)):
        raise InvalidInput(
            "csv",
            "this is the export of a W&B chart, with a column for each run and no parameters; "
            "export the project's table of runs instead",
        )
    columns = read_columns(_with_mappings_spread(sheet.cells))
    kept = pd.DataFrame({name: is_given(column) for name, column in columns.items()}).any(axis=1)
    kept &= ~_summary_rows(columns)
    if not kept.any():
        raise InvalidInput("csv", "no row holds a value")
    return {name: column[kept] for name, column in columns.items()}, sorted(
        [*sheet.skipped, *kept.index[~kept]]
    )


def _with_mappings_spread(cells: pd.DataFrame) -> pd.DataFrame:
    """W&B's API writes a `config` or a `summary` into one cell. scikit-learn's `params` only repeats."""
    for name in [name for name in cells if name.lower() in ("config", "summary", "params", "hparams")]:
        if not all(cell.startswith("{") or not cell for cell in cells[name]):
            continue
        if any(column.startswith("param_") for column in cells):
            cells = cells.drop(columns=name)
            continue
        records = {line: {name.lower(): _mapping(line, cell)} for line, cell in cells[name].items()}
        cells = cells.drop(columns=name).join(sheet_of_records(records).cells, suffixes=("", " (again)"))
    return cells


def _mapping(line: int, cell: str) -> Mapping[str, object]:
    """As Python prints it, or in JSON."""
    spellings = {
        "nan": "'nan'",
        "NaN": "'nan'",
        "inf": "'inf'",
        "true": "True",
        "false": "False",
        "null": "None",
    }
    text = re.sub(rf"(?<=[:,\[] )({'|'.join(spellings)})(?=[,\]}}])", lambda word: spellings[word[0]], cell)
    try:
        if isinstance(found := ast.literal_eval(text[:_LONGEST_MAPPING] or "{}"), dict):
            return found
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        pass
    raise InvalidInput("csv", f"line {line}: {cell!r:.80} is no mapping of plain values")


def _summary_rows(columns: Mapping[str, pd.Series]) -> pd.Series:
    """Those labelled `Average` or the like. `mean` can also be a parameter's value, in a usual row."""
    table = pd.DataFrame({name: is_given(column) for name, column in columns.items()})
    found = pd.Series(False, table.index)
    lacks_the_usual = (~table.loc[:, table.mean() >= 0.6]).any(axis=1)
    for name, column in columns.items():
        texts = column[is_text(column)]
        labels = {
            text
            for text in texts.unique()
            if known.SUMMARIES.intersection(words(text)[-1:] + words(text)[:1])
        }
        is_label = column.isin(labels) & ~column.duplicated(keep=False)
        among_numbers = is_label.sum() == len(texts) < column.notna().sum()
        # Among runs' names, `best-sweep-7` is a run.
        is_bare = column.isin({text for text in labels if len(words(text)) == 1})
        names_runs = known.short_name(name) in known.RUN_IDS
        found |= is_label & (among_numbers | (is_bare & (names_runs | lacks_the_usual)))
    return found
