"""All that a run has logged, and the metrics that it amounts to."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from sweeplaw_trainers.contract.metrics import LONGEST_NAME, MOST_METRICS
from sweeplaw_trainers.contract.runs import Stream, as_text
from sweeplaw_trainers.logs.alignment import Points, build_points
from sweeplaw_trainers.logs.line_format import LineFormat
from sweeplaw_trainers.logs.parser import LogParser
from sweeplaw_trainers.logs.records import RecordParser, parse_records
from sweeplaw_trainers.logs.series import Series, extract_series
from sweeplaw_trainers.logs.series_names import assign_unique_names, match_series
from sweeplaw_trainers.logs.vocabulary import is_quality_name

_MAX_LISTED_SERIES = 12


@dataclass(frozen=True)
class MetricRequest:
    """The metrics that a run's sweeps ask for."""

    objective: str
    other_names: tuple[str, ...] = ()
    """Of further objectives and of constraints."""
    patterns: Mapping[str, str] = field(default_factory=dict)
    requires_objective: bool = True

    @classmethod
    def from_specs(cls, specs: Sequence[Mapping[str, Any]]) -> "MetricRequest":
        """`specs` are the stored specs of a run's sweeps. The first one's objective gives the run's steps."""
        objective = specs[0]["objective"]["metric"]
        names = {
            name
            for spec in specs
            for name in (
                *(goal["metric"] for goal in (spec["objective"], *spec.get("other_objectives", ()))),
                *spec.get("constraints", ()),
            )
        }
        patterns, is_required = specs[0].get("metrics", {}), specs[0].get("requires_objective", True)
        return cls(objective, tuple(sorted(names - {objective})), patterns, is_required)

    @property
    def names(self) -> list[str]:
        return [self.objective, *self.other_names]

    @property
    def digest(self) -> str:
        return hashlib.sha256(as_text(vars(self)).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class RunMetrics:
    series: dict[str, Series]
    """Those of the history, by their stored name. A series that a requested name matches has that name."""
    anchor: Series | None
    """The series whose steps the history has."""
    results: dict[str, float]
    """The result of every metric, including those that are not in the history."""
    objective: str
    candidates: list[Series]
    """The series that the objective may mean, or if there is none, all series."""
    is_ambiguous: bool

    def build_points(self) -> Points:
        return build_points(self.series, self.anchor, self.objective) if self.anchor else {}

    def format_objective_problem(self) -> str:
        """Return why there is no objective, with the series that could be."""
        lines = [
            f"\n  {series.name}, as in: {series.example_line}"
            for series in self.candidates[:_MAX_LISTED_SERIES]
        ]
        if more_count := len(self.candidates) - len(lines):
            lines.append(f"\n  and {more_count} more")
        if self.is_ambiguous:
            problem = f"The objective {self.objective} matches {len(self.candidates)} series:"
        else:
            problem = f"It never reported {self.objective}. It " + (
                "did report:" if lines else "reported no metric."
            )
        return problem + "".join(lines)


def is_objective_error(error: str) -> bool:
    """Return whether `error` is one of `format_objective_problem`."""
    return error.startswith(("The objective ", "It never reported "))


class RunLog:
    """Takes a run's output and records, attempt by attempt."""

    def __init__(self, request: MetricRequest, parameter_names: Collection[str] = ()) -> None:
        """A program that prints one of its `parameter_names` does not report a metric."""
        self._request = request
        self._requested_names = request.names
        self._ignored_names = set(parameter_names).difference(self._requested_names, request.patterns)
        self._output = LogParser(request.patterns)
        self._logged = RecordParser()
        self._events = RecordParser()
        self._earlier_row_counts: dict[LineFormat, int] = {}

    @property
    def attempt(self) -> int:
        """The number of attempts that have ended."""
        return self._output.attempt

    def add_text(self, stream: Stream, text: str) -> None:
        """`text` is whole lines: those of a LineDecoder, or of JSON."""
        if stream == "output":
            return self._output.parse_text(text)
        for record in parse_records(text):
            (self._events if "_directory" in record else self._logged).add_record(record)
        return None

    def end_attempt(self) -> None:
        self._output.end_attempt()
        self._logged.attempt = self._events.attempt = self.attempt
        self._earlier_row_counts = {
            line_format: line_format.row_count for line_format in self._list_formats()
        }

    def count_reports(self) -> int:
        """Return how often this attempt has repeated its most frequent line of results."""
        counts = (
            line_format.row_count - self._earlier_row_counts.get(line_format, 0)
            for line_format in self._list_formats()
            if any(
                line_format.signature.counters
                or is_quality_name(label.name)
                or label.name in self._requested_names
                for label in line_format.signature.labels
            )
        )
        return max(counts, default=0)

    def _list_formats(self) -> list[LineFormat]:
        return [*self._output.formats.values(), *self._logged.formats, *self._events.formats]

    def list_printed_series(self, *, is_final: bool = True) -> list[Series]:
        if is_final:
            self._output.close_box()
        found = extract_series(self._output.formats.values(), self._requested_names, is_final=is_final)
        return _select_storable(found, self._ignored_names)

    def extract_metrics(self, *, is_final: bool = True) -> RunMetrics:
        """The history comes from one source: the first that has the objective.

        Args:
            is_final: Whether the program has exited by itself, so that its last pass is complete.
        """
        objective = self._request.objective
        logged, events = (
            _select_storable(extract_series(parser.formats, is_final=is_final))
            for parser in (self._logged, self._events)
        )
        printed = self.list_printed_series(is_final=is_final)
        # What is printed is often rounded, so it comes last unless the spec points to it.
        sources = (
            [printed, logged, events] if objective in self._request.patterns else [logged, events, printed]
        )
        matches = [match_series(objective, source) for source in sources]
        ranks = [_rank_source(objective, *pair) for pair in zip(sources, matches, strict=True)]
        index = ranks.index(max(ranks))
        is_ambiguous = len(matches[index]) > 1
        named_sources = [self._apply_requested_names(source) for source in sources]
        results: dict[str, float] = {}
        for source in [named_sources[index], *named_sources]:
            for name, series in source.items():
                if name not in results and len(results) < MOST_METRICS:
                    results[name] = self._logged.summarize(series.name, series.values)
        history = {name: series for name, series in named_sources[index].items() if name in results}
        candidates = matches[index] or sorted(chain(*sources), key=_get_listing_order)
        anchor = _choose_anchor(history, objective, is_final=is_final)
        return RunMetrics(history, anchor, results, objective, candidates, is_ambiguous)

    def _apply_requested_names(self, source: Sequence[Series]) -> dict[str, Series]:
        requested = {
            name: matches[0]
            for name in self._requested_names
            if len(matches := match_series(name, source)) == 1
        }
        others = sorted(
            (series for series in source if series not in requested.values()), key=_get_listing_order
        )
        return requested | {series.name: series for series in others}


def _select_storable(found: Sequence[Series], ignored_names: Collection[str] = ()) -> list[Series]:
    return [
        series
        for series in assign_unique_names(
            [series for series in found if series.label.text not in ignored_names]
        )
        if series.name.isprintable() and 0 < len(series.name) <= LONGEST_NAME
    ]


def _rank_source(objective: str, source: Sequence[Series], matches: Sequence[Series]) -> tuple[bool, ...]:
    has_exact_name = any(series.name == objective for series in matches)
    return has_exact_name, len(matches) == 1, bool(matches), bool(source)


def _get_listing_order(series: Series) -> tuple[bool, bool]:
    return not is_quality_name(series.name), series.is_isolated


def _choose_anchor(all_series: Mapping[str, Series], objective: str, *, is_final: bool) -> Series | None:
    """An objective that is reported only once has no axis, so the longest curve gives it."""
    series = all_series.get(objective)
    if series and (
        len(series.values) > 1
        or not is_final
        or (series.signature.counters and series.axis.unit != "occurrence")
    ):
        return series

    def rate(candidate: Series) -> tuple[bool, bool, int]:
        return len(candidate.values) > 1, is_quality_name(candidate.name), len(candidate.values)

    longest = max(all_series.values(), key=rate, default=None)
    return series if series and longest and len(longest.values) == 1 else longest
