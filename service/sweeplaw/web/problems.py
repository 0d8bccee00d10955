"""Every error as an RFC 9457 problem document."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import sqlalchemy as sa
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from sweeplaw.core.errors import InvalidInput, SweeplawError, invalid_input
from sweeplaw.web.pages import render

_logger = logging.getLogger("sweeplaw")
_MEDIA_TYPE = "application/problem+json"


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    field: str | None = None


PROBLEM_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": "The request was refused",
        "content": {_MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
    }
}


def problem_response(
    status: int, detail: str, field: str | None = None, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    problem = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        detail=_encodable(detail),
        field=field and _encodable(field),
    )
    return JSONResponse(problem.model_dump(exclude_none=True), status, headers, media_type=_MEDIA_TYPE)


def wants_a_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "") and not request.scope["path"].startswith("/api/")


def _answer(
    request: Request,
    status: int,
    detail: str,
    field: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    if wants_a_page(request):
        return render(
            "problem.html",
            status,
            title=HTTPStatus(status).phrase,
            detail=_encodable(detail),
        )
    return problem_response(status, detail, field, headers)


def _encodable(text: str) -> str:
    """JSON can smuggle in half a surrogate pair, and messages quote their input."""
    return text.encode(errors="replace").decode()


def database_away(request: Request, error: sa.exc.OperationalError) -> Response:
    _logger.error("The database failed: %s", error.orig)
    detail = "the database is away or its disk is full; try again shortly"
    return _answer(request, 503, detail, headers={"Retry-After": "2"})


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(SweeplawError)
    def ours(request: Request, error: SweeplawError) -> Response:
        return _answer(
            request, error.status, str(error), error.field if isinstance(error, InvalidInput) else None
        )

    @app.exception_handler(RequestValidationError)
    def bad_parameter(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return ours(request, invalid_input({**first, "loc": first["loc"][1:]}))

    @app.exception_handler(HTTPException)
    def routing(request: Request, error: HTTPException) -> Response:
        return _answer(request, error.status_code, error.detail, headers=error.headers)

    app.exception_handler(sa.exc.OperationalError)(database_away)

    @app.exception_handler(ClientDisconnect)
    def hung_up(_: Request, __: ClientDisconnect) -> JSONResponse:
        return problem_response(400, "the body was cut short")

    @app.exception_handler(Exception)
    def unforeseen(request: Request, _: Exception) -> Response:
        return _answer(request, 500, "Something went wrong in the server; its log has the traceback.")
