"""Taking on work: new sweeps, and more runs for old ones."""

from collections.abc import Collection, Mapping
from functools import partial
from itertools import chain

import sqlalchemy as sa

from sweeplaw.actions.base import Context, action, owners_action
from sweeplaw.actions.corrections import parse_outdated_logs
from sweeplaw.actions.sweeps import get_sweep
from sweeplaw.catalog.inputs import Pinned, SweepInputs
from sweeplaw.catalog.snapshot import Snapshot
from sweeplaw.catalog.uploads import read_upload
from sweeplaw.core.errors import Conflict, InvalidInput
from sweeplaw.planning.duration import Unknown, clock_seconds, estimate_duration
from sweeplaw.planning.extension import plan_extension, plan_own_extensions
from sweeplaw.planning.plan import Plan, Planner
from sweeplaw.records import Cluster, Duration, Preview, Sweep, Upload
from sweeplaw.searches.base import Proposal
from sweeplaw.searches.lessons import lesson_from
from sweeplaw.searches.rounds import first_round, store_round, stored_planner
from sweeplaw.spec.model import Extension, SweepSpec
from sweeplaw.spec.secrets import secrets_among
from sweeplaw.store import control, inputs, leases, lessons, runs, submission
from sweeplaw.store.leader import scheduler_status
from sweeplaw.store.paces import get_paces
from sweeplaw.store.results import load_results
from sweeplaw.store.submission import IdempotencyKey
from sweeplaw.store.sweeps import extensions_of, sweep_row
from sweeplaw_trainers.contract.runs import Run


@action
def upload_code(context: Context, archive: bytes) -> Upload:
    snapshot = read_upload(archive)
    with context.database.write() as connection:
        inputs.keep_upload(connection, snapshot)
    return Upload(id=snapshot.id)


def _inputs(context: Context, spec: SweepSpec, *, sampling: bool = False) -> SweepInputs:
    if spec.code is None:
        return SweepInputs(context.settings, sampling=sampling)
    with context.database.read() as connection:
        if (archive := inputs.get_archive(connection, spec.code)) is None:
            raise InvalidInput("code", "this server has no such upload; send the folder again")
    snapshot = Snapshot(archive)
    origin = snapshot.origin
    pinned = Pinned(snapshot=spec.code, commit=origin.get("commit"), dirty=origin.get("dirty"))
    return SweepInputs(context.settings, pinned, lambda _: snapshot, sampling=sampling)


def _planner(context: Context, spec: SweepSpec, *, sampling: bool = False) -> Planner:
    with context.database.read() as connection:
        sources = [lessons.source_row(connection, each, str(context.user)) for each in spec.learn_from]
    if sources and not spec.parameters:
        earlier = SweepSpec.model_validate(sources[0].spec)
        space = earlier.model_fields_set.intersection(("parameters", "together", "exclude"))
        spec = spec.model_copy(update={key: getattr(earlier, key) for key in space})
    sweep_inputs = _inputs(context, spec, sampling=sampling)
    if spec.env:
        sweep_inputs.pinned.environment_digest = context.database.cipher.compute_digest(spec.env)
    planner = Planner(spec, sweep_inputs, list(chain(*spec.extensions)))
    planner.lessons = [
        lesson_from(name, load_results(context.database, row.id), planner)
        for name, row in zip(spec.learn_from, sources, strict=True)
    ]
    return planner


@action
def preview(context: Context, spec: SweepSpec) -> Preview:
    # A sample describes a dataset well enough, unless stored runs are to be matched by its content.
    planner = _planner(context, spec, sampling=not spec.reuse)
    first, plan = first_round(planner)
    added = [run for *_, own in plan_own_extensions(planner, plan) for run in own.runs]
    return _preview(context, planner, first, Plan([*plan.runs, *added], plan.left_out))


def _preview(context: Context, planner: Planner, first: Proposal, plan: Plan) -> Preview:
    with context.database.read() as connection:
        reused = submission.find_reusable_runs(connection, plan.runs, planner.spec.pruner)
        seconds = _duration(connection, planner, first, plan, reused)
    space = planner.space
    return Preview(
        runs=len(plan.runs),
        reused=len(reused),
        seconds=None if isinstance(seconds, str) else seconds,
        seconds_unknown=seconds if isinstance(seconds, str) else None,
        skipped=plan.left_out.total(),
        adaptive=not first.last,
        axes={name: planner.axis(name) for name in space.swept if not space.is_continuous(name)},
        warnings=planner.warnings(plan),
    )


