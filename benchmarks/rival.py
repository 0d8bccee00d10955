"""The tuned rival: Ray Tune with reused actors, one trial per core and the loop of `plain_loop`."""

import importlib
import logging
import os
import pickle
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sweeplaw.store.submission import NewRun
from sweeplaw.system.settings import Settings
from sweeplaw_trainers.contract.data import RawData
from sweeplaw_workers.ray.environment import ray_environment
from tests.support.planned import planned


def with_ray(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(scratch, *arguments)` in a process of its own, where Ray has been started."""
    root = str(Path(__file__).parent.parent)
    environment = os.environ | ray_environment(secrets.token_hex(32))
    environment["PYTHONPATH"] = os.pathsep.join([root, os.environ.get("PYTHONPATH", root)])
    del environment["TUNE_MAX_PENDING_TRIALS_PG"]
    module = sys.modules[function.__module__].__spec__.name
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        Path(scratch, "job").write_bytes(pickle.dumps((module, function.__name__, arguments)))
        command = [sys.executable, "-m", __name__, scratch]
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        return pickle.loads(Path(scratch, "job").read_bytes())


def tune_quietly(
    scratch: Path, trainable: Any, space: dict[str, Any], **options: Any
) -> list[dict[str, Any]]:
    """Each trial's last result."""
    from ray import tune

    # Tune would complain of each trial that it has no log file, which the rival saves time by not writing.
    logging.getLogger("ray.tune").setLevel(logging.ERROR)
    checkpoints = tune.CheckpointConfig(checkpoint_at_end=False)
    results = tune.Tuner(
        trainable,
        param_space=space,
        tune_config=tune.TuneConfig(trial_dirname_creator=lambda trial: trial.trial_id, **options),
        run_config=tune.RunConfig(storage_path=str(scratch), verbose=0, checkpoint_config=checkpoints),
    ).fit()
    return [result.metrics for result in results]


_data: RawData


def warm(run: NewRun, data: RawData, plugins: Path | None) -> None:
    """Pay for torch's lazy imports before the clock starts, as our warm workers have."""
    global _data
    _data = data
    if plugins:
        sys.path.insert(0, str(plugins))
        for module in run.code.split("/")[1:]:
            __import__(module)
    train(run, steps=1)


def train(run: NewRun, **changes: int) -> dict[str, float]:
    from tests.support.plain_loop import plain_loop

    started = time.time()
    *_, (_, metrics) = plain_loop({**run.config, **changes}, run.seed, _data)
    return {"started": started, "ended": time.time(), **metrics}


def _summary(finals: list[dict[str, float]], metric: str) -> dict[str, float]:
    seconds = max(final["ended"] for final in finals) - min(final["started"] for final in finals)
    return {"seconds": seconds, "mean": statistics.fmean(final[metric] for final in finals)}


def tuned_grid(scratch: Path, spec: dict[str, Any], settings: Settings) -> dict[str, float]:
    """`seconds` for the spec's runs, and their `mean` objective."""
    from ray import tune

    class Trial(tune.Trainable):
        def setup(self, config: dict[str, Any], data: RawData) -> None:
            warm(config["run"], data, settings.plugins)

        def reset_config(self, new_config: dict[str, Any]) -> bool:
            return True

        def step(self) -> dict[str, Any]:
            return {"done": True, **train(self.config["run"])}

    planner, runs, data = planned(spec, settings)
    trainable, space = tune.with_parameters(Trial, data=data), {"run": tune.grid_search(runs)}
    return _summary(tune_quietly(scratch, trainable, space, reuse_actors=True), planner.spec.objective.metric)


if __name__ == "__main__":
    from sweeplaw_workers.ray.start import start_head

    job = Path(sys.argv[1], "job")
    module, name, arguments = pickle.loads(job.read_bytes())
    start_head(job.parent, cpus=None, gpus=0)
    job.write_bytes(pickle.dumps(getattr(importlib.import_module(module), name)(job.parent, *arguments)))
