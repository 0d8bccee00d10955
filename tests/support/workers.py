"""A worker's real training processes without Ray, and a plain loop that shares no arithmetic with them."""

import hashlib
import io
import math
import random
import zipfile
from collections import defaultdict
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import torch

from sweeplaw_trainers.catalog import builtin_catalog
from sweeplaw_trainers.contract.allowance import Allowance, Placement
from sweeplaw_trainers.contract.runs import Checkpoint, Ended, Output, Point, Restarted, Routed, Run
from sweeplaw_trainers.contract.timeline import evaluation_steps
from sweeplaw_trainers.datasets.assembling import assemble
from sweeplaw_trainers.engine.order import batch_indices
from sweeplaw_trainers.runners import runner_of
from sweeplaw_workers.protocol import Code, Pack


@cache
def data(kind):
    rng = np.random.default_rng(0)
    if kind == "tokens":
        inputs = rng.integers(0, 12, (300, 5)) * (rng.random((300, 5)) < 0.7)
        return assemble((inputs, (inputs == 0).sum(1).clip(0, 2)))
    inputs = rng.normal(size=(300, 3, 16, 16) if kind == "colour" else (300, 1, 6, 6))
    return assemble((inputs, inputs[:, 0, :3].sum(2).argmax(1)))


def make_run(name, seed, kind, **parameters):
    usual = {"batch_size": 16, "steps": 200, "evaluations": 4}
    config = builtin_catalog().resolve(usual | parameters, lambda *_: data(kind).describe())
    return Run(name, config | {"model": "drawn"}, seed)


class Sweep:
    """Plays the scheduler: it hands out packs until every run has ended, and keeps what SQL would."""

    placement = Placement()

    def __init__(self, training, source, runs, kind=None, files=None):
        self._training, self._kind = training, kind
        with zipfile.ZipFile(archive := io.BytesIO(), "w") as written:
            for name, content in {"plugin.py": source, **(files or {})}.items():
                written.writestr(name, content)
        self._archive, self.id = archive.getvalue(), str(random.SystemRandom().random())
        self.waiting = {run.id: run for run in runs}
        self.points, self.printed = defaultdict(dict), defaultdict(str)
        self.endings, self.routes, self.deaths, self.restarted = {}, {}, [], set()
        self.checkpoints = defaultdict(list)

    def finish(self, **allowance):
        for _ in range(100):
            if not self.waiting:
                return self
            self.train_a_pack(**allowance)
        raise AssertionError(
            f"the runs never ended: {self.deaths[-1:]} {[each[-2000:] for each in self.printed.values()]}"
        )

    def train_a_pack(self, stop_request=None, **allowance):
        for run in self.waiting.values():
            start = run.saved.step if run.saved else 0
            self.points[run.id] = {step: each for step, each in self.points[run.id].items() if step < start}
        code = Code(hashlib.sha256(self._archive).hexdigest(), ("plugin",))
        runs = list(self.waiting.values())
        runner = runner_of(runs[0].config).name
        pack = Pack(
            "pack", self.id, runner, runs, 0, self._kind or "", Path(), code, Allowance(**allowance), 60
        )
        self._training.begin(
            replace(pack, placement=self.placement), lambda: data(self._kind), lambda: self._archive
        )
        while True:
            progress = self._training.progress()
            for event in progress.events:
                self._note(event)
            if progress.done:
                self.deaths += [progress.failure.reason] if progress.failure else []
                return
            if stop_request and any(self.points.values()):
                self._training.wind_down(stop_request)

    def _note(self, event):
        match event:
            case Point():
                self.points[event.run_id][event.step] = event.metrics
            case Output():
                self.printed[event.run_id] += event.text
            case Ended():
                self.endings[event.run_id] = event
                del self.waiting[event.run_id]
            case Checkpoint():
                for run_id in event.run_ids:
                    self.checkpoints[run_id].append(event.saved)
                    self.waiting[run_id] = replace(self.waiting[run_id], saved=event.saved)
            case Restarted():
                for run_id in event.run_ids:
                    self.restarted.add(run_id)
                    self.points[run_id], self.checkpoints[run_id] = {}, []
                    self.waiting[run_id] = replace(self.waiting[run_id], saved=None)
            case Routed():
                for run_id in event.run_ids:
                    self.routes[run_id] = event
                    if event.for_good:
                        self.waiting[run_id] = replace(self.waiting[run_id], plain=event.reason)


