"""How a client finds the token of a server that the same user runs on the same machine."""

import json
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil
from platformdirs import user_state_path

from sweeplaw_workers import private

_logger = logging.getLogger("sweeplaw")
_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class LocalServer(NamedTuple):
    names: list[str]
    """The hosts that mean it in a URL."""
    address: str
    """Where it listens. `localhost` has a second address, at which another user could."""
    port: int
    home: str
    token: str
    pid: int
    started: float

    @property
    def is_alive(self) -> bool:
        """Once it has died, anyone can listen at its port."""
        try:
            process = psutil.Process(self.pid)
            return abs(process.create_time() - self.started) < 2 and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False


def _folder() -> Path:
    # Several machines may share a home folder.
    return user_state_path("sweeplaw") / "servers" / socket.gethostname()


@contextmanager
def announced(host: str, listener: socket.socket, home: Path, token: str) -> Iterator[None]:
    bound, port = listener.getsockname()[:2]
    address = _EVERY_ADDRESS.get(bound, bound)
    names = [host.lower(), address, *(["localhost"] if address in _EVERY_ADDRESS.values() else [])]
    if bound in _EVERY_ADDRESS:
        names.append(socket.gethostname().lower())
    server = LocalServer(names, address, port, str(home), token, os.getpid(), psutil.Process().create_time())
    file = _folder() / f"{port}-{address}.json"
    try:
        with private.writing(file) as written:
            written.write(json.dumps(server).encode())
    except OSError as error:
        _logger.warning("Clients on this machine will need SWEEPLAW_TOKEN: %s", error)
        yield
        return
    try:
        yield
    finally:
        file.unlink(missing_ok=True)


def local_servers(port: int | None = None) -> Iterator[LocalServer]:
    for file in _folder().glob(f"{port or '*'}-*.json"):
        try:
            server = LocalServer(*json.loads(file.read_bytes()))
        except OSError, ValueError, TypeError:
            continue
        if server.is_alive:
            yield server


def server_at(host: str, port: int) -> LocalServer | None:
    return next((server for server in local_servers(port) if host.lower() in server.names), None)
