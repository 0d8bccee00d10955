"""The cluster as the API shows it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from sweeplaw.records import Cluster, ClusterNode, NodeState, NodeWork
from sweeplaw.scheduler.shares import Share
from sweeplaw_workers.protocol import Capacity, Node


def describe_cluster(
    capacity: Capacity, shares: Sequence[Share], waiting: dict[str, str], drained: Collection[str]
) -> Cluster:
    sound = [worker for worker in capacity.workers if not worker.problem]
    warm, busy = (Counter(worker.node for worker in workers) for workers in (sound, capacity.busy))
    problems = {worker.node: worker.problem for worker in capacity.workers if worker.problem}
    have_started = len(capacity.workers) + capacity.resting >= capacity.slots

    def state(node: Node) -> NodeState:
        if node.is_leaving:
            return "leaving"
        if node.name in drained:
            return "draining" if busy[node.id] else "drained"
        if node.id in problems:
            return "unusable"
        if busy[node.id]:
            return "training"
        if warm[node.id] or not node.slots:
            return "idle"
        return "resting" if capacity.resting else "starting"

    work = _work_by_node(shares)
    nodes = [
        ClusterNode(
            id=node.id[:12],
            name=node.name,
            state=state(node),
            work=work[node.id],
            address=node.address,
            device=node.device,
            devices=node.devices,
            memory_gb=round(node.memory / 2**30, 1),
            slots=node.slots,
            warm=warm[node.id],
            busy=busy[node.id],
            problem=problems.get(node.id),
        )
        for node in sorted(capacity.nodes, key=lambda node: (node.name, node.address, node.id))
    ]
    return Cluster(
        ready=bool(sound or capacity.resting) and have_started,
        slots=capacity.slots,
        busy=len(capacity.busy),
        resting=capacity.resting,
        nodes=nodes,
        waiting=waiting,
        started={each.id: each.started for each in shares if each.started},
    )


def _work_by_node(shares: Sequence[Share]) -> dict[str, list[NodeWork]]:
    work = defaultdict(list)
    for share in shares:
        slots: dict[str, int] = defaultdict(int)
        for lease in share.leases.values():
            for node, count in lease.nodes.items():
                slots[node] += count
        for node, count in slots.items():
            work[node].append(
                NodeWork(sweep=share.id, name=share.spec["name"], owner=share.owner, slots=count)
            )
    return work
