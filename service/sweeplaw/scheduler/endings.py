"""What the end of a run or of a pack changes in the database."""

import time
from collections.abc import Sequence
from contextlib import suppress

import sqlalchemy as sa

from sweeplaw.core.errors import NotFound
from sweeplaw.scheduler import metering
from sweeplaw.scheduler.shares import Lease
from sweeplaw.store import control, leases, pack_parts, run_files
from sweeplaw_trainers.contract.runs import Ended
from sweeplaw_trainers.runners import RUNNERS
from sweeplaw_workers.protocol import Pack, WorkerFailure

_ENDING_PRECEDENCE = ("not_resumed", "failed", "diverged", "pruned", "completed")
_STOP_CAUSES = {"stop": "its sweep was paused", "yield": "its worker was reassigned"}


def choose_ending(endings: Sequence[Ended]) -> Ended:
    """Return the ending of a run on several nodes, given each node's."""
    return min(endings, key=lambda ending: _ENDING_PRECEDENCE.index(ending.state))


def review_endings(connection: sa.Connection, pack: Pack, endings: Sequence[Ended]) -> None:
    """Apply the consequences of `endings` to the pack's sweep, unless that has been deleted."""
    if not (endings and pack.spec):
        return
    if pack.is_detached:
        results = [ending.run_id for ending in endings if ending.state not in ("failed", "not_resumed")]
        run_files.drop_previous_generations(connection, results)
    with suppress(NotFound):
        if (kept := (pack.spec.get("keep") or {}).get("runs")) is not None:
            run_files.keep_the_best(connection, pack.sweep, kept)
        for ending in endings:
            if ending.pauses_sweep:
                control.pause_with_reason(
                    connection, pack.sweep, f"It has paused, because a run failed.\n{ending.error}"
                )
        max_failures = RUNNERS[pack.runner].most_early_failures
        if max_failures and any(ending.state == "failed" for ending in endings):
            control.pause_if_all_fail(connection, pack.sweep, max_failures)


def store_release(connection: sa.Connection, lease: Lease, failure: WorkerFailure | None) -> None:
    """Account for a pack that has ended, and queue its unfinished runs."""
    pack = lease.pack
    is_crash = failure is not None and not failure.is_excused
    if failure and is_crash:
        leases.count_failure(connection, pack.id, failure, alone=lease.alone)
    elif not failure and pack.placement.nodes == 1:
        metering.note_its_pace(connection, lease, time.monotonic())
    metering.charge(connection, lease, time.monotonic())
    leases.release_runs(
        connection, pack.id, failure.reason if failure else _STOP_CAUSES.get(lease.stop_request)
    )
    if pack.is_detached:
        # The other nodes of a lost pack have been stopped, so only a pack on one node can be recovered.
        is_recoverable = failure is not None and failure.is_lost and pack.placement.nodes == 1
        has_orphans = is_crash and lease.has_been_attached
        pack_parts.release_parts(connection, pack.id, is_recoverable=is_recoverable, has_orphans=has_orphans)
