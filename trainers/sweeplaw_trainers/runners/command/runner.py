"""Planning the runs of a command, and running a pack of them."""

import pickle
import shlex
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sweeplaw_trainers.catalog import Parameters
from sweeplaw_trainers.contract.budgets import budget_of
from sweeplaw_trainers.contract.names import unknown_name
from sweeplaw_trainers.contract.parameters import ConfigError
from sweeplaw_trainers.contract.runs import Config, Ended, Run, Started, Stopped, as_text
from sweeplaw_trainers.files.transfer import CorruptGenerationError, restore_generation
from sweeplaw_trainers.runners.base import Choices, Inputs, Job, Runner, RunPlan, Supervision
from sweeplaw_trainers.runners.command.arguments import EACH_VALUE, FORMS, placeholders
from sweeplaw_trainers.runners.command.run_directory import RunDirectory
from sweeplaw_trainers.runners.command.saver import FINAL_SAVE
from sweeplaw_trainers.runners.command.spec_paths import BaseConfigChecker, check_working_directory
from sweeplaw_trainers.runners.command.values import CONFIG_PLACEHOLDER
from sweeplaw_trainers.runners.command.watching import Watcher
from sweeplaw_trainers.runners.opaque import TURN_SECONDS

_OF_A_SHELL = {"|", "||", "&", "&&", ";", ">", ">>", "<", "2>", "2>&1", "&>"}


