"""What `sweeplaw doctor` looks at. A check returns what it found, or raises why that will not do."""

import fcntl
import os
import platform
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import closing
from importlib import metadata
from pathlib import Path

import psutil
import sqlalchemy as sa
from packaging.requirements import Requirement

from sweeplaw.client import Client
from sweeplaw.core.errors import SweeplawError
from sweeplaw.store.database import Database, database_url, require_a_recent_sqlite
from sweeplaw.system.mounts import network_file_system
from sweeplaw.system.settings import Settings
from sweeplaw.system.tokens import local_servers
from sweeplaw_workers.ray.addresses import Address

_GIB = 2**30
_PATIENCE_SECONDS = 5
_ON_EACH_GPU = """
import torch
for each in range(max(torch.cuda.device_count(), 1)):
    (torch.ones(2, 2, device=f"cuda:{each}") @ torch.ones(2, 2, device=f"cuda:{each}")).sum().item()
print(f"torch {torch.__version__} computes on {each + 1} GPU(s)")
"""


class Doubtful(SweeplawError):
    """It works, but not well."""


def libraries() -> str:
    for wanted in map(Requirement, metadata.requires("sweeplaw") or ()):
        if not wanted.marker:
            try:
                found = metadata.version(wanted.name)
            except metadata.PackageNotFoundError:
                raise SweeplawError(f"{wanted.name} is missing; install {wanted}") from None
            if not wanted.specifier.contains(found, prereleases=True):
                raise SweeplawError(f"{wanted.name} is {found}; install {wanted}")
    own = ", ".join(f"{name} {metadata.version(name)}" for name in ("sweeplaw", "ray", "torch"))
    return f"Python {platform.python_version()}, {own}. Every machine needs the same Python, sweeplaw and Ray"


def _last_line(*command: str) -> tuple[bool, str]:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
    lines = (done.stdout if not done.returncode else done.stderr or done.stdout).strip().splitlines()
    errors = [line for line in lines if done.returncode and "Error" in line.partition(":")[0]]
    return not done.returncode, (errors or lines or ["it said nothing"])[-1]


def gpus() -> str:
    if not (program := shutil.which("nvidia-smi")):
        return "there is no NVIDIA driver, so this machine trains on its cores"
    answers, card = _last_line(program, "--query-gpu=name,driver_version", "--format=csv,noheader")
    if not answers:
        raise SweeplawError(f"the driver does not answer: {card}")
    computes, said = _last_line(sys.executable, "-P", "-c", _ON_EACH_GPU)
    if not computes:
        raise SweeplawError(
            f"torch {metadata.version('torch')} cannot use the GPU ({card}): {said} "
            "Install a build of torch for that driver, or a newer driver; CUDA 13 needs 580"
        )
    if not any(map(shutil.which, (os.environ.get("CC", "cc"), "gcc", "clang"))):
        raise Doubtful(f"{said}, but Triton needs a C compiler; install gcc")
    return f"{said} ({card})"


def folder(path: Path) -> str:
    """It makes nothing that lasts."""
    present = next(each for each in (path, *path.parents) if each.exists())
    try:
        with tempfile.TemporaryFile(dir=present) as file:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        raise SweeplawError(f"cannot write and lock a file in {present}: {error.strerror}") from None
    if (free := shutil.disk_usage(present).free / _GIB) < 1:
        raise Doubtful(f"{path} has only {free:.2f} GiB free")
    return f"{path} has {free:,.0f} GiB free"


def shared_memory() -> str:
    if not (shared := Path("/dev/shm")).is_dir():
        return "Ray needs none on this system"
    # Ray's object store takes 30% of the memory, and in a container refuses no less than 10 GB.
    free, wanted = shutil.disk_usage(shared).free, min(0.3 * psutil.virtual_memory().available, 10e9)
    if free < wanted:
        raise Doubtful(
            f"/dev/shm has {free / 1e9:.2g} GB free of the {wanted / 1e9:.2g} that Ray wants, so datasets "
            "will travel through the disk; give a container a larger --shm-size"
        )
    return f"/dev/shm has {free / 1e9:,.0f} GB free"


def database(settings: Settings) -> str:
    if (url := database_url(settings)).get_backend_name() == "sqlite":
        require_a_recent_sqlite()
        if kind := network_file_system(Path(str(url.database))):
            raise Doubtful(
                f"SQLite is on {kind}, where readers and writers must take turns; "
                "put --home on a local disk, or use PostgreSQL"
            )
        return "SQLite, on a local disk"
    try:
        with closing(Database(settings)) as own, own.read() as connection:
            return f"PostgreSQL {connection.exec_driver_sql('SHOW server_version').scalar()}"
    except sa.exc.DBAPIError as error:
        raise SweeplawError(" ".join(str(error.orig).split())) from None


def listening(address: Address) -> str:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        socket.create_server(address, family=family).close()
    except OSError as error:
        if any(local_servers(address.port)):
            return f"your server listens on {address}"
        raise SweeplawError(f"cannot listen on {address}: {error.strerror}") from None
    return f"{address} is free"


def reaching(address: Address) -> str:
    try:
        socket.create_connection(address, _PATIENCE_SECONDS).close()
    except OSError as error:
        raise SweeplawError(f"nothing answers at {address}: {error.strerror or error}") from None
    return f"{address} answers"


def server(url: str) -> str:
    with Client(url) as client:
        health, cluster = client.health(), client.cluster()
    problems = [f"node {node.name}: {node.problem}" for node in cluster.nodes if node.problem]
    if health.version != (own := metadata.version("sweeplaw")):
        problems.append(f"it runs sweeplaw {health.version}, and this machine {own}")
    if health.problem or problems:
        raise SweeplawError(health.problem or "; ".join(problems))
    return f"{url} takes your token, and has {cluster.slots} slot(s)"
