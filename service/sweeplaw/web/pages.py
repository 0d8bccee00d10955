"""Rendering pages. A report is a sweep's page with its scripts and styles inside."""

import hashlib
import io
import time
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from markupsafe import Markup
from pydantic_core import to_json
from ruamel.yaml import YAML

from sweeplaw.actions.base import Context
from sweeplaw.figures import display

ASSETS = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
_STARTED = time.time()
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; form-action 'self'"
)


@cache
def _inline(name: str) -> Markup:
    return Markup(ASSETS[name].read_text(encoding="utf-8"))


@cache
def _address(name: str) -> str:
    """It changes with the file, so that a browser may keep what it has."""
    return f"/static/{name}?{ASSETS[name].stat().st_mtime_ns:x}"


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.policies["json.dumps_function"] = lambda value, **_: to_json(value, inf_nan_mode="null").decode()
_templates.globals |= {
    "display": display,
    "inline": _inline,
    "address": _address,
    "standalone": False,
    "stamp": "",
    "asker": None,
}


def render(template: str, status: int = 200, **context: Any) -> HTMLResponse:
    headers = (
        {} if context.get("standalone") else {"Content-Security-Policy": _POLICY, "Cache-Control": "no-store"}
    )
    return HTMLResponse(_templates.get_template(template).render(context), status, headers)


def stamp_of(caller: Context, *shown: object) -> str:
    """Equal where a page would be the same. A restart may bring other templates."""
    return hashlib.sha256(to_json([_STARTED, caller.user, caller.scheduler_problem(), *shown])).hexdigest()[
        :24
    ]


def unchanged(request: Request, stamp: str) -> Response | None:
    """The answer to a page that asks for itself again, and has that stamp already."""
    return Response(status_code=204) if stamp and request.headers.get("x-stamp") == stamp else None


def as_yaml(spec: dict[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(spec, text)
    return text.getvalue()
