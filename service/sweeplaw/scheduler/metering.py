"""Measuring the workers' time: the GPU-hours that a sweep spends, and each model's or program's pace."""

import statistics

import sqlalchemy as sa

from sweeplaw.planning.duration import SECONDS_PER_PACK, budget_work
from sweeplaw.scheduler.shares import Lease, Share
from sweeplaw.store import control, pack_parts
from sweeplaw.store.paces import note_pace
from sweeplaw_trainers.contract.stages import STAGES
from sweeplaw_trainers.runners import RUNNERS

_SECONDS_BETWEEN_CHARGES = 1.0


def is_due_for_a_charge(share: Share, now: float) -> bool:
    is_late = (now - lease.charged_at > _SECONDS_BETWEEN_CHARGES for lease in share.leases.values())
    return bool(share.spec.get("max_gpu_hours")) and any(is_late)


def charge(connection: sa.Connection, lease: Lease, now: float) -> None:
    if lease.pack.spec.get("max_gpu_hours"):
        control.charge_gpus(connection, lease.pack.sweep, lease.gpus * (now - lease.charged_at))
        if lease.pack.is_detached:
            pack_parts.record_charge(connection, lease.pack.id)
    lease.charged_at = now


def note_its_pace(connection: sa.Connection, lease: Lease, now: float) -> None:
    """Only a pack whose runs all went the whole way that was planned tells how long that takes."""
    pack = lease.pack
    is_resumed = any(run.files or (run.saved and STAGES not in run.config) for run in pack.runs)
    is_cut_short = lease.stop_request != "go" and lease.ended < len(pack.runs)
    # A pack that was reattached has no runs here.
    if not pack.runs or is_resumed or is_cut_short or not 0 < lease.completed == lease.ended:
        return
    # Loops and programs give back the runs that they have not begun.
    if RUNNERS[pack.runner].is_opaque:
        work = lease.completed * statistics.mean(budget_work(run.config) for run in pack.runs)
    elif lease.completed == len(pack.runs):
        work = pack.work + SECONDS_PER_PACK
    else:
        return
    note_pace(connection, lease.kind, lease.worker.device, work, now - lease.started)
