"""`sweeplaw worker`: keeps this machine in a server's cluster, across the restarts of either."""

import math
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from sweeplaw.core.errors import SweeplawError
from sweeplaw.system.processes import Child, run_as_child, start_vital_thread
from sweeplaw.system.settings import Settings
from sweeplaw_workers.detached.node import DIRECTORY_VARIABLE, NodeDirectory, claim_node_directory
from sweeplaw_workers.ray.environment import ray_environment
from sweeplaw_workers.ray.logs import remove_old_logs_forever

_MIN_HANDOVER_SECONDS = 5.0


def make_node_environment(settings: Settings, directory: NodeDirectory, *, is_server: bool) -> dict[str, str]:
    """Return the variables of a node's Ray processes. A worker without `--data` uses the server's path."""
    variables = {
        DIRECTORY_VARIABLE: str(directory.path),
        "SWEEPLAW_GRACE_SECONDS": str(settings.grace_seconds),
    }
    if is_server or "data" in settings.model_fields_set:
        variables["SWEEPLAW_DATA"] = str(settings.data)
    return ray_environment(settings.ray_token(), settings.ray) | variables


def stop_programs(directory: NodeDirectory) -> None:
    """Stop the node's programs, and wait until what they save is stored. A KeyboardInterrupt kills them."""
    directory.announce_leaving()
    if directory.has_running_packs:
        print("Stopping the programs on this machine and storing their files", file=sys.stderr, flush=True)
    directory.wait_for_handover()


def stay_joined(settings: Settings) -> None:
    """Until a KeyboardInterrupt, which SIGTERM is too. A second one cuts the farewell short."""
    identity = (
        settings.ray_address,
        settings.node_name,
        settings.cpus,
        settings.gpus,
        os.environ.get("CUDA_VISIBLE_DEVICES"),
    )
    with claim_node_directory(*identity) as directory:
        environment = make_node_environment(settings, directory, is_server=False)
        node = None
        try:
            while True:
                print(f"Waiting for the cluster at {settings.ray}", flush=True)
                node = _start_node(settings, environment)
                _wait_for(node, math.inf)
                node.kill()
                was_refused, node = node.refused, None
                if was_refused:
                    raise SweeplawError("this machine cannot join")
                time.sleep(0.5)
        except KeyboardInterrupt:
            deadline = time.monotonic() + settings.grace_seconds
            if node:
                node.terminate()
            stop_programs(directory)
            if node:
                _wait_for(
                    node, max(deadline - time.monotonic(), min(_MIN_HANDOVER_SECONDS, settings.grace_seconds))
                )
        except SweeplawError:
            stop_programs(directory)
            raise
        finally:
            if node:
                node.kill()


def _start_node(settings: Settings, environment: Mapping[str, str]) -> Child:
    """With SIGTERM blocked throughout. Slurm signals every process, and Ray's would die too soon."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        return Child(__name__, settings.model_dump_json(), environment, log=None)
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})


def _wait_for(node: Child, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while node.alive and time.monotonic() < deadline:
        time.sleep(0.1)


def _leave_on_sigterm(farewells: list[Callable[[], None]]) -> None:
    """Its return ends the node."""
    signal.sigwait({signal.SIGTERM})
    for farewell in farewells:
        farewell()


def _be_a_node(message: str, scratch: Path) -> None:
    farewells: list[Callable[[], None]] = []
    start_vital_thread(lambda: _leave_on_sigterm(farewells))
    from sweeplaw_workers.processes.pool import import_torch_once

    import_torch_once(scratch)
    from sweeplaw_workers.ray import start

    settings = Settings.model_validate_json(message)
    assert settings.ray is not None
    start_vital_thread(start.wait_until_ray_process_exits)
    try:
        node = start.join(scratch, settings.cpus, settings.gpus, settings.ray, settings.node_name)
    except start.Refused as error:
        raise SweeplawError(str(error)) from None

    def farewell() -> None:
        print("Handing back this node's runs", flush=True)
        start.announce_leaving(node, settings.grace_seconds)
        start.wait_until_lost(node)

    farewells.append(farewell)
    print(f"Joined as node {node.node_id[:12]}", flush=True)
    start_vital_thread(lambda: remove_old_logs_forever(scratch))
    start.wait_until_lost(node)


if __name__ == "__main__":
    run_as_child(_be_a_node)
