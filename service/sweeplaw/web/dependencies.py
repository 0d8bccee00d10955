"""What endpoints are given."""

import hashlib
from dataclasses import replace
from typing import Annotated, Any

from fastapi import Depends, Header, Query, Request

from sweeplaw.actions.base import Context
from sweeplaw.core import limits
from sweeplaw.core.errors import TooLarge
from sweeplaw.spec.document import parse_document, parse_documents
from sweeplaw.spec.labels import SweepFilter
from sweeplaw.spec.model import Extension
from sweeplaw.store.submission import IdempotencyKey


async def _context(request: Request) -> Context:
    return replace(request.app.state.context, user=request.scope["user"])


Caller = Annotated[Context, Depends(_context)]
Limit = Annotated[int, Query(ge=1, le=limits.PAGE_ITEMS)]
Cursor = Annotated[int | None, Query(ge=0, lt=2**31, description="`next` of the page before")]


IdempotencyHeader = Annotated[
    str | None,
    Header(pattern=r"^[ -~]{1,200}$", description="A request that repeats a key gets the first one's sweep"),
]


def keyed(caller: Context, key: str | None, request: bytes) -> IdempotencyKey | None:
    """Users' keys are apart from each other's. No key holds a tab."""
    scope = "" if caller.is_administrator else f"{caller.user}\t"
    return IdempotencyKey(scope + key, hashlib.sha256(request).hexdigest()) if key else None


async def _sweep_filter(
    name: str = "", owner: str = "", tag: Annotated[list[str] | None, Query()] = None, text: str = ""
) -> SweepFilter:
    return SweepFilter.read({"name": name, "owner": owner, "tag": tag, "text": text})


Wanted = Annotated[SweepFilter, Depends(_sweep_filter)]


async def read_body(request: Request, what: str, limit_bytes: int) -> bytes:
    if (declared := request.headers.get("content-length", "")).isdecimal() and int(
        declared[:20]
    ) > limit_bytes:
        raise TooLarge(what, limit_bytes)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit_bytes:
            raise TooLarge(what, limit_bytes)
    return bytes(body)


async def spec_body(request: Request) -> bytes:
    return await read_body(request, "spec", limits.SPEC_BYTES)


def _document(body: Annotated[bytes, Depends(spec_body)]) -> dict[str, Any]:
    return parse_document(body)


Document = Annotated[dict[str, Any], Depends(_document)]


def _extensions(body: Annotated[bytes, Depends(spec_body)]) -> list[Extension]:
    return [Extension.read(document) for document in parse_documents(body)]


Extensions = Annotated[list[Extension], Depends(_extensions)]


async def _table(request: Request) -> bytes:
    return await read_body(request, "table", limits.CSV_BYTES)


Table = Annotated[bytes, Depends(_table)]
