"""What a trainer is asked to do, and what it says back."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

Scalar = bool | int | float | str
Config = Mapping[str, Any]
"""A value is a Scalar, or for a user's own code anything that JSON holds."""

Stream = Literal["output", "records"]
"""What a program prints, and what it logs by name."""


def as_text(value: object) -> str:
    """Equal for equal values, and unlike them able to tell true from 1."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def to_step(number: float) -> float:
    """Return an int for a whole number, as every step is but a fractional epoch."""
    return int(number) if number == int(number) else float(number)


@dataclass(frozen=True)
class Saved:
    """A run's whole state after `step` updates. Its points before that step have been reported."""

    step: int
    parts: Mapping[str, bytes] = field(repr=False)
    """By name, such as `model` and `optimizer`. Only the runner that wrote them reads them."""


class StoredFile(NamedTuple):
    """One entry of a generation: a regular file, a symbolic link or a directory."""

    size: int
    chunks: Sequence[str]
    """The keys of its content in the file store, in order."""
    is_executable: bool = False
    modified_ns: int | None = None
    link_target: str | None = None
    is_directory: bool = False


Generation = Mapping[str, StoredFile]
"""A snapshot of the files that a run has written on one node, by relative path."""


@dataclass(frozen=True)
class LogChunk:
    """The next part of what one attempt of a program has logged. It is already in the file store."""

    run_id: str
    rank: int
    attempt_id: str
    is_resumed: bool
    """Whether the attempt continues the history of the attempts before it."""
    stream: Stream
    key: str
    size: int


@dataclass(frozen=True)
class Run:
    """One config with one seed."""

    id: str
    config: Config
    seed: int
    saved: Saved | None = None
    """Where it goes on from."""
    plain: str | None = None
    """Why it must take the plain path, if it must."""
    files: Mapping[int, Generation] = field(default_factory=dict)
    """The generation to restore, by node rank."""
    is_fallback: bool = False
    """Whether `files` replaces a newer generation from which the program failed to resume."""
    objective_step: float | None = None
    """The last stored step, if an earlier attempt reported the objective."""
    log: Sequence[LogChunk] = ()
    """The first node's log of the attempts that this one continues."""

    @property
    def is_resumed(self) -> bool:
        """Whether the history and the files of an earlier attempt are still stored."""
        return bool(self.files) or self.is_fallback


class Point(NamedTuple):
    """A run's metrics after `step` updates. A value may be NaN or infinite."""

    run_id: str
    step: float
    """An int, unless a program counts fractional epochs."""
    metrics: dict[str, float]


@dataclass(frozen=True)
class Summary:
    """A program's result for each metric, which may not be that of its last point."""

    run_id: str
    metrics: dict[str, float]


@dataclass(frozen=True)
class Checkpoint:
    """The state of runs that are read off one training."""

    run_ids: tuple[str, ...]
    saved: Saved


@dataclass(frozen=True)
class Started:
    """A loop or a program begins an attempt."""

    run_id: str


@dataclass(frozen=True)
class Launched:
    """The command line of a program's attempt on its first node, with its placeholders resolved."""

    run_id: str
    command: str


@dataclass(frozen=True)
class Ended:
    """An attempt's last event. The run's final metrics are the latest of its points and its Summary."""

    run_id: str
    state: Literal["completed", "diverged", "pruned", "failed", "not_resumed"]
    """`not_resumed` queues the run again, to start from an older generation or an empty directory."""
    error: str | None = None
    mistakes: bytes | None = field(default=None, compare=False, repr=False)
    """Its predictions on the test set, as `predictions.py` writes them."""
    pauses_sweep: bool = False
    """Whether the error also invalidates the runs that would start after it."""
    has_exited_cleanly: bool = False
    """Whether a program exited with status 0, so that its metrics alone decided `state`."""
    request_digest: str | None = None
    """Of the MetricRequest with which a program's log was parsed. None unless the whole log is stored."""


@dataclass(frozen=True)
class Output:
    """What a run printed."""

    run_id: str
    text: str


@dataclass(frozen=True)
class Turn:
    """These runs train now, so what is printed is theirs."""

    run_ids: tuple[str, ...]


@dataclass(frozen=True)
class Routed:
    """The path that runs take, and why."""

    run_ids: tuple[str, ...]
    path: Literal["fast", "plain"]
    reason: str
    for_good: bool = False
    """Whether the fast path has failed them, and must not be tried again."""


@dataclass(frozen=True)
class Restarted:
    """The runs' points and checkpoints so far are void."""

    run_ids: tuple[str, ...]


@dataclass(frozen=True)
class Rewound:
    """The run's points from this step on are void."""

    run_id: str
    step: float


@dataclass(frozen=True)
class Weights:
    """A serialized `state_dict`. The worker uploads it, and reports it as Files."""

    run_id: str
    content: bytes = field(repr=False)
    score: float | None = None


@dataclass(frozen=True)
class Files:
    """A new generation of a run's files, whose chunks are already in the file store."""

    run_id: str
    rank: int
    files: Generation
    score: float | None = None
    """If set, the generation replaces only one with a lower score."""
    is_complete: bool = True
    """False if a save may have been interrupted. Such a generation is never restored."""
    replaces_latest: bool = True
    """If False, the latest stored generation is retained as the previous one."""


@dataclass(frozen=True)
class Warned:
    """Sets the run's warning, such as which of its files were not stored. An empty `message` clears it."""

    run_id: str
    message: str


Event = (
    Started
    | Launched
    | Point
    | Summary
    | LogChunk
    | Checkpoint
    | Output
    | Turn
    | Routed
    | Restarted
    | Rewound
    | Weights
    | Files
    | Warned
    | Ended
)


class Preempted(Exception):
    """Something outside ended a run, so it is worth trying again."""


class Stopped(BaseException):
    """The channel said to stop. It is no Exception, so that nothing takes it for a failure."""


class Channel(Protocol):
    """A pack's line to whoever started it."""

    def emit(self, event: Event) -> None: ...

    def keep_going(self, resumable: bool = True) -> bool:
        """Asked often, as a sign of life. On False the pack saves what it can and returns.

        A pack that would lose work by returning now says that it is not `resumable`. It is then stopped for
        a pause or a cancel, but not to make way for another sweep.
        """
