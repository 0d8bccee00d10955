"""Which workers give a run the cores, GPUs and nodes that its spec asks for."""

import math
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sweeplaw_trainers.contract.allowance import Placement
from sweeplaw_workers.protocol import Worker

_PORTS = range(20_000, 29_000)
"""Above Ray's, and below those that a system hands out by itself."""

type Crew = list[Worker]
"""A run's workers on one node."""


@dataclass(frozen=True)
class Needs:
    gpus: float = 0
    """0 where any one slot will do."""
    cores: int = 1
    nodes: int = 1

    @property
    def is_one_slot(self) -> bool:
        return self == Needs()

    def __str__(self) -> str:
        parts = [f"{self.gpus:g} GPU(s)"] * bool(self.gpus) + [f"{self.cores} core(s)"]
        return f"{' and '.join(parts)} on {'one node' if self.nodes == 1 else f'each of {self.nodes} nodes'}"

    def crews(self, workers: Iterable[Worker]) -> list[Crew]:
        """One for each node, or none. The same workers give the same nodes."""
        by_node = defaultdict(list)
        for worker in workers:
            by_node[worker.node].append(worker)
        found = [crew for node in sorted(by_node) if (crew := self._crew(by_node[node]))]
        return found[: self.nodes] if len(found) >= self.nodes else []

    def _crew(self, workers: Sequence[Worker]) -> Crew:
        by_gpu = defaultdict(list)
        for worker in workers if self.gpus else ():
            by_gpu[worker.gpu].append(worker)
        slots = math.ceil(min(self.gpus, 1) * workers[0].sharers - 1e-9)
        # The fullest GPUs first, which leaves others whole.
        gpus = sorted((own for own in by_gpu.values() if len(own) >= slots), key=len)[: math.ceil(self.gpus)]
        crew = [worker for own in gpus for worker in own[:slots]]
        for worker in workers:
            if worker not in crew and sum(each.cores for each in crew) < self.cores:
                crew.append(worker)
        return crew if len(gpus) >= self.gpus and sum(each.cores for each in crew) >= self.cores else []

    def lanes(self, crew: Crew) -> int:
        """How many runs it can hold at once."""
        if not 0 < self.gpus < 1 or len(crew) > 1 or self.nodes > 1:
            return 1
        by_cores = crew[0].cores // self.cores if self.cores > 1 else math.inf
        return int(max(min(1 / (self.gpus * crew[0].sharers) + 1e-9, by_cores), 1))

    def placements(self, crews: Sequence[Crew]) -> list[Placement]:
        meeting = (crews[0][0].address, random.choice(_PORTS)) if self.nodes > 1 else None
        placements = []
        for rank, crew in enumerate(crews):
            gpus = tuple(dict.fromkeys(each.gpu for each in crew if each.gpu))[: math.ceil(self.gpus) or 1]
            lanes = self.lanes(crew)
            cores = max(sum(each.cores for each in crew) // lanes, 1)
            placements.append(Placement(cores, gpus, lanes, rank, self.nodes, meeting))
        return placements
