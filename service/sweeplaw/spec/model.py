"""The sweep spec."""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PrivateAttr,
    StrictBool,
    Tag,
    model_validator,
)

from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from sweeplaw.spec import wandb
from sweeplaw.spec.base import SpecPart
from sweeplaw.spec.labels import LABELS, Note, Priority, Tags
from sweeplaw.spec.objectives import FIRST_FRESH_SEED, Bounds, Confirmation, Objective
from sweeplaw.spec.parameters import Condition, Expression, Parameter, listed
from sweeplaw.spec.programs import Arguments, CodePath, Command, InputPaths, Keep, Patterns, Variables
from sweeplaw.spec.scalars import ANY_CASE, Count, Number, Seed, Text
from sweeplaw.spec.secrets import secrets_among
from sweeplaw_trainers.contract.names import unknown_name
from sweeplaw_trainers.contract.redaction import HIDDEN
from sweeplaw_trainers.contract.stages import STAGES
from sweeplaw_trainers.measures import MEASURES

Seeds = Annotated[
    Annotated[Count, Tag("<count>")] | Annotated[list[Seed], Field(min_length=1), Tag("<list>")],
    Discriminator(lambda seeds: "<list>" if isinstance(seeds, list) else "<count>"),
]
Exclusion = Annotated[
    Annotated[Condition, Field(min_length=1), Tag("<values>")]
    | Annotated[Text, Field(max_length=limits.EXPRESSION_CHARS), Tag("<comparison>")],
    Discriminator(lambda rule: "<comparison>" if isinstance(rule, str) else "<values>"),
]


def seed_values(seeds: int | list[int]) -> list[int]:
    return list(range(seeds) if isinstance(seeds, int) else dict.fromkeys(seeds))


Parameters = Annotated[dict[Text, Parameter], Field(max_length=limits.PARAMETERS)]


def _has_a_range(parameters: object) -> bool:
    """One that is not cut into points."""
    forms = parameters.values() if isinstance(parameters, dict) else ()
    return any(
        isinstance(form, dict)
        and form.get("min") != form.get("max")
        and not (form.get("points") or form.get("step"))
        for form in forms
    )


def _with_a_kind(choice: object) -> object:
    return {"kind": choice} if isinstance(choice, str) else choice


def _measure(name: str) -> str:
    if name not in MEASURES:
        raise ValueError(unknown_name("measure", name, MEASURES))
    return name


class Extension(SpecPart):
    parameters: Parameters = Field(default_factory=dict)
    """These take new values at every point that the sweep has."""
    seeds: Seeds | None = None
    """How many seeds the points have in all, or which. By default, those they have."""


def _gpus(count: object) -> object:
    if not isinstance(count, int | float) or not 0 <= count <= 64 or (count > 1 and count % 1):
        raise ValueError("must be true, false, a whole number up to 64 or a fraction of one GPU")
    return count


class Resources(SpecPart):
    gpu: Annotated[StrictBool | int | float, BeforeValidator(_gpus)] = False
    """How many GPUs a run has on each of its nodes; true is 1. By default, runs take any worker."""
    cpu: Count = 1
    """The least cores that a run has on each of its nodes."""
    nodes: Count = 1
    memory_gb: Annotated[Number, Field(ge=0, le=1e6)] = 0
    """The least memory of a worker's GPU or machine, in GiB."""
    max_workers: Count | None = None
    """The most workers that the sweep has at once."""
    timeout: Annotated[Number, Field(gt=0)] = 3600
    """The seconds without a step or a report after which a run has hung."""


