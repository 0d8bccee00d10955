"""A real Slurm of one node, of one's own, on loopback."""

import getpass
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.postgres import free_port
from tests.support.sweeps import eventually

_PATH = f"{os.environ['PATH']}:/usr/sbin"


def is_installed() -> bool:
    return all(shutil.which(each, path=_PATH) for each in ("munged", "slurmctld", "slurmd", "sbatch"))


def _configuration(folder: Path) -> str:
    host, user = socket.gethostname().partition(".")[0], getpass.getuser()
    return f"""
        ClusterName=test
        SlurmctldHost={host}(127.0.0.1)
        SlurmctldPort={free_port()}
        SlurmdPort={free_port()}
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
        SlurmUser={user}
        SlurmdUser={user}
        AuthInfo=socket={folder}/munge
        StateSaveLocation={folder}/state
        SlurmdSpoolDir={folder}/spool
        SlurmctldPidFile={folder}/controller.pid
        SlurmdPidFile={folder}/node.pid
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        SelectType=select/cons_tres
        SchedulerParameters=batch_sched_delay=0
        SlurmdParameters=config_overrides
        NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2 State=IDLE
        PartitionName=all Nodes=node1 Default=YES State=UP
    """


@contextmanager
def slurm() -> Iterator[Callable[..., str]]:
    """A function that runs one of its commands, and gives what that printed."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name, ExitStack() as stack:
        folder = Path(name)
        (folder / "slurm.conf").write_text(_configuration(folder))
        (folder / "key").touch(0o600)
        (folder / "key").write_text(secrets.token_hex(32))
        environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": _PATH}

        def start(*command: str) -> None:
            process = stack.enter_context(subprocess.Popen(command, env=environment))
            stack.callback(process.kill)

        def run(*command: object) -> str:
            arguments = list(map(str, command))
            return subprocess.check_output(arguments, env=environment, cwd=folder, text=True).strip()

        files = [f"--{each}-file={folder}/{each}" for each in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge", *files)
        eventually((folder / "munge").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "node1")
        eventually(lambda: run("sinfo", "--noheader", "--format=%t") == "idle")
        stack.callback(run, "scancel", "--signal=KILL", "--full", "--quiet", "--partition=all")
        yield run
