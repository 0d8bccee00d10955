"""The workers' source of packs, which it cuts from the runs that wait in SQL."""

import logging
import math
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import sqlalchemy as sa

from sweeplaw.catalog.storage import remove_datasets_but
from sweeplaw.core.errors import NotFound
from sweeplaw.planning.backlog import Backlog, Waiting
from sweeplaw.planning.duration import kind_of
from sweeplaw.scheduler import metering
from sweeplaw.scheduler.datasets import DatasetLoader
from sweeplaw.scheduler.endings import choose_ending, review_endings, store_release
from sweeplaw.scheduler.fairness import Fairness
from sweeplaw.scheduler.heartbeat import Heartbeat
from sweeplaw.scheduler.packs import PackFactory, add_resume_points, create_lease
from sweeplaw.scheduler.placing import Crew, Needs
from sweeplaw.scheduler.pruning import Pruner
from sweeplaw.scheduler.recording import Recorder
from sweeplaw.scheduler.searching import Searcher
from sweeplaw.scheduler.shares import LEAST_TURN_SECONDS, Lease, Share, pack_to_split
from sweeplaw.scheduler.status import describe_cluster
from sweeplaw.scheduler.waiting import whose_turn_it_is, why_no_node_will_do
from sweeplaw.spec.model import Resources
from sweeplaw.store import control, inputs, leases, pack_parts, run_files, schema, sweeps
from sweeplaw.store.checkpoints import Checkpoints
from sweeplaw.store.database import Database
from sweeplaw.store.nodes import drained_names
from sweeplaw.store.reports import record_events, start_attempts
from sweeplaw.system.encryption import WrongKeyError
from sweeplaw.system.settings import Settings
from sweeplaw_trainers.contract.allowance import Allowance
from sweeplaw_trainers.contract.data import RawData
from sweeplaw_trainers.contract.files import FileStore
from sweeplaw_trainers.contract.runs import Ended, Event
from sweeplaw_trainers.runners import runner_of
from sweeplaw_workers.file_store.access import FileStoreAddress
from sweeplaw_workers.file_store.backends import DirectoryStore
from sweeplaw_workers.protocol import (
    Assignment,
    Capacity,
    Code,
    Demand,
    Pack,
    StopRequest,
    Worker,
    WorkerFailure,
)

_logger = logging.getLogger("sweeplaw")
_TIDY_SECONDS = 10.0
_WORK_PER_TIDYING = 20
_LONG_QUEUE = 1_000
_PACKS_PER_SECOND = 8
"""On a large cluster, packs of loops and programs grow until no more than these end."""


