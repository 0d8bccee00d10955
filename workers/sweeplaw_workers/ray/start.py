"""Starting Ray so that it contacts nothing outside. What is started dies with the calling thread."""

import logging
import os
import socket
import sys
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil
import ray
import ray._private.services
import ray._raylet
from ray._private import ray_constants
from ray._private.accelerators import NvidiaGPUAcceleratorManager
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._raylet import GcsClient  # type: ignore[attr-defined]
from ray.core.generated.autoscaler_pb2 import DrainNodeReason  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError, RpcError

from sweeplaw_workers.detached.node import DIRECTORY_VARIABLE, NodeDirectory
from sweeplaw_workers.ray.addresses import Address, is_loopback
from sweeplaw_workers.ray.logs import ray_folder
from sweeplaw_workers.ray.slots import NODE_KEY_LABEL

_PATIENCE_SECONDS = 10


class Refused(Exception):
    """The cluster will not have this machine, however often it asks."""


def start_head(scratch: Path, cpus: int | None, gpus: int | None, listen: Address | None = None) -> Node:
    """Start a cluster and drive it. Without `listen`, it is this machine's alone."""
    _prepare(listen)
    own_address = None
    if listen:
        os.environ[ray_constants.GCS_PORT_ENVIRONMENT_VARIABLE] = str(listen.port)
        own_address = None if is_loopback(listen.host) else socket.gethostbyname(listen.host)
        _fix_own_address(own_address)
    ray.init(
        address="local",
        **_resources(cpus, gpus),
        labels=_get_labels(),
        include_dashboard=False,
        log_to_driver=False,
        logging_level=logging.WARNING,
        _temp_dir=str(ray_folder(scratch)),
        _node_ip_address=own_address,
    )
    node = ray._private.worker.global_worker.node
    assert node is not None
    return node


def join(scratch: Path, cpus: int | None, gpus: int | None, head: Address, name: str | None = None) -> Node:
    """Add this machine to a cluster, as soon as that answers."""
    _prepare(head)
    own_address, reached = _wait_for(head)
    _fix_own_address(own_address)
    try:
        # A node that is refused would ask again for a minute before it said why.
        GcsClient(address=str(reached)).get_all_node_info(timeout=_PATIENCE_SECONDS)
        parameters = RayParams(
            gcs_address=str(reached),
            node_ip_address=own_address,
            node_name=name,
            labels=_get_labels(),
            temp_dir=str(ray_folder(scratch)),
            **_resources(cpus, gpus),
        )
        node = Node(parameters, head=False, shutdown_at_exit=False, spawn_reaper=False)
    except AuthenticationError:
        raise Refused(f"the cluster at {head} has another token; set SWEEPLAW_CLUSTER_TOKEN to it") from None
    try:
        node.check_version_info()
    except RuntimeError as error:
        raise Refused(str(error)) from None
    return node


def drive_from(node: Node) -> None:
    """A driver needs a node on its own machine."""
    ray.init(
        address=node.gcs_address,
        log_to_driver=False,
        logging_level=logging.WARNING,
        _node_ip_address=node.node_ip_address,
    )


def announce_leaving(node: Node, seconds: float) -> None:
    """Ray then starts nothing more on it, and ends it once its last actor has gone."""
    reason, deadline = DrainNodeReason.DRAIN_NODE_REASON_PREEMPTION, int(1000 * (time.time() + seconds))
    node.get_gcs_client().drain_node(node.node_id, reason, "it had SIGTERM", deadline)


def wait_until_lost(node: Node) -> None:
    """Return once a part of the node has died, or the cluster has gone or has forgotten it."""
    own = [ray.NodeID.from_hex(node.node_id)]
    try:
        while not node.dead_processes() and all(node.get_gcs_client().check_alive(own, _PATIENCE_SECONDS)):
            time.sleep(0.5)
    except RpcError, AuthenticationError:
        return


