"""Building a Pack and its Lease: for runs that were just leased, or for a detached pack that is in SQL."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from sweeplaw.core.errors import NotFound
from sweeplaw.scheduler.placing import Crew
from sweeplaw.scheduler.shares import Lease
from sweeplaw.store import leases, pack_parts, run_files, sweeps
from sweeplaw.store.run_logs import get_history_chunks
from sweeplaw.system.encryption import SecretCipher, WrongKeyError
from sweeplaw.system.settings import Settings
from sweeplaw_trainers.contract.allowance import Allowance, Placement
from sweeplaw_trainers.contract.redaction import Redactor
from sweeplaw_trainers.contract.runs import Ended, Run
from sweeplaw_trainers.logs.run_log import MetricRequest
from sweeplaw_trainers.runners import RUNNERS
from sweeplaw_workers.file_store.access import FileStoreAddress
from sweeplaw_workers.protocol import Assignment, Pack, Worker


class PackFactory:
    def __init__(self, settings: Settings, cipher: SecretCipher, file_store: FileStoreAddress | None) -> None:
        self._settings = settings
        self._cipher = cipher
        self._file_store = file_store

    def create_pack(
        self,
        pack_id: str,
        sweep_id: str,
        runner_name: str,
        spec: Mapping[str, Any],
        secrets: Mapping[str, str],
    ) -> Pack:
        """Return a pack with no runs, code or data. `secrets` are encrypted. Raises WrongKeyError."""
        runner = RUNNERS[runner_name]
        variables = self._cipher.decrypt(secrets) if secrets else {}
        request = MetricRequest.from_specs([spec]) if spec else None
        metric_names = {*request.names, *request.patterns} if request else set()
        return Pack(
            id=pack_id,
            sweep=sweep_id,
            runner=runner_name,
            runs=(),
            work=0,
            data_key="",
            data_folder=self._settings.data,
            code=None,
            allowance=Allowance(),
            timeout=0,
            spec=spec,
            environment={**spec.get("env", {}), **variables},
            report_seconds=runner.report_seconds,
            file_store=self._file_store,
            redactor=Redactor(variables.values(), metric_names),
            is_detached=runner.is_detached,
            grace_seconds=self._settings.grace_seconds,
            unclaimed_seconds=self._settings.unclaimed_seconds,
        )

    def load_detached(self, connection: sa.Connection, pack_id: str) -> tuple[Lease, list[Assignment]]:
        """The supervisor has the pack's runs and settings, so this rebuilds only what following it needs."""
        parts = pack_parts.get_parts(connection, pack_id)
        first = parts[0]
        pack = self.create_pack(pack_id, first.sweep_id, first.runner, {}, {})
        with suppress(NotFound, WrongKeyError):
            sweep = sweeps.sweep_row(connection, first.sweep_id)
            pack = self.create_pack(pack_id, first.sweep_id, first.runner, sweep.spec, sweep.secrets)
        crews = [[Worker(**fields) for fields in part.workers] for part in parts]
        assignments = [
            Assignment(
                replace(pack, placement=Placement(rank=part.rank, nodes=len(parts))),
                crew,
                part.stored_sequence,
            )
            for part, crew in zip(parts, crews, strict=True)
        ]
        lease = create_lease(assignments[0].pack, crews, alone=len(leases.budgets(connection, pack_id)) == 1)
        clock_offset = time.monotonic() - time.time()
        lease.started, lease.charged_at = first.started_at + clock_offset, first.charged_at + clock_offset
        lease.endings = [Ended(**part.ending) for part in parts if part.ending]
        lease.has_been_attached = False
        if any(ending.state != "completed" for ending in lease.endings):
            lease.stop_request = "stop"
        return lease, assignments


def create_lease(pack: Pack, crews: Sequence[Crew], *, alone: bool) -> Lease:
    return Lease(
        pack,
        worker=crews[0][0],
        alone=alone,
        gpus=sum(1 / worker.sharers for crew in crews for worker in crew if worker.device == "gpu"),
        slots=sum(map(len, crews)),
        crews=list(crews),
    )


def add_resume_points(
    connection: sa.Connection, lease: str, runs: Sequence[Run], objective: str
) -> list[Run]:
    points = run_files.find_resume_points(connection, lease)
    steps = leases.get_last_steps(connection, points, objective) if points else {}
    return [
        replace(
            run,
            **points[run.id]._asdict(),
            objective_step=steps.get(run.id),
            log=get_history_chunks(connection, run.id),
        )
        if run.id in points
        else run
        for run in runs
    ]
