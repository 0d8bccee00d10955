"""Small runs of each built-in part and each of its parameters. Runs' identities rest on their results.

After a change that is meant to change results: SWEEPLAW_DATA=FOLDER python -m tests.support.reference_results
"""

import json
import os
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

from sweeplaw_trainers.catalog import SELECTORS, builtin_catalog
from sweeplaw_trainers.contract.data import DataShape, RawData, Split
from sweeplaw_trainers.contract.runs import Run
from sweeplaw_trainers.datasets import declared_info, load_dataset
from sweeplaw_trainers.engine import train_pack
from sweeplaw_trainers.engine.batches import resident_splits
from sweeplaw_trainers.engine.strategy import LONE
from sweeplaw_trainers.measures import MEASURES
from sweeplaw_trainers.runners.versions import REFERENCE_RESULTS
from sweeplaw_trainers.tasks import TASKS
from sweeplaw_trainers.tasks.base import Examples
from tests.support.devices import Collector

_USUAL = {
    "batch_size": 8,
    "steps": 7,
    "evaluations": 2,
}
_SMALL = {
    "input_scale": 4,
    "width": 8,
    "depth": 2,
    "d_model": 8,
    "heads": 2,
    "decay_every": 2,
    "momentum": 0.5,
    "lr": 0.03,
}
_OTHER_VALUES = {
    **{
        "train_size": 30,
        "image_size": 4,
        "data_seed": 1,
        "label_noise": 0.4,
        "input_scale": 3,
        "crop_padding": 1,
    },
    **{
        "batch_size": 5,
        "steps": 4,
        "epochs": 1,
        "warmup_steps": 4,
        "sparsity_weight": 0.5,
        "sparsity_target": 0.6,
    },
    **{"evaluations": 3, "width": 6, "depth": 3, "dropout": 0.4, "bandwidth": 3, "d_model": 4, "heads": 1},
    **{
        "weight_variance": 2.5,
        "bias_variance": 0.3,
        "spread": 0.3,
        "lr": 0.01,
        "momentum": 0.9,
        "weight_decay": 0.5,
    },
    **{
        "eps": 0.1,
        "rho": 0.2,
        "alpha": 0.5,
        "beta1": 0.3,
        "beta2": 0.3,
        "decay_every": 3,
        "decay_factor": 0.8,
    },
    **{
        "horizon": 20,
        "cooldown": 0.6,
        "tokens": 70,
        "tokens_per_example": 3,
        "eval_size": 9,
        "base_width": 2,
    },
    **{"accumulation": 2, "clip_norm": 0.1, "label_smoothing": 0.3},
}
_ONLY_BESIDE = {
    "spread": {"init": "gaussian"},
    "sparsity_weight": {"activation": "sigmoid"},
    "sparsity_target": {"activation": "sigmoid", "sparsity_weight": 0.5},
    "decoupled": {"weight_decay": 0.5},
    "tokens": {"tokens_per_example": 2},
    "tokens_per_example": {"tokens": 70},
    "mup": {"optimizer": "adam"},
    "base_width": {"optimizer": "adam", "mup": True},
}
_FOR_A_MEASURE = {"evidence": {"model": "linear", "weight_decay": 0.1}, "jacobian": {"activation": "tanh"}}
# Components are parts of their own, and lower precisions round differently on each processor.
_LEFT_OUT = {*SELECTORS, "precision"}


def _data(task):
    rng = np.random.RandomState(0)

    def split():
        if task == "translation":
            tokens = rng.randint(0, 9, (40, 2, 5))
            return Split(tokens.clip(1), np.roll(tokens[:, 1], -1, 1))
        if task == "tokens":
            tokens = rng.randint(0, 9, (40, 6))
            return Split(tokens[:, :-1], tokens[:, 1:])
        # The brightest of three rows gives the class, so that a few steps learn something.
        images, labels = rng.randint(0, 64, (40, 1, 8, 8)).astype(np.uint8), rng.randint(0, 3, 40)
        images[np.arange(40), 0, 2 * labels] += 190
        return Split(images, labels if task == "classification" else np.eye(3, dtype=np.float32)[labels])

    inputs = {"translation": (2, 5), "tokens": (5,)}.get(task)
    shape = DataShape(inputs, 9, task) if inputs else DataShape((1, 8, 8), 3, task)
    return RawData(split(), split(), split(), shape)


