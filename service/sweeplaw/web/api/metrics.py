"""The service's load, for Prometheus. All is read from the database, so every server says the same."""

from collections import Counter
from collections.abc import Mapping
from typing import get_args

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from sweeplaw.actions.service import count_runs, get_cluster
from sweeplaw.records import NodeState, RunState
from sweeplaw.web.dependencies import Caller

router = APIRouter(tags=["service"])


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(caller: Caller) -> Response:
    """In Prometheus's text format."""
    import prometheus_client as prometheus

    registry = prometheus.CollectorRegistry()

    def gauge(name: str, meaning: str, labels: str, values: Mapping[tuple[str, ...], float]) -> None:
        own = prometheus.Gauge(f"sweeplaw_{name}", meaning, labels.split(), registry=registry)
        for key, value in values.items():
            (own.labels(*key) if key else own).set(value)

    cluster, runs = get_cluster(caller), count_runs(caller)
    # A series that vanished at 0 would set off no alert.
    owners = {owner for owner, _ in runs}
    nodes = Counter[tuple[str, ...]]({(state,): 0 for state in get_args(NodeState)})
    slots, busy = (Counter[tuple[str, ...]]({("cpu",): 0, ("gpu",): 0}) for _ in range(2))
    held = Counter[tuple[str, ...]]({(owner,): 0 for owner in owners})
    for node in cluster.nodes:
        nodes[node.state,] += 1
        slots[node.device,] += node.slots
        busy[node.device,] += node.busy
        for work in node.work:
            held[work.owner,] += work.slots
    gauge("scheduler_up", "Whether a scheduler leads", "", {(): bool(cluster.nodes)})
    gauge("nodes", "Nodes", "state", nodes)
    gauge("slots", "How many packs can train at once", "device", slots)
    gauge("busy_slots", "Slots that train", "device", busy)
    gauge("resting_slots", "Slots that have been given back", "", {(): cluster.resting})
    gauge("held_slots", "Slots that train a user's runs", "owner", held)
    gauge("waiting_sweeps", "Sweeps that wait for a worker", "", {(): len(cluster.waiting)})
    gauge(
        "runs",
        "Runs",
        "owner state",
        {(it, state): runs.get((it, state), 0) for it in owners for state in RunState},
    )
    return Response(prometheus.generate_latest(registry), media_type=prometheus.CONTENT_TYPE_PLAIN_0_0_4)
