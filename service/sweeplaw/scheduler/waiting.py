"""What a sweep waits for."""

from collections.abc import Sequence

from sweeplaw.scheduler.shares import Share
from sweeplaw_workers.protocol import Capacity

_GIB = 2**30


def whose_turn_it_is(share: Share, shares: Sequence[Share], capacity: Capacity) -> str:
    """For one that some node could train, and that has no worker."""
    rivals = [each for each in shares if any(share.suits(lease.worker) for lease in each.leases.values())]
    if not rivals or len(capacity.workers) + capacity.resting < capacity.slots:
        return "its workers are starting"
    own = [each for each in rivals if each.owner == share.owner]
    if ahead := next((each for each in own if each.priority > share.priority), None):
        return f"its owner's sweep {ahead.id} has a higher priority"
    wanted = "a slot" if share.needs.is_one_slot else str(share.needs)
    holders = ", ".join(sorted({each.owner for each in rivals})[:5])
    return f"it is waiting its turn for {wanted}, until runs of {holders} end or reach a checkpoint"


def why_no_node_will_do(share: Share, capacity: Capacity) -> str | None:
    """Where no node can train any of the sweep's waiting runs."""
    if not share.backlog:
        return None
    if any(map(share.suits, capacity.workers)):
        return None if share.needs.is_one_slot else _why_it_is_too_large(share, capacity)
    nodes = [
        node for node in capacity.nodes if node.slots and (node.device == "gpu" or not share.resources.gpu)
    ]
    if not nodes:
        lacking = "GPU" if share.resources.gpu else "worker"
        return f"the cluster has no {lacking} that takes work; add one with `sweeplaw worker`"
    workers = [worker for worker in capacity.workers if worker.node in {node.id for node in nodes}]
    if len(workers) < sum(node.slots for node in nodes):
        return None
    if not (sound := [worker.memory for worker in workers if not worker.problem]):
        return f"no worker can be used: {workers[0].problem}"
    needed = max(share.backlog.least_memory / _GIB, share.resources.memory_gb)
    return f"a run needs about {needed:.3g} GiB of memory, and the largest worker has {max(sound) / _GIB:.3g}"


def _why_it_is_too_large(share: Share, capacity: Capacity) -> str | None:
    """Judged by the nodes, since a slot has no worker for a moment after each pack."""
    if not (nodes := [node for node in capacity.nodes if node.slots]) or share.crews(capacity.workers):
        return None
    cores = {worker.node: worker.cores for worker in capacity.workers}
    sizes = [
        (
            node.devices * (node.device == "gpu"),
            node.slots * cores.get(node.id, share.needs.cores if node.device == "gpu" else 1),
        )
        for node in nodes
    ]
    if sum(gpus >= share.needs.gpus and own >= share.needs.cores for gpus, own in sizes) >= share.needs.nodes:
        return None
    gpus, own = max(sizes)
    has = f"{len(nodes)} node(s), the largest with {gpus} GPU(s) and {own} core(s)"
    return f"a run needs {share.needs}, and the cluster has {has}; ask for less, or add a `sweeplaw worker`"
