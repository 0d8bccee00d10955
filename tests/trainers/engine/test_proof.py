"""What the proof admits to the fast path is right."""

import gc
import os
import sys
import time
import types

import pytest
import torch
from torch import nn
from torch.nn import functional as f

from sweeplaw_trainers.contract.runs import Point
from sweeplaw_trainers.engine import roster, train_pack
from sweeplaw_trainers.engine.proof import Watch, operators
from sweeplaw_trainers.engine.strategy import Strategy
from tests.support.proofs import Through, assert_equal_plain_runs
from tests.support.training import (
    DEVICE,
    Recorder,
    assert_same_metrics,
    make_runs,
    sample,
    train,
)


def layer(make):
    return lambda: Through(lambda x, own: own.layers[0](x), make())


def function(of):
    return lambda: Through(of)


def in_place(x, _):
    gains = x.new_zeros(4, 1, 1) + 1
    gains[0], gains[1] = 0.3, gains[2] / 2
    return (x.clone().mul_(gains).add_(1).div_(3).masked_fill_(x > 1, 0.5) * x.bool().float()).relu_()


def in_place_activations(x, _):
    functions = f.elu, f.hardsigmoid, f.hardswish, f.relu6, f.leaky_relu, f.silu
    results = [each(2 * x, inplace=True) for each in functions]
    return torch.cat([*results, (x + 1).sigmoid_(), (x + 1).sub_(2).tanh_(), (x + 1).clamp_min_(0.5)], 1) / 4


def constants(x, _):
    on = {"device": x.device}
    filled = torch.ones(5, **on) + torch.zeros(5, **on) + torch.full((5,), 0.1, **on)
    alike = x.new_zeros(5) * torch.ones_like(x) + torch.zeros_like(x)
    return (
        x * torch.tensor(2.0) / torch.arange(1, 6, **on)
        + (filled + torch.empty(5, **on).fill_(0.2)) / 9
        + alike
    )


def noise(x, _):
    drawn = torch.rand(5, device=x.device) + torch.randn(5, device=x.device)
    return x + drawn + torch.rand_like(x[0, 0]) * torch.randn_like(x[0, 0])


def attention(x, **options):
    heads = f.pad(x, (0, 3))
    return f.scaled_dot_product_attention(heads, heads.flip(1), heads * 2, **options)


def losses(x, own):
    rows, labels = x.flatten(0, 2)[:5], own.order
    smoothed = f.cross_entropy(rows, labels, label_smoothing=0.1, ignore_index=2) + f.cross_entropy(
        rows, labels, rows[0].detach().abs()
    )
    each = f.cross_entropy(rows, labels, reduction="none") + rows.gather(1, labels[:, None])[:, 0]
    pairs = (f.mse_loss, f.l1_loss, f.smooth_l1_loss, f.huber_loss, f.binary_cross_entropy_with_logits)
    return x * (smoothed + sum(loss(x, x.detach().flip(1).sigmoid()) for loss in pairs)) / 9 + each / 9


