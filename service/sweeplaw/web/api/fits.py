"""The analyses: an endpoint for each kind of fit."""

import html
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, create_model

from sweeplaw.actions.runs import analyse
from sweeplaw.analysis.results import Results
from sweeplaw.fits import FITS, run_fit
from sweeplaw.fits.base import FitDefinition
from sweeplaw.web.dependencies import Caller

router = APIRouter(prefix="/sweeps/{sweep_id}/fits", tags=["fits"])


class PlotlyFigure(BaseModel):
    title: str
    """Escaped, since plotly reads it as markup."""
    caption: str
    data: list[dict[str, Any]]
    layout: dict[str, Any]


def _add_endpoint(kind: str, definition: FitDefinition[Any, Any]) -> None:
    def fit(caller: Caller, sweep_id: str, options: Any) -> Any:
        return analyse(caller, sweep_id, options, kind, partial(run_fit, kind, options.model_dump()))

    def figures(caller: Caller, sweep_id: str, options: Any) -> Any:
        """The fit, with the figures that the dashboard shows for it."""
        return analyse(caller, sweep_id, options, f"{kind} figures", partial(draw, options))

    def draw(options: Any, results: Results) -> Any:
        finding = run_fit(kind, options.model_dump(), results)
        drawn = definition.figures(finding, results)
        return {
            "fit": finding,
            "figures": [vars(each) | {"title": html.escape(each.title, False)} for each in drawn],
        }

    fit.__annotations__["options"] = figures.__annotations__["options"] = Annotated[
        definition.options, Query()
    ]
    answer = create_model(
        f"Drawn{definition.answer.__name__}", fit=definition.answer, figures=list[PlotlyFigure]
    )
    router.get(f"/{kind}/figures", name=f"{kind} figures", response_model=answer)(figures)
    router.get(f"/{kind}", name=kind, description=definition.__doc__, response_model=definition.answer)(fit)


for _kind, _definition in FITS.items():
    _add_endpoint(_kind, _definition)
