"""Storing sweeps, and sharing the runs that already exist."""

import math
import secrets
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from sweeplaw.core.errors import InvalidInput
from sweeplaw.records import RunState
from sweeplaw.spec.labels import LABELS
from sweeplaw.spec.model import Extension, SweepSpec
from sweeplaw.spec.scalars import comparable
from sweeplaw.store.database import in_batches
from sweeplaw.store.schema import runs, sweep_runs, sweeps
from sweeplaw.store.states import UNFINISHED, WITHOUT_RESULT, move_runs, wake_sweeps
from sweeplaw.store.sweeps import (
    TRAINED_FRACTION,
    Row,
    fresh_seeds,
    get_sweep,
    require_not_given_up,
    sweep_row,
)
from sweeplaw_trainers.contract.runs import Config


@dataclass(frozen=True)
class NewRun:
    id: str
    identity: str
    config: Config
    seed: int
    runner: str
    lineage: str
    pack_key: str
    dataset: str
    code: str
    memory: int
    work: float
    planned_steps: int
    packing: bool
    parent: str | None = None

    @property
    def reuses(self) -> bool:
        """Whether an equal run of another sweep will do."""
        return self.id == self.identity


def create_sweep(
    connection: sa.Connection,
    owner: str,
    spec: SweepSpec,
    swept: Iterable[str],
    warnings: Sequence[str],
    planned_runs: int | None = None,
    encrypted_secrets: Mapping[str, str] | None = None,
) -> str:
    sweep_id = secrets.token_hex(6)
    connection.execute(
        sweeps.insert().values(
            id=sweep_id,
            owner=owner,
            spec=spec.stored,
            secrets=encrypted_secrets or {},
            swept=list(swept),
            derived=sorted(spec.derived),
            extensions=[],
            inputs={},
            pruner=spec.pruner,
            seconds_left=spec.max_seconds,
            gpu_seconds_left=spec.max_gpu_hours and spec.max_gpu_hours * 3600,
            imported=False,
            searching=False,
            planned_runs=planned_runs,
            warnings=list(warnings),
            reused=0,
            control="active",
            has_work=False,
            revision=0,
            created_at=time.time(),
        )
    )
    return sweep_id


def extend_sweep(
    connection: sa.Connection,
    sweep_id: str,
    extensions: Sequence[Extension],
    configs: Sequence[Config],
    planned: Sequence[NewRun],
    warnings: Sequence[str],
) -> None:
    """`configs` are those of all its runs, the `planned` ones included."""
    sweep = sweep_row(connection, sweep_id)
    require_not_given_up(sweep)
    if not planned:
        return
    named = {name: None for extension in extensions for name in extension.parameters}
    # A computed parameter that has been given other values is an axis like any other.
    derived = [name for name in sweep.derived if name not in named]
    varying = [name for name in named if len({comparable(config.get(name)) for config in configs}) > 1]
    added = [each.model_dump(mode="json", exclude_unset=True) for each in extensions]
    changes = {
        "extensions": [*sweep.extensions, added if added[1:] else added[0]],
        "derived": derived,
        "swept": list(dict.fromkeys([*sweep.swept, *varying])),
        "warnings": list(dict.fromkeys([*sweep.warnings, *warnings])),
    }
    connection.execute(sweeps.update().filter_by(id=sweep_id).values(changes))
    add_runs(connection, sweep_id, planned)


def set_searching(connection: sa.Connection, sweep_id: str, searching: bool, ended: str | None) -> None:
    connection.execute(sweeps.update().filter_by(id=sweep_id).values(searching=searching, search_ended=ended))


def count_runs(connection: sa.Connection, sweep_id: str) -> int:
    return connection.scalar(sa.select(sa.func.max(sweep_runs.c.position)).filter_by(sweep_id=sweep_id)) or 0


def find_reusable_runs(
    connection: sa.Connection, planned: Sequence[NewRun], pruner: str | None
) -> dict[str, float]:
    """Map the identity of each planned run that would be shared to the fraction that is left to train."""
    rows = _existing(connection, planned).values()
    return {row.identity: _get_remaining_fraction(row) for row in rows if _is_reusable(row, pruner)}


def _get_remaining_fraction(run: Row) -> float:
    if run.state not in UNFINISHED:
        return 0
    # A run that is unfinished at `planned_steps` reports steps in another unit: its progress is unknown.
    return 1 - float(run.trained_fraction) or 1


def has_other_unfinished_runs(connection: sa.Connection, sweep_id: str, identities: Collection[str]) -> bool:
    """Return whether the sweep has an unfinished run whose identity is not in `identities`."""
    with connection.scalars(_identities(sweep_id).where(runs.c.state.in_(UNFINISHED))) as unfinished:
        return any(identity not in identities for identity in unfinished)


