"""Keeps one trial alive in every slot, and hands packs to those that are warm."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import ray
from ray.tune.experiment import Trial

from sweeplaw_trainers.contract.runs import Ended, Event
from sweeplaw_workers.protocol import (
    EVICTED,
    Assignment,
    Capacity,
    Device,
    Node,
    Pack,
    PackSource,
    Progress,
    StopRequest,
    Worker,
    WorkerFailure,
)
from sweeplaw_workers.ray.reattachment import UnattachedParts
from sweeplaw_workers.ray.scaling import Room
from sweeplaw_workers.ray.slots import Slots, WorkerInfo

_REFRESH_SECONDS = 0.025
_BUSY_REFRESH_SECONDS = 0.1
"""While no slot is idle, looking for work only takes time from those that train."""
_RECOUNT_SECONDS = 1.0
_TIME_PER_UPKEEP = 10
"""On a large cluster, refreshing and recounting each take at most one part in so many of the time."""
_REPORTS_PER_SECOND = 64
"""Tune takes one report at a time, and looks at every trial for each."""
_STOP_SECONDS = 4.0
"""How long a pack has to obey a stop before its worker is killed."""
# Tune never frees a finished trial (some 30 kB), so a fresh Tuner takes over now and then.
_TRIALS_PER_SLOT, _LEAST_TRIALS, _MOST_TRIALS = 250, 2_000, 30_000
_DATASETS_KEPT = 16
_OVER = (Trial.TERMINATED, Trial.ERROR)
_BATCHES_PER_ACKNOWLEDGEMENT = 100
_LOST = WorkerFailure("its node was lost", is_lost=True)


@dataclass
class _Slot:
    id: str
    device: Device
    trial: Trial | None = None
    worker: Worker | None = None
    assignment: Assignment | None = None
    acknowledged_sequence: int = 0
    is_finished: bool = False
    """Whether its part of a detached pack has ended. The trial ends once the whole pack is released."""
    lent_to: str | None = None
    """The pack that has its cores or its GPU, and trains in another slot."""
    stop_request: StopRequest = "go"
    requested_at: float = 0.0
    alive_at: float = 0.0
    idle_since: float = 0.0
    gap: float = 0.0
    """The least seconds between its reports."""
    killed: bool = False
    failure: WorkerFailure | None = None
    pack_failure: WorkerFailure | None = None
    """Of its pack's process. The worker lives on."""

    @property
    def pack(self) -> Pack | None:
        return self.assignment.pack if self.assignment else None

    @property
    def running(self) -> bool:
        return self.trial is not None and self.trial.status == Trial.RUNNING

    @property
    def is_free(self) -> bool:
        return not (self.assignment or self.lent_to or self.killed or self.is_finished)

    @property
    def actor(self) -> Any:
        assert self.trial is not None
        return self.trial.temporary_state.ray_actor


