"""The contract of a runner.

A runner owns one kind of run. On the server an instance plans one sweep's runs, without torch and without
running the user's code. On a worker, `train` runs a pack of them. `loop.py` is the shorter example.

Planning is a function of the config: equal configs get equal plans. In training, each run that finishes emits
its Points in the order of their steps, and then one Ended. A run that raises ends as failed, and costs its
pack-mates nothing. An unfinished run is queued again, and comes back with its latest Checkpoint.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from sweeplaw_trainers.catalog import Catalog, Parameters
from sweeplaw_trainers.catalog.plugins import Plugins
from sweeplaw_trainers.contract.allowance import Allowance, Placement
from sweeplaw_trainers.contract.data import DataInfo, DataShape, RawData
from sweeplaw_trainers.contract.files import FileStore
from sweeplaw_trainers.contract.parameters import ConfigError
from sweeplaw_trainers.contract.redaction import Redactor
from sweeplaw_trainers.contract.runs import Channel, Config, Run

Choices = Mapping[str, Sequence[str]]
"""The components that a sweep names, by their kind."""


class Inputs(Protocol):
    """The code and the data that a sweep trains with. Each method may raise ConfigError."""

    catalog: Catalog

    def describe(self, name: str, arguments: Config) -> DataInfo: ...

    def check_structure(self, config: Config, shape: DataShape) -> None:
        """That the config's model has what its measures need."""

    def code_mentions(self, text: bytes) -> bool: ...

    def list_code_paths(self) -> Sequence[str]:
        """Return the relative path of each file in the code."""

    def read_code_file(self, path: str) -> bytes:
        """Return the content of one of `list_code_paths`."""


class RunPlan(NamedTuple):
    is_users: bool
    """Whether the user's code can change its result."""
    modules: tuple[str, ...] | None
    """The plugins that a worker must import. None where it needs none of the user's code."""
    version: str
    """All else that its result depends on, beside its config and seed."""
    pack_key: str
    """Equal for runs that may share a pack."""
    lineage: str
    """Equal for runs that differ only in where they stop, and so are one training."""
    steps: int
    work: float = 1.0
    """Estimated seconds on one core."""
    memory: int = 0
    data_key: str = ""
    """Names the dataset that the scheduler sends along, if any."""


@dataclass(frozen=True)
class Supervision:
    """What the supervisor of a detached pack provides to its runner."""

    code_directory: Path
    """The unpacked code snapshot."""
    work_directory: Path
    """The parent of the run directories. It is kept until the pack's results are stored."""
    input_baselines: Path
    """A directory of input fingerprints, shared by this sweep's packs on this node."""
    unsaved_directory: Path
    """Where a run directory is moved when the file store has no capacity for its checkpoint."""
    file_store: FileStore
    key_prefix: str
    """The prefix of every key that the pack writes to `file_store`."""
    grace_seconds: float
    """The time between SIGTERM and SIGKILL."""
    redactor: Redactor = field(default_factory=Redactor)
    is_node_leaving: Callable[[], bool] = lambda: False
    is_unclaimed: Callable[[], bool] = lambda: False
    """Whether the timeout for a scheduler to attach has expired."""


@dataclass(frozen=True)
class Job:
    """A pack in its training process."""

    runs: Sequence[Run]
    device: str
    channel: Channel
    allowance: Allowance
    plugins: Plugins
    data: RawData | None
    data_folder: Path
    is_fresh: Callable[[], bool]
    """Whether a run that began now would find the process as the first one did."""
    spec: Mapping[str, Any] = field(default_factory=dict)
    placement: Placement = field(default_factory=Placement)
    supervision: Supervision | None = None
    """Set for a runner that `is_detached`."""


class Runner(ABC):
    name: ClassVar[str]
    """Stored with each run."""
    key: ClassVar[str | None]
    """The key of a spec that asks for it. Its value is in each config, under the same name."""
    selectors: ClassVar[tuple[str, ...]]
    """The names in a config whose values name components."""
    is_opaque: ClassVar[bool]
    """Whether only running shows a run's steps, seconds and metrics. A pack's runs then go one by one."""
    takes: ClassVar[tuple[str, ...]] = ()
    """The parts of a spec that it takes and that some runners do not, as `env` or `resources.cpu`."""
    pack_seconds: ClassVar[float] = 1.0
    """About how long a pack of opaque runs should take."""
    report_seconds: ClassVar[float] = 0.25
    """How often its worker sends news. Each time costs the scheduler some milliseconds."""
    is_detached: ClassVar[bool] = False
    """Whether its packs run under a supervisor that outlives the scheduler and Ray."""
    most_early_failures: ClassVar[int | None] = None
    """A sweep pauses where so many of its first runs fail alike."""

    def __init__(self, inputs: Inputs, choices: Choices, spec: Mapping[str, Any]) -> None:
        """`spec` is as it is stored. Raises ConfigError."""
        self._inputs, self._choices, self._spec = inputs, choices, spec

    @abstractmethod
    def declared(self) -> Parameters:
        """Those that any of the sweep's runs takes. With none, a spec may set anything."""

    @abstractmethod
    def resolve(self, values: Config) -> Config:
        """The canonical config: two that mean the same training are equal. Raises ConfigError."""

    @abstractmethod
    def metrics(self, config: Config) -> Sequence[str] | None:
        """Those that the run reports, where that is known."""

    @abstractmethod
    def plan(self, config: Config) -> RunPlan: ...

    def changeable(self, config: Config) -> Collection[str] | None:
        """The parameters that may change between a run's stages, or None for any. Raises ConfigError."""
        raise ConfigError(
            str(self.key), f"a {self.key} cannot go on from another run's state; use a `trainer` that saves"
        )

    def list_warnings(self) -> list[str]:
        """Return what is valid in the spec but may be a mistake."""
        return []

    def caution(self, config: Config) -> str | None:
        """Why the run may not train, though it is valid."""
        return None

    @staticmethod
    @abstractmethod
    def train(job: Job) -> None:
        """Returns early once the channel says to stop, or the process is no longer fresh."""
