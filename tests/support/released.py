"""Homes that a released sweeplaw wrote, with what its API said of them.

To add a release's, with its checkout first on the path, and its packages installed:

    PYTHONPATH=OLD/service:OLD/workers:OLD/trainers python -m tests.support.released SCHEMA
"""

import json
import re
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import httpx
import psycopg

from sweeplaw.client import Client
from tests.support.postgres import postgres
from tests.support.programs import program_spec, project

FOLDER = Path(__file__).with_name("homes")
_PLUGIN = """
import time
import numpy as np
import torch
from sweeplaw_trainers import dataset, model, trainer

@dataset
def blobs():
    inputs = np.random.RandomState(0).normal(size=(300, 4))
    return inputs, inputs.sum(1) > 0

@model
def own(shape):
    return torch.nn.Linear(shape.features, shape.outputs)

@trainer
def counting(config, report):
    start = report.restored or 0
    for step in range(start + 1, config["steps"] + 1):
        print("at", step)
        report(step=step, loss=config["rate"] / step, start=start)
        report.save(step)
        time.sleep(0.01)
"""
_LINEAR = {"model": "linear", "image_size": 7, "train_size": 200, "batch_size": 4}
_OWN = {"model": "own", "dataset": "blobs"}
FINISHED = {
    "grid": {"seeds": 2, "parameters": _LINEAR | {"steps": 50, "lr": [0.01, 0.1, 1, 1e30], "evaluations": 3}},
    "own model": {"parameters": _OWN | {"steps": 20, "lr": [0.1, 0.2], "evaluations": 2}},
    "own loop": {"trainer": "counting", "objective": "loss", "parameters": {"steps": 3, "rate": [1, 2]}},
}
PAUSED = {
    "paused": {"parameters": _LINEAR | {"steps": 100_000, "momentum": 0.5, "evaluations": 20}},
    "paused model": {"parameters": _OWN | {"steps": 100_000, "evaluations": 20}},
    "paused loop": {"trainer": "counting", "objective": "loss", "parameters": {"steps": 150, "rate": 1}},
}
SECRET = "hunter2-of-a-released-home"
# Both count to 150, and report the step from which they started.
_PROGRAM = """
import os, sys, time
from pathlib import Path

saved = Path("out/step")
saved.parent.mkdir(exist_ok=True)
start = int(saved.read_text()) if saved.exists() else 0
for step in range(start + 1, 151):
    print(f"step={step} loss={1 / step} start={start} key_length={len(os.environ['API_KEY'])}")
    Path("step.tmp").write_text(str(step))
    os.replace("step.tmp", saved)
    time.sleep(0.03)
"""
_NOTEBOOK_CELL = """
def train(config, report):
    import time
    start = report.restored or 0
    for step in range(start + 1, 151):
        report(step=step, loss=1 / step, start=start)
        report.save(step)
        time.sleep(0.02)
"""
PAUSED_SINCE_0006 = ("paused program", "paused notebook")
_TABLE = "lr,batch_size,seed,accuracy\n" + "".join(
    f"{lr},{size},{seed},{0.9 - abs(size / lr - 160) / 9000 + seed / 999}\n"
    for lr in (0.05, 0.1, 0.2)
    for size in (4, 8, 16, 32, 64)
    for seed in (0, 1)
)


def stored(api):
    """By name, all that the API says of each sweep."""
    found = {}
    for sweep in api.get("/sweeps").json()["items"]:
        runs = api.get(f"/sweeps/{sweep['id']}/runs").json()["items"]
        for run in runs:
            run["history"] = api.get(f"/runs/{run['id']}/history").json()["items"]
            run["output"] = api.get(f"/runs/{run['id']}/output").text
        found[sweep["name"]] = {"sweep": sweep, "runs": runs}
    return found


def unpack(archive, home, database_url):
    """Returns what the release said of it."""
    with tarfile.open(archive) as files:
        files.extractall(home, filter="data")
    if database_url:
        with psycopg.connect(database_url) as connection:
            connection.execute((home / "dump.sql").read_text())
    return json.loads((home / "stored.json").read_text())


def _submit_sweeps(api, client, code_directory):
    """Yield the name and id of each sweep, submitting the next only when it is requested."""
    for name, spec in (FINISHED | PAUSED).items():
        yield name, api.post("/sweeps", json=spec | {"name": name}).raise_for_status().json()["id"]
    spec = program_spec(name="paused program", env={"API_KEY": SECRET})
    yield spec["name"], client.submit(spec, code=project(code_directory, _PROGRAM)).id
    exec(_NOTEBOOK_CELL, cell := {"__name__": "__main__"})
    spec = {"name": "paused notebook", "trainer": cell["train"], "objective": "loss", "parameters": {"x": 1}}
    yield spec["name"], client.submit(spec).id


def _fill(api, client, code_directory):
    def wait(sweep_id, condition):
        deadline = time.monotonic() + 60
        while not condition(api.get(f"/sweeps/{sweep_id}/runs").json()["items"]):
            assert time.monotonic() < deadline, f"sweep {sweep_id} may have ended before its pause"
            time.sleep(0.02)

    api.post("/imports", params={"name": "imported"}, content=_TABLE).raise_for_status()
    for name, sweep_id in _submit_sweeps(api, client, code_directory):
        if is_paused := name not in FINISHED:
            wait(sweep_id, lambda runs: runs[0]["step"] > 3)
            api.post(f"/sweeps/{sweep_id}/pause").raise_for_status()
        wait(sweep_id, lambda runs, waits=is_paused: all(_is_at_rest(run["state"], waits) for run in runs))


def _is_at_rest(state, may_wait):
    return state == "queued" if may_wait else state not in ("queued", "running")


def _write(archive, database_url):
    with tempfile.TemporaryDirectory() as folder:
        home, plugins = Path(folder, "home"), Path(folder, "plugins")
        plugins.mkdir()
        (plugins / "plugin.py").write_text(_PLUGIN)
        options = ["--port", "0", "--home", home, "--plugins", plugins, "--token", "token", "--cpus", "1"]
        options += ["--database-url", database_url] if database_url else []
        command = [sys.executable, "-m", "sweeplaw", "serve", *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = re.search(r"http://\S+", server.stdout.readline())[0]
                api = httpx.Client(
                    base_url=f"{url}/api/v1", headers={"Authorization": "Bearer token"}, timeout=60
                )
                _fill(api, Client(url, "token"), Path(folder, "code"))
                (home / "stored.json").write_text(json.dumps(stored(api)))
            finally:
                server.terminate()
        if database_url:
            dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", database_url], text=True)
            # A line that starts with a backslash is for psql alone.
            (home / "dump.sql").write_text(re.sub(r"(?m)^\\.*", "", dump))
        with tarfile.open(archive, "w:xz") as files:
            for path in home.iterdir():
                if ".log" not in path.name:
                    files.add(path, path.name)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    _write(FOLDER / f"{sys.argv[1]}-sqlite.tar.xz", None)
    with postgres() as server:
        _write(FOLDER / f"{sys.argv[1]}-postgresql.tar.xz", server.new_database())
