"""Metrics that a program logs by name: through wandb, TensorBoard or its file of JSON lines.

Each record is one JSON object. Its keys that start with an underscore are not metrics:

    _step         The step that the program gave.
    _log_index    The step that wandb counted, which starts again in each process.
    _directory    The directory of a TensorBoard event, and _time its wall time.
    _aggregates   By a metric's name or glob, the `summary` of `wandb.define_metric`.
    _is_result    The program has assigned these values to wandb's summary.
"""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from sweeplaw_trainers.contract.metrics import usual_goal
from sweeplaw_trainers.logs import vocabulary
from sweeplaw_trainers.logs.labels import Label
from sweeplaw_trainers.logs.line_format import Floats, LineFormat, Signature

_MAX_FORMAT_COUNT = 2000
_SUMMARIES: dict[str, Callable[[Floats], Any]] = {
    "min": np.min,
    "max": np.max,
    "mean": np.mean,
    "first": lambda values: values[0],
}


class RecordParser:
    def __init__(self) -> None:
        self.attempt = 0
        self._formats: dict[tuple[str, str], LineFormat] = {}
        self._summaries: dict[str, str] = {}
        self._assigned_results: dict[str, float] = {}
        self._logged_names: set[str] = set()
        self._record_count = 0

    @property
    def formats(self) -> list[LineFormat]:
        return list(self._formats.values())

    def add_record(self, record: Mapping[str, Any]) -> None:
        if isinstance(summaries := record.get("_aggregates"), dict):
            self._summaries |= {name: str(summary) for name, summary in summaries.items()}
            return
        self._record_count += 1
        values = dict(_flatten_numbers(record))
        step = values.pop("_step" if "_step" in values else "step", math.nan)
        log_index = values.pop("_log_index", math.nan)
        position = values.pop("_time", self._record_count)
        counters = {vocabulary.find_counter(name): value for name, value in values.items()}
        if math.isnan(step):
            step = counters.get("global_step", counters.get("step", math.nan))
        directory = str(record.get("_directory", ""))
        if record.get("_is_result"):
            self._assigned_results |= values
            values = {name: value for name, value in values.items() if name not in self._logged_names}
        for name, value in values.items():
            if line_format := self._get_format(directory, name, record):
                row = counters.get("epoch", math.nan), step, log_index, math.nan, value
                line_format.append((position, self.attempt, 0, False), row)
                if not record.get("_is_result"):
                    self._logged_names.add(name)
                    self._assigned_results.pop(name, None)

    def summarize(self, name: str, values: Floats) -> float:
        """Return a metric's result: its last value, unless the program has told wandb otherwise."""
        if name in self._assigned_results:
            return self._assigned_results[name]
        matching = [summary for pattern, summary in self._summaries.items() if fnmatchcase(name, pattern)]
        summaries = (self._summaries.get(name) or (matching[-1] if matching else "last")).split(",")
        summary = usual_goal(name) if usual_goal(name) in summaries or "best" in summaries else summaries[0]
        # A run that has diverged keeps that result.
        if summary not in _SUMMARIES or not np.isfinite(values[-1]):
            return float(values[-1])
        return float(_SUMMARIES[summary](values[np.isfinite(values)]))

    def _get_format(self, directory: str, name: str, record: Mapping[str, Any]) -> LineFormat | None:
        if (directory, name) not in self._formats and len(self._formats) < _MAX_FORMAT_COUNT:
            context = (directory,) if directory else ()
            signature = Signature((Label(name),), frozenset({"step"}), context, is_record=True)
            self._formats[directory, name] = LineFormat(signature, json.dumps(record))
        return self._formats.get((directory, name))


def parse_records(text: str) -> Iterator[dict[str, Any]]:
    """Yield the JSON objects among the lines of `text`."""
    for line in text.split("\n"):
        with suppress(ValueError, RecursionError):
            if isinstance(record := json.loads(line), dict):
                yield record


def _flatten_numbers(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    """Yield its numbers, quoted or not."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_numbers(value, f"{prefix}{name}.")
        elif isinstance(value, int | float | str) and not isinstance(value, bool) and name != "_directory":
            with suppress(ValueError, OverflowError):
                yield f"{prefix}{name}", float(value)
