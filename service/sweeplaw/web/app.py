"""The web application."""

from fastapi import APIRouter, Depends, FastAPI
from fastapi_offline import FastAPIOffline

from sweeplaw.actions.base import Context
from sweeplaw.actions.service import VERSION
from sweeplaw.spec.labels import SweepChanges, UserName
from sweeplaw.spec.model import Extension, SweepSpec
from sweeplaw.web.api import fits, metrics, runs, service, sweeps, users
from sweeplaw.web.api.schemas import publish_schemas
from sweeplaw.web.authentication import Guard
from sweeplaw.web.dashboard import login, routes, run_page, writing
from sweeplaw.web.problems import PROBLEM_RESPONSES, handle_errors
from sweeplaw.web.undeclared_input import reject_undeclared_input

PAGES = (routes.router, writing.router, run_page.router, login.router)


def create_app(context: Context, login_key: str | None = None) -> FastAPI:
    # FastAPI's own documentation page loads its scripts from another host.
    app = FastAPIOffline(title="sweeplaw", version=VERSION, redoc_url=None)
    app.state.context = context
    api = APIRouter(dependencies=[Depends(reject_undeclared_input)], responses=PROBLEM_RESPONSES)
    for feature in (sweeps, runs, fits, users, service):
        api.include_router(feature.router, prefix="/api/v1")
    api.include_router(metrics.router)
    app.include_router(api)
    publish_schemas(app, SweepSpec, Extension, SweepChanges, UserName)
    handle_errors(app)
    for router in PAGES:
        app.include_router(router)
    app.add_middleware(Guard, context=context, login_key=login_key)
    return app
