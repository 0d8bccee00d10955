"""Optimisers, schedules, regularisers and augmentation, each against a reference that shares
nothing with it.
"""

import numpy as np
import pytest
import torch
from torch import nn, optim
from torch.nn import functional

from sweeplaw_trainers.contract.timeline import examples_seen, planned_steps
from sweeplaw_trainers.engine.batches import Batches, resident_splits
from sweeplaw_trainers.engine.member import Member, build_model, next_batches
from sweeplaw_trainers.engine.order import batch_indices
from sweeplaw_trainers.engine.strategy import LONE, Strategy
from sweeplaw_trainers.optim.schedules import coefficients
from sweeplaw_trainers.tasks.base import Examples
from tests.support.training import assert_same_metrics, make_runs, sample, shape_of, train

OPTIMIZERS = {
    "sgd": (optim.SGD, {"momentum": 0.5}),
    "nesterov": (
        lambda weights, **more: optim.SGD(weights, **{"momentum": 0.9} | more, nesterov=True),
        {"momentum": 0.5},
    ),
    "adagrad": (optim.Adagrad, {"eps": 1e-3}),
    "adadelta": (optim.Adadelta, {"rho": 0.5}),
    "rmsprop": (optim.RMSprop, {"alpha": 0.8}),
    "adam": (
        lambda weights, beta2=0.999, **more: optim.Adam(weights, betas=(0.9, beta2), **more),
        {"beta2": 0.9},
    ),
    "adamw": (
        lambda weights, beta2=0.999, **more: optim.AdamW(weights, betas=(0.9, beta2), **more),
        {"beta2": 0.9},
    ),
}
SCHEDULES = [
    ({"schedule": "step", "decay_every": 4}, lambda it: optim.lr_scheduler.StepLR(it, 4, 0.1)),
    ({"schedule": "cosine"}, lambda it: optim.lr_scheduler.CosineAnnealingLR(it, 12)),
    (
        {"schedule": "inverse_sqrt", "decay_every": 2},
        lambda it: optim.lr_scheduler.LambdaLR(it, lambda t: (1 + t // 2) ** -0.5),
    ),
    ({"warmup_steps": 5}, lambda it: optim.lr_scheduler.LinearLR(it, 1 / 5, 1, 4)),
]


def torch_loss(run, make_optimizer, make_schedule=None, penalty=None):
    """The final validation loss of a loop in plain torch."""
    splits, model = (
        resident_splits(sample(), run.config, "cpu"),
        build_model(run.config, run.seed, shape_of(run)),
    )
    (inputs, targets), optimizer = splits["train"], make_optimizer(model.parameters())
    schedule = make_schedule(optimizer) if make_schedule else None
    for batch in batch_indices(run.seed, 100, 8, 0, 12):
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(inputs[batch]), targets[batch])
        (loss + (penalty(model, inputs[batch]) if penalty else 0)).backward()
        optimizer.step()
        if schedule:
            schedule.step()
    return pytest.approx(
        functional.cross_entropy(model(splits["val"].inputs), splits["val"].targets).item(), rel=1e-4
    )


@pytest.fixture(params=[LONE, Strategy(2)], ids=["lone", "packed"])
def final_losses(request, fallbacks):
    def final_losses(runs):
        channel = train(runs, request.param)
        assert not fallbacks()
        return [channel.points(run)[-1].metrics["val_loss"] for run in runs]

    return final_losses


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_optimiser_equals_torchs(name, final_losses):
    make, unusual = OPTIMIZERS[name]
    options = [{"lr": 0.01}, {"lr": 0.003, "weight_decay": 0.3, **unusual}]
    runs = make_runs(*options, optimizer=name, activation="tanh")
    assert final_losses(runs) == [
        torch_loss(run, lambda weights, own=own: make(weights, **own))
        for run, own in zip(runs, options, strict=True)
    ]


def test_decoupled_decay_turns_adam_into_adamw(final_losses):
    runs = make_runs({}, {}, optimizer="adam", decoupled=True, lr=0.01, weight_decay=2, activation="tanh")
    assert final_losses(runs) == [
        torch_loss(run, lambda weights: optim.AdamW(weights, 0.01, weight_decay=2)) for run in runs
    ]


@pytest.mark.parametrize(("options", "make"), SCHEDULES)
def test_each_schedule_equals_torchs(options, make, final_losses):
    runs = make_runs({"lr": 0.1}, {"lr": 0.5}, **options)
    assert final_losses(runs) == [
        torch_loss(run, lambda w, run=run: optim.SGD(w, run.config["lr"]), make) for run in runs
    ]


def test_the_sparsity_penalty_is_the_kl_from_the_target_rate(final_losses):
    def penalty(model, inputs):
        rates, target = model[:3](inputs).mean(0), torch.distributions.Bernoulli(0.1)
        return 0.5 * torch.distributions.kl_divergence(target, torch.distributions.Bernoulli(rates)).sum()

    runs = make_runs({}, {}, activation="sigmoid", sparsity_weight=0.5, sparsity_target=0.1)
    assert final_losses(runs) == [
        torch_loss(run, lambda weights: optim.SGD(weights, 0.1), None, penalty) for run in runs
    ]


def test_a_batch_grows_where_lr_would_decay_until_it_is_the_whole_set():
    (run,) = make_runs({"steps": 9}, schedule="grow_batch", batch_size=25, decay_every=4)
    assert (
        np.diff([examples_seen(run.config, step) for step in range(10)]).tolist()
        == [25] * 4 + [50] * 2 + [100] * 3
    )
    assert [coefficients(run.config, step, 1)["lr"][0] for step in range(9)] == [0.1] * 7 + [0.05, 0.025]
    assert (
        planned_steps({name: each for name, each in run.config.items() if name != "steps"} | {"epochs": 3})
        == 7
    )


@pytest.mark.parametrize(
    "options",
    [
        {"dropout": 0.4, "depth": 2},
        {"crop_padding": 1, "flip": True},
        {"schedule": "grow_batch", "decay_every": 3},
        {"loss": "squared"},
    ],
    ids=str,
)
def test_a_stack_equals_its_members_alone(options, fallbacks):
    runs = make_runs({}, {"lr": 0.3}, {"steps": 7}, **options)
    alone, stacked, plain = train(runs, LONE), train(runs, Strategy(3)), train(make_runs({}), LONE)
    assert not fallbacks()
    for run in runs:
        assert_same_metrics(stacked.points(run)[-1].metrics, alone.points(run)[-1].metrics)
    assert alone.points(runs[0])[-1] != plain.points(runs[0])[-1]


def test_every_augmented_image_is_a_crop_or_its_mirror_and_all_kinds_occur():
    (run,) = make_runs({}, crop_padding=1, flip=True)
    examples = resident_splits(sample(), run.config, "cpu")["train"]
    batches = Batches(examples, run.config)
    indices = next_batches(
        [Member([run], shape_of(run), Examples(torch.zeros(0), None))], 40, batches
    ).flatten()
    (images, labels), kinds = batches.gather(indices), set()
    assert torch.equal(labels, examples.targets[indices // 18])
    for image, original in zip(images, nn.ZeroPad2d(1)(examples.inputs[indices // 18]), strict=True):
        crops = [original[:, row : row + 7, column : column + 7] for row in range(3) for column in range(3)]
        kinds.add(
            [torch.equal(image, each) for each in crops + [crop.flip(-1) for crop in crops]].index(True)
        )
    assert len(kinds) == 18


@pytest.mark.parametrize(("noise", "wrong"), [(0.2, 0.2), (1, 0.9)])
def test_label_noise_is_drawn_once_and_ends_at_fully_random(noise, wrong):
    clean, noisy, fewer = (
        resident_splits(sample(), run.config, "cpu")["train"].targets
        for run in make_runs(
            {}, {"label_noise": noise}, {"label_noise": noise, "train_size": 50}, train_size=3000
        )
    )
    assert (clean != noisy).float().mean().item() == pytest.approx(wrong, abs=0.025)
    assert torch.equal(fewer, noisy[:50])
    (run,) = make_runs({}, label_noise=noise)
    metrics, rng = train([run]).points(run)[-1].metrics, np.random.default_rng(0)
    predicted = (rng.random(10**5) < metrics["test_error"]) * rng.integers(1, 10, 10**5)
    labelled = (rng.random(10**5) < wrong) * rng.integers(1, 10, 10**5)
    assert metrics["noisy_test_error"] == pytest.approx((predicted != labelled).mean(), abs=0.005)