OPERATOR_CASES = {
    "losses": function(losses),
    "activations": function(
        lambda x, _: (
            torch.cat(
                [
                    each(x)
                    for each in (
                        *(
                            f.elu,
                            f.selu,
                            f.gelu,
                            f.hardsigmoid,
                            f.hardswish,
                            f.hardtanh,
                            f.leaky_relu,
                            f.mish,
                        ),
                        *(f.relu, f.relu6, f.silu, f.softplus, f.softsign, torch.sigmoid, torch.tanh),
                    )
                ],
                1,
            )
            / 4
        )
    ),
    "arguments": function(
        lambda x, _: (
            f.gelu(x, approximate="tanh") + f.elu(x, 0.3) + f.leaky_relu(x, 0.4) + f.softplus(x, 3, 1)
        )
    ),
    "arithmetic": function(
        lambda x, _: (
            (x.abs() + 1).sqrt().log() - (x.pow(2) + 2).rsqrt() + (1 - x.cos()) * -x.sin() + x.erf() / x.exp()
        )
    ),
    "comparisons": function(
        lambda x, _: (
            torch.where((x >= 0.1).logical_and(x <= 2), x, x.clamp(-0.3, 0.4)).masked_fill(x < -1, 0)
            + x.clamp_min(0) * (x != 0) * (x > 0.2)
            + (x == 0)
            + 1 / (2 + x * x)
        )
    ),
    "reductions": function(
        lambda x, _: (
            x / x.norm(dim=1, keepdim=True) + x.mean((2, 3), True) + x.var(1, keepdim=True) + x.amax(1, True)
        )
    ),
    "softmaxes": function(lambda x, _: x.softmax(1) + x.log_softmax(-1) / 3 + x.sum(-1, True) / 5),
    "views": function(
        lambda x, _: torch.stack(
            [
                *x.unbind(1)[::-1],
                *x.split(2, 1)[1].split([1, 1], 1)[0].squeeze(1)[None],
                x[:, 0].transpose(1, 2),
            ],
            1,
        ).permute(0, 2, 1, 3)[:, 1:4]
    ),
    "movements": function(
        lambda x, own: f.pad(x.flip(2).roll(1, 3).tril() + x.triu(1), (1, 0), value=2).index_select(
            2, own.order
        )
    ),
    "constants": function(constants),
    "products": function(
        lambda x, _: (
            x @ x.mT / 5 + (x.flatten(2)[0, 0] @ x.flatten(2)[0].t()).expand(5, 5, 4).permute(2, 0, 1) / 25
        )
    ),
    "in place": function(in_place),
    "activations in place": function(in_place_activations),
    "dropout": function(lambda x, own: f.dropout2d(f.dropout(x, 0.3, own.training), 0.3, own.training)),
    "noise": function(noise),
    "pools": function(
        lambda x, _: f.adaptive_avg_pool2d(
            f.max_pool2d(x, 2, 1, 1, 2) + f.avg_pool2d(x, 3, 1, 1, True, False), 3
        )
    ),
    "grouped": layer(lambda: nn.Conv2d(4, 6, 3, 2, 2, dilation=2, groups=2, bias=False)),
    "one-dimensional": layer(lambda: nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 3, 3), nn.BatchNorm1d(3))),
    "batch norm": layer(lambda: nn.BatchNorm2d(4, momentum=0.3, affine=False)),
    "frozen statistics": function(lambda x, own: f.batch_norm(x, own.order[:4] / 9, own.order[1:] + 1.0)),
    "group norm": layer(lambda: nn.GroupNorm(2, 4)),
    "layer norm": layer(lambda: nn.LayerNorm((5, 5), bias=False)),
    "a layer twice": layer(lambda: nn.Sequential(*[nn.Linear(5, 5)] * 2)),
    "embedding": lambda: Through(lambda x, own: x * own.layers[0](own.order), nn.Embedding(7, 5)),
    "attention": function(lambda x, _: attention(x) + attention(x, is_causal=True, scale=0.2)),
    "attention with a mask": function(lambda x, own: attention(x, attn_mask=own.order[:, None] >= own.order)),
    "attention with a bias": function(lambda x, _: attention(x, attn_mask=x)),
    "attention with dropout": function(lambda x, own: attention(x, dropout_p=0.3 * own.training)),
    "an encoder layer": layer(
        lambda: nn.Sequential(
            nn.Flatten(2), nn.Linear(25, 16), nn.TransformerEncoderLayer(16, 2, 8, 0.0, batch_first=True)
        )
    ),
}
if DEVICE == "cuda":
    OPERATOR_CASES["batch norm with weights"] = layer(lambda: nn.BatchNorm2d(4))
UNSTACKED = {"noise", "attention with dropout"} | ({"dropout"} if DEVICE == "cuda" else set())
"""Stacked runs can draw only dropout's masks, and those only on a CPU."""


@pytest.mark.parametrize("strategy", [Strategy(3), Strategy(1), Strategy(1, channels_last=True)], ids=str)
@pytest.mark.parametrize("case", OPERATOR_CASES)
def test_each_tested_operator_gives_the_plain_result(case, strategy, register_model, fallbacks):
    register_model(lambda: OPERATOR_CASES[case]())
    mates = {}, {"lr": 0.003}, {"momentum": 0.5}
    runs = make_runs(*mates, model="custom", lr=0.01, steps=20)
    channel = train(runs, strategy)
    assert bool(fallbacks()) == (case in UNSTACKED and strategy.stack > 1), fallbacks()
    assert_equal_plain_runs(channel, runs)


def test_no_operator_counts_as_tested_that_those_cases_do_not_use(register_model, monkeypatch):
    watches = []
    monkeypatch.setattr(roster, "Watch", lambda *given: watches.append(Watch(*given)) or watches[-1])
    for make in OPERATOR_CASES.values():
        register_model(lambda *, own=[make]: own[0]())
        train(make_runs({}, model="custom", steps=1))
    claimed = operators.GPU_ONLY if DEVICE == "cuda" else operators.TESTED - operators.GPU_ONLY
    assert claimed - set().union(*(watch.operators for watch in watches)) == set()


@pytest.mark.parametrize(
    "options",
    [{"dropout": 0.2, "sparsity_weight": 0.1}, {"model": "random_features"}, {"model": "cnn5", "width": 2}]
    + [{"model": name, "width": 2} for name in ("resnet18", "deep_mlp", "deep_cnn")],
    ids=str,
)
def test_built_in_models_would_pass_the_proof_that_they_are_spared(options, monkeypatch, fallbacks):
    runs = make_runs({}, steps=2, **options)
    monkeypatch.setattr("sweeplaw_trainers.contract.registry.Component.is_built_in", False)
    monkeypatch.setattr(roster, "TensorCheckpointer", type("Unused", (), {}))
    assert train(runs).ending(runs[0]).state == "completed"
    assert not fallbacks()


