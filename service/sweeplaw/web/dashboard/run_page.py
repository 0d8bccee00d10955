"""A run's page."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Request, Response

from sweeplaw.actions.runs import get_history, get_output, get_run, get_sweeps_of_run, list_files
from sweeplaw.core.errors import Forbidden
from sweeplaw.figures import display
from sweeplaw.figures.exploring import history_figure
from sweeplaw.figures.plotting import Figure
from sweeplaw.records import HistoryPoint, Run, Sweep
from sweeplaw.web.dashboard.content import Content
from sweeplaw.web.dependencies import Caller
from sweeplaw.web.pages import render, stamp_of, unchanged
from sweeplaw_trainers.contract.stages import STAGES

router = APIRouter(include_in_schema=False)
_KEPT_IN_A_REPEAT = (
    "trainer command base_config working_directory resume_args code metrics inputs env nested "
    "requires_objective keep measures packing"
)


@router.get("/runs/{run_id}")
def run(caller: Caller, run_id: str, request: Request) -> Response:
    record, sweeps = get_run(caller, run_id), get_sweeps_of_run(caller, run_id)
    try:
        files, files_refusal = list_files(caller, run_id).items, None
    except Forbidden as error:
        files, files_refusal = [], str(error)
    stamp = (
        ""
        if record.state == "running"
        else stamp_of(caller, record, files, [(it.id, it.name) for it in sweeps])
    )
    return unchanged(request, stamp) or render(
        "run.html",
        asker=caller,
        stamp=stamp,
        run=record,
        sweeps=sweeps,
        repeat=_command(record, sweeps[0], str(request.base_url)) if sweeps else None,
        output=get_output(caller, run_id),
        files=files,
        files_refusal=files_refusal,
        content=Content(figures=list(_figures(record, get_history(caller, run_id).items))),
    )


def _figures(record: Run, points: Sequence[HistoryPoint]) -> Iterator[Figure]:
    """train_loss, val_loss and test_loss share one."""
    kinds: dict[str, list[str]] = {}
    for metric in record.metrics:
        split, _, kind = metric.partition("_")
        if sum(metric in point.metrics for point in points) > 1:
            kinds.setdefault(kind if split in ("train", "val", "test") and kind else metric, []).append(
                metric
            )
    for number, (kind, own) in enumerate(kinds.items()):
        lines = [(display.label(each), each, points) for each in own]
        figure = history_figure(f"history-{number}", display.label(kind), kind, lines)
        yield replace(figure, sources=[f"/api/v1/runs/{record.id}/history"])


def spec_of_a_repeat(record: Run, sweep: Sweep) -> dict[str, Any]:
    own = {key: sweep.spec[key] for key in _KEPT_IN_A_REPEAT.split() if key in sweep.spec}
    # These come into a config from the spec's top.
    implied = {
        *own.keys() & {"trainer", "command", "measures"},
        *["weights"] * bool(own.get("keep") and "command" not in own),
    }
    parameters = {name: {"value": value} for name, value in record.config.items() if name not in implied}
    # A program is told its seed only where the spec names seeds, or a search has drawn one.
    seeds = {"search": "random", "max_runs": 1} if "seed" in parameters else {"seeds": [record.seed]}
    if sweep.spec["seeds"] == 1 and record.seed == 0 and "seeds" in seeds:
        seeds = {}
    rest: dict[str, Any] = {key: sweep.spec[key] for key in ("objective", "resources") if key in sweep.spec}
    return {
        "name": f"repeat of {record.id[:8]}",
        **own,
        "parameters": parameters,
        **seeds,
        **rest,
        "reuse": False,
    }


def _command(record: Run, sweep: Sweep, url: str) -> str | None:
    """An imported run was trained elsewhere, and a stage of `pbt` needs those before it."""
    if sweep.imported or STAGES in record.config:
        return None
    spec = shlex.quote(json.dumps(spec_of_a_repeat(record, sweep)))
    return f"printf %s {spec} | sweeplaw submit - --wait --url {shlex.quote(url.rstrip('/'))}"