def _duration(
    connection: sa.Connection, planner: Planner, first: Proposal, plan: Plan, reused: Mapping[str, float]
) -> Duration | str:
    """Or why it is not known."""
    spec, cluster = planner.spec, scheduler_status(connection)
    # An adaptive search's first round is a sample of all its runs, so it counts in full.
    remaining_fractions = reused if first.last else {}
    runs = [run for run in plan.runs if remaining_fractions.get(run.identity, 1)]
    if planned := len(runs) if first.last else first.planned_runs:
        try:
            rivals = _count_competing_sweeps(connection, cluster, remaining_fractions)
            return estimate_duration(
                spec,
                runs,
                remaining_fractions,
                planned / len(runs),
                cluster,
                partial(get_paces, connection),
                rivals,
            )
        except Unknown as reason:
            return str(reason)
    seconds = 0 if first.last else clock_seconds(spec, cluster)
    if seconds is None:
        return "the search decides how many runs it makes, and at what sizes"
    return Duration(estimate=seconds, low=seconds, high=seconds)


def _count_competing_sweeps(connection: sa.Connection, cluster: Cluster, shared: Collection[str]) -> int:
    """Count the sweeps that would hold workers for runs other than those with the `shared` identities."""
    return sum(
        sweep.searching or submission.has_other_unfinished_runs(connection, sweep.id, shared)
        for sweep in leases.sweeps_with_work(connection).values()
        if sweep.id not in cluster.waiting
    )


@action
def submit(
    context: Context, spec: SweepSpec, key: IdempotencyKey | None = None, resume: bool = False
) -> Sweep:
    planner = _planner(context, spec)
    first, plan = first_round(planner)
    # Runs that can be reused need no resuming: they go on in the new sweep.
    extensions, warnings = list(plan_own_extensions(planner, plan)), planner.warnings(plan)
    planned = chain(plan.runs, *(added.runs for *_, added in extensions))
    own = [run for run in planned if resume and not run.reuses]
    owner = str(context.user)
    encrypted_secrets = context.database.cipher.encrypt(secrets_among(spec.env))
    with context.database.write() as connection:
        sweep_id = submission.made_before(connection, key)
        if (
            not sweep_id
            and own
            and (sweep_id := submission.interrupted_sweep(connection, owner, planner.spec, own))
        ):
            control.resume(connection, sweep_id)
        if not sweep_id:
            sweep_id = submission.create_sweep(
                connection,
                owner,
                planner.spec,
                planner.space.swept,
                warnings,
                first.planned_runs,
                encrypted_secrets,
            )
            submission.remember(connection, sweep_id, key)
            lessons.keep_lessons(connection, sweep_id, planner.lessons)
            store_round(connection, sweep_id, planner, first, plan)
            for wanted, configs, added in extensions:
                submission.extend_sweep(
                    connection, sweep_id, wanted, configs, added.runs, planner.warnings(added)
                )
    if spec.command and spec.reuse:
        parse_outdated_logs(context, sweep_id)
    return get_sweep(context, sweep_id)


def _plan_extension(
    context: Context, sweep_id: str, wanted: list[Extension]
) -> tuple[Planner, list[Run], Plan]:
    with context.database.read() as connection:
        sweep = sweep_row(connection, sweep_id)
        if sweep.imported:
            raise Conflict("an imported sweep cannot be trained; run the new points where the rest ran")
        present = [Run(run.id, run.config, run.seed) for run in runs.all_runs(connection, sweep_id)]
    planner = stored_planner(context.settings, context.database, sweep, wanted)
    return planner, present, plan_extension(planner, present, extensions_of(sweep), wanted)


@action
def preview_extension(context: Context, sweep_id: str, wanted: list[Extension]) -> Preview:
    if not wanted:
        raise InvalidInput("spec", "name new `parameters` or `seeds`")
    planner, _, plan = _plan_extension(context, sweep_id, wanted)
    return _preview(context, planner, Proposal([], last=True), plan).model_copy(update={"axes": {}})


@owners_action
def extend(context: Context, sweep_id: str, wanted: list[Extension]) -> Sweep:
    while wanted:
        planner, present, plan = _plan_extension(context, sweep_id, wanted)
        configs = [run.config for run in present] + [run.config for run in plan.runs]
        # Planning takes too long to hold the database for, so it is done again if another got in first.
        with context.database.write() as connection:
            if submission.count_runs(connection, sweep_id) == len(present):
                inputs.keep_inputs(connection, sweep_id, planner.inputs)
                submission.extend_sweep(
                    connection, sweep_id, wanted, configs, plan.runs, planner.warnings(plan)
                )
                break
    return get_sweep(context, sweep_id)