@pytest.fixture
def library(tmp_path, monkeypatch):
    """An installed one, whose variables are no part of a model's state."""
    module = types.ModuleType("a_library")
    module.__file__ = str(tmp_path / "site-packages" / "a_library.py")
    source = """
CALLS, COUNT = [], 0
def appending(x): CALLS.append(1); return x
def counting(x): global COUNT; COUNT += 1; return x
class Tally:
    count = 0
    def __call__(self, x): type(self).count += 1; return x
"""
    exec(source, vars(module))
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    monkeypatch.setitem(sys.modules, "a_library", module)
    return module


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda _: function(lambda x, _: x * (time.time() > 0)), "calls time"),
        (lambda _: function(lambda x, _: x * len(list(map(os.urandom, [1])))), "calls urandom"),
        (lambda _: function(lambda x, _: x[:, : 4 + x.is_contiguous()]), "is_contiguous"),
        (lambda _: function(lambda x, _: x.cumsum(1)), "cumsum"),
        (lambda _: function(lambda x, _: x.double().float()), "float64"),
        (
            lambda _: lambda: Through(lambda x, own: x * own.layers[0](own.order), nn.Embedding(7, 5, 0)),
            "padding_idx",
        ),
        (lambda it: function(lambda x, _: it.appending(x)), "state in Python"),
        (lambda it: function(lambda x, _: it.counting(x)), "state in Python"),
        (lambda it: function(lambda x, _: it.Tally()(x)), "state in Python"),
    ],
)
def test_a_run_says_why_it_is_not_proven(make, reason, library, register_model, fallbacks):
    register_model(lambda: make(library)())
    train(make_runs({}, model="custom"), Strategy(1))
    [found] = fallbacks()
    assert reason in found


@pytest.mark.skipif(DEVICE == "cpu", reason="it takes a GPU")
def test_numbers_that_are_drawn_on_the_cpu_keep_a_run_out_of_a_cuda_graph(register_model, fallbacks):
    register_model(lambda: Through(lambda x, _: x + torch.rand(5).to(x.device)))
    train(make_runs({}, model="custom"), Strategy(1))
    assert "random numbers on the CPU" in fallbacks()[0]


def test_a_model_may_write_to_its_inputs_and_to_the_gradient_of_its_outputs(register_model):
    class Careless(nn.Linear):
        def forward(self, images):
            logits = super().forward((images.sub_(0.5) if careless else images - 0.5).flatten(1))
            if logits.requires_grad and careless:
                logits.register_hook(lambda gradient: gradient / 2)
            return logits

    register_model(lambda: Careless(49, 10))
    results = []
    for careless in (True, False):
        [run] = make_runs({}, model="custom", lr=0.1 * (1 + careless))
        results.append(train([run]).points(run)[-1].metrics)
    assert_same_metrics(*results)


def test_a_sparse_gradient_is_as_good_as_a_dense_one(register_model):
    results = []
    for sparse in (True, False):
        options = {"sparse": sparse}
        register_model(
            lambda *, own=options: Through(
                lambda x, it: x * it.layers[0](it.order), nn.Embedding(7, 5, **own)
            )
        )
        [run] = make_runs({}, model="custom", momentum=0.9, lr=0.01)
        results.append(train([run]).points(run)[-1].metrics)
    assert_same_metrics(*results)


def test_a_run_that_cannot_be_saved_makes_no_way_for_another_sweep(register_model):
    class Asked(Recorder):
        def keep_going(self, resumable=True):
            return not (resumable and any(isinstance(each, Point) for each in self.events))

    def counting():
        numbers = (number for number in range(10**9))
        return Through(lambda x, _: x * (next(numbers) >= 0))

    register_model(counting)
    runs = make_runs({}, model="custom", steps=600, evaluations=100, lr=0.01)
    train_pack(runs, sample(), DEVICE, channel := Asked())
    assert channel.ending(runs[0]).state == "completed"


def test_a_garbage_collection_is_no_part_of_a_step(register_model, fallbacks):
    register_model(lambda shape: nn.Sequential(nn.Flatten(), nn.Linear(shape.features, shape.outputs)))
    thresholds = gc.get_threshold()
    gc.callbacks.append(lambda *_: time.perf_counter())
    gc.set_threshold(5, 10**6, 10**6)
    try:
        train(make_runs({}, model="custom", steps=2, evaluations=1), Strategy(1))
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.pop()
    assert not fallbacks()
