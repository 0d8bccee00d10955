"""What the API says about sweeps and runs. The client reads the same types."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from sweeplaw.spec.objectives import Objective
from sweeplaw.spec.options import Role
from sweeplaw_trainers.contract.metrics import Goal
from sweeplaw_trainers.contract.runs import Config

ADMINISTRATOR = "administrator"
"""Whoever holds the server's token."""

Metrics = dict[str, float | None]
"""None stands for NaN or infinity, which JSON cannot hold."""
NodeState = Literal["starting", "idle", "resting", "training", "draining", "drained", "leaving", "unusable"]
SweepState = Literal["queued", "running", "paused", "completed", "cancelled", "failed"]


class RunState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETED = "completed"
    DIVERGED = "diverged"
    PRUNED = "pruned"
    FAILED = "failed"
    CANCELLED = "cancelled"


Step = int | float
"""A float only for a program that counts fractional epochs."""


class Record(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Sweep(Record):
    id: str
    name: str
    owner: str
    tags: list[str]
    note: str
    priority: int
    """Among its owner's sweeps, those with the highest get workers first."""
    max_workers: int | None
    state: SweepState
    runs: int
    counts: dict[RunState, int]
    reused: int
    """Runs that another sweep had already trained or queued."""
    progress: float
    """The share of the estimated training time that is done, from 0 to 1."""
    seconds_left: float | None
    """At its pace so far, while it trains. Null until it has shown a pace."""
    gpu_hours_left: float | None
    """Of its `max_gpu_hours`."""
    objective: Objective
    swept: list[str]
    """The parameters that take more than one value, those computed from others aside."""
    fit: dict[str, Any] | None
    """The `kind` and the options of the fit that answers the sweep, if one does."""
    imported: bool
    out_of_time: bool
    """Whether its max_seconds or max_gpu_hours ended it. A resume gives it as much again."""
    search_ended: str | None
    """Why a search that learns from results has stopped."""
    waiting: str | None
    """What it waits for, while none of its runs trains or no node can train the rest."""
    paused_because: str | None
    """Why it has paused itself."""
    commit: str | None
    """Of the repository that its code was sent from."""
    dirty: bool | None
    """Whether that code differed from the commit."""
    warnings: list[str]
    error: str | None
    """Why the first failed run failed."""
    created_at: datetime
    finished_at: datetime | None
    spec: dict[str, Any]

    @property
    def finished(self) -> bool:
        return self.state in ("completed", "cancelled", "failed")


class Run(Record):
    id: str
    state: RunState
    seed: int
    config: dict[str, Any]
    step: Step
    metrics: Metrics
    """The latest values. NaN and infinity are null."""
    error: str | None
    path: Literal["fast", "plain", "unproven"] | None = None
    """How the built-in trainer trained it. `unproven` marks a result that is worth running again."""
    path_reason: str | None = None
    attempt_count: int = 0
    """How many times it has been started. Its output gives the cause of each restart."""
    warning: str | None = None
    """Which of its files were not stored and why, or that its objective is ambiguous."""
    resolved_command: str | None = None
    """The command line of a program's latest attempt, without secrets. Null until it starts."""


class SweepPage(Record):
    items: list[Sweep]
    next: str | None
    """The `cursor` of the next page, or null on the last."""


class RunPage(Record):
    items: list[Run]
    next: str | None
    """The `cursor` of the next page, or null on the last."""


class Failure(Record):
    message: str
    """The first such run's. The others' differ from it only in numbers, paths and quoted text."""
    runs: int
    run_ids: list[str]
    """The first few."""


class Failures(Record):
    items: list[Failure]


class LogSeries(Record):
    name: str
    line: str
    """One of the lines that it was read from."""
    count: int
    step_unit: Literal["epoch", "step", "cumulative step", "occurrence"]
    first_step: Step
    first_value: float | None
    last_step: Step
    last_value: float | None


class LogPreview(Record):
    items: list[LogSeries]
    """All series, or with an `objective`, the one that it matches."""


class HistoryPoint(Record):
    step: Step
    metrics: Metrics


class History(Record):
    items: list[HistoryPoint]


class RunFile(Record):
    path: str
    size: int


class RunFiles(Record):
    items: list[RunFile]


class Upload(Record):
    id: str
    """For a spec's `code`."""


class Duration(Record):
    estimate: float
    low: float
    high: float


class Preview(Record):
    runs: int
    reused: int
    """Of `runs`, those that are already trained or queued."""
    skipped: int
    """Runs left out because they cannot be trained. `warnings` says why."""
    adaptive: bool
    """Whether the search adds runs as results come in, so that `runs` counts only its first round."""
    seconds: Duration | None
    """How long the whole sweep would take on the present cluster."""
    seconds_unknown: str | None
    """Why that is not known."""
    axes: dict[str, list[Any]]
    warnings: list[str]


class ImportColumn(Record):
    name: str
    role: Role


class ImportPreview(Record):
    columns: list[ImportColumn]
    goal: Goal
    runs: int
    reading: str
    warnings: list[str]


class User(Record):
    name: str
    revoked: bool
    created_at: datetime


class Users(Record):
    items: list[User]


class NewUser(User):
    token: str
    """It is shown only now."""


class Health(Record):
    ready: bool
    """Whether warm workers are waiting for runs."""
    version: str
    problem: str | None
    """What keeps the workers from starting, if anything does."""


class NodeWork(Record):
    sweep: str
    name: str
    owner: str
    slots: int


class ClusterNode(Record):
    id: str
    name: str
    state: NodeState
    """`resting` is idle with its slots given back. One that is `draining` still has runs."""
    work: list[NodeWork]
    address: str
    device: Literal["cpu", "gpu"]
    devices: int
    """GPUs, or cores where it has none."""
    memory_gb: float
    slots: int
    """How many packs it can train at once."""
    warm: int
    """Slots whose worker has started."""
    busy: int
    problem: str | None
    """Why its workers are not used."""


class Cluster(Record):
    ready: bool = False
    problem: str | None = None
    """Set while the scheduler keeps crashing."""
    slots: int = 0
    busy: int = 0
    resting: int = 0
    """Slots that have been given back until there is work for them."""
    nodes: list[ClusterNode] = Field(default_factory=list)
    waiting: dict[str, str] = Field(default_factory=dict)
    """By sweep, what it waits for."""
    started: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """By sweep, the Unix time at which its present spell of training began, and its progress then."""


class RunRow(NamedTuple):
    id: str
    state: str
    seed: int
    config: Config
    step: Step
    metrics: Metrics
    error: str | None
    path: str | None
    path_reason: str | None
    attempt_count: int
    warning: str | None
    resolved_command: str | None
    position: int