@contextmanager
def _in_float64():
    """In float32, another processor's rounding now and then tips a ReLU, which changes a result visibly."""

    def doubled(*arguments):
        return {
            name: Examples(*(each.double() if each.is_floating_point() else each for each in examples))
            for name, examples in resident_splits(*arguments).items()
        }

    torch.set_default_dtype(torch.float64)
    try:
        with mock.patch("sweeplaw_trainers.engine.group.resident_splits", doubled):
            yield
    finally:
        torch.set_default_dtype(torch.float32)


def _history(task, parameters, measure=None):
    data = _data(task)
    if "epochs" in parameters or "tokens" in parameters:
        parameters = {name: value for name, value in parameters.items() if name != "steps"}
    run = Run(
        "run", builtin_catalog().resolve(parameters, lambda *_: data.describe(), optional=_SMALL), seed=3
    )
    if measure:
        run = replace(run, config={**run.config, "measures": measure})
    with _in_float64():
        train_pack([run], data, "cpu", channel := Collector(), LONE)
    return channel.history(run)


def _cases(parameters, usual):
    yield "usual", usual
    for name, parameter in parameters.items():
        if name in _LEFT_OUT:
            continue
        if parameter.enum:
            values = [each for each in parameter.enum if each != parameter.default]
        else:
            values = [not parameter.default if parameter.type == "boolean" else _OTHER_VALUES[name]]
        for value in values:
            yield f"{name} {value}", usual | _ONLY_BESIDE.get(name, {}) | {name: value}


def parts():
    catalog = builtin_catalog()
    components = [f"{kind} {name}" for kind in SELECTORS for name in catalog.table(kind)]
    # Any other dataset is known by a hash of what was loaded.
    components = [
        each for each in components if each.split()[0] != "dataset" or declared_info(each.split()[1])
    ]
    return [
        "training",
        *components,
        *(f"task {name}" for name in TASKS if TASKS[name].has_a_loss),
        *(f"measure {name}" for name in MEASURES),
    ]


def results_of(part, data_folder):
    kind, _, name = part.partition(" ")
    models = {"translation": "transformer", "tokens": "decoder"}
    task = (
        name if kind == "task" else next((each for each in models if models[each] == name), "classification")
    )
    usual = _USUAL | _SMALL | {"model": models.get(task, "mlp")}
    if kind == "dataset":
        return {"content": load_dataset(name, data_folder).describe().fingerprint}
    if kind == "task":
        return _history(task, usual)[7]
    if kind == "measure":
        # Most measures are defined only once the model fits its data.
        fitting = {"width": 16, "center": True, "input_scale": 4, "batch_size": 40, "steps": 60, "lr": 0.3}
        model = fitting | _FOR_A_MEASURE.get(name, {})
        [*_, metrics] = _history(task, usual | model, name).values()
        return {metric: metrics[metric] for metric in MEASURES[name].metrics}
    catalog = builtin_catalog()
    cases = (
        _cases(catalog.entry(kind, name).parameters, usual | {kind: name})
        if name
        else _cases(catalog.training, usual)
    )
    return {
        f"{case}, step {step}": metrics["val_loss"]
        for case, parameters in cases
        for step, metrics in _history(task, parameters).items()
    }


def are_alike(part, stored, found):
    if part.startswith("dataset"):
        return stored == found
    return stored == pytest.approx(found, rel=1e-4 if part.startswith("measure") else 1e-6)


if __name__ == "__main__":
    torch.set_num_threads(1)
    stored = json.loads(REFERENCE_RESULTS.read_bytes())
    written = {}
    for part in parts():
        found = results_of(part, Path(os.environ["SWEEPLAW_DATA"]))
        # Rounding alone must not void stored runs.
        written[part] = stored[part] if are_alike(part, stored.get(part), found) else found
        if written[part] is found:
            print("Changed:", part)
    REFERENCE_RESULTS.write_text(json.dumps(written, indent=1, allow_nan=False) + "\n")
