"""Correcting a sweep's objective and patterns without training any run again."""

from sweeplaw.actions.base import Context, owners_action
from sweeplaw.core.errors import Conflict, InvalidInput, SweeplawError
from sweeplaw.records import RunRow
from sweeplaw.searches.rounds import stored_planner
from sweeplaw.spec.labels import SweepChanges
from sweeplaw.spec.model import SweepSpec
from sweeplaw.store import control, run_files, run_logs, runs
from sweeplaw.store.sweeps import Row, sweep_row
from sweeplaw_trainers.contract.names import unknown_name
from sweeplaw_trainers.logs.run_log import MetricRequest

_MAX_CHECKED_LOGS = 5


@owners_action
def apply_correction(context: Context, sweep_id: str, changes: SweepChanges) -> None:
    """Store `changes`, and parse the logs of the sweep's ended runs again. Repeating it is harmless.

    Raises:
        InvalidInput: The runs do not report the objective. Nothing has changed.
        Conflict: The change would alter the runs of another sweep.
    """
    with context.database.read() as connection:
        sweep = sweep_row(connection, sweep_id)
        rows = runs.all_runs(connection, sweep_id)
        is_shared = control.has_shared_runs(connection, sweep_id)
    spec = changes.applied_to(sweep.spec)
    has_new_patterns = spec.get("metrics", {}) != sweep.spec.get("metrics", {})
    if not spec.get("command"):
        if has_new_patterns:
            raise InvalidInput("metrics", "only a `command` takes this")
        _check_reported_objective(context, sweep, rows, spec["objective"]["metric"])
    elif is_shared or (has_new_patterns and spec.get("reuse")):
        raise Conflict("other sweeps may share its runs, because of `reuse: true`; submit a corrected spec")
    else:
        _check_logged_objective(context, sweep_id, MetricRequest.from_specs([spec]))
    identities = {}
    if has_new_patterns:
        planner = stored_planner(context.settings, context.database, sweep, spec=spec)
        identities = {run.id: planner.compute_identity(run.config, run.seed) for run in rows}
    pruner = None if sweep.imported else SweepSpec.read(spec).pruner
    with context.database.write() as connection:
        control.change(connection, sweep_id, changes)
        if not is_shared:
            control.apply_correction(connection, sweep_id, pruner, identities)
    if spec.get("command"):
        parse_outdated_logs(context, sweep_id)
        with context.database.write() as connection:
            control.continue_after_correction(connection, sweep_id)


@owners_action
def parse_outdated_logs(context: Context, sweep_id: str) -> None:
    """Parse each log of the sweep that was last parsed for other metrics than its sweeps now ask for."""
    with context.database.read() as connection:
        digests = run_logs.list_parsed_runs(connection, sweep_id)
        requests = {run_id: run_logs.get_metric_request(connection, run_id) for run_id in digests}
    for run_id, request in requests.items():
        if request and request.digest != digests[run_id] and (parsed := _parse_run(context, run_id, request)):
            with context.database.write() as connection:
                run_logs.store_parsed_run(connection, parsed)


def _parse_run(context: Context, run_id: str, request: MetricRequest) -> run_logs.ParsedRun | None:
    with context.database.read() as connection:
        store = run_files.open_store(connection, context.settings)
    try:
        return run_logs.parse_run(context.database, store, run_id, request)
    except OSError as error:
        raise SweeplawError(
            f"the log of run {run_id} could not be read; repeat the request: {error}"
        ) from None


def _check_logged_objective(context: Context, sweep_id: str, request: MetricRequest) -> None:
    """Refuse an objective that is in none of the first logs of programs that exited with status 0."""
    with context.database.read() as connection:
        run_ids = list(run_logs.list_parsed_runs(connection, sweep_id, only_clean_exits=True))
    problem = None
    for run_id in run_ids[:_MAX_CHECKED_LOGS]:
        if parsed := _parse_run(context, run_id, request):
            if request.objective in parsed.metrics.results:
                return
            problem = problem or f"see run {run_id}. {parsed.metrics.format_objective_problem()}"
    if problem and request.requires_objective:
        raise InvalidInput("objective", problem)


def _check_reported_objective(context: Context, sweep: Row, rows: list[RunRow], metric: str) -> None:
    reported = {name for run in rows for name in run.metrics}
    if rows and not sweep.imported:
        reported.update(
            stored_planner(context.settings, context.database, sweep).list_metrics(rows[0].config) or ()
        )
    if reported and metric not in reported:
        raise InvalidInput("objective.metric", unknown_name("metric", metric, reported))
