"""Reading runs."""

from collections.abc import Callable
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import PlainTextResponse, StreamingResponse
from pydantic import Field

from sweeplaw.actions import runs
from sweeplaw.actions.base import Context
from sweeplaw.analysis.best import Best, rank_configs
from sweeplaw.analysis.exploring import BestSoFar, Summary, best_so_far, summarise
from sweeplaw.analysis.filtering import filtered
from sweeplaw.analysis.importance import Importances, importances
from sweeplaw.analysis.objectives import Pareto, pareto_front
from sweeplaw.analysis.results import Results
from sweeplaw.core import limits
from sweeplaw.records import Failures, History, LogPreview, Run, RunFiles, RunPage, RunState
from sweeplaw.spec.options import FitOptions, SummaryOptions, Which
from sweeplaw.web.dependencies import Caller, Cursor, Limit, read_body

router = APIRouter(tags=["runs"])
_LOG_BODY = {"requestBody": {"required": True, "content": {"text/plain": {"schema": {"type": "string"}}}}}


class CsvResponse(StreamingResponse):
    media_type = "text/csv"


class Ranking(FitOptions):
    limit: int = Field(10, ge=1, le=limits.PAGE_ITEMS)


def _analyse[Answer](
    caller: Context, sweep_id: str, options: FitOptions, name: str, analysis: Callable[[Results], Answer]
) -> Answer:
    return runs.analyse(caller, sweep_id, options, name, lambda own: analysis(filtered(own, options.where)))


@router.get("/sweeps/{sweep_id}/runs")
def list_runs(
    caller: Caller,
    sweep_id: str,
    limit: Limit = 100,
    cursor: Cursor = None,
    state: RunState | None = None,
    point: Which | None = None,
) -> RunPage:
    return runs.list_runs(caller, sweep_id, limit, cursor, state, point)


@router.get("/sweeps/{sweep_id}/runs.csv", response_class=CsvResponse)
def export_runs(caller: Caller, sweep_id: str, point: Which | None = None) -> CsvResponse:
    """A row for each run, with its config and its metrics."""
    return CsvResponse(
        runs.export_runs(caller, sweep_id, point),
        headers={"Content-Disposition": f'attachment; filename="{sweep_id}.csv"'},
    )


@router.get("/sweeps/{sweep_id}/best")
def best_configs(caller: Caller, sweep_id: str, ranking: Annotated[Ranking, Query()]) -> Best:
    """Configs by their mean over seeds. One with diverged or pruned seeds ranks below those with fewer."""
    return _analyse(caller, sweep_id, ranking, "best", lambda own: rank_configs(own, ranking.limit))


@router.get("/sweeps/{sweep_id}/pareto")
def pareto(caller: Caller, sweep_id: str, judging: Annotated[FitOptions, Query()]) -> Pareto:
    """The configs that keep the constraints, and that no other matches in all objectives and beats in one."""
    return _analyse(caller, sweep_id, judging, "pareto", pareto_front)


@router.get("/sweeps/{sweep_id}/importances")
def parameter_importances(
    caller: Caller, sweep_id: str, judging: Annotated[FitOptions, Query()]
) -> Importances:
    """How much each swept parameter matters for reaching the best results."""
    return _analyse(caller, sweep_id, judging, "importances", importances)


@router.get("/sweeps/{sweep_id}/summary")
def summary(caller: Caller, sweep_id: str, view: Annotated[SummaryOptions, Query()]) -> Summary:
    """A metric's mean at each value of a parameter or of another metric."""
    return runs.analyse(
        caller, sweep_id, view, "summary", lambda own: summarise(own, view.x, view.group, view.where)
    )


@router.get("/sweeps/{sweep_id}/best-so-far")
def records(caller: Caller, sweep_id: str, judging: Annotated[FitOptions, Query()]) -> BestSoFar:
    return _analyse(caller, sweep_id, judging, "best-so-far", best_so_far)


@router.get("/sweeps/{sweep_id}/failures")
def list_failures(caller: Caller, sweep_id: str) -> Failures:
    """Its failed runs by their cause, the commonest first."""
    return runs.list_failures(caller, sweep_id)


@router.get("/runs/{run_id}")
def get_run(caller: Caller, run_id: str) -> Run:
    return runs.get_run(caller, run_id)


@router.get("/runs/{run_id}/history")
def get_history(caller: Caller, run_id: str) -> History:
    return runs.get_history(caller, run_id)


@router.get("/runs/{run_id}/output", response_class=PlainTextResponse)
def get_output(caller: Caller, run_id: str) -> str:
    """The end of what a plugin or a program printed."""
    return runs.get_output(caller, run_id)


async def _read_log(request: Request) -> bytes:
    return await read_body(request, "log", limits.LOG_BYTES)


@router.post("/metrics/preview", openapi_extra=_LOG_BODY)
def preview_metrics(
    caller: Caller,
    log: Annotated[bytes, Depends(_read_log)],
    objective: Annotated[str | None, Query(max_length=limits.TEXT_CHARS)] = None,
) -> LogPreview:
    """The series in a program's log, or the one that `objective` means. Nothing is stored."""
    return runs.preview_metrics(caller, log, objective)


@router.get("/runs/{run_id}/files")
def list_files(caller: Caller, run_id: str) -> RunFiles:
    """What the run has written."""
    return runs.list_files(caller, run_id)


class Download(StreamingResponse):
    media_type = "application/octet-stream"


@router.get("/runs/{run_id}/files/{path:path}", response_class=Download)
def get_file(caller: Caller, run_id: str, path: str) -> Download:
    """Always as a download, since a page that a run made would act with its reader's rights."""
    size, pieces = runs.read_file(caller, run_id, path)
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(path.rpartition('/')[2])}",
        "Content-Length": str(size),
        "Content-Security-Policy": "sandbox",
    }
    return Download(pieces, headers=headers)
