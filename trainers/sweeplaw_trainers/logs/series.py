"""From line formats to series. Values of two formats form one series only if they continue each other."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from sweeplaw_trainers.logs import steps, vocabulary
from sweeplaw_trainers.logs.labels import Label
from sweeplaw_trainers.logs.line_format import (
    ATTEMPT,
    BATCH,
    EPOCH,
    ORDINAL,
    POSITION,
    SECTION,
    STEP,
    VALUE,
    Floats,
    LineFormat,
    Signature,
)
from sweeplaw_trainers.logs.parser import SECTION_SPLITS
from sweeplaw_trainers.logs.vocabulary import Split, find_split, is_quality_name

_MAX_SETTING_COUNT = 8
"""Up to this many values before the first curve are kept as metrics, as a parameter count should be."""
_MIN_DIVERGED_LOSS = 0.05


@dataclass(frozen=True, eq=False)
class Series:
    name: str
    label: Label
    signature: Signature
    example_line: str
    axis: steps.Axis
    section_split: Split | None = None
    """The split of the headings above its lines, if they all have the same."""
    is_per_batch: bool = False
    line_count: int = 1
    """How many lines it was read from, which for a pass is more than one for each value."""
    is_last_provisional: bool = False
    """Whether its last value is that of a pass which has not ended."""
    is_contested: bool = False
    """Whether its label is also that of another series, so that only `name` selects it."""

    @property
    def values(self) -> Floats:
        return self.axis.rows[:, VALUE]

    @property
    def positions(self) -> Floats:
        return self.axis.rows[:, POSITION]

    @property
    def split(self) -> Split | None:
        return find_split(self.label.name) or self.section_split

    @property
    def is_isolated(self) -> bool:
        """Whether it is a single value on a line without a counter."""
        return len(self.values) == 1 and not self.signature.counters


@dataclass
class _Column:
    """The values of one label, in one format or in several that continue each other."""

    label: Label
    signature: Signature
    example_line: str
    rows: Floats


def extract_series(
    formats: Iterable[LineFormat], requested_names: Collection[str] = (), *, is_final: bool = True
) -> list[Series]:
    """Return the series of a log. Their names are not unique yet.

    Args:
        formats: Those of one source.
        requested_names: Metrics that are never taken for settings or prose.
        is_final: Whether the log has ended, so that its last pass is complete.
    """
    tables = [(line_format, line_format.get_rows()) for line_format in formats]
    tables = [(line_format, rows) for line_format, rows in tables if len(rows)]
    sources = steps.CounterSources(
        (
            (line_format.signature, rows)
            for line_format, rows in tables
            if not _mentions_record(line_format.signature)
        ),
        is_final=is_final,
    )
    training_positions = [
        rows[:, POSITION] for line_format, rows in tables if _is_training(line_format.signature)
    ]
    builder = _SeriesBuilder(sources, np.sort(np.concatenate([[], *training_positions])), is_final)
    requested = set(map(vocabulary.normalize_name, requested_names))
    columns = _drop_non_metrics(_merge_columns(_list_columns(tables)), requested)
    return _mark_filtered_nans([series for column in columns for series in builder.build_series(column)])


def _mentions_record(signature: Signature) -> bool:
    return not vocabulary.RECORD_CONTEXT_WORDS.isdisjoint(signature.context)


def _is_evaluation(signature: Signature) -> bool:
    splits = {find_split(label.name) for label in signature.labels if is_quality_name(label.name)}
    return bool(splits) and splits <= {"val", "test"}


def _is_training(signature: Signature) -> bool:
    return signature.has_quality_label and not _is_evaluation(signature)


def _list_columns(tables: Iterable[tuple[LineFormat, Floats]]) -> Iterator[_Column]:
    for line_format, rows in tables:
        signature = line_format.signature
        is_repeated = len(rows) > 1 and (rows[:, VALUE:] == rows[0, VALUE:]).all()
        if is_repeated and len(signature.labels) > _MAX_SETTING_COUNT and not signature.counters:
            # The program prints its settings again and again.
            continue
        for index, label in enumerate(signature.labels):
            if _mentions_record(signature) and not signature.is_record and "best" not in label.text.lower():
                label = replace(label, text=f"best_{label.text}")
            own_rows = rows[:, [*range(VALUE), VALUE + index]]
            yield _Column(label, signature, line_format.get_example_line(label), own_rows)


def _merge_columns(columns: Iterable[_Column]) -> list[_Column]:
    by_name: dict[str, list[_Column]] = defaultdict(list)
    for column in columns:
        namesakes = by_name[column.label.name]
        target = next((other for other in namesakes if _is_continuation(other, column)), None)
        if target is None:
            namesakes.append(column)
            continue
        rows = np.concatenate([target.rows, column.rows])
        order = np.lexsort((rows[:, POSITION], rows[:, ATTEMPT]))
        is_own = np.arange(len(rows))[order] < len(target.rows)
        rows = rows[order]
        # Each format numbers its own rows, so a row's ordinal is the sum of the two counts so far.
        counts = [np.maximum.accumulate(rows[:, ORDINAL] * mask) for mask in (is_own, ~is_own)]
        rows[:, ORDINAL] = counts[0] + counts[1]
        target.rows = rows
    return [column for namesakes in by_name.values() for column in namesakes]


def _is_continuation(first: _Column, second: _Column) -> bool:
    """Return whether two columns with one name are one series, whose lines vary in their text."""
    if first.signature.is_pattern or second.signature.is_pattern:
        return first.signature.is_pattern and second.signature.is_pattern
    if first.signature == second.signature or first.signature.counters != second.signature.counters:
        return False
    if first.signature.has_second_values != second.signature.has_second_values:
        return False
    has_same_context = first.signature.context == second.signature.context
    if first.signature.is_record:
        return has_same_context or first.rows[-1, ATTEMPT] < second.rows[0, ATTEMPT]
    labels = [{label.name for label in column.signature.labels} for column in (first, second)]
    is_variant = has_same_context and (labels[0] <= labels[1] or labels[0] >= labels[1])
    is_after = first.rows[-1, POSITION] < second.rows[0, POSITION]
    if first.signature.is_progress_bar or not first.signature.counters:
        return is_variant and (is_after or first.signature.is_progress_bar)
    if is_after and first.rows[-1, ATTEMPT] < second.rows[0, ATTEMPT]:
        return has_same_context or labels[0] == labels[1]
    counters = [np.nan_to_num(column.rows[:, EPOCH : BATCH + 1]) for column in (first, second)]
    if is_after and tuple(counters[0][-1]) < tuple(counters[1][0]):
        return has_same_context or labels[0] == labels[1]
    # A linear combination with irrational weights identifies a triple of counters.
    keys = [triples @ [np.pi, np.e, 1] for triples in counters]
    return has_same_context and not np.isin(keys[1], keys[0]).any()


def _drop_non_metrics(columns: list[_Column], requested: Collection[frozenset[str]]) -> list[_Column]:
    """Drop numbers in prose, and the settings that a program prints before it trains."""

    def is_named_metric(column: _Column) -> bool:
        is_by_name = column.signature.is_pattern or column.signature.is_record
        name = column.label.name
        return is_by_name or is_quality_name(name) or vocabulary.normalize_name(name) in requested

    def is_constant(column: _Column) -> bool:
        return bool((column.rows[:, VALUE] == column.rows[0, VALUE]).all())

    def is_prose(column: _Column) -> bool:
        is_in_sentence = not (column.label.is_explicit or column.signature.has_quality_label)
        return is_in_sentence and (
            is_constant(column) or not (_has_fractions(column) or column.signature.counters)
        )

    columns = [column for column in columns if is_named_metric(column) or not is_prose(column)]
    curves = [
        column
        for column in columns
        if is_quality_name(column.label.name) and not is_constant(column) and _has_fractions(column)
    ]
    start = min((column.rows[0, POSITION] for column in curves if column.signature.counters), default=None)
    if start is None:
        results = [column.rows[-1, POSITION] for column in columns if is_named_metric(column)]
        start = min((column.rows[0, POSITION] for column in curves), default=max(results, default=0))
    later_names = {column.label.name for column in columns if column.rows[-1, POSITION] >= start}

    def is_setting(column: _Column) -> bool:
        if column.rows[-1, POSITION] >= start or column.signature.is_pattern or column.signature.is_record:
            return False
        name = column.label.name
        is_result = _has_fractions(column) or vocabulary.normalize_name(name) in requested
        return name in later_names or not (is_named_metric(column) and is_result)

    metrics = [column for column in columns if not is_setting(column)]
    return metrics if len(columns) - len(metrics) > _MAX_SETTING_COUNT else columns


def _has_fractions(column: _Column) -> bool:
    return bool((column.rows[:, VALUE] != column.rows[:, VALUE].round()).any())


@dataclass
class _SeriesBuilder:
    sources: steps.CounterSources
    training_positions: Floats
    is_final: bool

    def build_series(self, column: _Column) -> Iterator[Series]:
        signature = column.signature
        for label, section_rows in _separate_sections(column):
            rows = steps.drop_repeated_training(self.sources.add_inherited_columns(section_rows))
            has_batch_counter = any(steps.has_column(rows, counter) for counter in (STEP, BATCH))
            is_per_batch = has_batch_counter or signature.has_second_values
            pass_ends = steps.find_pass_ends(
                rows,
                self.training_positions,
                is_cumulative=signature.is_progress_bar or signature.has_running_averages,
                is_evaluation=_is_evaluation(signature),
            )
            is_last_provisional = pass_ends is not None and not self.is_final and not self._has_moved_on(rows)
            if pass_ends is not None:
                rows = rows[pass_ends]
                rows[:, BATCH] = np.nan
                rows[:, ORDINAL] = np.arange(1, len(rows) + 1)
            rows = steps.drop_duplicates(rows)
            is_single = signature.is_pattern or signature.is_record or find_split(label.name) == "train"
            may_alternate = not is_single and (pass_ends is not None or not steps.has_column(rows, BATCH))
            end = (
                len(rows)
                if signature.is_pattern or signature.is_record
                else steps.find_closing_evaluation(rows)
            )
            for part in steps.separate_alternating_series(rows[:end]) if may_alternate else [rows[:end]]:
                yield Series(
                    name=label.name,
                    label=label,
                    signature=signature,
                    example_line=column.example_line,
                    axis=steps.choose_axis(part),
                    section_split=_find_section_split(part),
                    is_per_batch=is_per_batch,
                    line_count=int(section_rows[-1, ORDINAL]),
                    is_last_provisional=is_last_provisional and end == len(rows),
                )
            if end < len(rows):
                isolated = replace(signature, counters=frozenset(), context=("final",))
                yield Series(label.name, label, isolated, column.example_line, steps.choose_axis(rows[-1:]))

    def _has_moved_on(self, rows: Floats) -> bool:
        """Return whether a later epoch has begun since the last of `rows`."""
        now = rows[-1:, : VALUE + 1].copy()
        now[:, POSITION] = np.inf
        epoch = self.sources.add_inherited_columns(now)[0, steps.INHERITED_EPOCH]
        return bool(epoch > steps.get_epochs(rows)[-1])


def _separate_sections(column: _Column) -> list[tuple[Label, Floats]]:
    """Separate lines of one format that stand under alternating headings, such as `Train` and `Test`."""
    sections = np.unique(column.rows[:, SECTION])
    splits = (sections[sections > 0] % len(SECTION_SPLITS)).astype(int)
    is_alternating = len(splits) > 1 and (np.diff(splits) != 0).all()
    if not is_alternating or column.signature.is_pattern or find_split(column.label.name):
        return [(column.label, column.rows)]
    parts = []
    for split in np.unique(column.rows[:, SECTION] % len(SECTION_SPLITS)).astype(int):
        rows = column.rows[column.rows[:, SECTION] % len(SECTION_SPLITS) == split]
        rows[:, ORDINAL] = np.arange(1, len(rows) + 1)
        parts.append((replace(column.label, split_word=SECTION_SPLITS[split] or ""), rows))
    return parts


def _find_section_split(rows: Floats) -> Split | None:
    """A heading counts only if it precedes every row, one by one."""
    sections = rows[:, SECTION]
    splits = np.unique(sections % len(SECTION_SPLITS))
    has_own_headings = len(splits) == 1 and (np.diff(sections) > 0).all()
    return SECTION_SPLITS[int(splits[0])] if has_own_headings else None


def _mark_filtered_nans(all_series: list[Series]) -> list[Series]:
    """Hugging Face's Trainer logs a loss of 0 in place of NaN, which is restored here."""
    by_name = {series.name: series for series in all_series}
    for prefix in ("", "train/"):
        loss, gradient_norm = by_name.get(f"{prefix}loss"), by_name.get(f"{prefix}grad_norm")
        if loss is None or loss.values[-1] != 0:
            continue
        nonzero = np.flatnonzero(loss.values)
        zero_start = nonzero[-1] + 1 if len(nonzero) else 0
        if gradient_norm is not None:
            is_filtered = not np.isfinite(gradient_norm.values[-1])
        else:
            has_jumped = (
                0 < zero_start < len(loss.values) - 1 and loss.values[zero_start - 1] > _MIN_DIVERGED_LOSS
            )
            is_filtered = bool(has_jumped) and f"{prefix}learning_rate" in by_name
        if is_filtered:
            loss.values[zero_start:] = np.nan
    return all_series
