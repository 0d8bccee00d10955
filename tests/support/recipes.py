"""Small data of each form, and a loop that is written with torch's own parts."""

from dataclasses import replace
from functools import cache, partial
from itertools import repeat
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as f

from sweeplaw_trainers import dataset
from sweeplaw_trainers.catalog import catalog_of
from sweeplaw_trainers.contract.registry import registered
from sweeplaw_trainers.contract.runs import Run
from sweeplaw_trainers.contract.timeline import planned_steps
from sweeplaw_trainers.datasets import load_dataset
from sweeplaw_trainers.engine import heartbeat, train_pack
from sweeplaw_trainers.engine.member import build_model
from sweeplaw_trainers.engine.order import batch_indices
from sweeplaw_trainers.engine.strategy import LONE, Strategy
from tests.support.training import DEVICE, Recorder

on_every_path = pytest.mark.parametrize(
    "strategy", [LONE, Strategy(1), Strategy(2)], ids=["plain", "alone", "stacked"]
)
SIZE, HELD_OUT = 96, 24
DECODER = {"model": "decoder", "width": 8, "heads": 2}


@cache
def tensors():
    """Features, tokens, next tokens of which some are ignored, and classes."""
    generator = torch.Generator().manual_seed(0)
    features, tokens = (
        torch.randn(120, 6, generator=generator),
        torch.randint(11, (120, 5), generator=generator),
    )
    ignored = (torch.rand(120, 5, generator=generator) < 0.4) & (torch.arange(5) > 0)
    return features, tokens, ((3 * tokens + 1) % 11).masked_fill(ignored, -100), features[:, :3].argmax(1)


def loaded(make, **options):
    """`make(rows)` gives a split."""
    dataset("own", **options)(lambda: {"train": make(slice(SIZE)), "val": make(slice(SIZE, None))})
    return partial(load_dataset, "own", Path())


def classes():
    return loaded(lambda rows: (tensors()[0][rows], tensors()[3][rows]))


def text():
    return loaded(lambda rows: (tensors()[1][rows], tensors()[2][rows]))


def runs_of(source, *own, **shared):
    """By default two that can be stacked."""
    usual = {"dataset": "own", "batch_size": 8, "evaluations": 2} | (
        {} if "tokens" in shared | (own or [{}])[0] else {"steps": 12}
    )
    resolve, info = catalog_of(registered()).resolve, source().describe()
    return [
        Run(str(number), resolve(usual | shared | each, lambda *_: info), each_seed)
        for number, (each, each_seed) in enumerate(
            zip(own, repeat(0)) if own else [({"lr": 0.03}, 0), ({"lr": 0.01}, 1)]
        )
    ]


def trained(source, runs, strategy=None, channel=None):
    train_pack(runs, source, DEVICE, channel := channel or Recorder(), strategy)
    return channel


def plain_loop(source, run, loss, make_optimizers=None, factor=lambda done: 1, parts=1, rows=None):
    """The trained model. `loss(model, rows)` is the mean over rows of `tensors()`."""
    config, data = run.config, source()
    module = build_model(config, run.seed, data.shape)
    made = (
        make_optimizers(module, config["lr"])
        if make_optimizers
        else [torch.optim.SGD(module.parameters(), config["lr"])]
    )
    schedulers = [torch.optim.lr_scheduler.LambdaLR(each, factor) for each in made]
    order = np.arange(SIZE) if data.lazy else np.random.default_rng(0).permutation(SIZE)
    for batch in order[batch_indices(run.seed, SIZE, 8, 0, planned_steps(config))] if rows is None else rows:
        module.zero_grad()
        for part in np.split(batch, parts):
            (loss(module, part) / parts).backward()
        nn.utils.clip_grad_norm_(module.parameters(), config.get("clip_norm", np.inf))
        for each in (*made, *schedulers):
            each.step()
    return module.eval()


def assert_equal(source, runs, strategy, loss, *arguments, judged=None, path=None, rel=5e-5, **options):
    channel = trained(source, runs, strategy)
    for run in runs:
        assert channel.ending(run).state == "completed", channel.ending(run).error
        assert channel.paths[run.id] == (path or ("plain" if strategy is LONE else "fast"))
        expected = (judged or loss)(
            plain_loop(source, run, loss, *arguments, **options), np.arange(SIZE, 120)
        )
        assert channel.points(run)[-1].metrics["val_loss"] == pytest.approx(expected.item(), rel=rel)
    return channel


def by_class(module, rows, **options):
    return f.cross_entropy(module(tensors()[0][rows]), tensors()[3][rows], **options)


def by_token(module, rows, **options):
    return f.cross_entropy(module(tensors()[1][rows]).flatten(0, 1), tensors()[2][rows].flatten(), **options)


def stopped_and_resumed(source, run, monkeypatch):
    monkeypatch.setattr(heartbeat, "SECONDS_APART", 0)
    (first := Recorder()).keep_going = lambda resumable=True: not resumable or not first.points(run)
    saved = trained(source, [run], channel=first).events[-1].saved
    assert 0 < saved.step < planned_steps(run.config)
    resumed = trained(source, [replace(run, saved=saved)]).points(run)
    assert resumed[0].step >= saved.step
    return resumed[-1].metrics["val_loss"]
