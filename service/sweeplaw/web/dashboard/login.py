"""Trading the token for a browser's session."""

from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from sweeplaw.actions.users import session_of
from sweeplaw.web.authentication import SESSION_COOKIE, logged_in, user_of
from sweeplaw.web.dependencies import Caller, read_body
from sweeplaw.web.pages import render

router = APIRouter(include_in_schema=False)
_FORM_BYTES = 8192


@router.get("/login")
def form() -> HTMLResponse:
    return render("login.html", wrong=False)


@router.post("/login")
async def log_in(caller: Caller, request: Request, next: str = "/") -> Response:
    fields = parse_qs((await read_body(request, "form", _FORM_BYTES)).decode("latin-1"))
    token = fields.get("token", [""])[0]
    if not await user_of(caller, session_of(token), caller.settings.api_token()):
        return render("login.html", wrong=True)
    return logged_in(request, token, next)


@router.post("/logout")
def log_out() -> Response:
    response = RedirectResponse("/login", 303)
    response.delete_cookie(SESSION_COOKIE)
    return response
