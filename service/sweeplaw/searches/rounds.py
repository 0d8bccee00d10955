"""Planning and storing a search's rounds."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from sweeplaw.catalog.inputs import Pinned, SweepInputs
from sweeplaw.catalog.snapshot import Snapshot
from sweeplaw.core.errors import NotFound
from sweeplaw.planning.plan import Plan, Planner
from sweeplaw.searches import make_search
from sweeplaw.searches.base import Proposal, Search
from sweeplaw.spec.model import Extension, SweepSpec
from sweeplaw.store import control, inputs, leases, lessons, submission, sweeps
from sweeplaw.store.database import Database, storable
from sweeplaw.store.results import load_results
from sweeplaw.store.sweeps import Row, extensions_of
from sweeplaw.system.settings import Settings

_logger = logging.getLogger("sweeplaw")


def stored_planner(
    settings: Settings,
    database: Database,
    sweep: Row,
    wanted: Sequence[Extension] = (),
    spec: Mapping[str, Any] | None = None,
) -> Planner:
    """With the code and the data that the sweep was submitted with. `spec` replaces its stored one."""

    def snapshot(snapshot_id: str) -> Snapshot:
        with database.read() as connection:
            return Snapshot(inputs.get_archive(connection, snapshot_id) or b"")

    extensions = [*extensions_of(sweep), *wanted]
    own = SweepInputs(settings, Pinned(**sweep.inputs), snapshot)
    planner = Planner(SweepSpec.model_validate(spec or sweep.spec), own, extensions)
    with database.read() as connection:
        planner.lessons = lessons.get_lessons(connection, sweep.id)
    return planner


def first_round(planner: Planner) -> tuple[Proposal, Plan]:
    first = make_search(planner).start()
    plan = planner.plan(first.trials)
    plan.require_runs()
    return first, plan


def store_round(
    connection: sa.Connection, sweep_id: str, planner: Planner, proposal: Proposal, plan: Plan
) -> None:
    inputs.keep_inputs(connection, sweep_id, planner.inputs)
    submission.add_runs(connection, sweep_id, plan.runs)
    submission.set_searching(connection, sweep_id, not proposal.last, proposal.reason)


class Rounds:
    """The later ones, of all sweeps."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._searches: dict[str, tuple[Planner, Search]] = {}

    def advance_all(self, idle: int = 0) -> bool:
        """Whether any search moved."""
        with self._database.read() as connection:
            unfinished, overdue = leases.searching_sweeps(connection), control.overdue_sweeps(connection)
        if overdue:
            with self._database.write() as connection:
                for sweep_id in control.overdue_sweeps(connection):
                    control.expire(connection, sweep_id)
            return True
        self._searches = {id: search for id, search in self._searches.items() if id in unfinished}
        moved = False
        for sweep_id, (queued, running) in unfinished.items():
            try:
                moved |= self._advance(sweep_id, queued, running, idle)
            except sa.exc.DBAPIError:
                raise
            except NotFound:
                continue  # It has just been deleted.
            except Exception as error:
                # One sweep's search must not stop the scheduler that trains the others.
                _logger.exception("The search of sweep %s failed", sweep_id)
                with self._database.write() as connection:
                    submission.set_searching(connection, sweep_id, False, storable(f"it failed: {error}"))
        return moved

    def _advance(self, sweep_id: str, queued: int, running: int, idle: int) -> bool:
        if sweep_id not in self._searches:
            with self._database.read() as connection:
                sweep = sweeps.sweep_row(connection, sweep_id)
            planner = stored_planner(self._settings, self._database, sweep)
            self._searches[sweep_id] = planner, make_search(planner)
        planner, search = self._searches[sweep_id]
        if not search.is_due(queued, running, idle):
            return False
        results = load_results(self._database, sweep_id)
        proposal = search.go_on(results)
        plan = planner.plan(proposal.trials)
        with self._database.write() as connection:
            # The user may have cancelled, paused or extended the sweep meanwhile.
            still_on = sweep_id in leases.searching_sweeps(connection)
            if not still_on or submission.count_runs(connection, sweep_id) != len(results.state):
                del self._searches[sweep_id]
                return True
            store_round(connection, sweep_id, planner, proposal, plan)
            if proposal.trials and submission.count_runs(connection, sweep_id) == len(results.state):
                submission.set_searching(connection, sweep_id, False, "it found nothing new to run")
        return bool(proposal.trials) or proposal.last
