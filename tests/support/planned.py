"""A spec's runs and their data, with no server."""

from typing import Any

from sweeplaw.catalog.inputs import SweepInputs
from sweeplaw.planning.plan import Planner
from sweeplaw.scheduler.datasets import DatasetLoader
from sweeplaw.searches.rounds import first_round
from sweeplaw.spec.model import SweepSpec
from sweeplaw.store.submission import NewRun
from sweeplaw.system.settings import Settings
from sweeplaw_trainers.contract.data import RawData


def planned(spec: dict[str, Any], settings: Settings) -> tuple[Planner, list[NewRun], RawData]:
    planner = Planner(SweepSpec.read(spec), SweepInputs(settings))
    runs = first_round(planner)[1].runs
    return planner, runs, DatasetLoader(settings).load(runs[0].dataset).result()
