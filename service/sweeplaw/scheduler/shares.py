"""Each sweep's claim on the workers, and the packs that it has."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sweeplaw.planning.backlog import Backlog
from sweeplaw.scheduler.placing import Crew, Needs
from sweeplaw.scheduler.pruning import Pruner
from sweeplaw.spec.model import Resources
from sweeplaw_trainers.contract.runs import Ended
from sweeplaw_trainers.runners import runner_of
from sweeplaw_workers.protocol import Demand, Device, Pack, StopRequest, Worker

LEAST_TURN_SECONDS = 1.0
_YIELD_SECONDS = 3.0
"""A pack that has not yielded by then cannot do so soon, and another is asked."""
_SECONDS_TO_SPLIT, _SHARE_TO_SPLIT = 0.4, 0.02
"""Roughly what it costs to save a pack and start it again in parts: that long, or that share of its time."""
_WORK_FOR_A_NODE = 60.0
"""Less than this waits for a slot, since a new node would come too late."""
_GIB = 2**30
_USABLE_SHARE_OF_A_GPU = 0.9
"""A card has less than its name says: 79 GiB of an 80 GB one, and 22 of a 24 GB one that corrects errors."""


@dataclass
class Lease:
    pack: Pack
    worker: Worker
    alone: bool
    kind: str = ""
    """Of its runs, under which their pace is noted."""
    gpus: float = 0.0
    slots: int = 1
    crews: list[Crew] = field(default_factory=list)
    """Its workers, by rank."""
    has_been_attached: bool = True
    """False while it is known only from the database, which may be a restored backup."""
    ended: int = 0
    completed: int = 0
    lineages: dict[str, int] = field(default_factory=dict)
    """For each of its unfinished runs, which of the pack's trainings it is read off."""
    endings: list[Ended] = field(default_factory=list)
    """Of a run on several nodes, until all of them have had their say."""
    started: float = field(default_factory=time.monotonic)
    charged_at: float = field(default_factory=time.monotonic)
    stop_request: StopRequest = "go"
    requested_at: float = 0.0

    @property
    def nodes(self) -> dict[str, int]:
        """How many of its slots are on each node."""
        return {crew[0].node: len(crew) for crew in self.crews}

    @property
    def can_split(self) -> bool:
        return len(set(self.lineages.values())) > 1

    def is_leaving(self, now: float) -> bool:
        return self.stop_request != "go" and now - self.requested_at < _YIELD_SECONDS

    def ask_to_yield(self, now: float) -> None:
        if self.stop_request == "go":
            self.stop_request, self.requested_at = "yield", now

    def is_settled(self, now: float) -> bool:
        return self.stop_request == "go" and now - self.started > LEAST_TURN_SECONDS


@dataclass
class Share:
    """A sweep's claim on the workers."""

    id: str
    resources: Resources
    revision: int = -1
    backlog: Backlog = field(default_factory=lambda: Backlog(()))
    leases: dict[str, Lease] = field(default_factory=dict)
    past_seconds: float = 0.0
    past_work: float = 0.0
    """The estimate of what took those seconds."""
    owner: str = ""
    read_again_at: float = 0.0
    idle_since: float = field(default_factory=time.monotonic)
    """When its last pack ended."""
    pruner: Pruner | None = None
    started: tuple[float, float] | None = None
    """When it first got a worker, and its progress then."""
    timed: bool = False
    objective: str = ""
    needs: Needs = field(default_factory=Needs)
    spec: Mapping[str, Any] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Encrypted."""
    retry_count: int = 0
    loop_seconds: float | None = None
    """How long one of its user's own loops took lately."""
    vain_splits: int = 0
    """How often one of its packs has been split since every worker was last busy."""

    def seconds(self, now: float) -> float:
        """The workers' time that it has had."""
        return self.past_seconds + sum(now - lease.started for lease in self.leases.values())

    @property
    def priority(self) -> int:
        return self.spec.get("priority", 0)

    def slots(self, device: Device) -> int:
        return sum(lease.slots for lease in self.leases.values() if lease.worker.device == device)

    def beyond_cap(self) -> list[Lease]:
        """The newest, once its limit has been lowered."""
        going = [lease for lease in self.leases.values() if lease.stop_request == "go"]
        return going[self.resources.max_workers or len(going) :]

    def demand(self, *, can_train: bool) -> Demand:
        room = (self.resources.max_workers or math.inf) - len(self.leases)
        waiting = lasting = int(max(min(self.backlog.trainings, room), 0))
        if not runner_of(self.spec).is_opaque:
            lasting = min(waiting, max(int(self.backlog.work / _WORK_FOR_A_NODE), not self.leases))
            # A running pack can be split for another worker.
            waiting = waiting or (room > 0 and any(lease.can_split for lease in self.leases.values()))
        nodes, gpus = self.needs.nodes, float(self.resources.gpu)
        return Demand(
            gpus, self.needs.cores, waiting * nodes * can_train, (len(self.leases) + lasting) * nodes
        )

    def work_left(self, now: float) -> float:
        """Its running packs are taken to go at the pace of its earlier ones."""
        pace = self.past_work / self.past_seconds if self.past_seconds else 0
        running = (max(lease.pack.work - pace * (now - lease.started), 0) for lease in self.leases.values())
        return self.backlog.work + sum(running)

    def suits(self, worker: Worker) -> bool:
        device_suits = worker.device == "gpu" or not self.resources.gpu
        asked = self.resources.memory_gb * _GIB * (_USABLE_SHARE_OF_A_GPU if worker.device == "gpu" else 1)
        needed = max(self.backlog.least_memory, asked)
        return device_suits and not worker.problem and needed <= worker.memory

    @property
    def is_below_cap(self) -> bool:
        return len(self.leases) < (self.resources.max_workers or float("inf"))

    def wants(self, worker: Worker) -> bool:
        return bool(self.backlog) and self.is_below_cap and self.suits(worker)

    def crews(self, workers: Iterable[Worker]) -> list[Crew]:
        """Those of the workers that could train one of its runs."""
        return self.needs.crews(filter(self.suits, workers)) if self.backlog else []

    def can_start(self, idle: Sequence[Worker]) -> bool:
        return any(map(self.wants, idle)) and (self.needs.is_one_slot or bool(self.crews(idle)))


def pack_to_split(
    shares: Sequence[Share], idle: Sequence[Worker], idle_seconds: float, now: float
) -> Lease | None:
    """For workers that have had nothing to do for about as long as a split takes. Its runs are packed anew.

    Estimates of work are rough, and those of users' models are guesses, so packs seldom end together.
    """
    leases = [(share, lease) for share in shares for lease in share.leases.values()]
    if not idle or any(lease.is_leaving(now) for _, lease in leases):
        return None
    leases = [(share, lease) for share, lease in leases if lease.can_split]
    for share, lease in sorted(leases, key=lambda pair: -len(set(pair[1].lineages.values()))):
        age, own = now - lease.started, lease.worker
        cost = max(_SECONDS_TO_SPLIT, _SHARE_TO_SPLIT * age) * 2**share.vain_splits
        is_due = lease.is_settled(now) and min(age, idle_seconds) > cost
        has_room = share.is_below_cap and not share.backlog
        # A slower device, or another slot on the same GPU, would be no help.
        helpers = (
            each.device == own.device
            and not each.problem
            and (own.device == "cpu" or (each.node, each.gpu) != (own.node, own.gpu))
            for each in idle
        )
        if is_due and has_room and any(helpers):
            share.vain_splits += 1
            return lease
    return None
