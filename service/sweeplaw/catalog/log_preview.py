"""The series that a program's log would give."""

import math
from collections.abc import Iterable

from sweeplaw.core.errors import InvalidInput
from sweeplaw.records import LogPreview, LogSeries
from sweeplaw_trainers.contract.runs import to_step
from sweeplaw_trainers.logs.run_log import MetricRequest, RunLog
from sweeplaw_trainers.logs.series import Series
from sweeplaw_trainers.logs.text import LineDecoder

BLOCK_BYTES = 2**20


def preview_log(blocks: Iterable[bytes], objective: str | None = None) -> LogPreview:
    """Raises InvalidInput if `objective` does not match exactly one series."""
    log = RunLog(MetricRequest(objective or ""))
    decoder = LineDecoder()
    for block in blocks:
        log.add_text("output", decoder.decode(block))
    log.add_text("output", decoder.decode(b"", is_final=True))
    if not objective:
        return LogPreview(items=list(map(_describe_series, log.list_printed_series())))
    metrics = log.extract_metrics()
    if objective not in metrics.series:
        raise InvalidInput("objective", metrics.format_objective_problem())
    return LogPreview(items=[_describe_series(metrics.series[objective])])


def _describe_series(series: Series) -> LogSeries:
    first_value, last_value = (
        float(value) if math.isfinite(value) else None for value in series.values[[0, -1]]
    )
    return LogSeries(
        name=series.name,
        line=series.example_line,
        count=len(series.values),
        step_unit=series.axis.unit,
        first_step=to_step(series.axis.steps[0]),
        first_value=first_value,
        last_step=to_step(series.axis.steps[-1]),
        last_value=last_value,
    )
