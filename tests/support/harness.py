"""A real `sweeplaw serve` and real workers, to measure or to test."""

import contextlib
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from sweeplaw.client import Client
from sweeplaw.system.tokens import server_at

SWEEPLAW = [sys.executable, "-m", "sweeplaw"]


def token_of(url: str) -> str:
    """Of a server that this user runs here."""
    return server_at("127.0.0.1", urlsplit(url).port).token


def descendants(process: subprocess.Popen, text: str = "") -> list[psutil.Process]:
    """Those whose command line holds the text."""
    found = []
    with contextlib.suppress(psutil.NoSuchProcess):
        for child in psutil.Process(process.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [child] * (text in " ".join(child.cmdline()))
    return found


@dataclass
class Server:
    process: subprocess.Popen[str]
    client: Client
    login: str
    """The link that logs a browser in."""

    def wait_until_ready(self, slots: int = 1, seconds: float = 180) -> None:
        deadline = time.monotonic() + seconds
        while not ((cluster := self.client.cluster()).ready and cluster.slots >= slots):
            if (problem := self.client.health().problem) or time.monotonic() > deadline:
                raise RuntimeError(problem or "the workers did not start")
            time.sleep(0.1)


@contextmanager
def running(
    *arguments: object, environment: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[str]]:
    command = [*SWEEPLAW, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGTERM)
            process.wait()


@contextmanager
def serve(home: Path, *options: object, environment: Mapping[str, str] | None = None) -> Iterator[Server]:
    with running("serve", "--port", 0, "--home", home, *options, environment=environment) as process:
        if not (url := re.search(r"http://\S+", process.stdout.readline())):
            raise RuntimeError("the server did not start")
        login = process.stdout.readline().split()[-1]
        with Client(url[0], (environment or {}).get("SWEEPLAW_TOKEN")) as client:
            yield Server(process, client, login)
