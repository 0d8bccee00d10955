"""The sweeps that are timed on a GPU."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from sweeplaw_trainers.contract.data import RawData
from sweeplaw_trainers.contract.runs import Run
from tests.support.devices import make_run


class Workload(NamedTuple):
    data: str
    shared: dict[str, Any]
    packs: list[dict[str, Any]]
    """What differs between packs."""
    mates: list[dict[str, Any]]
    """What differs within each."""
    seeds: int

    def runs(self, data: RawData, **overrides: Any) -> list[list[Run]]:
        return [
            [
                make_run(data, seed, **self.shared | pack | own | overrides)
                for seed, own in product(range(self.seeds), self.mates)
            ]
            for pack in self.packs
        ]


def _each(name: str, *values: object) -> list[dict[str, Any]]:
    return [{name: value} for value in values]


_ADAM = {"optimizer": "adam", "steps": 500, "evaluations": 2}
_RATES = _each("lr", 1e-4, 3e-4, 1e-3, 3e-3)
WORKLOADS = {
    "Perceptron grid": Workload(
        "digits",
        {"momentum": 0.9, "steps": 2000, "evaluations": 2},
        [{}],
        _each("lr", *np.geomspace(0.001, 0.03, 8).tolist()),
        seeds=32,
    ),
    "optimal-batch": Workload(
        "digits",
        {"momentum": 0.9, "center": True},
        _each("batch_size", *(2**power for power in range(1, 9))),
        [{"lr": lr, "steps": round(100 / lr)} for lr in (0.025, 0.05, 0.1, 0.2)],
        seeds=3,
    ),
    "5-layer CNN": Workload("photos", _ADAM | {"model": "cnn5"}, _each("width", 8, 16, 32), _RATES, seeds=4),
    "Decoder": Workload(
        "text", _ADAM | {"model": "small-gpt", "batch_size": 16}, _each("d_model", 64, 128), _RATES, seeds=4
    ),
    "ResNet18": Workload(
        "photos", _ADAM | {"model": "resnet18", "steps": 200}, [{"width": 16}], _RATES, seeds=2
    ),
    "Transformer": Workload(
        "text",
        _ADAM | {"model": "transformer", "depth": 2, "steps": 200},
        [{"batch_size": 16}],
        _RATES,
        seeds=2,
    ),
    "Wide CNN": Workload(
        "photos", _ADAM | {"model": "cnn5", "width": 64, "steps": 100}, [{"batch_size": 128}], _RATES, seeds=2
    ),
}
