"""What the scheduler and the workers say to each other."""

import pickle
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from sweeplaw_trainers.contract.allowance import Allowance, Placement
from sweeplaw_trainers.contract.data import RawData
from sweeplaw_trainers.contract.redaction import Redactor
from sweeplaw_trainers.contract.runs import Event, Output, Run
from sweeplaw_trainers.runners.base import Runner
from sweeplaw_workers.file_store.access import FileStoreAddress

Device = Literal["cpu", "gpu"]
StopRequest = Literal["go", "yield", "stop"]
"""`go` is none. To yield is to stop as soon as that loses no work."""


class Code(NamedTuple):
    """The plugins that runs need."""

    snapshot: str
    modules: tuple[str, ...]

    def __str__(self) -> str:
        return "/".join((self.snapshot, *self.modules))

    @classmethod
    def parse(cls, text: str) -> Code | None:
        snapshot, *modules = text.split("/")
        return cls(snapshot, tuple(modules)) if text else None


@dataclass(frozen=True)
class Pack:
    """Runs that one trial trains together."""

    id: str
    sweep: str
    runner: str
    runs: Sequence[Run]
    work: float
    """Estimated seconds on one CPU core."""
    data_key: str
    """Equal for packs with the same data, which therefore travels to a node only once."""
    data_folder: Path
    """For a dataset that does not travel, since its examples are drawn anew as they are read."""
    code: Code | None
    allowance: Allowance
    timeout: float
    """The seconds without a sign of life after which it has hung."""
    spec: Mapping[str, Any] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The variables for the user's code, secret ones included."""
    placement: Placement = field(default_factory=Placement)
    report_seconds: float = Runner.report_seconds
    file_store: FileStoreAddress | None = None
    redactor: Redactor = field(default_factory=Redactor, repr=False)
    is_detached: bool = False
    """Whether it runs under a supervisor that outlives its worker. The remaining fields apply only then."""
    grace_seconds: float = 0.0
    """Between SIGTERM and SIGKILL, unless the node has a setting of its own."""
    unclaimed_seconds: float = 0.0
    """How long it continues without an attached worker."""
    retry_count: int = 0
    """Of its sweep. A retry accepts the current state of the inputs."""


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    device: Device
    devices: int
    """GPUs, or cores where it has none."""
    slots: int
    """How many packs it can train at once."""
    memory: int
    name: str = ""
    """Unlike its id, it outlasts a restart."""
    is_leaving: bool = False
    key: str = ""
    """Identifies its directory of spools. It is unique, and survives a restart."""


@dataclass(frozen=True)
class Worker:
    """A warm process in one of a node's slots."""

    node: str
    device: Device
    memory: int
    """Of its GPU or its node: the most that one run can have."""
    share: int
    """Its part of that, beside the workers in the other slots."""
    problem: str | None = None
    """Why it must not train."""
    id: str = ""
    address: str = ""
    cores: int = 1
    gpu: str = ""
    """As CUDA_VISIBLE_DEVICES names it."""
    sharers: int = 1
    """How many workers have that GPU."""
    node_key: str = ""


class Assignment(NamedTuple):
    """A pack's part on one node. The first worker trains it, and the others lend it what they have."""

    pack: Pack
    workers: Sequence[Worker]
    stored_sequence: int = 0
    """For a detached pack, the sequence number of the last batch of events that is in the database."""


@dataclass(frozen=True)
class Capacity:
    nodes: Sequence[Node]
    idle: Sequence[Worker]
    busy: Sequence[Worker]
    resting: int = 0
    """Slots that have been given back, until there is work for them."""

    @property
    def slots(self) -> int:
        return sum(node.slots for node in self.nodes)

    @property
    def workers(self) -> list[Worker]:
        return [*self.idle, *self.busy]

    def without(self, node_ids: Collection[str]) -> Capacity:
        idle, busy = ([each for each in own if each.node not in node_ids] for own in (self.idle, self.busy))
        return Capacity([each for each in self.nodes if each.id not in node_ids], idle, busy, self.resting)


@dataclass(frozen=True)
class WorkerFailure:
    """How a pack's worker died."""

    reason: str
    hung: bool = False
    is_excused: bool = False
    """Whether it counts against no run."""
    is_lost: bool = False
    """Whether the pack may still be running, on a node that has not rejoined."""


EVICTED = WorkerFailure("its node was asked to leave", is_excused=True)


class Progress(NamedTuple):
    """What a pack has done since its worker last asked."""

    pickled_events: bytes = pickle.dumps(())
    printed: Sequence[Output] = ()
    silent_seconds: float = 0.0
    done: bool = False
    failure: WorkerFailure | None = None
    """Why the pack ended early."""
    sequence: int = 0
    """For a detached pack, the sequence number of the last batch in `pickled_events` or before it."""

    @property
    def events(self) -> list[Event]:
        return [*self.printed, *pickle.loads(self.pickled_events)]


class Demand(NamedTuple):
    """What one sweep could use, in parts: a part is what one pack has on one node."""

    gpus: float
    """Of each part. 0 where any slot will do."""
    cores: int
    waiting: int
    """Those that would start now on the present nodes, had they a worker."""
    lasting: int
    """Those that are running, and those with enough work to be worth a new node."""


class PackSource(Protocol):
    """The source of packs. It is called from one thread, and an exception in it ends the driver."""

    def refresh(self, capacity: Capacity) -> None:
        """Called several times a second."""

    def next_pack(self, worker: Worker, idle: Callable[[], Sequence[Worker]]) -> Sequence[Assignment]:
        """One for each of the pack's nodes, or none. A pack that needs one worker gets the given one."""

    def demand(self) -> Sequence[Demand]: ...

    def load_detached(self) -> Sequence[Assignment]:
        """Return the parts of the detached packs that an earlier scheduler started. Called once, first."""

    def recover(self, pack_id: str) -> Sequence[Assignment] | None:
        """A node has a spool of a pack that is not known to be running.

        Returns:
            The pack's parts if it can be reattached, an empty sequence if the spool is obsolete, and None if
            it belongs to another database.
        """

    def note_reattached(self, assignment: Assignment) -> None:
        """The part now has `assignment.workers`."""

    def data(self, key: str) -> RawData | None: ...

    def archive(self, snapshot: str) -> bytes: ...

    def record(self, pack: Pack, events: Sequence[Event], sequence: int = 0) -> None:
        """For a detached pack, `events` and `sequence` are stored atomically before this returns."""

    def stop_request(self, pack: Pack) -> StopRequest: ...

    def release(self, pack: Pack, failure: WorkerFailure | None) -> None:
        """All of the pack's trials are over, whether or not its runs are.

        For a detached pack, that is stored before this returns.
        """
