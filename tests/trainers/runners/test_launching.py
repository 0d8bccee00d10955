"""Where a program starts, what it is given, and what its error says about files that were not sent."""

import json
import shlex
import shutil
import sys

import pytest

from sweeplaw_trainers.contract.allowance import Placement
from sweeplaw_trainers.contract.files import ORIGIN
from sweeplaw_trainers.contract.runs import Files, Launched, Output, Point
from sweeplaw_trainers.runners.command.accelerate import add_topology_options, get_rank_variables
from sweeplaw_workers.file_store.backends import DirectoryStore
from tests.support.programs import project, run_program

RESUMABLE_PROGRAM = """
import argparse, json, pathlib
parser = argparse.ArgumentParser()
parser.add_argument("config")
parser.add_argument("--log-every")
parser.add_argument("--resume", action="store_true")
options = parser.parse_args()
state = pathlib.Path("state.pt")
step = int(state.read_text()) + 1 if options.resume else 1
state.write_text(str(step))
loss = json.load(open(options.config))["adam"]["lr"] * int(open("../data/scale").read())
print(f"step={step} loss={loss}")
"""


def select_events(events, kind):
    return [event for event in events if isinstance(event, kind)]


def create_code(tmp_path, sent, unsent):
    """Return the unpacked code of a user's directory, which also holds `unsent`."""
    origin = project(tmp_path / "origin", **sent, **unsent)
    return project(tmp_path / "code", **sent, **{ORIGIN: json.dumps({"folder": str(origin)})})


@pytest.fixture
def store(tmp_path):
    return DirectoryStore(tmp_path / "store")


def test_program_in_a_working_directory_gets_its_config_and_inputs_and_resumes(tmp_path, store):
    sent = {"vision__main.py": RESUMABLE_PROGRAM, "configs__base.json": '{"adam": {"lr": 1}}'}
    code = create_code(tmp_path, sent, {"data__scale": "4"})
    config = {"command": f"{sys.executable} main.py {{config}} {{args}}", "adam.lr": 0.5, "log_every": 9}
    spec = {"working_directory": "vision", "base_config": "configs/base.json", "inputs": ["data"]}
    spec["resume_args"] = ["--resume"]
    events = run_program(code, store, config, **spec)
    saved = select_events(events, Files)[-1].files
    assert list(saved) == ["vision/state.pt"]
    events = run_program(code, store, config, files={0: saved}, **spec)
    assert events[-1].state == "completed", events[-1].error
    assert select_events(events, Point)[-1][1:] == (2, {"loss": 2})
    [launched] = select_events(events, Launched)
    _, _, config_path, *options = shlex.split(launched.command)
    assert config_path.endswith("/configs/base-sweeplaw.json")
    assert options == ["--log-every=9", "--resume"]


def test_command_shows_no_secret_and_no_variable_of_the_worker(tmp_path, store, monkeypatch):
    variables = {"DB_PASSWORD": "a'b", "WORKER_KEY": "private", "MODE": "fast"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    config = {"command": "echo {env:DB_PASSWORD} {env:WORKER_KEY} {env:MODE} {x}", "x": "two words"}
    stored_variables = {"DB_PASSWORD": "<secret>", "MODE": "fast"}
    events = run_program(project(tmp_path / "code"), store, config, env=stored_variables)
    assert select_events(events, Output)[0].text == "a'b private fast two words\n"
    assert select_events(events, Launched)[0].command == "echo '<secret>' '{env:WORKER_KEY}' fast 'two words'"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("cat ../data/train.bin", "'data/train.bin' exists in"),
        ('cat "$PWD/my vocab"', "'src/my vocab' exists in"),
        ("""echo "No module named 'local.paths'"; false""", "'src/local/paths.py' exists in"),
        ("echo 'AssertionError: ../data/train.bin'; false", "'data/train.bin' exists in"),
        ("cat ../../corpus.txt", "'../corpus.txt' lies outside"),
        ("cat ../data/misspelt.bin", None),
        ("rm sent.txt; cat sent.txt", None),
        ("echo 'options: ../data/train.bin'; echo 'ZeroDivisionError'; false", None),
    ],
)
def test_error_names_a_file_that_was_not_sent(tmp_path, store, script, expected):
    unsent = dict.fromkeys(["data__train.bin", "src__my vocab", "src__local__paths.py", "..__corpus.txt"], "")
    code = create_code(tmp_path, {"src__sent.txt": ""}, unsent)
    ending = run_program(code, store, {"command": shlex.join(["sh", "-c", script])}, working_directory="src")[
        -1
    ]
    assert ending.state == "failed"
    assert ("`inputs`" in ending.error) == bool(expected)
    assert not expected or expected in ending.error


def test_node_without_the_users_directory_still_names_inputs(tmp_path, store):
    code = create_code(tmp_path, {"train.py": "open('data/train.bin')"}, {})
    shutil.rmtree(tmp_path / "origin")
    assert "'data/train.bin' was not sent with the code. If it" in run_program(code, store)[-1].error


@pytest.mark.parametrize(
    "launcher", ["accelerate launch", "uv run bin/accelerate-launch", "python -m accelerate.commands.launch"]
)
def test_accelerate_gets_the_topology_before_the_users_options(launcher):
    words = f"{launcher} --num_processes 2 train.py".split()
    placement = Placement(gpus=("0", "1", "2"), rank=1, nodes=2, first_node=("first", 1234))
    assert " ".join(add_topology_options(words, placement)) == (
        f"{launcher} --num_machines=2 --machine_rank=1 --num_processes=6 --main_process_ip=first "
        "--main_process_port=1234 --deepspeed_multinode_launcher=standard --num_processes 2 train.py"
    )
    assert get_rank_variables(words, placement) == {}
    assert add_topology_options(words, Placement(gpus=("0", "1"))) == words


def test_accelerate_with_one_process_on_each_node_gets_a_rank(tmp_path, store):
    code = project(tmp_path / "code", accelerate='#!/bin/sh\necho "$RANK/$WORLD_SIZE" "$@"')
    (code / "accelerate").chmod(0o700)
    placement = Placement(rank=1, nodes=2, first_node=("127.0.0.1", 1234))
    events = run_program(code, store, {"command": "./accelerate launch train.py"}, placement=placement)
    printed = select_events(events, Output)[0].text
    assert printed.startswith("1/2 launch --num_machines=2 ") and printed.endswith(" --cpu train.py\n")