def _seed(number):
    random.seed(number)
    np.random.seed(number)
    torch.default_generator.manual_seed(number)  # torch.manual_seed takes longer than a step.


def plain_loop(source, run, kind, nudge=0):
    """The validation loss at each evaluation, from a module that is imported for this run alone."""
    return _plain_loop(source, tuple(run.config.items()), run.seed, kind, nudge)


@lru_cache(maxsize=32)
def _plain_loop(source, parameters, seed, kind, nudge):
    namespace, config = {"__name__": "script"}, dict(parameters)
    exec(source.replace("model('drawn')(build)", ""), namespace)
    splits = {
        name: (torch.tensor(each.inputs), torch.tensor(each.targets))
        for name, each in data(kind).splits.items()
    }
    order = np.random.default_rng(0).permutation(config["train_size"])
    inputs, targets = splits["train"] = tuple(each[order] for each in splits["train"])
    _seed(seed)
    model = namespace["build"]()
    if any(map(torch.nn.parameter.is_lazy, model.parameters())):
        with torch.no_grad():
            model.eval()(inputs[:2])
        model.train()
    model.train()
    options = {name: config[name] for name in ("lr", "momentum", "weight_decay") if name in config}
    make = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[config["optimizer"]]
    optimizer, losses = make(model.parameters(), **options), {}
    noise = torch.Generator().manual_seed(nudge)
    for step, batch in enumerate(batch_indices(seed, len(targets), config["batch_size"], 0, config["steps"])):
        _seed(hash((seed, step)) % 2**32)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs[batch]), targets[batch]).backward()
        optimizer.step()
        for weight in model.parameters() if nudge else ():
            weight.data.mul_(1 + 1e-7 * torch.randn(weight.shape, generator=noise))
        if step + 1 in evaluation_steps(config):
            _seed(hash((seed, step + 1, 0)) % 2**32)
            model.eval()
            with torch.no_grad():
                measured = {
                    name: torch.nn.functional.cross_entropy(model(x.clone()), y)
                    for name, (x, y) in splits.items()
                }
            model.train()
            losses[step + 1] = measured["val"].item()
    return losses


def assert_equals_plain_loop(sweep, source, run, kind):
    """To a thousandth, or where training magnifies rounding, as closely as the loop equals itself.

    Returns whether a thousandth held.
    """
    whole = plain_loop(source, run, kind)
    actual = {step: metrics["val_loss"] for step, metrics in sweep.points[run.id].items()}
    expected, actual = (
        {step: loss for step, loss in each.items() if math.isfinite(loss)} for each in (whole, actual)
    )
    ending = sweep.endings[run.id]
    assert ending.state == ("completed" if len(expected) == len(whole) else "diverged"), ending.error
    assert list(actual) == list(expected)
    apart = {step: abs(actual[step] - loss) for step, loss in expected.items()}
    spread = dict.fromkeys(expected, 0)
    for nudge in range(1, 10):
        if all(apart[step] <= 1e-3 * loss + 5 * spread[step] for step, loss in expected.items()):
            return nudge == 1
        nudged, widest = plain_loop(source, run, kind, nudge), 0
        for step, loss in expected.items():
            spread[step] = widest = max(widest, spread[step], abs(nudged[step] - loss))
        assert all(map(math.isfinite, spread.values()))
    raise AssertionError(f"{actual} differs from {expected}, on {sweep.routes.get(run.id)}")
