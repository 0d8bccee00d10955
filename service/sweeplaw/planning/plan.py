"""From points to the runs that train them."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sweeplaw.catalog.inputs import SweepInputs
from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from sweeplaw.fits import choose_fit
from sweeplaw.spec.model import Extension, SweepSpec
from sweeplaw.spec.objectives import Objective
from sweeplaw.spec.options import names
from sweeplaw.spec.parameters import Expression, Range, values_of
from sweeplaw.spec.scalars import tidy
from sweeplaw.spec.space import Space
from sweeplaw.store.lessons import Lesson
from sweeplaw.store.submission import NewRun
from sweeplaw_trainers.contract.budgets import names_a_budget
from sweeplaw_trainers.contract.metrics import judges_quality, odd_goal
from sweeplaw_trainers.contract.names import unknown_name
from sweeplaw_trainers.contract.parameters import ConfigError, ImpossiblePoint
from sweeplaw_trainers.contract.runs import Config, as_text
from sweeplaw_trainers.contract.stages import STAGES, stages_of
from sweeplaw_trainers.runners import RUNNERS, runner_of
from sweeplaw_trainers.runners.base import Runner, RunPlan
from sweeplaw_workers.protocol import Code

_MOST_WARNINGS = 10
_MOST_CAUTIONED = 2_000
_TOP_LEVEL_KEYS = ("command", "trainer", "measures", "resume_args", "base_config", "working_directory")
_USUAL_INTEGERS = ("batch_size", "train_size", "steps", "epochs", "width", "depth")


class Trial(NamedTuple):
    point: Config
    """The free parameters. Those that are computed from them may be left out."""
    seeds: Sequence[int]


@dataclass(frozen=True)
class Plan:
    runs: list[NewRun]
    left_out: Counter[tuple[str, str]]
    """How many runs cannot be trained, by the parameter at fault and the reason."""

    def require_runs(self) -> None:
        if not self.runs:
            parameter, reason = next(iter(self.left_out), (None, "the budget is too small for one"))
            field = "max_runs" if parameter is None else f"parameters.{parameter}" if parameter else "exclude"
            raise InvalidInput(field, f"no point can be trained: {reason}")


class Planner:
    def __init__(self, spec: SweepSpec, inputs: SweepInputs, extensions: Sequence[Extension] = ()) -> None:
        self.spec, self.inputs = _with_its_fit_checked(spec), inputs
        self.lessons: Sequence[Lesson] = ()
        """From the sweeps that it learns from."""
        runner = runner_of(vars(spec))
        # The keys at the spec's top that belong in every config.
        self._fixed = {runner.key: getattr(spec, runner.key)} if runner.key else {}
        if spec.measures and runner.is_opaque:
            raise InvalidInput(
                "measures", f"they need the model, which a {runner.key} keeps to itself; register a @model"
            )
        if spec.measures:
            self._fixed["measures"] = ",".join(sorted(set(spec.measures)))
        _check_keys(spec, runner)
        choices = {kind: self._names(kind, extensions) for kind in runner.selectors}
        with _as_input_error():
            inputs.cover(choices)
            self._runner = runner(inputs, choices, spec.stored)
        self._declared = self._runner.declared()
        for name in spec.parameters:
            # Checked first, or an expression that uses the right name would be blamed.
            if self._declared and name not in self._declared:
                raise InvalidInput(f"parameters.{name}", unknown_name("parameter", name, self._declared))
        self.space = Space(spec.parameters, self._is_integer, spec.together, spec.exclude)
        self.space.check_rules()

    def _names(self, kind: str, extensions: Sequence[Extension]) -> list[str]:
        """The components of one kind that the sweep names."""
        if kind in self._fixed:
            return [self._fixed[kind]]
        forms = [self.spec.parameters.get(kind, self.inputs.catalog.training[kind].default)]
        forms += [each.parameters[kind] for each in extensions if kind in each.parameters]
        listed = [form for form in forms if not isinstance(form, Expression | Range)]
        given = [name for form in listed for name in values_of(form, whole=False)]
        if listed != forms or not all(isinstance(name, str) for name in given):
            raise InvalidInput(f"parameters.{kind}", "must be a name, or a list of names")
        return list(dict.fromkeys(given))

    def _is_integer(self, name: str) -> bool | None:
        """None where only its values can tell."""
        if name in self._declared and self._declared[name].type != "any":
            return self._declared[name].type == "integer"
        return name in _USUAL_INTEGERS or names_a_budget(name) or None

    def warnings(self, plan: Plan) -> list[str]:
        worst = plan.left_out.most_common(_MOST_WARNINGS)
        found = [f"Left out {runs} run(s): {reason}" for (parameter, reason), runs in worst if parameter]
        cautions = Counter(
            filter(None, (self._runner.caution(run.config) for run in plan.runs[:_MOST_CAUTIONED]))
        )
        found += [f"{runs} run(s) may not train: {why}" for why, runs in cautions.most_common(_MOST_WARNINGS)]
        found += self._runner.list_warnings()
        objective = self.spec.objective
        if self._runner.is_opaque and "objective" not in self.spec.model_fields_set:
            found.insert(0, f"The spec names no objective, so {objective.metric} is {objective.goal}imised.")
        return list(filter(None, [odd_goal(objective.metric, objective.goal), *self.spec.notes, *found]))

    def axis(self, name: str) -> list[Any]:
        """Its values, with a quoted number as the runs get it."""
        declared, values = self._declared.get(name), self.space.values(name)
        if declared is None or declared.type not in ("integer", "number"):
            return values
        with _as_input_error():
            return [declared.coerce(name, each) if isinstance(each, str) else each for each in values]

    def plan(self, trials: Iterable[Trial]) -> Plan:
        runs: dict[str, NewRun] = {}
        left_out: Counter[tuple[str, str]] = Counter()
        for point, seeds in trials:
            try:
                with _as_input_error():
                    runs |= {run.id: run for run in self._staged_runs(*self._resolve(point), seeds)}
            except ImpossiblePoint as error:
                left_out[error.parameter, error.message] += len(seeds)
        return Plan(list(runs.values()), left_out)

    def config(self, point: Config, *, strict: bool = True) -> Config | None:
        """None where it cannot be trained. With `strict`, a value that is invalid by itself is an error."""
        try:
            with _as_input_error():
                return self._resolve(point)[0]
        except ImpossiblePoint:
            return None
        except InvalidInput:
            if strict:
                raise
            return None

    def changeable(self, config: Config) -> Collection[str] | None:
        """The parameters that may change as the run trains, or None for any."""
        with _as_input_error():
            return self._runner.changeable(config)

    def compute_identity(self, config: Config, seed: int) -> str:
        """Return the identity that a stored run would be planned with."""
        return next(self._runs(config, self._runner.plan(config), [seed])).identity

    def list_metrics(self, config: Config) -> Sequence[str] | None:
        """Return the metrics that a stored run reports, or None if only running shows them."""
        return self._runner.metrics(config)

    def work(self, point: Config) -> float:
        return self._resolve(point)[1].work

    def _resolve(self, point: Config) -> tuple[Config, RunPlan]:
        if self.space.excludes(whole := self.space.complete(point)):
            raise ImpossiblePoint("", "every one is excluded")
        counts = {
            name: tidy(it) for name, it in whole.items() if type(it) is float and self._is_integer(name)
        }
        config = self._runner.resolve(whole | counts | self._fixed)
        self._check_objective(self._runner.metrics(config))
        if (keep := self.spec.keep) and "keep.weights" in self._runner.takes:
            best = f"{self.spec.objective.goal} {self.spec.objective.metric}"
            config = {**config, "weights": best if keep.weights == "best" else "final"}
        plan = self._runner.plan(config)
        if plan.memory > limits.RUN_MEMORY_BYTES:
            raise InvalidInput(
                "parameters",
                f"a run would need about {plan.memory / 2**30:,.0f} GiB of memory, and may have "
                f"{limits.RUN_MEMORY_BYTES // 2**30}; use a smaller model or batch",
            )
        return config, plan

    def _check_objective(self, reported: Sequence[str] | None) -> None:
        if reported is None:
            return
        others = {"objective": [each.metric for each in self.spec.other_objectives]}
        for key, wanted in (others | {"constraints": list(self.spec.constraints)}).items():
            for name in (
                name for name in wanted if name not in reported and name not in self.spec.parameters
            ):
                raise InvalidInput(key, unknown_name("metric", name, reported))
        if (metric := self.spec.objective.metric) in reported:
            return
        usual = sorted(filter(judges_quality, reported), key=lambda name: not name.startswith("val"))
        if "objective" in self.spec.model_fields_set or not usual:
            raise InvalidInput("objective.metric", unknown_name("metric", metric, reported))
        self.spec = self.spec.model_copy(update={"objective": Objective.model_validate(usual[0])})

    def _staged_runs(self, config: Config, plan: RunPlan, seeds: Sequence[int]) -> Iterator[NewRun]:
        """A run with earlier stages goes on from the run that ends with them, and costs only the rest."""
        runs = self._runs(config, plan, seeds)
        if not config.get(STAGES):
            return runs
        before = stages_of(config)[-2]
        parents = self._runs(before, earlier := self._runner.plan(before), seeds)
        work = plan.work if self._runner.is_opaque else plan.work - earlier.work
        return (replace(run, parent=parent.id, work=work) for run, parent in zip(runs, parents, strict=True))

    def _runs(self, config: Config, plan: RunPlan, seeds: Sequence[int]) -> Iterator[NewRun]:
        pinned, may_pack = self.inputs.pinned, self.spec.packing or self._runner.is_opaque
        version = f"{plan.version}{self.inputs.snapshot.identity if plan.is_users else ''}{may_pack}"
        version += pinned.environment_digest
        # A run whose files may have been dropped will not do for another sweep.
        drops_files = self.spec.keep is not None and self.spec.keep.runs is not None
        version += str(self.spec.keep) if drops_files else ""
        reuses = not (plan.is_users or drops_files) if self.spec.reuse is None else self.spec.reuse
        if plan.modules is not None:
            pinned.snapshot = self.inputs.snapshot.id
        salt, content, pack_key = (
            "" if reuses else pinned.salt,
            as_text(config),
            _digest(plan.pack_key + version),
        )
        for seed in seeds:
            identity = _digest(f"{content}{version}{seed}")
            yield NewRun(
                id=_digest(identity + salt) if salt else identity,
                identity=identity,
                config=config,
                seed=seed,
                runner=self._runner.name,
                lineage=_digest(f"{plan.lineage}{version}{seed}{salt}"),
                pack_key=pack_key,
                dataset=plan.data_key,
                code=str(Code(str(pinned.snapshot), plan.modules)) if plan.modules is not None else "",
                memory=plan.memory,
                work=plan.work,
                planned_steps=plan.steps,
                packing=may_pack,
            )


def _check_keys(spec: SweepSpec, runner: type[Runner]) -> None:
    keys = ("env", "inputs", "metrics", "nested", "resume_args", "base_config", "working_directory", "keep")
    asked = {key: bool(getattr(spec, key)) for key in keys} | {
        "requires_objective": not spec.requires_objective,
        "keep.weights": bool(spec.keep and spec.keep.weights),
        "resources.cpu": spec.resources.cpu > 1,
        "resources.nodes": spec.resources.nodes > 1,
        "resources.gpus": spec.resources.gpu > 1,
        "resources.fraction": 0 < spec.resources.gpu < 1,
    }
    for key in (key for key in asked if asked[key] and key not in runner.takes):
        takers = (
            f"a `{each.key}`" if each.key else "the built-in trainer"
            for each in RUNNERS.values()
            if key in each.takes
        )
        field = "resources.gpu" if key in ("resources.gpus", "resources.fraction") else key
        raise InvalidInput(field, f"only {' or '.join(takers)} takes this")


def _with_its_fit_checked(spec: SweepSpec) -> SweepSpec:
    if spec.fit is None:
        return spec
    try:
        kind, options = choose_fit(None, spec.fit)
    except InvalidInput as error:
        raise InvalidInput("fit", str(error).removeprefix("spec: ")) from None
    for key in ("parameter", "over", "tuned"):
        for name in names(options.get(key)):
            if name not in spec.parameters:
                raise InvalidInput(f"fit.{key}", unknown_name("parameter", name, spec.parameters))
    return spec.model_copy(update={"fit": {"kind": kind, **options}})


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except ImpossiblePoint:
        raise
    except ConfigError as error:
        field = error.parameter if error.parameter in _TOP_LEVEL_KEYS else f"parameters.{error.parameter}"
        raise InvalidInput(field, error.message) from None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
