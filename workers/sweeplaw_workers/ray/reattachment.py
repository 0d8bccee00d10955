"""The parts of detached packs that have no worker, because theirs died or the scheduler restarted."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from sweeplaw_workers.protocol import Assignment, Node, Worker


@dataclass
class _Part:
    assignment: Assignment
    """With the workers that it had."""
    detached_at: float
    node_seen_at: float

    @property
    def node_key(self) -> str:
        return self.assignment.workers[0].node_key


class UnattachedParts:
    """A node gets no new pack while it has such a part, which may still be using its cores or GPUs."""

    def __init__(self, timeout_seconds: float) -> None:
        """A part is given up when its node has been absent for `timeout_seconds`."""
        self._timeout_seconds = timeout_seconds
        self._parts: list[_Part] = []

    def __bool__(self) -> bool:
        return bool(self._parts)

    def add(self, assignments: Iterable[Assignment]) -> None:
        now = time.monotonic()
        self._parts += [_Part(assignment, now, now) for assignment in assignments]

    def has_pack(self, pack_id: str) -> bool:
        return any(part.assignment.pack.id == pack_id for part in self._parts)

    def has_node(self, node_key: str) -> bool:
        return any(part.node_key == node_key for part in self._parts)

    def take_attachable(self, free_workers: Sequence[Worker]) -> Iterator[Assignment]:
        """Remove and yield each part for which `free_workers` has enough workers, with the same GPUs."""
        available = list(free_workers)
        for part in list(self._parts):
            missing = Counter(worker.gpu for worker in part.assignment.workers)
            chosen = []
            for worker in available:
                if worker.node_key == part.node_key and missing[worker.gpu] > 0:
                    missing[worker.gpu] -= 1
                    chosen.append(worker)
            if not missing.total():
                self._parts.remove(part)
                available = [worker for worker in available if worker not in chosen]
                yield part.assignment._replace(pack=replace(part.assignment.pack, runs=()), workers=chosen)

    def take_expired(self, usable_nodes: Iterable[Node]) -> Iterator[Assignment]:
        """Remove and yield each part whose node is absent, or present without workers for too long."""
        now, present = time.monotonic(), {node.key for node in usable_nodes}
        for part in list(self._parts):
            if part.node_key in present:
                part.node_seen_at = now
            is_absent = now - part.node_seen_at > self._timeout_seconds
            if is_absent or now - part.detached_at > max(
                part.assignment.pack.unclaimed_seconds, 10 * self._timeout_seconds
            ):
                self._parts.remove(part)
                yield part.assignment