class EarlyStopping(SpecPart):
    rule: Annotated[Literal["halving", "median"], ANY_CASE]
    grace: Annotated[Number, Field(ge=0.001, lt=1)] = 0.1
    """The share of its budget at which a run is first judged."""
    factor: Annotated[Number, Field(ge=1.5, le=100)] = 3
    """Halving keeps one run in this many, at shares that are this many times apart."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: object) -> object:
        return {"rule": data} if isinstance(data, str) else data


class SweepSpec(SpecPart):
    name: Text = "sweep"
    tags: Tags = Field(default_factory=list)
    note: Note = ""
    priority: Priority = 0
    """Among one user's sweeps, those with the highest get workers first."""
    trainer: Text | None = None
    """A registered training function, in place of the built-in one."""
    command: Command | None = None
    """A program to run in place of the built-in trainer. `{name}` and `{args}` stand for a run's values."""
    base_config: CodePath | None = None
    """A YAML, JSON or TOML file in the code. `{config}` is a copy of it with a run's values set."""
    working_directory: CodePath | None = None
    """The directory within the code in which `command` starts."""
    resume_args: Arguments = Field(default_factory=list)
    """Arguments that are added to `command` when a run starts from its saved files."""
    code: Annotated[str, Field(pattern="^[0-9a-f]{24}$")] | None = None
    """The id of an uploaded folder, with the program or the plugins."""
    metrics: Patterns = Field(default_factory=dict)
    """For each metric, a regular expression whose first group is its value in a line of the output."""
    inputs: InputPaths = Field(default_factory=list)
    """Large or ignored files that the program reads. Each run gets a private view of them."""
    env: Variables = Field(default_factory=dict)
    """Environment variables. Secret ones are never shown back."""
    nested: Annotated[list[Text], Field(max_length=limits.PARAMETERS)] = Field(default_factory=list)
    """The names under which a program gets dotted parameters as a mapping."""
    requires_objective: StrictBool = True
    """Whether a program that never reports the objective has failed."""
    keep: Keep | None = None
    """Which runs' files and weights are kept."""
    parameters: Parameters
    together: Annotated[list[list[Text]], Field(max_length=limits.PARAMETERS)] = Field(default_factory=list)
    """Groups of axes that move together, value by value."""
    exclude: Annotated[list[Exclusion], Field(max_length=limits.EXCLUSIONS)] = Field(default_factory=list)
    """Combinations to leave out, and comparisons that leave out the points where they hold."""
    extensions: Annotated[
        list[Annotated[list[Extension], BeforeValidator(listed)]], Field(max_length=limits.EXTENSIONS)
    ] = Field(default_factory=list)
    """Added to its first runs, one after another, as by requests to extend it."""
    measures: Annotated[list[Annotated[Text, AfterValidator(_measure)]], Field(max_length=100)] = Field(
        default_factory=list
    )
    """Computed on each trained model, and stored as metrics."""
    seeds: Seeds = 1
    """How many seeds each config runs with, counted from 0, or the seeds themselves."""
    objective: Objective = Objective(metric="val_accuracy", goal="max")
    """May be a list. Its first item is then the one that rankings and fits go by."""
    other_objectives: Annotated[list[Objective], Field(max_length=limits.OBJECTIVES - 1)] = Field(
        default_factory=list
    )
    """The rest of that list."""
    constraints: Annotated[dict[Text, Bounds], Field(max_length=limits.OBJECTIVES)] = Field(
        default_factory=dict
    )
    """Limits on metrics. A config that breaks one ranks below all that keep them."""
    search: Annotated[Text, ANY_CASE] = "grid"
    """By default `gp` where there is a budget and a range without `points`, and otherwise `grid`."""
    search_seed: Seed = 0
    max_runs: Count | None = None
    """The most runs that a search other than `grid` may spend."""
    max_seconds: Annotated[Number, Field(gt=0, le=1e9)] | None = None
    """The wall time from the first run's start, after which unfinished runs are given up."""
    max_gpu_hours: Annotated[Number, Field(gt=0, le=1e9)] | None = None
    """The time for which its runs may hold GPUs, after which unfinished runs are given up."""
    early_stopping: EarlyStopping | None = None
    confirm: Annotated[Confirmation | None, BeforeValidator(lambda it: None if it is False else it)] = None
    """End by running the best configs on fresh seeds."""
    learn_from: Annotated[list[Text], Field(max_length=limits.LESSONS), BeforeValidator(listed)] = Field(
        default_factory=list
    )
    """The ids or names of earlier sweeps and imports, from which `gp` starts."""
    population: Annotated[Count, Field(ge=4)] | None = None
    """The configs in each generation of `cmaes` or `pbt`."""
    generations: Annotated[Count, Field(ge=2, le=limits.GENERATIONS)] | None = None
    """The stages into which `pbt` cuts a training; 10 by default."""
    perturb: Annotated[list[Text], Field(max_length=limits.PARAMETERS), BeforeValidator(listed)] = Field(
        default_factory=list
    )
    """The parameters that `pbt` changes between stages."""
    target: Annotated[dict[Text, Annotated[Number, Field(gt=0)]], Field(max_length=limits.SIZES)] = Field(
        default_factory=dict
    )
    """The sizes for which `scaling` finds the settings."""
    precision: Annotated[Number, Field(gt=0)] | None = None
    """Where `law` and `scaling` stop: an exponent's half interval, or the share of the loss to be lost."""
    beyond_range: StrictBool = False
    """Whether `law` may follow an optimum past the edge of the fitted parameter's range."""
    fit: Annotated[dict[str, Any], BeforeValidator(_with_a_kind)] | None = None
    """The fit that answers the sweep: its `kind`, and the options of its endpoint."""
    resources: Resources = Resources()
    reuse: StrictBool | None = None
    """Whether to take other sweeps' equal runs. By default only runs of built-in code are taken."""
    packing: StrictBool = True
    """False keeps every run on the plain path."""

    _notes: list[str] = PrivateAttr(default_factory=list)

    @classmethod
    def read(cls, document: Mapping[str, Any]) -> Self:
        """One that a user sends, which may be a sweep file of Weights & Biases."""
        translated, notes = (
            wandb.translate(document, cls.model_fields) if wandb.is_from_wandb(document) else (document, [])
        )
        if translated.get("learn_from"):
            translated = {"search": "gp", "parameters": {}, **translated}
        has_a_budget = any(map(translated.get, ("max_runs", "max_seconds", "max_gpu_hours")))
        if "search" not in translated and has_a_budget and _has_a_range(translated.get("parameters")):
            translated = {**translated, "search": "gp"}
        spec = super().read(translated)
        spec._notes.extend(notes)
        for name in (name for name, value in spec.env.items() if value == HIDDEN):
            raise InvalidInput(f"env.{name}", "its value was hidden as a secret; give it again")
        return spec

    @model_validator(mode="before")
    @classmethod
    def _split_objectives(cls, data: object) -> object:
        if not (isinstance(data, dict) and isinstance(data.get("objective"), list) and data["objective"]):
            return data
        if "other_objectives" in data:
            raise InvalidInput("other_objectives", "`objective` is a list already; keep one of them")
        first, *others = data["objective"]
        return data | {"objective": first} | ({"other_objectives": others} if others else {})

    @model_validator(mode="after")
    def _check_objectives(self) -> Self:
        names = [each.metric for each in (self.objective, *self.other_objectives)]
        if len(set(names)) < len(names):
            raise InvalidInput("objective", "it names a metric twice")
        if any(each.point not in ("final", self.objective.point) for each in self.other_objectives):
            raise InvalidInput("objective", "a run is read at one point; give `point` in the first item")
        for key in ("early_stopping", "confirm"):
            if self.other_objectives and getattr(self, key):
                raise InvalidInput(key, "it goes by one objective; make the others `constraints`")
        if self.confirm and ("seed" in self.parameters or max(seed_values(self.seeds)) >= FIRST_FRESH_SEED):
            raise InvalidInput("confirm", f"it needs the seeds from {FIRST_FRESH_SEED:,} on for itself")
        if self.max_gpu_hours and not self.resources.gpu:
            raise InvalidInput("max_gpu_hours", "runs on CPUs would never spend it; set `resources.gpu`")
        return self

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.command and self.trainer:
            raise InvalidInput("command", "it takes the place of `trainer`; keep one of them")
        if self.command and "objective" not in self.model_fields_set:
            raise InvalidInput("objective", "name the metric that judges a run, as `objective: val_loss`")
        reserved = {"command": "command"} if self.command else {"trainer": "trainer", "measures": "measures"}
        # A search may draw a program's seed with its other values.
        if not self.command or self.search == "grid" or self.seeds != 1:
            reserved["seed"] = "seeds"
        if STAGES in self.parameters:
            raise InvalidInput(f"parameters.{STAGES}", "`search: pbt` uses this name; choose another")
        for key, mend in reserved.items():
            if key in self.parameters:
                raise InvalidInput(f"parameters.{key}", f"it is no parameter; set `{mend}` at the top level")
        return self

    @property
    def has_a_clock(self) -> bool:
        return bool(self.max_seconds or self.max_gpu_hours)

    @property
    def notes(self) -> list[str]:
        """Where it differs from the file that it was translated from."""
        return self._notes

    @property
    def stored(self) -> dict[str, Any]:
        """As it is stored and shown: what was set, without its secrets."""
        essentials = self.model_dump(mode="json", include={"name", "seeds", "objective", "search"})
        document = self.model_dump(mode="json", exclude_unset=True, exclude={"extensions"}) | essentials
        return document | (
            {"env": self.env | dict.fromkeys(secrets_among(self.env), HIDDEN)} if self.env else {}
        )

    @property
    def pruner(self) -> str | None:
        """Equal for sweeps that would stop the same runs early, and so may share a pruned run."""
        if self.early_stopping is None:
            return None
        # Stored digests lack these keys, so they count only where they are set.
        unset = {key for key in ("base_config", "working_directory", "resume_args") if not getattr(self, key)}
        excluded = {*LABELS, *unset, "extensions", "resources", "fit", "reuse", "packing"}
        return hashlib.sha256(self.model_dump_json(exclude=excluded).encode()).hexdigest()[:24]

    @property
    def derived(self) -> frozenset[str]:
        """The parameters that are computed from others."""
        return frozenset(name for name, form in self.parameters.items() if isinstance(form, Expression))
