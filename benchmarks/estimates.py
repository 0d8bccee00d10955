"""A preview's `seconds` against the time that the sweep then takes, on a server that starts with no history.

SWEEPLAW_DATA=FOLDER python -m benchmarks.estimates

None of these sweeps was among those to which the estimate was fitted. The folder needs cifar10 and multi30k.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

from tests.support.harness import serve


def _log(low: float, high: float) -> dict[str, Any]:
    return {"min": low, "max": high, "log": True}


_ADAM = {"optimizer": "adam", "lr": [0.001, 0.003], "evaluations": 2}
_PHOTOS = _ADAM | {"dataset": "cifar10", "eval_size": 500}
_TEXT = _ADAM | {"dataset": "multi30k", "eval_size": 100, "batch_size": 12}
_SEARCHED = {"image_size": 14, "steps": 1500, "lr": _log(0.003, 1), "width": _log(16, 200)}
SWEEPS: dict[str, dict[str, Any]] = {
    "A grid of perceptrons": {
        "parameters": {
            "image_size": 10,
            "width": [24, 72],
            "batch_size": [10, 50],
            "lr": [0.03, 0.1],
            "steps": 4000,
        },
        "seeds": 4,
    },
    "Three wide layers": {
        "parameters": _ADAM | {"depth": 3, "width": 600, "batch_size": 100, "steps": 400},
        "seeds": 2,
    },
    "Linear, on all of Fashion-MNIST": {
        "parameters": {
            "dataset": "fashion-mnist",
            "model": "linear",
            "lr": [0.003, 0.01, 0.03, 0.1],
            "epochs": [1, 3],
        },
        "seeds": 3,
    },
    "A CNN with dropout": {
        "parameters": _PHOTOS | {"model": "cnn5", "width": [6, 12], "dropout": 0.2, "steps": 100}
    },
    "ResNet18": {"parameters": _PHOTOS | {"model": "resnet18", "width": 10, "image_size": 24, "steps": 150}},
    "A decoder": {
        "parameters": _TEXT | {"model": "decoder", "context": 48, "width": [32, 96], "depth": 2, "steps": 200}
    },
    "A Transformer": {
        "parameters": _TEXT | {"model": "transformer", "d_model": 48, "depth": 3, "steps": 120}
    },
    "`gp`, 40 runs": {"parameters": _SEARCHED, "max_runs": 40},
    "`random` with early stopping": {
        "parameters": _SEARCHED | {"steps": 3000},
        "search": "random",
        "max_runs": 60,
        "early_stopping": "halving",
    },
    "`pbt`": {"parameters": {"width": 150, "lr": _log(0.003, 1), "steps": 6000}, "search": "pbt"},
}


def main() -> None:
    print("| Sweep | Estimate | Seconds | Ratio |")
    with tempfile.TemporaryDirectory() as home, serve(Path(home)) as server:
        server.wait_until_ready()
        for name, spec in SWEEPS.items():
            spec |= {"objective": "val_loss"}
            estimate, started = server.client.preview(spec).seconds.estimate, time.perf_counter()
            sweep = server.client.wait(server.client.submit(spec).id, progress=False)
            seconds = time.perf_counter() - started
            assert sweep.counts["failed"] == sweep.reused == 0, sweep.error
            print(f"| {name} | {estimate:.1f} | {seconds:.1f} | {estimate / seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