def add_runs(connection: sa.Connection, sweep_id: str, planned: Sequence[NewRun]) -> None:
    """Append runs to a sweep. Those that exist are shared, and queued again if they have no result for it."""
    sweep = sweep_row(connection, sweep_id)
    # Leaders that run again are all wanted whole.
    pruner = None if all(run.seed in fresh_seeds(sweep) for run in planned) else sweep.pruner
    own = set(connection.scalars(_identities(sweep_id)))
    planned = [run for run in planned if run.identity not in own]
    existing = _existing(connection, planned)
    fresh: dict[str, object] = {
        "state": RunState.QUEUED,
        "failures": 0,
        "step": 0,
        "metrics": {},
        "pruner": pruner,
    }
    for batch in in_batches(vars(run) | fresh | _path(run) for run in planned if run.id not in existing):
        connection.execute(runs.insert(), batch)
    for run_ids in in_batches(row.id for row in existing.values() if row.pruner not in (None, pruner)):
        connection.execute(runs.update().where(runs.c.id.in_(run_ids)).values(pruner=None))
    retried = [row.id for row in existing.values() if not _is_reusable(row, pruner)]
    for run_ids in in_batches(retried):
        move_runs(connection, runs.c.id.in_(run_ids), RunState.QUEUED, failures=0)
    append_to_sweep(connection, sweep_id, [existing.get(run.id, run).id for run in planned])
    reused = sweeps.c.reused + len(existing) - len(retried)
    connection.execute(sweeps.update().filter_by(id=sweep_id).values(reused=reused))
    wake_sweeps(connection, sweeps.c.id == sweep_id)


def _path(run: NewRun) -> dict[str, str | None]:
    if run.packing:
        return {"path": None, "path_reason": None}
    return {"path": "plain", "path_reason": "its spec turns packing off"}


def _identities(sweep_id: str) -> sa.Select[str]:
    return sa.select(runs.c.identity).join_from(sweep_runs, runs).where(sweep_runs.c.sweep_id == sweep_id)


def interrupted_sweep(
    connection: sa.Connection, owner: str, spec: SweepSpec, planned: Sequence[NewRun]
) -> str | None:
    """The owner's latest sweep of this spec, if it was left unfinished and began with these runs."""
    named = sweeps.select().where(sweeps.c.spec["name"].as_string() == spec.name, ~sweeps.c.imported)
    rows = connection.execute(named.filter_by(owner=owner).order_by(sweeps.c.number.desc())).all()
    essentials = _essentials(spec.stored)
    if not (latest := next((row for row in rows if _essentials(row.spec) == essentials), None)):
        return None
    if get_sweep(connection, latest.id).state in ("completed", "failed"):
        return None
    return (
        latest.id
        if {run.identity for run in planned} <= set(connection.scalars(_identities(latest.id)))
        else None
    )


def _essentials(spec: dict[str, Any]) -> dict[str, Any]:
    """An upload's id changes with any file, and the runs' identities only with those that count."""
    resources = spec.get("resources", {}) | {"max_workers": None}
    return spec | dict.fromkeys(["code", *LABELS]) | {"resources": resources}


def _is_reusable(run: Row, pruner: str | None) -> bool:
    """A run that one sweep has pruned may be the best of another."""
    return run.state not in WITHOUT_RESULT and (run.state != RunState.PRUNED or run.pruner == pruner)


def append_to_sweep(connection: sa.Connection, sweep_id: str, run_ids: Sequence[str]) -> None:
    numbered = enumerate(run_ids, start=count_runs(connection, sweep_id) + 1)
    for batch in in_batches(
        {"sweep_id": sweep_id, "position": at, "run_id": run_id} for at, run_id in numbered
    ):
        connection.execute(sweep_runs.insert(), batch)


def _existing(connection: sa.Connection, planned: Sequence[NewRun]) -> dict[str, Row]:
    """By identity. Of equal runs it is the latest, and if possible one that has or awaits a result."""
    query = sa.select(
        *runs.c["id", "identity", "state", "pruner", "ended_at"], TRAINED_FRACTION.label("trained_fraction")
    )
    batches = in_batches(run.identity for run in planned if run.reuses)
    rows = [row for batch in batches for row in connection.execute(query.where(runs.c.identity.in_(batch)))]
    rows.sort(key=lambda row: (row.state not in WITHOUT_RESULT, row.ended_at or math.inf))
    return {row.identity: row for row in rows}


class IdempotencyKey(NamedTuple):
    """Makes a request give one sweep however often it is sent."""

    text: str
    request: str
    """A digest of what was asked."""


def made_before(connection: sa.Connection, key: IdempotencyKey | None) -> str | None:
    """The sweep that this key has already made."""
    if key is None:
        return None
    row = connection.execute(
        sa.select(sweeps.c.id, sweeps.c.request).filter_by(idempotency_key=key.text)
    ).first()
    if row and row.request != key.request:
        raise InvalidInput("Idempotency-Key", f"it made sweep {row.id} from another request; use a new key")
    return row.id if row else None


def remember(connection: sa.Connection, sweep_id: str, key: IdempotencyKey | None) -> None:
    if key:
        changes = {"idempotency_key": key.text, "request": key.request}
        connection.execute(sweeps.update().filter_by(id=sweep_id).values(changes))
