"""What a worker and its training process say to each other."""

from pathlib import Path
from typing import NamedTuple

from sweeplaw_workers.protocol import Device, Pack, StopRequest


class Setup(NamedTuple):
    """The first message."""

    device: Device
    folder: Path | None
    """Of the users' code that it is for."""
    mark: bytes
    environment: dict[str, str]
    scratch: Path
    node_key: str


class Train(NamedTuple):
    pack: Pack
    data_file: Path | None


class WindDown(NamedTuple):
    stop_request: StopRequest


class Ask(NamedTuple):
    """For News, as soon as the pack is done or after so many seconds."""

    seconds: float


class Tried(NamedTuple):
    """The answer to Setup, from a process for built-in code."""

    gpu_memory: int | None
    problem: str | None


class News(NamedTuple):
    events: bytes
    """Pickled, since the worker only passes them on."""
    silent_seconds: float
    done: bool
    is_spent: bool
    """Whether the process must train nothing more."""
    failure: str | None
    """What ended the pack early and spoilt the process, such as a GPU that no longer answers."""
    stamps: dict[str, int]
    """Of the files that it has imported, and that the user may edit."""
