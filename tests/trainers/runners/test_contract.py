"""The contract of a runner."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from sweeplaw_trainers import model, trainer
from sweeplaw_trainers.catalog import catalog_of
from sweeplaw_trainers.catalog.plugins import Plugins
from sweeplaw_trainers.contract.allowance import Allowance
from sweeplaw_trainers.contract.parameters import ConfigError
from sweeplaw_trainers.contract.registry import registered
from sweeplaw_trainers.contract.runs import Checkpoint, Ended, Point, Run
from sweeplaw_trainers.engine import heartbeat
from sweeplaw_trainers.runners import RUNNERS, runner_of
from sweeplaw_trainers.runners.base import Job, Supervision
from sweeplaw_workers.file_store.backends import DirectoryStore
from tests.support.training import Recorder, sample

BROKEN_SEED = 13
VALUES = {
    "command": {"command": f"{sys.executable} train.py {{lr}} {{steps}} {{seed}}", "steps": 6, "lr": 0.1},
    "loop": {"trainer": "counting", "steps": 6, "lr": 0.1},
    "packed": {"model": "fragile", "image_size": 7, "train_size": 50, "steps": 6, "lr": 0.1},
}
"""For each runner, a run of six steps that raises under the broken seed."""
PROGRAM = f"""
import sys
lr, steps, seed = map(float, sys.argv[1:])
assert seed != {BROKEN_SEED}
for step in range(1, int(steps) + 1):
    print("step", step, "loss =", lr / step)
"""


def counting(config, report, steps: int, lr: float = 1.0):
    assert config["seed"] != BROKEN_SEED
    for step in range((report.restored or 0) + 1, steps + 1):
        report(step=step, loss=lr / step)
        report.save(step)


def fragile(seed):
    assert seed != BROKEN_SEED
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(49, 10))


@pytest.fixture(params=RUNNERS)
def runner(request):
    trainer(metrics=["loss"])(counting)
    model(fragile)
    catalog, kind = catalog_of(registered()), RUNNERS[request.param]
    choices = {
        name: [VALUES[kind.name].get(name) or catalog.training[name].default] for name in kind.selectors
    }
    spec = {"command": VALUES["command"]["command"], "parameters": {"steps": 6, "lr": 0.1}}
    yield kind(SimpleNamespace(catalog=catalog, describe=None, code_mentions=lambda _: False), choices, spec)
    del registered().trainers["counting"], registered().models["fragile"]


def trained(runner, runs, channel=None):
    channel, allowance, plugins = (
        channel or Recorder(),
        Allowance(checkpoint_seconds=1e9, objective="loss"),
        Plugins(),
    )
    with tempfile.TemporaryDirectory() as code, tempfile.TemporaryDirectory() as scratch:
        Path(code, "train.py").write_text(PROGRAM)
        work = Path(scratch)
        supervision = Supervision(Path(code), work, work, work, DirectoryStore(work), "pack", grace_seconds=1)
        given = allowance, plugins, sample(), Path(), lambda: True
        runner.train(Job(runs, "cpu", channel, *given, supervision=supervision))
    return channel


def test_a_config_is_canonical_and_names_its_runner(runner):
    values = VALUES[runner.name]
    config = runner.resolve(values)
    assert runner.resolve(values | {"steps": 6.0}) == runner.resolve(config) == config
    assert runner_of(config) is type(runner)
    if runner.declared():
        assert config.keys() - {runner.key} <= runner.declared().keys()
        with pytest.raises(ConfigError, match="lrr"):
            runner.resolve(values | {"lrr": 1})


def test_runs_that_differ_in_their_learning_rate_share_a_pack_and_no_training(runner):
    first, again, other = (runner.plan(runner.resolve(VALUES[runner.name] | {"lr": lr})) for lr in (1, 1, 2))
    assert first == again
    assert (first.pack_key == other.pack_key, first.lineage == other.lineage) == (True, False)
    assert (first.steps, first.is_users, set(first.modules) <= {__name__}) == (6, True, True)


def test_each_run_reports_in_order_and_ends_once_and_one_that_raises_fails_alone(runner):
    config = runner.resolve(VALUES[runner.name])
    runs = [Run(str(seed), config, seed) for seed in (0, BROKEN_SEED, 1)]
    channel = trained(runner, runs)
    assert [channel.ending(run).state for run in runs] == ["completed", "failed", "completed"]
    for run in runs[::2]:
        assert list(dict.fromkeys(point.step for point in channel.points(run))) == [1, 2, 3, 4, 5, 6]
        assert channel.points(run)[-1].metrics.keys() == set(runner.metrics(config) or ["loss"])


# A program goes on from its own files, which tests/e2e/test_programs.py shows.
@pytest.mark.parametrize("runner", ["loop", "packed"], indirect=True)
def test_a_run_that_is_stopped_goes_on_from_its_checkpoint(runner, monkeypatch):
    monkeypatch.setattr(heartbeat, "SECONDS_APART", 0)
    run, first = Run("run", runner.resolve(VALUES[runner.name]), 0), Recorder()
    first.keep_going = lambda resumable=True: (
        not resumable or sum(isinstance(each, Point) for each in first.events) < 3
    )
    *before, last = trained(runner, [run], first).events
    assert isinstance(last, Checkpoint) and not any(isinstance(each, Ended) for each in before)
    points = [each for each in before if isinstance(each, Point) and each.step < last.saved.step]
    points += trained(runner, [replace(run, saved=last.saved)]).points(run)
    for ours, whole in zip(points, trained(runner, [run]).points(run), strict=True):
        assert (ours.step, ours.metrics) == (whole.step, pytest.approx(whole.metrics, rel=1e-5))
