"""From a program's log, as it grows, to the events that keep its stored history up to date."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import numpy as np

from sweeplaw_trainers.contract.names import words
from sweeplaw_trainers.contract.runs import Ended, Output, Point, Rewound, Run, Summary, Warned
from sweeplaw_trainers.logs.alignment import Points, align_steps
from sweeplaw_trainers.logs.line_format import ATTEMPT
from sweeplaw_trainers.logs.run_log import MetricRequest, RunLog, RunMetrics
from sweeplaw_trainers.logs.series import Series
from sweeplaw_trainers.logs.steps import Mask
from sweeplaw_trainers.logs.vocabulary import RECORD_WORDS
from sweeplaw_trainers.runners.opaque import Divergence, is_watched_metric, state_at_the_end

_MIN_TRAINING_STEPS = 3
"""A setting and the step from which a program resumes may both look like steps."""
_MAX_CHECKED_VALUES = 16


class History:
    """A later line can change how earlier ones are read, so each update compares the whole history."""

    def __init__(self, run: Run, request: MetricRequest, log: RunLog, *, has_whole_log: bool) -> None:
        """`log` holds the attempts that `run` continues: all of them if `has_whole_log`."""
        self._run = run
        self._request = request
        self._log = log
        self.has_whole_log = has_whole_log
        self.has_advanced = False
        """Whether the program has trained, as opposed to repeating the result of an earlier attempt."""
        self.has_diverged = False
        self._metrics = log.extract_metrics(is_final=False)
        self._stored_step = run.objective_step
        if self._stored_step is not None and (earlier := self._metrics.series.get(request.objective)):
            self._stored_step = min(self._stored_step, earlier.axis.steps[-1])
        self._emitted: Points | None = None
        self._has_warned = False
        self._divergence = Divergence(request.objective)
        self._checked_positions: dict[str, float] = {}

    def update(self, *, is_final: bool = False) -> list[Point | Rewound | Warned]:
        """Return what has changed. `is_final` says that the program has exited by itself."""
        self._metrics = self._log.extract_metrics(is_final=is_final)
        self.has_advanced |= self._shows_progress()
        self._check_divergence()
        return [*self._compare_points(), *self._warn_of_ambiguity()]

    def summarize(self) -> Iterator[Summary | Output | Warned]:
        """Yield the events that follow an attempt's last update."""
        metrics = self._metrics
        if self._emitted is not None:
            yield Summary(self._run.id, metrics.results)
        if self._has_warned:
            yield Warned(self._run.id, "")
        if (series := metrics.series.get(metrics.objective)) and series.name != metrics.objective:
            source = f"the series {series.name}, as in: {series.example_line}"
            yield Output(self._run.id, f"sweeplaw: the objective {metrics.objective} is {source}\n")

    def classify_result(self) -> Ended:
        # A resumed program may finish its last steps without another evaluation.
        is_stored = bool(self._run.files) and self._run.objective_step is not None
        state, error = classify_metrics(
            self._metrics, is_required=self._request.requires_objective and not is_stored
        )
        return Ended(self._run.id, state, error, has_exited_cleanly=True)

    def _compare_points(self) -> Iterator[Point | Rewound]:
        first_step = self._find_first_step()
        if first_step is None:
            return
        points = {
            step: metrics for step, metrics in self._metrics.build_points().items() if step >= first_step
        }
        if self._emitted is None and not points:
            return
        emitted = self._emitted or {}
        outdated = (
            step for step, metrics in emitted.items() if not metrics.keys() <= points.get(step, {}).keys()
        )
        rewind_step = first_step if self._emitted is None else next(outdated, math.inf)
        if rewind_step < math.inf:
            yield Rewound(self._run.id, rewind_step)
        for step, metrics in points.items():
            if step >= rewind_step or not _are_equal(metrics, emitted.get(step, {})):
                yield Point(self._run.id, step, metrics)
        self._emitted = points

    def _find_first_step(self) -> float | None:
        """Return the step from which the log replaces the stored points, or None if that is not known yet."""
        if self.has_whole_log:
            return 0
        anchor = self._metrics.anchor
        # What a program prints as it starts does not show where it continues from.
        objective = self._metrics.series.get(self._request.objective)
        series = objective or (anchor if self._run.objective_step is None and self.has_advanced else None)
        steps = align_steps(series, anchor) if series and anchor else np.array([])
        return float(steps[0]) if np.isfinite(steps[:1]).any() else None

    def _shows_progress(self) -> bool:
        for name, series in self._metrics.series.items():
            steps = series.axis.steps[self._select_current_attempt(series)]
            has_counter = series.axis.unit in ("epoch", "step")
            if name == self._request.objective and len(steps):
                if (
                    len(steps) > 1
                    or self._stored_step is None
                    or (has_counter and steps[0] > self._stored_step)
                ):
                    return True
            elif series.axis.unit != "occurrence" and len(steps) >= _MIN_TRAINING_STEPS:
                return True
        return False

    def _check_divergence(self) -> None:
        reports: dict[float, dict[str, float]] = defaultdict(dict)
        for name, series in self._metrics.series.items():
            if is_watched_metric(name, self._request.objective) and not _is_best_so_far(name):
                is_new = self._select_current_attempt(series)
                is_new &= series.positions > self._checked_positions.get(name, -math.inf)
                for index in np.flatnonzero(is_new)[-_MAX_CHECKED_VALUES:]:
                    reports[series.positions[index]][name] = series.values[index]
                    self._checked_positions[name] = series.positions[index]
        for position in sorted(reports):
            self.has_diverged = self._divergence.is_shown_by(reports[position])

    def _select_current_attempt(self, series: Series) -> Mask:
        return np.equal(series.axis.rows[:, ATTEMPT], self._log.attempt)

    def _warn_of_ambiguity(self) -> Iterator[Warned]:
        """The user can correct the objective while the run trains. Its first values may not settle it."""
        metrics = self._metrics
        if (
            metrics.is_ambiguous
            and not self._has_warned
            and not any(series.is_isolated for series in metrics.candidates)
        ):
            self._has_warned = True
            yield Warned(self._run.id, _format_advice(metrics))


def classify_metrics(
    metrics: RunMetrics, *, is_required: bool
) -> tuple[Literal["completed", "diverged", "failed"], str | None]:
    """Return the state and the error of a program that has exited with status 0."""
    objective = metrics.objective
    if objective not in metrics.results and is_required:
        return "failed", _format_advice(metrics)
    results = {
        name: value
        for name, value in metrics.results.items()
        if name == objective or not _is_best_so_far(name)
    }
    return state_at_the_end(results, objective), None


def _format_advice(metrics: RunMetrics) -> str:
    advice = "Correct the sweep's `objective` or `metrics` with `sweeplaw edit`, which trains no run again."
    return f"{metrics.format_objective_problem()}\n{advice}"


def _is_best_so_far(name: str) -> bool:
    """Such a loss starts out as infinity."""
    return not RECORD_WORDS.isdisjoint(words(name))


def _are_equal(first: dict[str, float], second: dict[str, float]) -> bool:
    """NaN is equal to NaN here."""
    return first == second or repr(sorted(first.items())) == repr(sorted(second.items()))
