"""Running `accelerate launch` on several nodes. It reads no topology from the environment."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from sweeplaw_trainers.contract.allowance import Placement

_EXCLUSIVE_MODES = frozenset(("--cpu", "--multi-gpu", "--tpu", "--use-deepspeed", "--use-fsdp"))


def add_topology_options(words: Sequence[str], placement: Placement) -> list[str]:
    """Return `words` with the options directly after the launcher, so that the user's own override them."""
    index = _find_options_index(words, placement)
    if index is None:
        return list(words)
    assert placement.first_node is not None
    address, port = placement.first_node
    options = {
        "num_machines": placement.nodes,
        "machine_rank": placement.rank,
        "num_processes": placement.nodes * (len(placement.gpus) or 1),
        "main_process_ip": address,
        "main_process_port": port,
        # DeepSpeed's default launcher would start the other nodes again, over SSH.
        "deepspeed_multinode_launcher": "standard",
    }
    added = [f"--{name}={value}" for name, value in options.items()]
    # Without it, processes on CPUs form no process group.
    if not placement.gpus and _EXCLUSIVE_MODES.isdisjoint(word.replace("_", "-") for word in words):
        added.append("--cpu")
    return [*words[:index], *added, *words[index:]]


def get_rank_variables(words: Sequence[str], placement: Placement) -> dict[str, str]:
    """With one process on each node, accelerate starts the script directly and gives it no rank."""
    if _find_options_index(words, placement) is None or len(placement.gpus) > 1:
        return {}
    return {
        "RANK": str(placement.rank),
        "WORLD_SIZE": str(placement.nodes),
        "LOCAL_RANK": "0",
        "LOCAL_WORLD_SIZE": "1",
    }


def _find_options_index(words: Sequence[str], placement: Placement) -> int | None:
    """Return None on one node, and for a command without the launcher."""
    if placement.nodes == 1:
        return None
    names = [PurePosixPath(word).name for word in words]
    for index, name in enumerate(names):
        if name in ("accelerate-launch", "accelerate.commands.launch"):
            return index + 1
        if names[index : index + 2] == ["accelerate", "launch"]:
            return index + 2
    return None
