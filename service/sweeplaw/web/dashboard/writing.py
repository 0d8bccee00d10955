"""Getting work in: a spec to edit, a table to upload, and what either would come to."""

from collections import defaultdict
from contextlib import suppress
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Depends, Query
from fastapi.responses import HTMLResponse, PlainTextResponse
from pydantic import BaseModel

from sweeplaw.actions import importing, submitting
from sweeplaw.actions.service import get_catalog
from sweeplaw.actions.sweeps import get_sweep, list_sweeps
from sweeplaw.core.errors import InvalidInput, NotFound
from sweeplaw.figures import display
from sweeplaw.fits import FITS
from sweeplaw.searches import SEARCHES
from sweeplaw.spec import model, objectives, parameters, programs
from sweeplaw.spec.document import parse_document
from sweeplaw.spec.locating import line_of
from sweeplaw.spec.options import ImportOptions, Role
from sweeplaw.studies import bundled_studies
from sweeplaw.web.dependencies import Caller, Extensions, Table, spec_body
from sweeplaw.web.pages import as_yaml, render

router = APIRouter(include_in_schema=False)
_PARTS: dict[str, list[type[BaseModel]]] = {
    "": [model.SweepSpec],
    "objective": [objectives.Objective],
    "confirm": [objectives.Confirmation],
    "resources": [model.Resources],
    "early_stopping": [model.EarlyStopping],
    "keep": [programs.Keep],
    "fit": [each.options for each in FITS.values()],
    "parameters.*": [parameters.Range, parameters.Axis, parameters.Constant, parameters.Expression],
}


@router.get("/new")
def new_sweep(caller: Caller, start: str = "optimal-batch") -> HTMLResponse:
    studies, spec = bundled_studies(), ""
    earlier = {each.id: each for each in list_sweeps(caller).items if not each.imported}
    if start not in studies:
        with suppress(NotFound):
            earlier[start] = get_sweep(caller, start)
            spec = as_yaml(earlier[start].spec)
    return render(
        "new.html", asker=caller, studies=studies, earlier=earlier, start=start, spec=studies.get(start, spec)
    )


@router.post("/new/preview")
def preview(caller: Caller, body: Annotated[bytes, Depends(spec_body)]) -> HTMLResponse:
    """A half-typed spec is no failure, so this is 200 either way."""
    try:
        found = submitting.preview(caller, model.SweepSpec.read(parse_document(body)))
    except InvalidInput as error:
        return render(
            "preview.html", error=str(error).encode(errors="replace").decode(), line=line_of(error, body)
        )
    return render("preview.html", preview=found, error=None)


@router.post("/sweeps/{sweep_id}/cost")
def cost(caller: Caller, sweep_id: str, extensions: Extensions) -> PlainTextResponse:
    """Of a fit's suggestions. It comes after the page, since planning them may take longer."""
    try:
        found = submitting.preview_extension(caller, sweep_id, extensions)
    except InvalidInput as error:
        return PlainTextResponse(f"They cannot be added: {error.message}.")
    return PlainTextResponse(f"{found.runs:,} runs, {found.reused:,} of them reused. {display.cost(found)}")


@router.post("/new/table")
def preview_table(caller: Caller, options: Annotated[ImportOptions, Query()], table: Table) -> HTMLResponse:
    """The columns are shown even where the table cannot be read yet, since that is when they need roles."""
    found, error, roles = None, None, dict[str, str]()
    try:
        found = importing.preview_import(caller, table, options)
        roles = {each.name: each.role for each in found.columns}
    except InvalidInput as refusal:
        error = refusal
        with suppress(InvalidInput):
            roles = dict.fromkeys(importing.list_columns(caller, table, options), "") | options.given_roles
    return render(
        "columns.html", preview=found, error=error, roles=roles, choices=get_args(Role), options=options
    )


@router.get("/new/words")
def words(caller: Caller) -> dict[str, Any]:
    """For completion: the keys under each parent, and the values of each key, with what they mean."""
    keys: dict[str, dict[str, str]] = defaultdict(dict)
    values: dict[str, dict[str, str]] = defaultdict(dict)
    for parent, parts in _PARTS.items():
        keys[parent] = {
            name: it.description or "" for part in parts for name, it in part.model_fields.items()
        }
    catalog = get_catalog(caller)
    declared = dict(catalog.training)
    for kind in ("trainer", "model", "dataset", "optimizer", "schedule"):
        for name, entry in catalog.table(kind).items():
            values[kind][name], declared = entry.description, entry.parameters | declared
    for name, parameter in declared.items():
        keys["parameters"][name] = parameter.description
        values[name] |= {str(each): "" for each in parameter.enum or () if each not in values[name]}
    keys["fit"]["kind"] = "Which fit."
    values["fit"] = values["kind"] = {name: each.__doc__ or "" for name, each in FITS.items()}
    values |= {
        "search": dict.fromkeys(SEARCHES, ""),
        "measures": catalog.measures,
        "goal": {"min": "", "max": ""},
    }
    return {"keys": keys, "values": values}
