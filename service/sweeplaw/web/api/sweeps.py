"""Submitting, importing, reading and controlling sweeps."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from sweeplaw.actions import importing, submitting, sweeps
from sweeplaw.core import limits
from sweeplaw.records import ImportPreview, Preview, Sweep, SweepPage, SweepState, Upload
from sweeplaw.spec.labels import SweepChanges
from sweeplaw.spec.model import Extension, SweepSpec
from sweeplaw.spec.options import ImportOptions
from sweeplaw.studies import bundled_studies
from sweeplaw.web.api.schemas import document_body
from sweeplaw.web.dependencies import (
    Caller,
    Cursor,
    Document,
    Extensions,
    IdempotencyHeader,
    Limit,
    Table,
    Wanted,
    keyed,
    read_body,
)

router = APIRouter(tags=["sweeps"])
_SPEC_BODY = document_body(SweepSpec, bundled_studies()["optimal-batch"])
_EXTENSION_BODY = document_body(Extension, "parameters:\n  lr: [0.4]\n")
_ARCHIVE_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}
_TABLE_BODY = {"requestBody": {"required": True, "content": {"text/csv": {"schema": {"type": "string"}}}}}


async def _archive(request: Request) -> bytes:
    return await read_body(request, "code", limits.CODE_BYTES)


def _spec(
    document: Document, code: Annotated[str | None, Query(description="In place of the spec's `code`")] = None
) -> SweepSpec:
    return SweepSpec.read(document | ({"code": code} if code else {}))


Spec = Annotated[SweepSpec, Depends(_spec)]


@router.post("/code", status_code=201, openapi_extra=_ARCHIVE_BODY)
def upload_code(caller: Caller, archive: Annotated[bytes, Depends(_archive)]) -> Upload:
    """A folder as a .tar.gz file, for a spec's `code`."""
    return submitting.upload_code(caller, archive)


def _created(sweep: Sweep, response: Response) -> Sweep:
    response.headers["Location"] = f"/api/v1/sweeps/{sweep.id}"
    return sweep


@router.post("/sweeps", status_code=201, openapi_extra=_SPEC_BODY)
def submit_sweep(
    caller: Caller,
    spec: Spec,
    response: Response,
    resume: bool = False,
    idempotency_key: IdempotencyHeader = None,
) -> Sweep:
    """Store a sweep and queue those of its runs that it does not reuse.

    With `resume`, the latest sweep of the same spec and code goes on instead, if it was left unfinished.
    """
    key = keyed(caller, idempotency_key, spec.model_dump_json().encode())
    return _created(submitting.submit(caller, spec, key, resume), response)


@router.post("/sweeps/preview", openapi_extra=_SPEC_BODY)
def preview_sweep(caller: Caller, spec: Spec) -> Preview:
    """Check a spec and count its runs. Nothing is stored."""
    return submitting.preview(caller, spec)


@router.post("/imports", status_code=201, openapi_extra=_TABLE_BODY)
def import_results(
    caller: Caller,
    options: Annotated[ImportOptions, Query()],
    table: Table,
    response: Response,
    idempotency_key: IdempotencyHeader = None,
) -> Sweep:
    """A table of results (CSV, JSON Lines, Parquet or Excel) becomes a completed sweep."""
    key = keyed(caller, idempotency_key, options.model_dump_json().encode() + table)
    return _created(importing.import_table(caller, table, options, key), response)


@router.post("/imports/preview", openapi_extra=_TABLE_BODY)
def preview_import(caller: Caller, options: Annotated[ImportOptions, Query()], table: Table) -> ImportPreview:
    """How a table would be read. Nothing is stored."""
    return importing.preview_import(caller, table, options)


@router.get("/sweeps")
def list_sweeps(
    caller: Caller, wanted: Wanted, limit: Limit = 50, cursor: Cursor = None, state: SweepState | None = None
) -> SweepPage:
    """Newest first. `name` is any part of one, and each word of `text` is in the name, tags or note."""
    return sweeps.list_sweeps(caller, limit, cursor, wanted, state)


@router.get("/sweeps/{sweep_id}")
def get_sweep(caller: Caller, sweep_id: str) -> Sweep:
    return sweeps.get_sweep(caller, sweep_id)


@router.patch("/sweeps/{sweep_id}", openapi_extra=document_body(SweepChanges, "tags: [baseline]\n"))
def change_sweep(caller: Caller, sweep_id: str, document: Document) -> Sweep:
    """Set its name, tags, note, priority, limit on workers, objective or patterns, even while it runs."""
    return sweeps.change_sweep(caller, sweep_id, SweepChanges.read(document))


def _add_control(name: str, description: str | None) -> None:
    @router.post(f"/sweeps/{{sweep_id}}/{name}", name=f"{name}_sweep", description=description)
    def control(caller: Caller, sweep_id: str) -> Sweep:
        return sweeps.control_sweep(caller, sweep_id, name)


for _name, _control in sweeps.CONTROLS.items():
    _add_control(_name, _control.__doc__)


@router.post("/sweeps/{sweep_id}/extend/preview", openapi_extra=_EXTENSION_BODY)
def preview_extension(caller: Caller, sweep_id: str, extensions: Extensions) -> Preview:
    """Count the runs that it would add. Nothing is stored."""
    return submitting.preview_extension(caller, sweep_id, extensions)


@router.post("/sweeps/{sweep_id}/extend", openapi_extra=_EXTENSION_BODY)
def extend_sweep(caller: Caller, sweep_id: str, extensions: Extensions) -> Sweep:
    """Add values, seeds or longer training. A list, such as a fit's `suggested`, adds each of its items."""
    return submitting.extend(caller, sweep_id, extensions)


@router.delete("/sweeps/{sweep_id}", status_code=204)
def delete_sweep(caller: Caller, sweep_id: str) -> None:
    """Remove it with its runs, except those that another sweep has too."""
    sweeps.delete_sweep(caller, sweep_id)