class CommandRunner(Runner):
    name, key, selectors, is_opaque = "command", "command", (), True
    takes = (
        "env",
        "inputs",
        "metrics",
        "nested",
        "requires_objective",
        "resume_args",
        "base_config",
        "working_directory",
        "keep",
        *(f"resources.{each}" for each in ("cpu", "gpus", "fraction", "nodes")),
    )
    pack_seconds, report_seconds = 2 * TURN_SECONDS, 1.0
    is_detached = True
    most_early_failures = 3

    def __init__(self, inputs: Inputs, choices: Choices, spec: Mapping[str, Any]) -> None:
        super().__init__(inputs, choices, spec)
        words = shlex.split(spec["command"])
        if of_a_shell := _OF_A_SHELL.intersection(words):
            raise ConfigError(
                "command", f"no shell runs it, so {min(of_a_shell)} means nothing; use a script"
            )
        if "=" in words[0]:
            raise ConfigError("command", f"no shell runs it; set {words[0].partition('=')[0]} under `env`")
        self._placed = set(placeholders(words))
        if glued := [
            word
            for word in words
            if word[1:-1] not in EACH_VALUE and EACH_VALUE.keys() & placeholders([word])
        ]:
            raise ConfigError(
                "command", f"{glued[0]!r:.80} stands for several arguments; set it apart by spaces"
            )
        if directory := spec.get("working_directory"):
            check_working_directory(directory, inputs)
        known = [*spec["parameters"], "seed", *FORMS]
        self._config_checker = None
        if spec.get("base_config"):
            self._config_checker = BaseConfigChecker(spec, inputs, self._placed)
            known.append(CONFIG_PLACEHOLDER)
        elif CONFIG_PLACEHOLDER in self._placed.difference(known):
            raise ConfigError("command", "{config} is a copy of `base_config`, which the spec does not set")
        for key, key_words in (("command", words), ("resume_args", spec.get("resume_args", []))):
            for name in sorted(set(placeholders(key_words)).difference(known)):
                if not name.startswith("env:"):
                    raise ConfigError(
                        key, unknown_name("placeholder", name, known) + "; {{…}} gives plain braces"
                    )
        self._require_values_to_arrive()
        axes = {
            name: form.get("values") if isinstance(form, dict) else form
            for name, form in spec["parameters"].items()
        }
        self._fractions = {
            name for name, axis in axes.items() if isinstance(axis, list) and float in map(type, axis)
        }

    def _require_values_to_arrive(self) -> None:
        """Or all runs would be the same, and nothing would say so."""
        if self._config_checker or self._placed.intersection(FORMS):
            return
        if any(map(self._inputs.code_mentions, (b"wandb", b"SWEEPLAW_"))):
            return
        forms = self._spec["parameters"]
        uses = as_text(
            [[each.get("expr"), each.get("when")] for each in forms.values() if isinstance(each, dict)]
        )
        wanted = [name for name in forms if name not in uses] + (
            ["seed"] if self._spec.get("seeds", 1) != 1 else []
        )
        for name in wanted:
            if name not in self._placed:
                raise ConfigError("command", f"it never passes {name} on; add {{{name}}} or {{args}} to it")

    def declared(self) -> Parameters:
        return {}

    def resolve(self, values: Config) -> Config:
        if self._config_checker:
            self._config_checker.check_config(values)
        # Among fractions a 0 is one too, and some programs check a value's type.
        return {
            name: 0.0 if type(it) is int and not it and name in self._fractions else it
            for name, it in values.items()
        }

    def list_warnings(self) -> list[str]:
        return self._config_checker.list_warnings() if self._config_checker else []

    def metrics(self, config: Config) -> Sequence[str] | None:
        return None

    def plan(self, config: Config) -> RunPlan:
        budget = budget_of(config)
        version = as_text(
            [self._spec.get(key) for key in ("env", "inputs", "metrics", "nested", "resources")]
        )
        # A spec without these keys keeps the identities that its runs have always had.
        if directory := self._spec.get("working_directory"):
            version += as_text({"working_directory": directory})
        if self._config_checker:
            version += as_text({self._spec["base_config"]: self._config_checker.digest})
        steps = int(budget.amount) if budget else 1
        return RunPlan(True, (), version, pack_key="", lineage=as_text(config), steps=steps)

    @staticmethod
    def train(job: Job) -> None:
        """Raises Stopped if a run's files remain unsaved in the work directory."""
        supervision = job.supervision
        assert supervision is not None
        for pending in supervision.work_directory.glob(f"*/{FINAL_SAVE}"):
            pickle.loads(pending.read_bytes()).execute(job.channel, supervision)
        waiting, deadline = (
            iter(job.runs),
            time.monotonic() + max(CommandRunner.pack_seconds, job.allowance.pack_seconds),
        )
        # One node must not make way while the others wait for it.
        may_yield = job.placement.nodes == 1

        def run_in_turn() -> None:
            while (
                job.channel.keep_going(may_yield)
                and time.monotonic() < deadline
                and (run := next(waiting, None))
            ):
                _run_attempt(run, job, supervision)

        with ThreadPoolExecutor(job.placement.lanes) as lanes:
            for lane in [lanes.submit(run_in_turn) for _ in range(job.placement.lanes)]:
                lane.result()


def _run_attempt(run: Run, job: Job, supervision: Supervision) -> None:
    if job.placement.rank == 0:
        job.channel.emit(Started(run.id))
    # The kernel reports open files by their real path.
    parent = Path(tempfile.mkdtemp(dir=supervision.work_directory)).resolve()
    try:
        if directory := _prepare_directory(parent / "run", run, job, supervision):
            Watcher(run, job, supervision, directory).watch()
    finally:
        if not (parent / FINAL_SAVE).exists():
            shutil.rmtree(parent, ignore_errors=True)


def _prepare_directory(path: Path, run: Run, job: Job, supervision: Supervision) -> RunDirectory | None:
    """Return None if the attempt ended or was stopped before its program could start."""
    try:
        directory = RunDirectory(path, job, supervision)
    except FileNotFoundError as error:
        job.channel.emit(Ended(run.id, "failed", str(error)))
        return None
    generation = run.files.get(job.placement.rank, {})
    try:
        restore_generation(
            supervision.file_store, generation, path, lambda: job.channel.keep_going(resumable=False)
        )
    except CorruptGenerationError as error:
        job.channel.emit(Ended(run.id, "not_resumed", f"its saved files could not be restored: {error}"))
        return None
    except Stopped:
        return None
    return directory
