"""How many packs the cluster can train at once."""

import math
import os
from dataclasses import dataclass
from typing import Any

import ray
from ray._private.state import state
from ray._private.utils import get_num_cpus

from sweeplaw_workers.protocol import Device, Node, Worker
from sweeplaw_workers.version import source_fingerprint

NODE_KEY_LABEL = "sweeplaw-node"


@dataclass(frozen=True)
class WorkerInfo:
    """What a worker's process knows of itself."""

    node: str
    gpu_memory: int | None
    source: str
    problem: str | None
    cores: int
    gpu: str
    spooled_packs: tuple[str, ...] = ()
    """The ids of the packs that had a spool on its node when it started."""


@dataclass(frozen=True)
class Slots:
    packs_per_gpu: int
    idle_seconds: float
    """After which a slot is given back."""
    reattach_seconds: float
    """How long a detached pack waits for its node to rejoin."""

    def request(self, device: Device) -> dict[str, float]:
        # Ray counts in ten-thousandths, and thirds that were rounded up would not fit.
        return {"GPU": math.floor(10_000 / self.packs_per_gpu) / 10_000} if device == "gpu" else {"CPU": 1}

    def nodes(self) -> dict[str, Node]:
        """A node trains on its GPUs if it has any, and on its cores otherwise."""
        found, draining = {}, state.get_draining_nodes()
        for node in filter(lambda node: node["Alive"], ray.nodes()):
            cpus, gpus, memory = (int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU", "memory"))
            found[node["NodeID"]] = Node(
                id=node["NodeID"],
                address=node["NodeManagerAddress"],
                device="gpu" if gpus else "cpu",
                devices=gpus or cpus,
                slots=gpus * self.packs_per_gpu or cpus,
                memory=memory,
                name=_name_of(node),
                is_leaving=node["NodeID"] in draining,
                key=node["Labels"].get(NODE_KEY_LABEL, node["NodeID"]),
            )
        return found

    def worker(self, id: str, info: WorkerInfo, device: Device, node: Node) -> Worker:
        memory = info.gpu_memory or node.memory
        sharers = self.packs_per_gpu if info.gpu_memory else max(node.slots, 1)
        problem = info.problem
        # Its results would be stored as those of the server's code.
        if info.source != source_fingerprint():
            problem = "its sweeplaw is not the server's; install the same version on both"
        return Worker(
            node.id,
            device,
            memory,
            memory // sharers,
            problem,
            id,
            node.address,
            info.cores,
            info.gpu,
            self.packs_per_gpu,
            node.key,
        )


def _name_of(node: dict[str, Any]) -> str:
    """Ray names a node by its address, unless it is given a name."""
    return node["NodeManagerHostname" if node["NodeName"] == node["NodeManagerAddress"] else "NodeName"]


def cores_beside(gpu_share: float, node_id: str) -> int:
    """A GPU slot's part of this machine's cores, which it needs to keep its GPU fed."""
    [gpus] = (node["Resources"]["GPU"] for node in ray.nodes() if node["NodeID"] == node_id)
    # Ray knows a container's limit, but not the cores to which Slurm binds a job.
    cores = min(get_num_cpus(override_docker_cpu_warning=True), os.process_cpu_count() or 1)
    return max(1, int(cores * gpu_share / gpus))
