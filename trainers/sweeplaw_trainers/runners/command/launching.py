"""Starting a run's program, with its arguments and its environment."""

import json
import os
import shlex
import socket
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from sweeplaw_trainers.contract.redaction import HIDDEN
from sweeplaw_trainers.contract.runs import Config, Launched, Run
from sweeplaw_trainers.files.names import PathClassifier
from sweeplaw_trainers.runners.base import Job
from sweeplaw_trainers.runners.command.accelerate import add_topology_options, get_rank_variables
from sweeplaw_trainers.runners.command.arguments import arguments, declared_options, nested, placeholders
from sweeplaw_trainers.runners.command.base_config import BaseConfig
from sweeplaw_trainers.runners.command.base_config.formats import JsonFormat
from sweeplaw_trainers.runners.command.run_directory import RunDirectory
from sweeplaw_trainers.runners.command.tree import MARKS
from sweeplaw_trainers.runners.command.values import CONFIG_PLACEHOLDER, select_file_values, select_values

METRICS = "metrics.jsonl"
SIGTERM_MARKER = "sigterm"
"""Created beside the run directory when the program receives SIGTERM."""
_STARTUP = Path(__file__).with_name("startup")
# The server's secrets, and the settings of a Ray that a program's own would otherwise take.
_NOT_INHERITED = ("SWEEPLAW_", "RAY_", "TUNE_")


def launch(run: Run, job: Job, directory: RunDirectory, mark: str) -> subprocess.Popen[bytes]:
    """Start the program, and emit its command. Files that are sweeplaw's go beside the directory.

    Raises:
        OSError, ValueError: The program could not be started.
    """
    beside = directory.path.parent
    roots = job.spec.get("nested", [])
    values = select_values(run.config, run.seed, job.spec)
    json_values = nested(values, roots or None)
    (beside / "config.json").write_text(JsonFormat().serialize(json_values), encoding="utf-8")
    _write_for_wandb(beside / "wandb.yaml", nested(values, roots))
    named = values | {
        "seed": values.get("seed", run.seed),
        "args:json": beside / "config.json",
        "args:json-text": json.dumps(json_values),
    }
    placed = placeholders(shlex.split(run.config["command"]))
    passed = {name: value for name, value in values.items() if name not in placed}
    if config_path := job.spec.get("base_config"):
        base_config = BaseConfig(config_path, (directory.code_directory / config_path).read_bytes())
        text = base_config.render(select_file_values(values, base_config, placed))
        named[CONFIG_PLACEHOLDER] = directory.add_file(base_config.copy_path, text)
        passed = {name: value for name, value in passed.items() if not base_config.has_key(name)}
    inherited, assigned = _create_environment(run, job, directory, mark)
    # The stored spec hides its secret values. Which of the worker's own variables are secret is not known.
    displayed = {name: f"{{env:{name}}}" for name in inherited} | job.spec.get("env", {}) | assigned
    displayed_words = _resolve_command(run, job, directory, passed, named, displayed)
    if job.placement.rank == 0:
        job.channel.emit(Launched(run.id, shlex.join(displayed_words)))
    environment = inherited | assigned
    words = _resolve_command(run, job, directory, passed, named, environment)
    return subprocess.Popen(
        words,
        cwd=directory.working_path,
        env=get_rank_variables(words, job.placement) | environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )


def _resolve_command(
    run: Run, job: Job, directory: RunDirectory, passed: Config, named: Config, environment: Mapping[str, str]
) -> list[str]:
    """`passed` are the values behind `{args}`, and `named` those behind other placeholders."""
    command = run.config["command"]
    named = {**named, **{f"env:{name}": value for name, value in environment.items()}}
    options = declared_options(directory.code_directory / directory.working_directory, command)
    program, *rest = arguments(command, passed, named, options)
    if _has_saved_state(run, directory.classifier):
        rest += arguments(shlex.join(job.spec.get("resume_args", ())), passed, named, options)
    # An environment in the user's folder, as in .venv/bin/python, is used where it is.
    is_path = "/" in program and not program.startswith(("{env:", HIDDEN))
    if is_path and directory.origin and not (directory.working_path / program).exists():
        program = str(directory.origin / directory.working_directory / program)
    return add_topology_options([program, *rest], job.placement)


def _has_saved_state(run: Run, classifier: PathClassifier) -> bool:
    entries = (entry for generation in run.files.values() for entry in generation.items())
    return any(not (file.is_directory or classifier.is_log_path(path)) for path, file in entries)


def _write_for_wandb(path: Path, values: Config) -> None:
    """Its YAML reader would take JSON's 1e-05 for text."""
    import yaml

    path.write_text(yaml.safe_dump({name: {"value": value} for name, value in values.items()}))


def _create_environment(
    run: Run, job: Job, directory: RunDirectory, mark: str
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the variables that the program inherits, and those that are assigned for this run."""
    beside = directory.path.parent
    asked, place = job.spec.get("env", {}), job.placement
    own = {
        name: value
        for name, value in os.environ.items()
        if name in asked or not name.startswith(_NOT_INHERITED)
    }
    address, port = place.first_node or ("127.0.0.1", _free_port())
    meeting = {"MASTER_ADDR": address, "MASTER_PORT": port, "NNODES": place.nodes, "NODE_RANK": place.rank}
    usual = {
        "PYTHONUNBUFFERED": 1,
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        # torchrun takes its options from these.
        **{f"PET_{name}": value for name, value in meeting.items()},
        "PET_NPROC_PER_NODE": len(place.gpus) or 1,
        **(meeting if place.nodes > 1 else {"MASTER_PORT": port}),
    }
    given = {
        "PWD": directory.working_path,
        "PATH": os.pathsep.join([own.get("PATH", os.defpath), str(Path(sys.executable).parent)]),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_STARTUP), own.get("PYTHONPATH")])),
        "WANDB_SWEEP_PARAM_PATH": beside / "wandb.yaml",
        "SWEEPLAW_RUN": run.id,
        "SWEEPLAW_SEED": run.seed,
        "SWEEPLAW_CONFIG": beside / "config.json",
        "SWEEPLAW_METRICS": beside / METRICS,
        "SWEEPLAW_SIGTERM_MARKER": f"{os.getpid()}:{beside / SIGTERM_MARKER}",
        MARKS: f"{os.environ.get(MARKS, '')} {mark}",
    }
    given |= {name: value for name, value in usual.items() if name not in asked}
    return own, {name: str(value) for name, value in given.items()}


def _free_port() -> int:
    """Two runs on one machine must not both take torch's usual one."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
