"""Reading and controlling sweeps."""

from itertools import chain
from typing import Any

from sweeplaw.actions.base import Context, action, owners_action
from sweeplaw.actions.corrections import apply_correction
from sweeplaw.fits import usual_fit
from sweeplaw.fits.base import Outline
from sweeplaw.records import Sweep, SweepPage, SweepState
from sweeplaw.searches import SEARCHES
from sweeplaw.spec.labels import SweepChanges, SweepFilter
from sweeplaw.spec.parameters import count_values, listed
from sweeplaw.store import control, sweeps
from sweeplaw.store.sweeps import Row

CONTROLS = {each.__name__: each for each in (control.pause, control.resume, control.cancel, control.retry)}


@action
def get_sweep(context: Context, sweep_id: str) -> Sweep:
    with context.database.read() as connection:
        return _add_scheduler_problem(context, sweeps.get_sweep(connection, sweep_id, _usual_fit))


@action
def list_sweeps(
    context: Context,
    limit: int = 50,
    cursor: int | None = None,
    wanted: SweepFilter | None = None,
    state: SweepState | None = None,
) -> SweepPage:
    with context.database.read() as connection:
        page = sweeps.list_sweeps(connection, limit, cursor, wanted or SweepFilter(), state, _usual_fit)
    return SweepPage(items=[_add_scheduler_problem(context, sweep) for sweep in page.items], next=page.next)


@owners_action
def control_sweep(context: Context, sweep_id: str, name: str) -> Sweep:
    """`name` is one of CONTROLS."""
    with context.database.write() as connection:
        CONTROLS[name](connection, sweep_id)
    return get_sweep(context, sweep_id)


@owners_action
def change_sweep(context: Context, sweep_id: str, changes: SweepChanges) -> Sweep:
    if changes.corrects_metrics:
        apply_correction(context, sweep_id, changes)
    else:
        with context.database.write() as connection:
            control.change(connection, sweep_id, changes)
    return get_sweep(context, sweep_id)


@owners_action
def delete_sweep(context: Context, sweep_id: str) -> None:
    with context.database.write() as connection:
        has_secrets = bool(sweeps.sweep_row(connection, sweep_id).secrets)
        control.delete(connection, sweep_id)
    if has_secrets:
        context.database.truncate_log()


def _add_scheduler_problem(context: Context, sweep: Sweep) -> Sweep:
    if sweep.waiting == sweeps.SCHEDULER_NOT_STARTED and (problem := context.scheduler_problem()):
        return sweep.model_copy(update={"waiting": problem})
    return sweep


def _usual_fit(row: Row) -> dict[str, Any] | None:
    seeks_a_winner = SEARCHES[row.spec["search"]].seeks_a_winner
    return usual_fit(Outline(row.spec["objective"]["metric"], _levels(row), row.spec, seeks_a_winner))


def _levels(row: Row) -> dict[str, int]:
    """Roughly how many values each swept parameter has, with those that extensions added."""
    documents = [each.get("parameters", {}) for each in (row.spec, *chain(*map(listed, row.extensions)))]
    forms = {name: [each[name] for each in documents if name in each] for name in row.swept}
    return {name: sum(map(count_values, own)) or count_values({}) for name, own in forms.items()}