def wait_until_ray_process_exits() -> None:
    """Call this on a thread before starting Ray, which would wait out its long timeout for a dead child."""
    processes: set[psutil.Process] = set()
    has_raylet = False
    with suppress(psutil.NoSuchProcess):
        while all(process.status() != psutil.STATUS_ZOMBIE for process in processes):
            for child in () if has_raylet else psutil.Process().children():
                with suppress(psutil.Error):
                    if (name := child.name()) in ("gcs_server", "raylet"):
                        processes.add(child)
                        has_raylet |= name == "raylet"
            time.sleep(0.5)
    print("Ray has stopped on this node", file=sys.stderr, flush=True)


def _prepare(cluster: Address | None) -> None:
    if ray_constants.ENABLE_RAY_CLUSTER and (cluster is None or is_loopback(cluster.host)):
        raise RuntimeError("Ray was imported without ray_environment(), and would listen beyond loopback")
    # Ray's dashboard process probes cloud metadata addresses, and no setting stops it from starting.
    if not callable(getattr(ray._private.services, "start_api_server", None)):
        raise RuntimeError(f"Ray {ray.__version__} starts its dashboard in a way that sweeplaw cannot stop")
    ray._private.services.start_api_server = lambda *_, **__: ("", None)
    # Nothing here scales the cluster or reads workers' logs, and each monitor would slow the start.
    for monitor in ("start_monitor", "start_log_monitor"):
        setattr(Node, monitor, lambda _: None)
    _publish_agent_ports_early()


def _publish_agent_ports_early() -> None:
    """The raylet aborts unless two Python agents write their ports to files within a fixed 15 s.

    Importing Ray takes longer than that on a loaded machine, so the files are written before it starts.
    """
    start_raylet: Any = Node.start_raylet
    raylet: Any = ray._raylet

    def publish_and_start(node: Any, *args: Any, **kwargs: Any) -> None:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            node._ray_params.runtime_env_agent_port = listener.getsockname()[1]
        # -1 is what the dashboard agent writes in a minimal installation: sweeplaw uses none of its ports.
        ports = {
            raylet.RUNTIME_ENV_AGENT_PORT_NAME: node._ray_params.runtime_env_agent_port,
            raylet.METRICS_AGENT_PORT_NAME: -1,
            raylet.METRICS_EXPORT_PORT_NAME: -1,
            raylet.DASHBOARD_AGENT_LISTEN_PORT_NAME: -1,
        }
        for name, port in ports.items():
            raylet.persist_port(node.get_session_dir_path(), node.node_id, name, port)
        start_raylet(node, *args, **kwargs)

    Node.start_raylet = publish_and_start  # type: ignore[method-assign,assignment]


def _get_labels() -> dict[str, str]:
    directory = os.environ.get(DIRECTORY_VARIABLE)
    return {NODE_KEY_LABEL: NodeDirectory(Path(directory)).key} if directory else {}


def _fix_own_address(address: str | None) -> None:
    """Or Ray finds one by aiming a socket at a public name server."""
    vars(ray._private.services)["node_ip_address_from_perspective"] = lambda *_: address


def _resources(cpus: int | None, gpus: int | None) -> dict[str, Any]:
    if gpus is None:
        # A CPU build of torch cannot use the GPUs that Ray would find, and `--cpus 0` means no training here.
        usable = cpus != 0 and not version("torch").endswith("+cpu")
        visible = NvidiaGPUAcceleratorManager.get_current_process_visible_accelerator_ids()
        found = NvidiaGPUAcceleratorManager.get_current_node_num_accelerators() if usable else 0
        gpus = found if visible is None else min(found, len(visible))
    # Ray would place the CPU nodes' trials on any free core, and leave those nodes idle.
    return {"num_cpus": 0 if gpus else cpus, "num_gpus": gpus}


def _wait_for(head: Address) -> tuple[str, Address]:
    """This machine's address as the head sees it, and the head's own."""
    while True:
        try:
            with socket.create_connection(head, timeout=_PATIENCE_SECONDS) as probe:
                return probe.getsockname()[0], Address(*probe.getpeername()[:2])
        except OSError:
            time.sleep(0.5)
