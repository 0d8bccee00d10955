"""`search: tpe` against Ray Tune with OptunaSearch and ASHA: the time to the same validation loss.

python -m benchmarks.tuning [--seeds 10]

The rival makes 60 trials with each search seed. The target is the median of its best losses, and each side's
time is the median over the seeds of when a finished run first reached it.
"""

import argparse
import math
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks import rival
from sweeplaw.client import Client
from sweeplaw.system.settings import Settings
from tests.support.harness import serve

_TRIALS = 60
_PATIENCE = 2
"""We give up at this many times the rival's whole search."""


def _log(low: float, high: float) -> dict[str, Any]:
    return {"min": low, "max": high, "log": True}


TASKS = {
    "MNIST, SGD": {
        "image_size": 14,
        "steps": 2000,
        "lr": _log(1e-3, 3),
        "momentum": {"min": 0, "max": 0.98},
        "weight_decay": _log(1e-6, 0.1),
    },
    "MNIST, Adam, width and batch": {
        "image_size": 14,
        "steps": 1500,
        "optimizer": "adam",
        "lr": _log(1e-4, 0.3),
        "weight_decay": _log(1e-6, 0.1),
        "width": _log(8, 128),
        "batch_size": _log(8, 64),
    },
    "Fashion-MNIST, AdamW, two layers": {
        "dataset": "fashion-mnist",
        "image_size": 14,
        "train_size": 5000,
        "depth": 2,
        "width": 48,
        "steps": 2000,
        "evaluations": 10,
        "optimizer": "adamw",
        "lr": _log(1e-4, 0.3),
        "weight_decay": _log(1e-3, 10),
        "activation": ["relu", "tanh"],
    },
}
Trace = list[tuple[float, float]]
"""When each run ended, with its loss."""


def _spec(parameters: dict[str, Any], seed: int) -> dict[str, Any]:
    search = {"search": "tpe", "search_seed": seed, "max_runs": 5000, "early_stopping": "halving"}
    return {"parameters": parameters, "seeds": [seed], "objective": "val_loss", **search}


def rival_traces(scratch: Path, parameters: dict[str, Any], seeds: int) -> list[Trace]:
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.optuna import OptunaSearch

    planner, runs, data = rival.planned(_spec(parameters, 0), Settings())
    catalog = planner.inputs.catalog

    class Trial(tune.Trainable):
        def setup(self, config: dict[str, Any], data: Any) -> None:
            rival.warm(runs[0], data, None)
            self._data, self._loop = data, None

        def reset_config(self, new_config: dict[str, Any]) -> bool:
            self._loop = None
            return True

        def step(self) -> dict[str, Any]:
            from tests.support.plain_loop import plain_loop

            if self._loop is None:
                point = dict(self.config)
                seed, self._started = point.pop("seed"), time.time()
                self._loop = plain_loop(catalog.resolve(point), seed, self._data)
            step, metrics = next(self._loop)
            loss = metrics["val_loss"] if all(map(math.isfinite, metrics.values())) else 1e9
            whole = step == parameters["steps"]
            return {
                "loss": loss,
                "whole": whole,
                "done": whole or loss == 1e9,
                "started": self._started,
                "ended": time.time(),
            }

    def domain(name: str, form: Any) -> Any:
        if not isinstance(form, dict):
            return tune.choice(form) if isinstance(form, list) else form
        kind = (
            tune.lograndint
            if planner.space.is_integer(name)
            else tune.loguniform
            if "log" in form
            else tune.uniform
        )
        return kind(form["min"], form["max"])

    traces = []
    for seed in range(seeds):
        finals = rival.tune_quietly(
            scratch,
            tune.with_parameters(Trial, data=data),
            {name: domain(name, form) for name, form in parameters.items()} | {"seed": seed},
            metric="loss",
            mode="min",
            search_alg=OptunaSearch(seed=seed),
            scheduler=ASHAScheduler(max_t=10, grace_period=1, reduction_factor=3),
            num_samples=_TRIALS,
            reuse_actors=True,
        )
        start = min(final["started"] for final in finals)
        traces.append(
            [(final["ended"] - start, final["loss"] if final["whole"] else math.inf) for final in finals]
        )
    return traces


def our_seconds(client: Client, spec: dict[str, Any], target: float, patience: float) -> float:
    started = time.perf_counter()
    sweep_id = client.submit(spec).id
    try:
        while time.perf_counter() - started < patience:
            time.sleep(0.1)
            if any(
                run.metrics["val_loss"] <= target for run in client.iter_runs(sweep_id, state="completed")
            ):
                return time.perf_counter() - started
        return math.inf
    finally:
        client.delete(sweep_id)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = parser.parse_args().seeds
    for name, parameters in TASKS.items():
        traces = rival.with_ray(rival_traces, parameters, seeds)
        target = statistics.median_high(min(loss for _, loss in trace) for trace in traces)
        theirs = [min((when for when, loss in trace if loss <= target), default=math.inf) for trace in traces]
        patience = _PATIENCE * max(when for trace in traces for when, _ in trace)
        with tempfile.TemporaryDirectory() as home, serve(Path(home)) as server:
            server.wait_until_ready()
            ours = [
                our_seconds(server.client, _spec(parameters, seed), target, patience) for seed in range(seeds)
            ]
        medians = statistics.median(ours), statistics.median(theirs)
        print(f"{name}: a loss of {target:.4f} in {medians[0]:.1f} s against {medians[1]:.1f} s")
        print(
            "  ours",
            *(f"{each:.1f}" for each in sorted(ours)),
            " theirs",
            *(f"{each:.1f}" for each in sorted(theirs)),
            flush=True,
        )


if __name__ == "__main__":
    main()
