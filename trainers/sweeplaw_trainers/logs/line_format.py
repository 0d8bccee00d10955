"""The numbers of all lines that have one format, as a table of bounded size."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sweeplaw_trainers.contract.metrics import MOST_POINTS
from sweeplaw_trainers.logs.labels import Label
from sweeplaw_trainers.logs.vocabulary import is_quality_name

type Floats = NDArray[np.float64]

_MAX_CELL_COUNT = 4_000_000
_MAX_COUNTER = 2.0**53
_MAX_EXAMPLE_LENGTH = 8192
_MAX_EXAMPLE_LINE_LENGTH = 300

# The columns that precede a row's values. A counter that the line does not state is NaN.
ORDINAL, POSITION, ATTEMPT, SECTION, IS_REDRAWN, EPOCH, STEP, BATCH, TOTAL, VALUE = range(10)


@dataclass(frozen=True)
class Signature:
    """What lines of one format have in common."""

    labels: tuple[Label, ...]
    counters: frozenset[str] = frozenset()
    context: tuple[str, ...] = ()
    is_progress_bar: bool = False
    has_running_averages: bool = False
    has_second_values: bool = False
    is_pattern: bool = False
    """Whether a pattern of the spec found the value."""
    is_record: bool = False
    """Whether the program logged the value by name, as opposed to printing it."""

    @property
    def has_quality_label(self) -> bool:
        return any(is_quality_name(label.name) for label in self.labels)


class LineFormat:
    def __init__(self, signature: Signature, example: str) -> None:
        """`example` is its first line, or the rows of its first table of names and values."""
        self.signature = signature
        self._example_lines = example[:_MAX_EXAMPLE_LENGTH].split("\n")
        self._width = VALUE + len(signature.labels)
        self._max_cell_count = min(MOST_POINTS * self._width, _MAX_CELL_COUNT)
        self._cells = array("d")
        self.row_count = 0
        self._stride = 1

    def append(self, origin: tuple[float, int, int, bool], numbers: Iterable[float]) -> None:
        """Add a row: `origin` is its columns from POSITION to IS_REDRAWN, and `numbers` the rest."""
        self.row_count += 1
        self._cells.fromlist([self.row_count, *origin, *numbers])
        if len(self._cells) > self._max_cell_count:
            self._thin_rows()

    def get_example_line(self, label: Label) -> str:
        name = label.text.rpartition("/")[2]
        line = next((line for line in self._example_lines if name in line), self._example_lines[0])
        return line[:_MAX_EXAMPLE_LINE_LENGTH]

    def get_rows(self) -> Floats:
        rows = np.array(self._cells).reshape(-1, self._width)
        counters = rows[:, EPOCH:VALUE]
        counters[(counters < 0) | (counters > _MAX_COUNTER)] = np.nan
        return rows

    def _thin_rows(self) -> None:
        """Keep evenly spaced rows, and while there is room, the first and last row of each epoch or pass."""
        rows = self.get_rows()
        max_count = len(rows) * 3 // 4
        ends_group = (np.diff(rows[:, EPOCH]) > 0) | (np.diff(rows[:, BATCH]) < 0)
        is_boundary = np.zeros(len(rows), bool)
        if 4 * ends_group.sum() < max_count:
            is_boundary = np.append(ends_group, False) | np.insert(ends_group, 0, False)
        is_boundary[[0, -1]] = True
        while (is_kept := is_boundary | (rows[:, ORDINAL] % self._stride == 0)).sum() > max_count:
            self._stride *= 2
        self._cells = array("d", rows[is_kept].tobytes())
