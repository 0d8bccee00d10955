"""Rejection of query parameters and request bodies that a REST route does not declare.

FastAPI ignores both, so `POST /sweeps/ID/cancel?run=RUN` would cancel the whole sweep. The keys of a declared
body are validated by its model, which must forbid extra keys as `SpecPart` does.
"""

from contextlib import suppress

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from pydantic import BaseModel

from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from sweeplaw.spec.document import parse_document
from sweeplaw.web.dependencies import read_body
from sweeplaw_trainers.contract.names import unknown_name

_EMPTY_BODIES = (b"", b"{}", b"null")
"""What HTTP clients send for a request without content."""
_MAX_QUOTED_LENGTH = 80


async def reject_undeclared_input(request: Request) -> None:
    """Raise InvalidInput, naming the first query parameter or body key that the route would ignore."""
    route: APIRoute = request.scope["route"]
    declared_names = _collect_query_names(route.dependant)
    for name in request.query_params:
        if name not in declared_names:
            raise InvalidInput(name[:_MAX_QUOTED_LENGTH], _format_query_error(name, declared_names))
    if route.body_field or "requestBody" in (route.openapi_extra or {}):
        return
    body = await read_body(request, "request body", limits.SPEC_BYTES)
    if b"".join(body.split()) not in _EMPTY_BODIES:
        raise await run_in_threadpool(_build_body_error, body)


def _collect_query_names(dependant: Dependant) -> set[str]:
    """Return the query parameters of `dependant` and its dependencies, with models expanded to fields."""
    names: set[str] = set()
    for parameter in dependant.query_params:
        annotation = parameter.field_info.annotation
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            names.update(field.alias or name for name, field in annotation.model_fields.items())
        else:
            names.add(parameter.alias)
    return names.union(*map(_collect_query_names, dependant.dependencies))


def _format_query_error(name: str, declared_names: set[str]) -> str:
    if declared_names:
        return unknown_name("query parameter", name, declared_names)
    return "unknown query parameter; this endpoint takes none"


def _build_body_error(body: bytes) -> InvalidInput:
    with suppress(InvalidInput):
        for key in parse_document(body):
            return InvalidInput(str(key)[:_MAX_QUOTED_LENGTH], "unknown key; this endpoint takes no body")
    excerpt = body[:_MAX_QUOTED_LENGTH].decode(errors="replace")
    return InvalidInput("body", f"this endpoint takes no body, but received {excerpt!r}")
