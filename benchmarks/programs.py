"""What it costs to run a program many times: xargs, sweeplaw, Optuna and Ray Tune, each with one run a core.

python -m benchmarks.programs [--runs 200] [--busy]

The program takes one second. With --busy it computes for that long, and so competes with whatever drives it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import optuna

from benchmarks.rival import tune_quietly, with_ray
from tests.support.harness import serve
from tests.support.programs import program_spec, project

_CORES = os.process_cpu_count() or 1
_SLEEPING = "import sys, time\ntime.sleep(1)\nprint('loss=' + sys.argv[1])"
_BUSY = "import sys, time\nwhile time.process_time() < 1: sum(range(10_000))\nprint('loss=' + sys.argv[1])"


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _loss(folder: Path, x: object) -> float:
    return float(subprocess.check_output([sys.executable, "train.py", str(x)], cwd=folder).partition(b"=")[2])


def _xargs(folder: Path, runs: int) -> float:
    command, values = (
        ["xargs", "-n1", f"-P{_CORES}", sys.executable, "train.py"],
        "\n".join(map(str, range(runs))),
    )
    return _seconds(
        lambda: subprocess.run(command, input=values.encode(), cwd=folder, capture_output=True, check=True)
    )


def _sweeplaw(folder: Path, runs: int) -> float:
    """From the upload to the last stored result, on a server that is up."""
    spec = program_spec([sys.executable, "train.py", "{x}"], {"x": list(range(runs))})
    with tempfile.TemporaryDirectory() as home, serve(Path(home), "--cpus", _CORES) as server:
        server.wait_until_ready(_CORES)
        client = server.client
        seconds = _seconds(lambda: client.wait(client.submit(spec, code=folder).id, progress=False))
        assert [run.metrics["loss"] for run in client.iter_runs(client.sweeps()[0].id)] == list(range(runs))
    return seconds


def _optuna(folder: Path, runs: int) -> float:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    return _seconds(
        lambda: study.optimize(lambda it: _loss(folder, it.suggest_int("x", 0, runs)), runs, n_jobs=_CORES)
    )


def _tune(scratch: Path, folder: Path, runs: int) -> float:
    """With reused actors, once Ray is up."""
    from ray import tune

    def trial(config: dict[str, Any]) -> dict[str, float]:
        printed = subprocess.check_output([sys.executable, "train.py", str(config["x"])], cwd=folder)
        return {"loss": float(printed.partition(b"=")[2])}

    return _seconds(
        lambda: tune_quietly(scratch, trial, {"x": tune.grid_search(range(runs))}, reuse_actors=True)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--busy", action="store_true")
    options = parser.parse_args()
    drivers = {
        "xargs -P": _xargs,
        "sweeplaw": _sweeplaw,
        "Optuna": _optuna,
        "Ray Tune": partial(with_ray, _tune),
    }
    with tempfile.TemporaryDirectory() as code:
        folder, seconds = project(Path(code), _BUSY if options.busy else _SLEEPING), {}
        for name, driver in drivers.items():
            seconds[name] = driver(folder, options.runs)
            print(
                f"| {name} | {seconds[name]:.1f} s | {seconds[name] / seconds['xargs -P']:.3f} |", flush=True
            )


if __name__ == "__main__":
    main()