class SqlPackSource:
    """Holds nothing that cannot be read from SQL again."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        heartbeat: Heartbeat,
        searcher: Searcher,
        file_store: FileStoreAddress | None = None,
    ) -> None:
        self._settings = settings
        self._database = database
        self._heartbeat = heartbeat
        self._searcher = searcher
        self._datasets = DatasetLoader(settings)
        self._packs = PackFactory(settings, database.cipher, file_store)
        with database.read() as connection:
            database_id: str = connection.execute(schema.database_id.select()).scalar_one()
        self._pack_id_prefix = f"{database_id[:8]}-"
        """A node may hold the spools of several databases."""
        files = DirectoryStore(settings.home / "checkpoints")
        self._checkpoints = Checkpoints(files, settings.kept_checkpoints_gb * 2**30, database_id)
        self._recorder = Recorder(database, self._checkpoints, searcher.wake, self._open_file_store)
        self._ended: dict[str, WorkerFailure | None] = {}
        """The packs that are over, until their last events have been stored."""
        self._shares: dict[str, Share] = {}
        self._leases: dict[str, Lease] = {}
        self._fairness = Fairness()
        self._capacity = Capacity([], [], [])
        """Without the nodes that are closed to new packs."""
        self._closed: set[str] = set()
        self._untrainable: dict[str, str] = {}
        self._tidy_at = self._busy_at = -math.inf

    def _open_file_store(self) -> FileStore:
        with self._database.read() as connection:
            return run_files.open_store(connection, self._settings)

    def refresh(self, capacity: Capacity) -> None:
        self._release_ended()
        with self._database.read() as connection:
            searching, drained = self._read_shares(connection), drained_names(connection)
        self._closed = {node.id for node in capacity.nodes if node.is_leaving or node.name in drained}
        self._capacity = capacity.without(self._closed)
        shares, now = list(self._shares.values()), time.monotonic()
        for share in shares:
            if metering.is_due_for_a_charge(share, now):
                with self._database.write() as connection:
                    for each in share.leases.values():
                        metering.charge(connection, each, now)
            if run := share.backlog.peek():
                self._datasets.load(run.dataset)
            elif not share.leases and not searching[share.id]:
                with self._database.write() as connection:
                    leases.mark_idle(connection, share.id, share.revision)
        self._untrainable = {
            each.id: why for each in shares if (why := why_no_node_will_do(each, self._capacity))
        }
        self._balance(shares, now)
        self._heartbeat.publish(describe_cluster(capacity, shares, self._waiting(shares, now), drained))
        unwanted = sum(not any(share.wants(worker) for share in shares) for worker in self._capacity.idle)
        self._searcher.note_idle(unwanted + self._capacity.resting)
        if not self._recorder.is_behind(None) and now > self._tidy_at:
            self._recorder.later(self._tidy)

    def _balance(self, shares: Sequence[Share], now: float) -> None:
        for share in shares:
            on_closed_nodes = (
                each for each in share.leases.values() if not self._closed.isdisjoint(each.nodes)
            )
            for lease in (*on_closed_nodes, *share.beyond_cap()):
                lease.ask_to_yield(now)
        ready = [
            each
            for each in shares
            if self._has_data(each) and (each.leases or each.id not in self._untrainable)
        ]
        self._fairness.count(ready, now)
        if not (idle := self._capacity.idle):
            self._busy_at = now
            for share in shares:
                share.vain_splits = 0
        for_others = self._fairness.pack_to_yield(ready, idle, now)
        if chosen := for_others or pack_to_split(ready, idle, now - self._busy_at, now):
            chosen.ask_to_yield(now)

    def _waiting(self, shares: Sequence[Share], now: float) -> dict[str, str]:
        return {
            share.id: whose_turn_it_is(share, shares, self._capacity)
            if self._has_data(share)
            else "its data is being read"
            for share in shares
            if share.backlog and not share.leases and now - share.idle_since > LEAST_TURN_SECONDS
        } | self._untrainable

    def demand(self) -> list[Demand]:
        return [each.demand(can_train=each.id not in self._untrainable) for each in self._shares.values()]

    def _tidy(self) -> None:
        started = time.monotonic()
        with self._database.write() as connection:
            self._heartbeat.confirm_lock(connection)
            self._checkpoints.tidy(connection)
            remove_datasets_but(self._settings.home, inputs.datasets_in_use(connection))
        try:
            self._checkpoints.collect_garbage(self._database)
        except OSError as error:
            _logger.warning("Unreferenced checkpoints could not be deleted yet: %s", error)
        self._tidy_at = started + max(_TIDY_SECONDS, _WORK_PER_TIDYING * (time.monotonic() - started))

    def _read_shares(self, connection: sa.Connection) -> dict[str, bool]:
        """Whether each sweep's search will add runs. One that will keeps its share between rounds."""
        active = leases.sweeps_with_work(connection)
        revisions = {sweep_id: row.revision for sweep_id, row in active.items()}
        for sweep_id in self._shares.keys() - revisions.keys():
            del self._shares[sweep_id]
        for lease in self._leases.values():
            if lease.pack.sweep not in revisions and lease.stop_request != "stop":
                # Programs do not yield, so their training is kept for a corrected objective.
                is_kept = control.is_paused_for_its_objective(connection, lease.pack.sweep)
                lease.stop_request = "yield" if is_kept else "stop"
        for sweep_id, revision in revisions.items():
            if sweep_id not in self._shares:
                self._shares[sweep_id] = _share(connection, sweep_id)
                self._shares[sweep_id].leases = {
                    pack_id: lease for pack_id, lease in self._leases.items() if lease.pack.sweep == sweep_id
                }
            share, began = self._shares[sweep_id], time.monotonic()
            # A stale queue does no harm, since only runs that still wait are leased.
            if share.revision != revision and not (share.backlog and began < share.read_again_at):
                row = sweeps.sweep_row(connection, sweep_id)
                if any(row.spec.get(key) != share.spec.get(key) for key in ("objective", "metrics")):
                    corrected = _share(connection, sweep_id)
                    share.objective, share.pruner = corrected.objective, corrected.pruner
                share.revision, share.spec, share.retry_count = revision, row.spec, row.retry_count
                share.resources = Resources(**share.spec.get("resources", {}))
                share.backlog = Backlog(map(Waiting._make, leases.queued_runs(connection, sweep_id)))
                if share.backlog.trainings > _LONG_QUEUE:
                    share.read_again_at = began + _WORK_PER_TIDYING * (time.monotonic() - began)
                self._datasets.forget(wanted=2 * len(revisions))
                # A cancel takes a pack's runs from it, even if a resume has come since.
                for void in share.leases.keys() - leases.held(connection, share.leases):
                    share.leases[void].stop_request = "stop"
        return {sweep_id: row.searching for sweep_id, row in active.items()}

    def _has_data(self, share: Share, memory: float = float("inf")) -> bool:
        run = share.backlog.peek(memory)
        return run is None or self._datasets.load(run.dataset).done()

    def next_pack(self, worker: Worker, idle: Callable[[], Sequence[Worker]]) -> Sequence[Assignment]:
        shares = self._shares.values()
        claimants = [each for each in shares if each.wants(worker) and worker.node not in self._closed]

        def free() -> list[Worker]:
            return [each for each in idle() if each.node not in self._closed]

        for share in self._fairness.in_turn(claimants, shares, worker.device, time.monotonic()):
            while share.wants(worker) and self._has_data(share, worker.memory):
                if not (crews := [[worker]] if share.needs.is_one_slot else share.crews(free())):
                    # Or smaller runs would take each worker as it comes free.
                    awaited = [] if share.leases else share.crews([*free(), *self._capacity.busy])
                    if any(crew[0].node == worker.node for crew in awaited):
                        return []
                    break
                if lease := self._lease(share, crews):
                    share.leases[lease.pack.id] = self._leases[lease.pack.id] = lease
                    places = zip(share.needs.placements(crews), crews, strict=True)
                    return [Assignment(replace(lease.pack, placement=place), crew) for place, crew in places]
        return []

    def _lease(self, share: Share, crews: Sequence[Crew]) -> Lease | None:
        worker, runner, lanes = crews[0][0], runner_of(share.spec), share.needs.lanes(crews[0])
        at_once = max(self._capacity.slots // sum(map(len, crews)), 1)
        slots = min(at_once, share.resources.max_workers or at_once)
        work = share.work_left(time.monotonic()) / slots
        seconds = max(runner.pack_seconds, self._capacity.slots / _PACKS_PER_SECOND)
        if runner.is_opaque:
            # Each counts as one unit of work, and only measuring tells how long that is.
            work = max(min(work, seconds / share.loop_seconds if share.loop_seconds else 1), lanes)
            work = work if len(crews) == 1 else 1
        trainings = share.backlog.take(worker.device, worker.memory, work)
        waiting = [run for training in trainings for run in training.runs]
        pack_id, dataset = self._pack_id_prefix + secrets.token_hex(6), waiting[0].dataset
        with self._database.write() as connection:
            self._heartbeat.confirm_lock(connection)
            runs = leases.lease_runs(connection, pack_id, [run.id for run in waiting])
            if runner.is_detached:
                runs = add_resume_points(connection, pack_id, runs, share.objective)
            saved = self._checkpoints.rewind(connection, pack_id, [run.id for run in runs if run.is_resumed])
            stopping = share.pruner.for_pack(connection, pack_id) if share.pruner else None
            if share.started is None:
                with suppress(NotFound):
                    share.started = time.time(), sweeps.get_sweep(connection, share.id).progress
            if share.timed:
                leases.start_clock(connection, share.id)
            error = self._datasets.load(dataset).exception()
            try:
                empty_pack = self._packs.create_pack(
                    pack_id, share.id, waiting[0].runner, share.spec, share.secrets
                )
            except WrongKeyError as wrong_key:
                error = wrong_key
            if error or not runs:
                record_events(connection, pack_id, [Ended(run.id, "failed", str(error)) for run in runs])
                return None
            pack = replace(
                empty_pack,
                runs=[replace(run, saved=saved.get(run.id)) for run in runs],
                work=sum(training.work for training in trainings),
                data_key=dataset,
                code=Code.parse(waiting[0].code),
                allowance=Allowance(
                    worker.share, self._settings.checkpoint_seconds, stopping, share.objective, seconds
                ),
                timeout=share.resources.timeout,
                retry_count=share.retry_count,
            )
            if pack.is_detached:
                pack_parts.add_parts(connection, pack, crews)
            if not runner.is_opaque:
                start_attempts(connection, schema.runs.c.lease == pack_id)
        lease = create_lease(pack, crews, alone=len(trainings) == 1)
        lease.kind = kind_of(runs[0].config, waiting[0].pack_key).key
        if not runner.is_opaque:
            lease.lineages = {run.id: at for at, training in enumerate(trainings) for run in training.runs}
        return lease

    def load_detached(self) -> list[Assignment]:
        with self._database.read() as connection:
            pack_ids = pack_parts.list_running_packs(connection)
            return [assignment for pack_id in pack_ids for assignment in self._load_pack(connection, pack_id)]

    def recover(self, pack_id: str) -> Sequence[Assignment] | None:
        if not pack_id.startswith(self._pack_id_prefix):
            return None
        with self._database.write() as connection:
            self._heartbeat.confirm_lock(connection)
            return (
                self._load_pack(connection, pack_id) if pack_parts.recover_parts(connection, pack_id) else []
            )

    def _load_pack(self, connection: sa.Connection, pack_id: str) -> list[Assignment]:
        lease, assignments = self._packs.load_detached(connection, pack_id)
        self._leases[pack_id] = lease
        if not leases.held(connection, [pack_id]):
            lease.stop_request = "stop"
        if share := self._shares.get(lease.pack.sweep):
            share.leases[pack_id] = lease
        return assignments

    def note_reattached(self, assignment: Assignment) -> None:
        lease = self._leases[assignment.pack.id]
        lease.crews[assignment.pack.placement.rank] = list(assignment.workers)
        lease.worker, lease.has_been_attached = lease.crews[0][0], True

    def data(self, key: str) -> RawData | None:
        return self._datasets.load(key).result()

    def archive(self, snapshot: str) -> bytes:
        with self._database.read() as connection:
            return inputs.get_archive(connection, snapshot) or b""

    def record(self, pack: Pack, events: Sequence[Event], sequence: int = 0) -> None:
        lease = self._leases[pack.id]
        events = [pack.redactor.redact_event(event) for event in events]
        endings = [event for event in events if isinstance(event, Ended)]
        lease.ended += len(endings)
        lease.completed += sum(ending.state == "completed" for ending in endings)
        for ending in endings:
            lease.lineages.pop(ending.run_id, None)
        deferred_ending = None
        if pack.placement.nodes > 1 and endings:
            events = [event for event in events if not isinstance(event, Ended)]
            deferred_ending = endings.pop()
            lease.endings.append(deferred_ending)
            if deferred_ending.state != "completed":
                lease.stop_request = "stop"

        def before_commit(connection: sa.Connection) -> None:
            if pack.is_detached:
                # Two schedulers that both followed the pack would store its events twice.
                self._heartbeat.confirm_lock(connection)
                pack_parts.record_progress(connection, pack, sequence, deferred_ending)
            review_endings(connection, pack, endings)

        self._recorder.record(pack.id, events, before_commit)
        if (share := self._shares.get(pack.sweep)) and share.pruner and pack.id in share.leases:
            share.pruner.note(events)

    def stop_request(self, pack: Pack) -> StopRequest:
        return self._leases[pack.id].stop_request

    def release(self, pack: Pack, failure: WorkerFailure | None) -> None:
        lease = self._leases[pack.id]
        if failure:
            # What the other nodes made of the loss of one is no result.
            failure = replace(failure, reason=pack.redactor.redact_text(failure.reason))
        elif lease.endings:
            ending = choose_ending(lease.endings)
            self._recorder.record(
                pack.id, [ending], lambda connection: review_endings(connection, pack, [ending])
            )
        self._ended[pack.id] = failure
        self._release_ended()

    def _release_ended(self) -> None:
        for pack_id in [each for each in self._ended if not self._recorder.is_behind(each)]:
            lease, failure = self._leases.pop(pack_id), self._ended.pop(pack_id)
            with self._database.write() as connection:
                if lease.pack.is_detached:
                    self._heartbeat.confirm_lock(connection)
                store_release(connection, lease, failure)
                # Read at once, or a sweep that has just made way would seem to have nothing waiting.
                self._read_shares(connection)
            if (share := self._shares.get(lease.pack.sweep)) and share.leases.pop(pack_id, None):
                share.idle_since = time.monotonic()
                if lease.pack.runs:
                    seconds = time.monotonic() - lease.started
                    share.past_seconds += seconds
                    share.past_work += lease.pack.work * lease.ended / len(lease.pack.runs)
                    if lease.ended:
                        share.loop_seconds = seconds / lease.ended


def _share(connection: sa.Connection, sweep_id: str) -> Share:
    row, spec = sweeps.sweep_row(connection, sweep_id), sweeps.get_spec(connection, sweep_id)
    asked = spec.resources
    # One GPU means one slot on it, unless the runner can ask for a fraction instead.
    gpus = asked.gpu if asked.gpu > 1 or "resources.fraction" in runner_of(row.spec).takes else 0
    return Share(
        sweep_id,
        asked,
        owner=row.owner,
        pruner=Pruner(sweep_id, spec) if spec.early_stopping else None,
        timed=bool(spec.max_seconds),
        objective=spec.objective.metric,
        needs=Needs(float(gpus), asked.cpu, asked.nodes),
        spec=row.spec,
        secrets=row.secrets,
    )
