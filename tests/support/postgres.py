"""A real PostgreSQL of one's own, on loopback."""

import itertools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

# PostgreSQL refuses to run as root.
_USER = "nobody" if os.geteuid() == 0 else None


def programs() -> Path | None:
    """Debian keeps them off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).parent if found else None


class Postgres:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names = (f"db{number}" for number in itertools.count())
        self.port, self.password = free_port(), secrets.token_hex(8)
        (folder / "password").write_text(self.password)
        self._run("initdb", "--no-sync", "-Usweeplaw", "-EUTF8", "--auth=scram-sha-256", "--pwfile=password")

    def start(self) -> None:
        options = f"-p {self.port} -h 127.0.0.1 -k ''"
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def crash(self) -> None:
        self._run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self) -> str:
        """Its URL."""
        server, name = f"postgresql://sweeplaw:{self.password}@127.0.0.1:{self.port}", next(self._names)
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program: str, *arguments: str) -> None:
        command = [programs() / program, "--pgdata=data", *arguments]
        subprocess.run(command, cwd=self._folder, user=_USER, stdout=subprocess.DEVNULL, check=True)


@contextmanager
def postgres() -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory() as folder:
        if _USER:
            shutil.chown(folder, _USER)
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.crash()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
