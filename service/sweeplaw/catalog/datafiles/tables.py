"""CSV files with a row for each example."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from sweeplaw.catalog.datafiles.arrays import TaskChoice, likely_task
from sweeplaw.core import limits
from sweeplaw.spec.options import names
from sweeplaw.tables.numbers import is_mostly_numbers, read_columns, require_numbers
from sweeplaw.tables.sheet import read_sheet
from sweeplaw_trainers.contract.data import DatasetUnavailable, RawData, Split
from sweeplaw_trainers.contract.names import match_name, unknown_name, usual_name
from sweeplaw_trainers.datasets.assembling import assemble

_TARGETS = ("target", "label", "class", "y")
_MOST_CATEGORIES = 100


def read(
    path: Path,
    target: Annotated[
        str | None, Field(description="By default target, label, class or y, or the last column")
    ] = None,
    ignore: Annotated[str | None, Field(description="Columns to leave out, with commas")] = None,
    task: TaskChoice = None,
) -> RawData:
    """A table. Numbers are standardised, and text becomes one input for each value."""
    if path.stat().st_size > limits.CSV_BYTES:
        raise DatasetUnavailable(f"a CSV may hold {limits.CSV_BYTES // 2**20} MiB; save it as .npz")
    cells = read_sheet(path.read_bytes()).cells
    cells = cells.drop(columns=[_column(name, cells) for name in names(ignore)])
    usual = [name for wanted in _TARGETS for name in cells if usual_name(name) == wanted]
    target = _column(target, cells) if target else [*usual, cells.columns[-1]][0]
    columns = {name: _values(column, cells[name]) for name, column in read_columns(cells).items()}
    targets = columns.pop(target)
    if not columns:
        raise DatasetUnavailable(f"it has no column beside the target {target!r}")
    inputs = np.column_stack([_encoded(name, values) for name, values in columns.items()])
    data = assemble((inputs, targets), task or likely_task(targets))
    mean, spread = data.train.inputs.mean(axis=0), data.train.inputs.std(axis=0)
    train, val, test = (
        Split((split.inputs - mean) / np.where(spread > 0, spread, 1), split.targets)
        for split in data.splits.values()
    )
    return RawData(train, val, test, data.shape)


def _column(name: str, cells: pd.DataFrame) -> str:
    if found := match_name(name, list(cells)):
        return found
    raise DatasetUnavailable(unknown_name("column", name, cells))


def _values(column: pd.Series, text: pd.Series) -> NDArray[Any]:
    if not is_mostly_numbers(column):
        return text.str.casefold().to_numpy(str)
    numbers = require_numbers(column)
    if (missing := ~np.isfinite(numbers)).any():
        raise DatasetUnavailable(
            f"line {missing.idxmax()} has no {column.name!r}; fill it in, or `ignore` the column"
        )
    return numbers.to_numpy()


def _encoded(name: str, values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind == "f":
        # Centred while still in double precision, which a timestamp needs.
        return values - values[0]
    if len(categories := np.unique(values)) > _MOST_CATEGORIES:
        raise DatasetUnavailable(f"{name!r} holds {len(categories):,} different texts; `ignore` it")
    return values[:, None] == categories
