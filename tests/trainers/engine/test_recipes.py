"""Each piece of a recipe against a loop that is written with torch's own parts, on every path."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as f
from torch.utils.data import TensorDataset

from sweeplaw_trainers import model, optimizer
from sweeplaw_trainers.contract.registry import registered
from sweeplaw_trainers.contract.timeline import planned_steps
from sweeplaw_trainers.engine import heartbeat
from sweeplaw_trainers.engine.strategy import LONE, Strategy
from tests.support.recipes import (
    DECODER,
    SIZE,
    assert_equal,
    by_class,
    by_token,
    classes,
    loaded,
    on_every_path,
    plain_loop,
    runs_of,
    stopped_and_resumed,
    tensors,
    text,
    trained,
)
from tests.support.training import DEVICE, Recorder

pytestmark = pytest.mark.usefixtures("own_registry")


def perceptron():
    return nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8, affine=False), nn.Tanh(), nn.Linear(8, 3))


@on_every_path
@pytest.mark.parametrize(
    ("make", "loss", "shared"), [(classes, by_class, {"width": 8}), (text, by_token, DECODER)]
)
def test_clipping_smoothing_and_accumulation_give_the_whole_batchs_step(strategy, make, loss, shared):
    runs = runs_of(source := make(), **shared, clip_norm=0.4, label_smoothing=0.2, accumulation=4)
    assert_equal(source, runs, strategy, partial(loss, label_smoothing=0.2), judged=loss)


@on_every_path
def test_a_loss_with_parameters_metrics_and_groups(strategy):
    def focal(outputs, targets, gamma=2.0):
        each = f.cross_entropy(outputs, targets, reduction="none")
        return ((1 - (-each).exp()) ** gamma * each).mean()

    def groups(module, config):
        first, last = module[0], module[3]
        return [
            {"params": first.weight, "lr": config["lr"] / 4, "betas": (0.5, 0.9)},
            {"params": last.parameters(), "weight_decay": 0},
        ]

    model("own", loss=focal, groups=groups, metrics={"median": lambda outputs, _: outputs.median()})(
        perceptron
    )
    runs = runs_of(
        source := classes(), model="own", optimizer="adamw", weight_decay=0.5, gamma=1.5, accumulation=2
    )

    def loss(module, rows):
        return focal(module(tensors()[0][rows]), tensors()[3][rows], 1.5)

    def adamw(module, lr):
        return [torch.optim.AdamW(groups(module, {"lr": lr}), lr, weight_decay=0.5)]

    metrics = assert_equal(source, runs, strategy, loss, adamw, parts=2).points(runs[0])[-1].metrics
    outputs = plain_loop(source, runs[0], loss, adamw, parts=2)(tensors()[0][SIZE:])
    assert metrics["val_median"] == pytest.approx(outputs.median().item(), abs=1e-4)
    assert metrics["val_accuracy"] == pytest.approx(
        (outputs.argmax(1) == tensors()[3][SIZE:]).double().mean().item()
    )


@on_every_path
def test_a_loss_gets_its_targets_in_the_shape_that_they_were_given_in(strategy):
    model("own", loss=nn.L1Loss())(lambda: nn.Sequential(nn.Linear(6, 1), nn.Flatten(0)))
    source = loaded(lambda rows: (tensors()[0][rows], tensors()[0][rows, 0]))
    runs = runs_of(source, model="own")
    assert_equal(
        source, runs, strategy, lambda own, rows: f.l1_loss(own(tensors()[0][rows]), tensors()[0][rows, 0])
    )


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.dense = nn.Embedding(11, 6), nn.Linear(6, 11)

    def logits(self, features, tokens):
        return self.dense(self.table(tokens) + features[:, None])

    def loss(self, features, tokens, labels):
        return f.cross_entropy(self.logits(features, tokens).flatten(0, 1), labels.flatten())


def as_dict(rows):
    return dict(zip(("features", "tokens", "labels"), (each[rows] for each in tensors()), strict=False))


def as_dicts(rows):
    return [as_dict(row) | {"text": "words", "index": row} for row in range(120)[rows]]


FORMS = {
    "a tuple": (lambda rows: TensorDataset(*as_dict(rows).values()), TwoInputs.logits, False),
    "a tuple within": (
        lambda rows: ((tensors()[0][rows], tensors()[1][rows]), tensors()[2][rows]),
        TwoInputs.logits,
        False,
    ),
    "dicts": (as_dicts, lambda self, tokens, features: {"logits": self.logits(features, tokens)}, False),
    "labels": (
        as_dicts,
        lambda self, features, tokens, labels=None: {"loss": self.loss(features, tokens, labels)},
        True,
    ),
    "a batch": (as_dict, lambda self, batch: self.loss(**batch), True),
    "logits and loss": (
        lambda rows: tuple(as_dict(rows).values()),
        lambda self, a, b, c: (self.logits(a, b), self.loss(a, b, c)),
        True,
    ),
}


@pytest.mark.parametrize("strategy", [LONE, Strategy(2)], ids=["plain", "stacked"])
@pytest.mark.parametrize("form", FORMS)
def test_batches_of_several_inputs_and_models_that_return_their_loss(strategy, form):
    make, forward, returns_loss = FORMS[form]
    kind = type("Own", (TwoInputs,), {"forward": forward})
    model("own", returns_loss=returns_loss)(lambda: kind())
    runs = runs_of(source := loaded(make), model="own")
    assert_equal(source, runs, strategy, lambda own, rows: own.loss(**as_dict(rows)))


@on_every_path
def test_muon_is_torchs_for_hidden_matrices_and_adamw_for_the_rest(strategy, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    monkeypatch.setattr(torch, "bfloat16", torch.float32)

    def both(module, lr):
        hidden = [each for each in module.layers.parameters() if each.dim() == 2]
        rest = [each for each in module.parameters() if each not in set(hidden)]
        return torch.optim.Muon(hidden, lr, adjust_lr_fn="match_rms_adamw"), torch.optim.AdamW(
            rest, lr, weight_decay=0.1
        )

    assert_equal(
        source := text(), runs_of(source, **DECODER, optimizer="muon"), strategy, by_token, both, rel=1e-3
    )


@on_every_path
def test_mup_divides_the_hidden_matrices_rate_by_the_width(strategy):
    def adam(module, lr):
        hidden = {each for each in module.layers.parameters() if each.dim() == 2}
        return [
            torch.optim.Adam(
                [{"params": each, "lr": lr / 4 if each in hidden else lr} for each in module.parameters()]
            )
        ]

    runs = runs_of(
        source := text(),
        **DECODER,
        optimizer="adam",
        mup=True,
        base_width=2,
        schedule="linear",
        warmup_steps=3,
    )
    channel = assert_equal(
        source, runs, strategy, by_token, adam, lambda done: (1 - done / 12) * min((done + 1) / 3, 1)
    )
    metrics, layers = channel.points(runs[0])[-1].metrics, 2 * 12 * 8**2
    assert (metrics["params_no_embedding"], metrics["tokens"]) == (layers + 5 * 2 * 8, 12 * 8 * 5)
    assert metrics["params"] - metrics["params_no_embedding"] == (11 + 11 + 5) * 8
    assert metrics["flops"] == 6 * (layers + 11 * 8 + 2 * 2 * 5 * 8) * metrics["tokens"]


def test_bfloat16_is_torchs_autocast():
    def loss(module, rows):
        with torch.autocast("cpu", torch.bfloat16):
            return by_token(module, rows)

    runs = runs_of(source := text(), **DECODER, precision="bf16")
    assert_equal(source, runs, LONE, loss, judged=by_token, rel=5e-5 if DEVICE == "cpu" else 1e-2)


class Counting(torch.optim.SGD):
    """It keeps a count outside its state_dict."""

    count = 0

    def step(self):
        self.count += 1
        if self.count % 5:
            super().step()


def test_an_optimiser_of_ones_own_is_scheduled_and_saved(monkeypatch):
    def make(module, lr=0.1):
        first, *rest = module.parameters()
        return Counting([{"params": first, "lr": 3 * lr}, {"params": rest}], lr, momentum=0.9)

    optimizer("own")(make)
    runs = runs_of(source := classes(), optimizer="own", width=8, schedule="wsd", cooldown=0.5, clip_norm=0.5)
    channel = assert_equal(
        source,
        runs,
        None,
        by_class,
        lambda *given: [make(*given)],
        lambda done: min((12 - done) / 6, 1),
        path="plain",
    )
    assert stopped_and_resumed(source, runs[0], monkeypatch) == pytest.approx(
        channel.points(runs[0])[-1].metrics["val_loss"]
    )


@on_every_path
@pytest.mark.parametrize("users", [False, True])
def test_budgets_branch_off_one_trunk_and_equal_runs_that_train_alone(strategy, users, monkeypatch):
    from sweeplaw_trainers.engine import group

    model("own")(lambda shape: registered().models["decoder"].function(shape, 8, 1, 2))
    budgets = [{"tokens": 40 * steps - 7, "lr": lr} for steps in (5, 10, 20, 21, 40) for lr in (0.01, 0.03)]
    runs = runs_of(
        source := text(),
        *budgets,
        **({"model": "own"} if users else DECODER),
        optimizer="adam",
        schedule="wsd",
    )
    steps, next_batches = [], group.next_batches
    monkeypatch.setattr(
        group,
        "next_batches",
        lambda own, count, train: steps.append(len(own) * count) or next_batches(own, count, train),
    )
    channel = trained(source, runs, strategy)
    assert sum(steps) <= 2 * (40 + 1 + 2 + 4 + 4)
    for run in runs:
        alone, total = trained(source, [run], LONE).points(run), planned_steps(run.config)
        assert [(each.step, each.metrics) for each in channel.points(run)] == [
            (each.step, pytest.approx(each.metrics, rel=1e-4, abs=0.02 * (strategy is not LONE)))
            for each in alone
        ]
        module = plain_loop(
            source,
            run,
            by_token,
            lambda own, lr: [torch.optim.Adam(own.parameters(), lr)],
            lambda done, total=total: min((total - done) / round(total / 5), 1),
        )
        assert channel.points(run)[-1].metrics["val_loss"] == pytest.approx(
            by_token(module, np.arange(SIZE, 120)).item(), rel=2e-4
        )


def test_a_branch_that_was_saved_beside_the_trunk_does_not_rejoin_it():
    short, long = runs_of(
        source := text(),
        {"steps": 10},
        {"steps": 40},
        **DECODER,
        schedule="wsd",
        cooldown=0.5,
        evaluations=40,
        lr=0.3,
    )

    def saved_at_step_7(run):
        (channel := Recorder()).keep_going = lambda resumable=True: len(channel.points(run)) < 7
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(heartbeat, "SECONDS_APART", 0)
            return replace(run, saved=trained(source, [run], LONE, channel).events[-1].saved)

    runs = list(map(saved_at_step_7, (short, long)))
    assert runs[0].saved.step == runs[1].saved.step == 7
    channel = trained(source, runs, LONE)
    for run in (short, long):
        assert channel.points(run)[-1] == trained(source, [run], LONE).points(run)[-1]