class Dispatcher:
    """The state of one Tuner's trials."""

    def __init__(self, source: PackSource, slots: Slots, room: Room, unattached: UnattachedParts) -> None:
        self._source = source
        self._cluster = slots
        self._room = room
        self._unattached = unattached
        self._slots: dict[str, _Slot] = {}
        self._nodes: dict[str, Node] = {}
        self._signalled: set[str] = set()
        """The nodes whose every process has had SIGTERM, which Ray may not know yet."""
        self._infos: dict[object, WorkerInfo] = {}
        self._claimed: Counter[Device] = Counter()
        self._trials_made = 0
        self._failures: dict[str, WorkerFailure] = {}
        """Of packs that have lost one node, and are still winding down on others."""
        self._refreshed_at = self._count_at = self._refresh_at = float("-inf")
        self._shared_data = lru_cache(_DATASETS_KEPT)(lambda key: ray.put(source.data(key)))
        self._shared_code = lru_cache(_DATASETS_KEPT)(lambda snapshot: ray.put(source.archive(snapshot)))

    @property
    def has_trials(self) -> bool:
        return bool(self._slots)

    @property
    def spent(self) -> bool:
        """Whether the Tuner can end now, and should."""
        return self._draining and not any(slot.pack or slot.is_finished for slot in self._slots.values())

    @property
    def _draining(self) -> bool:
        # A trial that waits for a kind of node that has left makes Tune drop the others' warm actors.
        most = min(max(_TRIALS_PER_SLOT * self._room.slots.total(), _LEAST_TRIALS), _MOST_TRIALS)
        if not (self._claimed.keys() - self._room.slots.keys() or self._trials_made > most):
            return False
        # The others must not idle behind a pack that cannot yield.
        late = time.monotonic() - _STOP_SECONDS
        return not any(
            slot.stop_request == "yield" and slot.requested_at < late for slot in self._slots.values()
        )

    def claim_slot(self, trial_id: str) -> dict[str, float] | None:
        """The resources of a slot that has no trial, if there is one."""
        for device in self._room.awake - self._claimed:
            self._slots[trial_id] = _Slot(trial_id, device)
            self._claimed[device] += 1
            self._trials_made += 1
            return self._cluster.request(device)
        return None

    def added(self, trial: Trial) -> None:
        self._slots[trial.trial_id].trial = trial

    def started(self, trial: Trial) -> None:
        slot = self._slots[trial.trial_id]
        slot.idle_since = time.monotonic()
        self._assign(slot)

    def reported(self, trial: Trial, result: dict[str, Any]) -> None:
        slot, report = self._slots[trial.trial_id], result["report"]
        if slot.actor not in self._infos:
            self._recover_spools(slot, report.info)
        self._infos[slot.actor] = report.info
        news = report.take()
        events = [event for progress in news for event in progress.events]
        if report.is_signalled:
            self._signalled.add(report.info.node)
            if slot.pack:
                self._failures[slot.pack.id] = EVICTED
        if slot.pack and slot.pack.is_detached:
            if news:
                self._record_detached(slot, events, news[-1])
        elif slot.pack and news:
            if report.is_signalled:
                # Users' code had the signal too. Whether it then failed or exited, that is no result.
                events = [event for event in events if not isinstance(event, Ended)]
            if events:
                self._source.record(slot.pack, events)
            slot.alive_at, slot.pack_failure = time.monotonic() - news[-1].silent_seconds, news[-1].failure
        self._pace(slot)

    def _record_detached(self, slot: _Slot, events: Sequence[Event], progress: Progress) -> None:
        assert slot.assignment is not None
        pack = slot.assignment.pack
        if events:
            self._source.record(pack, events, progress.sequence)
            slot.assignment = slot.assignment._replace(stored_sequence=progress.sequence)
        if progress.done:
            slot.is_finished = True
            self._release(pack, progress.failure)
        elif progress.sequence - slot.acknowledged_sequence >= _BATCHES_PER_ACKNOWLEDGEMENT:
            slot.acknowledged_sequence = progress.sequence
            slot.actor.acknowledge.remote(progress.sequence)

    def _recover_spools(self, slot: _Slot, info: WorkerInfo) -> None:
        """Reattach or discard the spools on a new worker's node that no known pack accounts for."""
        for pack_id in info.spooled_packs:
            is_attached = any(other.pack and other.pack.id == pack_id for other in self._slots.values())
            if is_attached or self._unattached.has_pack(pack_id):
                continue
            if parts := self._source.recover(pack_id):
                self._unattached.add(parts)
            elif parts is not None:
                slot.actor.discard_spools.remote(pack_id)

    def _pace(self, slot: _Slot) -> None:
        gap = len(self._slots) // (_REPORTS_PER_SECOND // 4) / 4
        if not slot.gap / 1.3 <= gap <= slot.gap * 1.3:
            slot.gap = gap
            slot.actor.pace.remote(gap)

    def tick(self) -> None:
        self._release_ended()
        if (now := time.monotonic()) > self._count_at:
            self._recount()
            self._count_at = now + max(_RECOUNT_SECONDS, _TIME_PER_UPKEEP * (time.monotonic() - now))
        if (now := time.monotonic()) < self._refresh_at:
            return
        if now - self._refreshed_at > _BUSY_REFRESH_SECONDS or any(
            each.is_free for each in self._slots.values()
        ):
            # Its own thread's time, since waiting for the database must not slow the next round too.
            spent = time.thread_time()
            self._refresh(now)
            spent = time.thread_time() - spent
            self._refreshed_at = now
            self._refresh_at = now + min(max(_REFRESH_SECONDS, _TIME_PER_UPKEEP * spent), _RECOUNT_SECONDS)

    def _recount(self) -> None:
        self._nodes = {
            node_id: replace(node, is_leaving=True) if node_id in self._signalled else node
            for node_id, node in self._cluster.nodes().items()
        }
        self._room.recount(self._nodes.values())
        self._room.tell_the_autoscaler(self._source.demand())

    def _refresh(self, now: float) -> None:
        running = [slot for slot in self._slots.values() if slot.running]
        warm = [(slot, worker) for slot in running if (worker := self._worker(slot))]
        if self._unattached:
            self._reattach(warm)
        idle = [worker for slot, worker in warm if self._is_assignable(slot, worker)]
        busy = [worker for slot, worker in warm if not (slot.killed or self._is_assignable(slot, worker))]
        self._source.refresh(Capacity(list(self._nodes.values()), idle, busy, self._room.resting.total()))
        for slot, worker in warm:
            if self._is_leaving(worker) and (pack_id := slot.pack.id if slot.pack else slot.lent_to):
                self._failures[pack_id] = EVICTED
        draining = self._draining
        for slot in running:
            if slot.pack is None:
                self._assign(slot)
                self._rest_if_due(slot, now)
            elif not (slot.killed or slot.is_finished):
                stop_request = (
                    "stop" if slot.pack.id in self._failures else self._source.stop_request(slot.pack)
                )
                self._watch(
                    slot, slot.pack, "yield" if draining and stop_request == "go" else stop_request, now
                )
        if self._room.resting:
            starting = self._claimed - Counter(slot.device for slot, _ in warm)
            self._room.wake(self._source.demand(), starting + (self._room.awake - self._claimed))

    def _reattach(self, warm: Sequence[tuple[_Slot, Worker]]) -> None:
        unusable = {worker.node for _, worker in warm if worker.problem}
        nodes = [node for node in self._nodes.values() if node.id not in unusable and not node.is_leaving]
        if any(self._unattached.has_node(node.key) for node in nodes):
            # Ray chooses the node of a new trial, so only waking every slot is sure to reach the right one.
            self._room.resting.clear()
        free = [worker for slot, worker in warm if slot.is_free and not worker.problem]
        for assignment in self._unattached.take_attachable(free):
            self._occupy(assignment).actor.reattach.remote(assignment.pack, assignment.stored_sequence)
            self._source.note_reattached(assignment)
        for assignment in self._unattached.take_expired(nodes):
            self._release(assignment.pack, _LOST)

    def _is_assignable(self, slot: _Slot, worker: Worker) -> bool:
        return slot.is_free and not self._unattached.has_node(worker.node_key)

    def _worker(self, slot: _Slot) -> Worker | None:
        if slot.worker is None and (info := self._infos.get(slot.actor)) and info.node in self._nodes:
            slot.worker = self._cluster.worker(slot.id, info, slot.device, self._nodes[info.node])
        return slot.worker if slot.worker and slot.worker.node in self._nodes else None

    def _is_leaving(self, worker: Worker) -> bool:
        return worker.node in self._signalled or self._nodes[worker.node].is_leaving

    def _rest_if_due(self, slot: _Slot, now: float) -> None:
        """Only the end of its actor frees a slot for Ray. One with a problem stays, to go on saying so."""
        if not (slot.is_free and (worker := self._worker(slot))):
            return
        if self._is_leaving(worker) or (
            now - slot.idle_since > self._cluster.idle_seconds and not (worker.problem or self._unattached)
        ):
            self._room.rest(slot.device)
            self._kill(slot)

    def _kill(self, slot: _Slot) -> None:
        slot.killed = True
        self._infos.pop(slot.actor, None)
        ray.kill(slot.actor)

    def _idle(self) -> list[Worker]:
        workers = (
            (slot, self._worker(slot)) for slot in self._slots.values() if slot.is_free and slot.running
        )
        return [
            worker
            for slot, worker in workers
            if worker and self._is_assignable(slot, worker) and not self._is_leaving(worker)
        ]

    def _assign(self, slot: _Slot) -> None:
        if not slot.is_free or self._draining or not (worker := self._worker(slot)):
            return
        if worker.problem or self._is_leaving(worker) or not self._is_assignable(slot, worker):
            return
        for assignment in self._source.next_pack(worker, self._idle):
            pack = assignment.pack
            archive = self._shared_code(pack.code.snapshot) if pack.code else None
            self._occupy(assignment).actor.assign.remote(pack, [self._shared_data(pack.data_key), archive])

    def _occupy(self, assignment: Assignment) -> _Slot:
        """Reserve the slots of `assignment.workers`, and return the one that follows the pack."""
        first, *others = (self._slots[worker.id] for worker in assignment.workers)
        for other in others:
            other.lent_to = assignment.pack.id
        first.assignment, first.alive_at = assignment, time.monotonic()
        return first

    def _watch(self, slot: _Slot, pack: Pack, stop_request: StopRequest, now: float) -> None:
        if stop_request != "go" and slot.stop_request not in (stop_request, "stop"):
            slot.stop_request, slot.requested_at = stop_request, now
            slot.actor.wind_down.remote(pack.id, stop_request)
        # A supervisor enforces its own timeout and grace period, and killing the worker would not stop it.
        if pack.is_detached:
            return
        if now - slot.alive_at - slot.gap > pack.timeout:
            reason = f"it gave no sign of life for {pack.timeout:g} s, which is its resources.timeout"
            slot.failure = WorkerFailure(reason, hung=True)
        if slot.failure or (slot.stop_request == "stop" and now - slot.requested_at > _STOP_SECONDS):
            self._kill(slot)

    def _release_ended(self) -> None:
        """Some endings skip Tune's callbacks, so the trials' own status is what counts."""
        for slot in [slot for slot in self._slots.values() if slot.trial and slot.trial.status in _OVER]:
            assert slot.trial is not None
            del self._slots[slot.id]
            self._claimed -= Counter([slot.device])
            if slot.assignment is None or slot.is_finished:
                continue
            pack = slot.assignment.pack
            if pack.is_detached:
                self._free_lent_slots(pack.id, slot.assignment.workers[0].node)
                self._unattached.add([slot.assignment])
            else:
                self._release(
                    pack, slot.failure if slot.killed else _get_failure(slot.trial, slot.pack_failure)
                )

    def _release(self, pack: Pack, failure: WorkerFailure | None) -> None:
        """One part of `pack` has ended. The pack is released with its last part."""
        if failure:
            self._failures.setdefault(pack.id, failure)
        slots = [slot for slot in self._slots.values() if slot.pack and slot.pack.id == pack.id]
        if self._unattached.has_pack(pack.id) or not all(slot.is_finished for slot in slots):
            return
        self._free_lent_slots(pack.id)
        self._source.release(pack, self._failures.pop(pack.id, None))
        for slot in slots:
            slot.assignment = None
            slot.actor.close_pack.remote()

    def _free_lent_slots(self, pack_id: str, node_id: str | None = None) -> None:
        for slot in self._slots.values():
            if slot.lent_to == pack_id and slot.worker and node_id in (None, slot.worker.node):
                slot.lent_to, slot.idle_since = None, time.monotonic()


def _get_failure(trial: Trial, pack_failure: WorkerFailure | None) -> WorkerFailure | None:
    if trial.status != Trial.ERROR:
        return pack_failure
    return WorkerFailure(str(trial.get_pickled_error() or "the worker died").strip())
