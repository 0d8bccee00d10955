"""One sweep's waiting runs, and how they are cut into packs."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from sweeplaw_workers.protocol import Device

_MOST_TRAININGS: dict[Device, int] = {"cpu": 128, "gpu": 1024}
# Splitting less work than this across workers costs more than it saves.
_LEAST_WORK = 0.1
_SHRINK_PER_FAILURE = 8


class Waiting(NamedTuple):
    id: str
    runner: str
    pack_key: str
    lineage: str
    dataset: str
    code: str
    work: float
    memory: int
    failures: int


@dataclass(frozen=True)
class Training:
    """Runs that differ only in where they stop, and so cost as much as the longest."""

    runs: list[Waiting]
    work: float


Group = tuple[float, int, list[Training]]
"""Minus its work, its place in the grid, and the trainings that may share a pack."""


class Backlog:
    """Hands out the heaviest work first, so that the workers finish together."""

    def __init__(self, waiting: Iterable[Waiting]) -> None:
        grouped: dict[tuple[str, str, int], dict[str, list[Waiting]]] = defaultdict(lambda: defaultdict(list))
        for run in waiting:
            grouped[run.pack_key, run.code, run.failures][run.lineage].append(run)
        # A heap for each size of memory, so that runs too large for a worker are never in its way.
        self._heaps: dict[int, list[Group]] = defaultdict(list)
        self.work = 0.0
        self.trainings = sum(map(len, grouped.values()))
        for order, lineages in enumerate(grouped.values()):
            trainings = [Training(runs, max(run.work for run in runs)) for runs in lineages.values()]
            # Trainings are taken from a group's end: the longest first, and equals in the grid's order.
            trainings = sorted(trainings, key=lambda training: -training.work)[::-1]
            work = sum(training.work for training in trainings)
            heapq.heappush(self._heaps[_rounded_up(trainings[0].runs[0].memory)], (-work, order, trainings))
            self.work += work

    def __bool__(self) -> bool:
        return bool(self._heaps)

    @property
    def least_memory(self) -> int:
        return min(self._heaps)

    def peek(self, memory: float = math.inf) -> Waiting | None:
        """A run of the next pack for a worker with that much memory, if it can have one."""
        size = self._heaviest(memory)
        return None if size is None else self._heaps[size][0][2][-1].runs[0]

    def take(self, device: Device, memory: float, share: float) -> list[Training]:
        """The pack that `peek` saw: at least one training, and more while they fit into `share` seconds."""
        size = self._heaviest(memory)
        assert size is not None
        minus_work, order, group = heapq.heappop(self._heaps[size])
        pack = [group.pop()]
        work = pack[0].work
        # A run whose worker died may be what killed it, so it gets ever fewer mates to take along.
        failures = pack[0].runs[0].failures
        most = _MOST_TRAININGS["cpu" if failures else device] // _SHRINK_PER_FAILURE**failures
        while group and len(pack) < most and work + group[-1].work / 2 <= max(share, _LEAST_WORK):
            pack.append(group.pop())
            work += pack[-1].work
        if group:
            heapq.heappush(self._heaps[size], (minus_work + work, order, group))
        elif not self._heaps[size]:
            del self._heaps[size]
        self.work -= work
        self.trainings -= len(pack)
        return pack

    def _heaviest(self, memory: float) -> int | None:
        fitting = (size for size in self._heaps if size <= memory)
        return min(fitting, key=lambda size: self._heaps[size][0][:2], default=None)


def _rounded_up(memory: int) -> int:
    return int(2 ** (math.ceil(4 * math.log2(max(memory, 2**27))) / 4))
