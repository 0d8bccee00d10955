"""Small data, a recording channel, and a reference loop that shares no arithmetic with the engine."""

import os
from functools import cache
from pathlib import Path

import pytest
import torch

from sweeplaw_trainers.catalog import catalog_of
from sweeplaw_trainers.contract.registry import registered
from sweeplaw_trainers.contract.runs import Checkpoint, Ended, Point, Restarted, Routed, Run
from sweeplaw_trainers.datasets import load_dataset
from sweeplaw_trainers.engine import train_pack
from sweeplaw_trainers.engine.batches import resident_splits
from sweeplaw_trainers.engine.member import build_model
from sweeplaw_trainers.engine.order import batch_indices

DEVICE = os.environ.get("DEVICE", "cpu")
SMALL = {"image_size": 7, "train_size": 100, "batch_size": 8, "steps": 12, "evaluations": 3, "lr": 0.1}


@cache
def sample():
    """mnist-5k, read-only as it is when it arrives at a worker."""
    data = load_dataset("mnist-5k", Path("unused"))
    for split in (data.train, data.val, data.test):
        split.inputs.flags.writeable = split.targets.flags.writeable = False
    return data


def make_runs(*overrides, **shared):
    catalog = catalog_of(registered())
    runs = []
    for index, own in enumerate(overrides):
        parameters = SMALL | shared | own
        seed = parameters.pop("seed", index)
        runs.append(Run(f"run-{index}", catalog.resolve(parameters), seed))
    return runs


def shape_of(run):
    return sample().shape.resized(run.config["image_size"])


class Recorder:
    def __init__(self):
        self.events, self.paths = [], {}

    def emit(self, event):
        if isinstance(event, Routed):
            self.paths |= dict.fromkeys(event.run_ids, event.path)
        if isinstance(event, Restarted):
            self.events = [each for each in self.events if getattr(each, "run_id", None) not in event.run_ids]
        if isinstance(event, Point | Checkpoint | Ended):
            self.events.append(event)

    def keep_going(self, resumable=True):
        return True

    def points(self, run):
        return [event for event in self.events if isinstance(event, Point) and event.run_id == run.id]

    def ending(self, run):
        *points, last = [event for event in self.events if getattr(event, "run_id", None) == run.id]
        assert isinstance(last, Ended)
        assert all(isinstance(point, Point) for point in points)
        return last


def train(runs, strategy=None, channel=None):
    channel = channel or Recorder()
    train_pack(runs, sample(), DEVICE, channel, strategy)
    return channel


def reference(run):
    """Each step of torch.optim, with a function that measures the model at that moment."""
    config = run.config
    splits = resident_splits(sample(), config, DEVICE)
    inputs, labels = splits["train"]
    model = build_model(config, run.seed, shape_of(run)).to(DEVICE)
    coefficients = {name: config[name] for name in ("lr", "momentum", "weight_decay")}
    optimizer = torch.optim.SGD(model.parameters(), **coefficients)
    batches = batch_indices(run.seed, len(labels), config["batch_size"], 0, config["steps"])
    for step, batch in enumerate(batches, start=1):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model.train()(inputs[batch]), labels[batch]).backward()
        optimizer.step()
        yield step, lambda: _metrics(model.eval(), splits)


@torch.no_grad()
def _metrics(model, splits):
    metrics = {}
    for name, (inputs, labels) in splits.items():
        logits = model(inputs)
        metrics[f"{name}_loss"] = torch.nn.functional.cross_entropy(logits, labels).item()
        metrics[f"{name}_accuracy"] = (logits.argmax(1) == labels).double().mean().item()
    return metrics


def assert_same_metrics(actual, expected):
    for name, value in expected.items():
        # Rounding may tip an example whose two best logits are tied.
        tolerance = {"abs": 0.011} if name.endswith(("accuracy", "error")) else {"rel": 2e-5}
        assert actual[name] == pytest.approx(value, **tolerance), name


def assert_equals_reference(channel, run):
    assert channel.ending(run) == Ended(run.id, "completed")
    points = {point.step: point.metrics for point in channel.points(run)}
    assert max(points) == run.config["steps"]
    for step, measure in reference(run):
        if step in points:
            assert_same_metrics(points[step], measure())
