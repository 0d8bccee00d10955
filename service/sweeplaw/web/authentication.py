"""Who may talk to the server: holders of a token, and browsers that have logged in."""

import hmac
import re
from urllib.parse import urlencode

import sqlalchemy as sa
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sweeplaw.actions.base import Context
from sweeplaw.actions.users import identify, session_of
from sweeplaw.core.errors import Unauthorized
from sweeplaw.records import ADMINISTRATOR
from sweeplaw.web.problems import database_away, problem_response, wants_a_page

SESSION_COOKIE = "sweeplaw_session"
_OPEN_PATHS = ("/api/v1/health", "/login", "/logout", "/static/style.css")
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
}
_OWN_PATH = re.compile(r"/([\w?][\x21-\x7e]*)?")


def logged_in(request: Request, token: str, destination: str) -> Response:
    response = RedirectResponse(destination if _OWN_PATH.fullmatch(destination) else "/", 303)
    secure = request.headers.get("origin", request.url.scheme).startswith("https")
    response.set_cookie(SESSION_COOKIE, session_of(token), httponly=True, samesite="lax", secure=secure)
    return response


def _matches(offered: str, secret: str) -> bool:
    return hmac.compare_digest(offered.strip().encode(errors="replace"), secret.encode())


async def user_of(context: Context, session: str, own_token: str) -> str | None:
    if _matches(session, session_of(own_token)):
        return ADMINISTRATOR
    return await run_in_threadpool(identify, context, session) if session else None


class Guard:
    def __init__(self, app: ASGIApp, context: Context, login_key: str | None) -> None:
        self._app = app
        self._context = context
        self._token = context.settings.api_token()
        self._login_key = login_key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            refusal = await self._refusal(Request(scope)) if scope["type"] == "http" else None
        except sa.exc.OperationalError as error:
            refusal = database_away(Request(scope), error)
        await (refusal or self._app)(scope, receive, send_with_headers)

    async def _refusal(self, request: Request) -> Response | None:
        host, path = request.headers.get("host", ""), request.scope["path"]
        if _from_another_site(request, host):
            return problem_response(403, "a page from another site may not use this server")
        if (
            request.method == "GET"
            and self._login_key
            and _matches(request.query_params.get("login", ""), self._login_key)
        ):
            rest = request.url.remove_query_params("login").query
            return logged_in(request, self._token, f"{path}?{rest}".rstrip("?"))
        request.scope["user"] = await user_of(self._context, _session_in(request), self._token)
        if request.scope["user"] or path in _OPEN_PATHS:
            return None
        if wants_a_page(request):
            query = request.scope["query_string"].decode("latin-1")
            return RedirectResponse(f"/login?{urlencode({'next': f'{path}?{query}'.rstrip('?')})}", 303)
        return problem_response(401, str(Unauthorized()), headers={"WWW-Authenticate": "Bearer"})


def _session_in(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return session_of(token) if scheme.lower() == "bearer" else request.cookies.get(SESSION_COOKIE, "")


def _from_another_site(request: Request, host: str) -> bool:
    """Following a link is harmless, since no GET changes anything."""
    origin = request.headers.get("origin")
    if origin is not None and origin.lower().partition("://")[2] != host.lower():
        return True
    follows_link = request.method == "GET" and request.headers.get("sec-fetch-dest") == "document"
    return request.headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_link
