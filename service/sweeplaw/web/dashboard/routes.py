"""The pages of sweeps, nodes and users."""

from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Header, Request
from fastapi.responses import FileResponse, HTMLResponse, Response
from starlette.datastructures import QueryParams

from sweeplaw.actions.base import Context
from sweeplaw.actions.runs import list_failures
from sweeplaw.actions.service import get_cluster
from sweeplaw.actions.sweeps import get_sweep, list_sweeps
from sweeplaw.actions.users import list_users
from sweeplaw.core.errors import NotFound
from sweeplaw.records import ADMINISTRATOR, RunState, SweepState
from sweeplaw.web.dashboard.comparing import compare
from sweeplaw.web.dashboard.content import Content
from sweeplaw.web.dashboard.controls import filter_control, fit_controls, judging_controls
from sweeplaw.web.dashboard.listing import learning_curves, list_runs
from sweeplaw.web.dashboard.question import COMMON, Question
from sweeplaw.web.dashboard.views import SweepView
from sweeplaw.web.dependencies import Caller, Cursor, Wanted
from sweeplaw.web.pages import ASSETS, as_yaml, render, stamp_of, unchanged

router = APIRouter(include_in_schema=False)
Tab = Literal["answer", "explore", "runs", "compare"]
_RUNS_SHOWN_AT_ONCE = 20_000
"""A larger sweep's page comes first, and says that it is reading."""
_COMPILE_AHEAD = b"//# allFunctionsCalledOnLoad\n"
"""Chromium then compiles a script off the page's thread, and shows the answer meanwhile."""


@router.get("/")
def sweeps(
    caller: Caller,
    request: Request,
    wanted: Wanted,
    cursor: Cursor = None,
    state: SweepState | Literal[""] = "",
) -> HTMLResponse:
    page = list_sweeps(caller, cursor=cursor, wanted=wanted, state=state or None)
    owners = [ADMINISTRATOR, *(each.name for each in list_users(caller).items)]
    older = request.url.include_query_params(cursor=page.next).query
    about: dict[str, Any] = {"wanted": wanted, "state": state, "owners": owners, "older": older}
    return render("sweeps.html", asker=caller, page=page, cluster=get_cluster(caller), **about)


@router.get("/nodes")
def nodes(caller: Caller) -> HTMLResponse:
    return render("nodes.html", asker=caller, cluster=get_cluster(caller))


@router.get("/users")
def users(caller: Caller) -> HTMLResponse:
    return render("users.html", asker=caller, users=list_users(caller).items)


@router.get("/sweeps/{sweep_id}")
def sweep(
    caller: Caller,
    sweep_id: str,
    request: Request,
    tab: Tab = "answer",
    x_refresh: Annotated[bool, Header()] = False,
) -> Response:
    # The state is read first: a page that says "completed" is not made again, and must hold every result.
    record, query = get_sweep(caller, sweep_id), request.query_params
    loading = record.runs > _RUNS_SHOWN_AT_ONCE and not x_refresh
    is_still = not (loading or record.counts[RunState.RUNNING] or tab == "compare")
    stamp = stamp_of(caller, record, str(query)) if is_still else ""
    if response := unchanged(request, stamp):
        return response
    question = Question(caller, record, query)
    content = Content() if loading else _content(caller, question, tab, query)
    return _page(
        caller, question, query, tab=tab, content=content, loading=loading, asker=caller, stamp=stamp
    )


def _answer(caller: Context, view: SweepView) -> Content:
    content = view.answer()
    if view.best.items and not (content.figures or view.sweep.swept):
        content.figures += learning_curves(caller, view.question, view.best.items[0].run_ids)
    return content


def _content(caller: Context, question: Question, tab: Tab, query: QueryParams) -> Content:
    view = SweepView(question)
    match tab:
        case "answer":
            content = _answer(caller, view)
        case "explore":
            content = view.explore()
        case "runs":
            content = list_runs(caller, question, query.getlist("run"))
        case "compare":
            content = compare(caller, question)
    if tab in ("answer", "compare"):
        content.controls += fit_controls(question, query)
    content.controls = [
        *judging_controls(question, query),
        *content.controls,
        filter_control(question, query),
    ]
    return content


@router.get("/sweeps/{sweep_id}/report.html")
def report(caller: Caller, sweep_id: str, request: Request) -> HTMLResponse:
    question = Question(caller, get_sweep(caller, sweep_id), query := request.query_params)
    content = _answer(caller, view := SweepView(question))
    if question.sweep.swept:
        shown = {figure.title for figure in content.figures}
        content.figures += [each for each in view.explore().figures if each.title not in shown]
    return _page(caller, question, query, tab="answer", content=content, loading=False, standalone=True)


def _page(caller: Context, question: Question, query: QueryParams, **context: Any) -> HTMLResponse:
    record = question.sweep
    return render(
        "sweep.html",
        sweep=record,
        query=query,
        common=urlencode({name: query[name] for name in COMMON if name in query}),
        errors=question.errors,
        failures=list_failures(caller, record.id).items if record.counts[RunState.FAILED] else [],
        spec=as_yaml(record.spec),
        **context,
    )


@router.get("/static/{name}")
def asset(name: str) -> Response:
    if name not in ASSETS:
        raise NotFound("there is no such file")
    headers = {"Cache-Control": "private, max-age=31536000, immutable"}
    if name.endswith(".js"):
        return Response(
            _COMPILE_AHEAD + ASSETS[name].read_bytes(), headers=headers, media_type="text/javascript"
        )
    return FileResponse(ASSETS[name], headers=headers)
