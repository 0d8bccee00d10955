"""Choosing the steps of a series: the counter that advances with it.

`rows` are a series' rows of its line formats, with one VALUE column and the two inherited counters.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweeplaw_trainers.logs.line_format import (
    ATTEMPT,
    BATCH,
    EPOCH,
    IS_REDRAWN,
    ORDINAL,
    POSITION,
    STEP,
    TOTAL,
    VALUE,
    Floats,
    Signature,
)
from sweeplaw_trainers.logs.vocabulary import CLOSING_WORDS

type Mask = NDArray[np.bool_]
type Unit = Literal["epoch", "step", "cumulative step", "occurrence"]

INHERITED_EPOCH, INHERITED_STEP = VALUE + 1, VALUE + 2
_UNITS: dict[int, Unit] = {
    STEP: "step",
    EPOCH: "epoch",
    BATCH: "step",
    INHERITED_EPOCH: "epoch",
    INHERITED_STEP: "step",
}
"""In the order of preference."""
_MAX_TIE_FRACTION = 0.1
_MAX_SOURCE_COUNT = 16
_MIN_CURVE_LENGTH = 3
_MAX_PROCESS_COUNT = 10
"""Of the processes that print one line without a counter."""


class Axis(NamedTuple):
    unit: Unit
    rows: Floats
    steps: Floats
    """One for each row, strictly increasing."""


class _Source(NamedTuple):
    positions: Floats
    attempts: Floats
    counters: Floats
    is_closing: bool
    """Whether its lines end an epoch, as `Epoch 3 done` does."""


class CounterSources:
    """The line formats whose counter never decreases, from which lines without a counter inherit theirs."""

    def __init__(self, tables: Iterable[tuple[Signature, Floats]], *, is_final: bool) -> None:
        self._is_final = is_final
        self._sources: dict[int, list[_Source]] = {INHERITED_EPOCH: [], INHERITED_STEP: []}
        for signature, rows in tables:
            is_closing = not CLOSING_WORDS.isdisjoint(signature.context)
            for column in (EPOCH, STEP, BATCH):
                known = _drop_printed_limits(
                    rows[np.isfinite(rows[:, column])][:, [POSITION, ATTEMPT, column]]
                )
                if not len(known) or (column == BATCH and has_column(rows, EPOCH)):
                    continue
                positions, attempts, counters = known.T
                # A printed setting, such as `epoch: 100`, or a finished progress bar.
                is_constant = counters[0] == counters[-1] > 1 and (column != STEP or len(known) > 1)
                if not (is_constant or _has_reset(counters, attempts)):
                    source = _Source(positions, attempts, counters, is_closing)
                    self._sources[INHERITED_EPOCH if column == EPOCH else INHERITED_STEP].append(source)
        for sources in self._sources.values():
            sources.sort(key=lambda source: -len(source.counters))
            del sources[_MAX_SOURCE_COUNT:]

    def add_inherited_columns(self, rows: Floats) -> Floats:
        """Use the source that tells the most rows apart, and of several such the nearest."""
        columns = []
        for sources in self._sources.values():
            candidates = [self._look_up(rows, source) for source in sources]
            best = max(candidates, key=_rate_inherited_counter, default=None)
            columns.append(np.full(len(rows), np.nan) if best is None else best[0])
        return np.column_stack([rows, *columns])

    def _look_up(self, rows: Floats, source: _Source) -> tuple[Floats, Floats]:
        """Return the counter that each row follows in its attempt, and its distance from that line."""
        index = np.searchsorted(source.positions, rows[:, POSITION], "right") - 1
        is_known = (index >= 0) & (source.attempts[index] == rows[:, ATTEMPT])
        counters = np.where(is_known, source.counters[index], np.nan)
        distances = np.abs(rows[:, POSITION] - source.positions[index])[is_known]
        if len(rows) < 2:
            return counters, distances
        interval = float(np.median(np.diff(source.counters))) if len(source.counters) > 1 else 1
        is_before_each = np.array_equal(index[: len(source.counters)], np.arange(len(source.counters)) - 1)
        is_in_pairs = self._is_final and len(rows) == len(source.counters)
        if is_before_each and (source.is_closing or is_in_pairs) and rows[0, ATTEMPT] == rows[-1, ATTEMPT]:
            # The program prints each counter after the metrics that belong to it.
            following = np.append(source.counters, source.counters[-1] + interval)
            return following[index + 1], distances
        return _align_with_period(counters, interval), distances


def _align_with_period(counters: Floats, interval: float) -> Floats:
    """Evaluations after the lines of steps 980 and 1,980 are those of 1,000 and 2,000."""
    period = counters[1] - counters[0]
    if interval > 1 and period > 2 * interval:
        # A counter may start at 0 or at 1.
        for offset in (0, 1):
            is_periodic = (counters + interval + offset) % period == 0
            if is_periodic[:-1].all() and is_periodic[:2].all():
                return np.where(is_periodic, counters + interval, counters)
    return counters


def has_column(rows: Floats, column: int) -> bool:
    return bool(np.isfinite(rows[:, column]).all())


def get_epochs(rows: Floats) -> Floats:
    return rows[:, EPOCH if has_column(rows, EPOCH) else INHERITED_EPOCH]


def drop_repeated_training(rows: Floats) -> Floats:
    """Drop the rows of an interrupted attempt that a later attempt has trained again."""
    if rows[0, ATTEMPT] == rows[-1, ATTEMPT]:
        return rows
    epochs = get_epochs(rows)
    has_epochs = np.isfinite(epochs).any()
    inner_column = next((column for column in (STEP, BATCH) if has_column(rows, column)), INHERITED_STEP)
    inner = rows[:, inner_column]
    outer = epochs if has_epochs else np.where(np.isfinite(inner), 0, np.nan)
    is_kept = np.ones(len(rows), bool)
    for attempt in np.unique(rows[:, ATTEMPT])[1:]:
        own = np.flatnonzero((rows[:, ATTEMPT] == attempt) & np.isfinite(outer))
        # An unlabelled counter that starts anew may count only the remaining steps.
        if not len(own) or (not has_epochs and inner_column == BATCH and inner[own[0]] <= inner[0]):
            continue
        is_later = (outer > outer[own[0]]) | ((outer == outer[own[0]]) & ~(inner < inner[own[0]]))
        is_kept &= ~(is_later & (rows[:, ATTEMPT] < attempt))
    return rows[is_kept]


def find_pass_ends(
    rows: Floats, training_positions: Floats, *, is_cumulative: bool, is_evaluation: bool
) -> Mask | None:
    """Mark the last row of each pass over a dataset. Return None if each row is a value of its own.

    Args:
        rows: The series.
        training_positions: Where the lines that report training are. An evaluation contains none.
        is_cumulative: Whether the lines are a progress bar or hold running averages.
        is_evaluation: Whether the lines report nothing but validation or test metrics.
    """
    column = next((column for column in (BATCH, STEP) if has_column(rows, column)), None)
    if column is None or not (is_cumulative or is_evaluation):
        return None
    epochs = np.nan_to_num(get_epochs(rows), nan=-1)
    resets = np.diff(rows[:, column]) < 0
    ends = resets | (np.diff(epochs) != 0) | (np.diff(rows[:, ATTEMPT]) != 0)
    has_epochs = epochs[-1] >= 0
    if is_cumulative:
        is_pass = resets.any() or has_epochs or (is_evaluation and column == BATCH)
    else:
        ends |= np.diff(np.searchsorted(training_positions, rows[:, POSITION])) > 0
        is_first_pass = has_epochs and column == BATCH and len(rows) > 1 and not ends.any()
        is_pass = resets.any() or is_first_pass
    return np.append(ends, True) if is_pass else None


def drop_duplicates(rows: Floats) -> Floats:
    """Drop a row that the next one redraws, or repeats with its counters as another process would."""
    counters = np.nan_to_num(rows[:, [EPOCH, STEP, BATCH, INHERITED_EPOCH, INHERITED_STEP]], nan=-1)
    has_same_counters = (counters[1:] == counters[:-1]).all(axis=1)
    # Without a counter that tells steps apart, an equal value is a new one.
    has_own_counter = np.isfinite(rows[:, EPOCH:TOTAL]).any()
    has_steps = has_own_counter or (~has_same_counters).sum() > len(rows) // _MAX_PROCESS_COUNT
    is_repeated = (rows[1:, VALUE] == rows[:-1, VALUE]) & has_steps
    is_dropped = has_same_counters & (is_repeated | (rows[:-1, IS_REDRAWN] == 1))
    is_kept = np.append(~is_dropped, True)
    kept = rows[is_kept]
    kept[:, ORDINAL] -= np.cumsum(~is_kept)[is_kept]
    return kept


def separate_alternating_series(rows: Floats) -> list[Floats]:
    """Separate the rows of one format if each step has the same two to four, as for training and test."""
    has_batches = has_column(rows, BATCH) and not np.isfinite(get_epochs(rows)).any()
    columns = [EPOCH, STEP, INHERITED_EPOCH, INHERITED_STEP, *[BATCH] * has_batches]
    counters = np.nan_to_num(rows[:, columns], nan=-1)
    starts = np.flatnonzero(np.insert((counters[1:] != counters[:-1]).any(axis=1), 0, True))
    sizes = np.diff(starts, append=len(rows))
    count = int(sizes[0])
    is_regular = len(sizes) > 1 and (sizes[:-1] == count).all() and sizes[-1] <= count
    if not is_regular or not 2 <= count <= 4 or (counters[0] < 0).all():
        return [rows]
    return [rows[offset::count] for offset in range(count)]


def find_closing_evaluation(rows: Floats) -> int:
    """Return the index of the last rows if they repeat an early counter after a whole curve, or len(rows).

    A program may print its test result, or its best model's, in the format of its validation.
    """
    has_epochs = np.isfinite(get_epochs(rows)).any()
    counters = rows[:, EPOCH if has_epochs else STEP]
    resets = np.flatnonzero(np.diff(counters) < 0) + 1
    if len(resets) != 1 or resets[0] < _MIN_CURVE_LENGTH or rows[resets[0] - 1, ATTEMPT] != rows[-1, ATTEMPT]:
        return len(rows)
    return int(resets[0]) if (counters[resets[0] :] == counters[-1]).all() else len(rows)


def choose_axis(rows: Floats) -> Axis:
    has_own_counter = any(has_column(rows, column) for column in (STEP, BATCH, EPOCH))
    for column, unit in _UNITS.items():
        known_rows, steps = _get_known_steps(rows, column)
        differences = np.diff(steps)
        # An inherited counter must tell all values apart, except for a closing evaluation.
        may_close = column < VALUE or not has_own_counter
        tie_count = (differences[: -1 if may_close else None] == 0).sum()
        max_tie_count = _MAX_TIE_FRACTION * len(steps) if column < VALUE else 0
        advances = len(steps) == 1 or (differences > 0).any()
        if advances and (differences >= 0).all() and tie_count <= max_tie_count:
            return _keep_last_of_each_step(unit, known_rows, steps)
    for column in (STEP, BATCH, EPOCH):
        if has_column(rows, column) and (differences := np.diff(rows[:, column])).any():
            if (differences >= 0).all():
                return _keep_last_of_each_step(_UNITS[column], rows, rows[:, column])
            return _keep_last_of_each_step("cumulative step", rows, _accumulate_counter(rows, column))
    return Axis("occurrence", rows, rows[:, ORDINAL])


def _get_known_steps(rows: Floats, column: int) -> tuple[Floats, Floats]:
    """An evaluation before the first counter is one period before it. In a later attempt it is dropped."""
    counters = rows[:, column]
    is_unknown = np.isnan(counters)
    if is_unknown.all() or (is_unknown.any() and column < VALUE):
        return rows[:0], counters[:0]
    is_kept = ~is_unknown | (rows[:, ATTEMPT] == rows[0, ATTEMPT])
    known = counters[~is_unknown]
    first_step = max(2 * known[0] - known[1], 0) if len(known) > 1 else 0
    return rows[is_kept], np.nan_to_num(counters[is_kept], nan=first_step)


def _keep_last_of_each_step(unit: Unit, rows: Floats, steps: Floats) -> Axis:
    is_last = np.append(np.diff(steps) > 0, True)
    return Axis(unit, rows[is_last], steps[is_last])


def _accumulate_counter(rows: Floats, column: int) -> Floats:
    """Add to a counter that starts again, as in each epoch, the count that it had reached."""
    counters = rows[:, column]
    starts_again = (np.diff(counters) < 0) | ((np.diff(counters) == 0) & (np.diff(get_epochs(rows)) > 0))
    lengths = counters[:-1] + (counters[1:] == 0)
    if column == BATCH:
        lengths = np.fmax(lengths, rows[:-1, TOTAL])
    return counters + np.insert(np.cumsum(np.where(starts_again, lengths, 0)), 0, 0)


def _drop_printed_limits(source: Floats) -> Floats:
    """Drop the setting `epoch: 100` where it precedes `epoch: 1` in the same format."""
    is_first = np.diff(source[:, 1], prepend=-1) != 0
    exceeds_next = (np.diff(source[:, 2], append=np.inf) < 0) & ~np.append(is_first[1:], True)[: len(source)]
    return source[~(is_first & exceeds_next)]


def _has_reset(counters: Floats, attempts: Floats) -> bool:
    return bool(((np.diff(counters) < 0) & (np.diff(attempts) == 0)).any())


def _rate_inherited_counter(candidate: tuple[Floats, Floats]) -> tuple[int, int, float]:
    counters, distances = candidate
    if not len(distances):
        return 0, 0, 0
    return len(np.unique(counters[np.isfinite(counters)])), len(distances), -float(np.median(distances))
