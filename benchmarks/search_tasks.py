"""Tuning tasks that train in a fraction of a second. Each gives a loss, or NaN where it diverges."""

import math
import os
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sweeplaw.system.settings import Settings
from tests.support import step_law


class Task(NamedTuple):
    parameters: dict[str, Any]
    loss: Callable[[dict[str, Any]], float]


def _log(low: float, high: float) -> dict[str, Any]:
    return {"min": low, "max": high, "log": True}


@cache
def _data(name: str) -> Any:
    from sweeplaw_trainers.datasets import load_dataset

    return load_dataset(name, Settings().data)


@cache
def _prepared(name: str, size: int) -> tuple[Any, ...]:
    from sweeplaw_trainers.engine.batches import resident_splits

    config = {"image_size": 7, "train_size": size, "data_seed": 0, "center": True, "input_scale": 1}
    splits = resident_splits(_data(name), config | {"label_noise": 0, "batch_size": 1}, "cpu")
    return (*splits["train"], *(each[:1000] for each in splits["val"]))


def network_loss(dataset: str, size: int, steps: int, config: dict[str, Any]) -> float:
    """A perceptron on images of 7×7 pixels, in plain torch."""
    import torch
    from torch import nn

    inputs, targets, val_inputs, val_targets = _prepared(dataset, size)
    torch.manual_seed(0)
    width, unit = (
        config.get("width", 32),
        {"relu": nn.ReLU, "tanh": nn.Tanh}[config.get("activation", "relu")],
    )
    model = nn.Sequential(
        nn.Flatten(), nn.Linear(49, width), unit(), nn.Dropout(config.get("dropout", 0)), nn.Linear(width, 10)
    )
    kind = torch.optim.SGD if "momentum" in config else torch.optim.AdamW
    options = {name: config[name] for name in ("lr", "momentum", "weight_decay") if name in config}
    optimizer = kind(model.parameters(), **options, fused=True)
    for batch in torch.randint(len(targets), (steps, config.get("batch_size", 32))):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs[batch]), targets[batch]).backward()
        optimizer.step()
    with torch.no_grad():
        return nn.functional.cross_entropy(model.eval()(val_inputs), val_targets).item()


def _svr_loss(config: dict[str, Any]) -> float:
    from sklearn.datasets import load_diabetes
    from sklearn.svm import SVR

    inputs, targets = load_diabetes(return_X_y=True)
    inputs, targets = inputs / inputs.std(axis=0), (targets - targets.mean()) / targets.std()
    options = {name: config[name] for name in ("C", "gamma", "epsilon", "kernel", "degree") if name in config}
    model, errors = SVR(**options, max_iter=5000), []
    for fold in range(3):
        is_held = np.arange(len(targets)) % 3 == fold
        with warnings.catch_warnings(action="ignore"):
            model.fit(inputs[~is_held], targets[~is_held])
        errors.append(np.mean((model.predict(inputs[is_held]) - targets[is_held]) ** 2))
    return float(np.mean(errors))


def _boosting_loss(config: dict[str, Any]) -> float:
    from sklearn.datasets import load_breast_cancer
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.metrics import log_loss

    inputs, targets = load_breast_cancer(return_X_y=True)
    options = {name: value for name, value in config.items() if name != "command"}
    model = HistGradientBoostingClassifier(**options, max_iter=20, max_bins=32, random_state=0)
    model.fit(inputs[::2], targets[::2])
    return float(log_loss(targets[1::2], model.predict_proba(inputs[1::2])))


@cache
def _digits() -> Any:
    from sklearn.datasets import load_digits

    return load_digits(return_X_y=True)


def _linear_loss(config: dict[str, Any]) -> float:
    from sklearn.linear_model import SGDClassifier
    from sklearn.metrics import log_loss

    inputs, targets = _digits()
    options = {name: value for name, value in config.items() if name != "command"}
    model = SGDClassifier("log_loss", **options, max_iter=6, tol=None, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        try:
            model.fit(inputs[:1000] / 16, targets[:1000])
            return float(log_loss(targets[1000:], model.predict_proba(inputs[1000:] / 16)))
        except ValueError:  # Its weights have overflowed.
            return math.nan


@cache
def step_law_table() -> Any:
    return step_law.read_table(Path(os.environ["SWEEPLAW_DATA"]))


def step_law_task(size: int, tokens: int) -> Task:
    """One group's own grid."""
    table = step_law_table()
    group = table[(size == table["N"]) & (tokens == table["D"])]
    losses = dict(zip(zip(group["lr"], group["bs"], strict=True), group[step_law.LOSS], strict=True))
    axes = {name: sorted(group[name].unique().tolist()) for name in ("lr", "bs")}
    return Task(axes, lambda config: losses.get((config["lr"], config["bs"]), math.nan))


SGD_SPACE = {
    "lr": _log(1e-3, 30),
    "momentum": {"min": 0.0, "max": 0.99},
    "weight_decay": _log(1e-6, 0.1),
    "batch_size": _log(4, 128),
}
ADAMW_SPACE = {
    "lr": _log(1e-4, 1),
    "weight_decay": _log(1e-3, 10),
    "width": _log(8, 128),
    "dropout": {"min": 0.0, "max": 0.7},
    "batch_size": _log(8, 128),
    "activation": ["relu", "tanh"],
}
SVR_SPACE = {
    "kernel": ["rbf", "poly", "sigmoid"],
    "C": _log(1e-3, 1e3),
    "gamma": _log(1e-4, 10),
    "epsilon": _log(1e-3, 2),
    "degree": {"min": 1, "max": 4, "when": {"kernel": "poly"}},
}
TUNED: dict[str, Callable[[], Task]] = {
    "MNIST, SGD": lambda: Task(SGD_SPACE, partial(network_loss, "mnist-5k", 1000, 100)),
    "Diabetes, SVR": lambda: Task(SVR_SPACE, _svr_loss),
    "Step Law, 537M on 50B": lambda: step_law_task(536_872_960, 50_000_000_000),
}
# No change to a search was chosen by looking at these.
UNTUNED: dict[str, Callable[[], Task]] = {
    "Fashion-MNIST, AdamW": lambda: Task(ADAMW_SPACE, partial(network_loss, "fashion-mnist", 2000, 100)),
    "Breast cancer, boosted trees": lambda: Task(
        {
            "learning_rate": _log(0.005, 2),
            "max_leaf_nodes": _log(2, 32),
            "min_samples_leaf": _log(1, 100),
            "l2_regularization": _log(1e-4, 100),
            "max_features": {"min": 0.05, "max": 1.0},
        },
        _boosting_loss,
    ),
    "Digits, linear SGD": lambda: Task(
        {
            "eta0": _log(1e-4, 100),
            "alpha": _log(1e-8, 1),
            "penalty": ["l2", "l1", "elasticnet"],
            "l1_ratio": {"min": 0.0, "max": 1.0, "when": {"penalty": "elasticnet"}},
            "learning_rate": ["constant", "invscaling"],
            "power_t": {"min": 0.05, "max": 0.9, "when": {"learning_rate": "invscaling"}},
        },
        _linear_loss,
    ),
}
