"""Each kind of model against a plain loop, on each device that there is."""

from dataclasses import replace

import pytest
import torch

from sweeplaw_trainers.contract.allowance import Allowance
from sweeplaw_trainers.contract.runs import Checkpoint
from sweeplaw_trainers.engine import train_pack
from sweeplaw_trainers.engine.batches import resident_splits
from sweeplaw_trainers.engine.evaluation import evaluate
from sweeplaw_trainers.engine.member import Member
from sweeplaw_trainers.engine.stacked_evaluation import evaluate_stacked
from sweeplaw_trainers.engine.strategy import LONE, Strategy
from sweeplaw_trainers.measures import MEASURES
from tests.support.devices import Collector, make_run, random_data
from tests.support.plain_loop import plain_loop

needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_a_gpu)])
DIGITS, TEXT = random_data("digits", 100), random_data("text", 40)
MODELS = {
    "sgd": (DIGITS, {"momentum": 0.9}),
    "adam": (DIGITS, {"optimizer": "adam"}),
    "cnn5": (DIGITS, {"model": "cnn5", "width": 4}),
    "resnet18": (DIGITS, {"model": "resnet18", "width": 4}),
    "transformer": (TEXT, {"model": "transformer", "depth": 1, "d_model": 16, "batch_size": 4}),
}
ON_A_GPU = {
    "deep_cnn": (DIGITS, {"model": "deep_cnn", "depth": 8, "width": 8}),
    "random_features": (DIGITS, {"model": "random_features", "loss": "squared"}),
    "fused attention": (TEXT, {"model": "small-gpt", "d_model": 32, "dropout": 0}),
}
RANDOM = {
    "dropout": (DIGITS, {"dropout": 0.5}),
    "cnn5": (DIGITS, {"model": "cnn5", "width": 4, "dropout": 0.5}),
    "transformer": (TEXT, {"model": "transformer", "depth": 1, "d_model": 16, "dropout": 0.3}),
    "fused attention": (TEXT, {"model": "small-gpt", "d_model": 32, "dropout": 0.3}),
}


def trained(runs, data, device, strategy, allowance=None):
    train_pack(runs, data, device, channel := Collector(), strategy, allowance)
    return channel


def pack(data, options, count=3, **more):
    """The last is the shortest, so that the others go on in another recording."""
    return [
        make_run(
            data,
            seed,
            lr=0.003 * (seed + 1),
            steps=10 - 2 * (seed == count - 1),
            evaluations=2,
            **options | more,
        )
        for seed in range(count)
    ]


def assert_fast_and_as_a_plain_loop(runs, data, device, strategy):
    channel = trained(runs, data, device, strategy)
    assert {each.path for each in channel.routes.values()} == {"fast"}, channel.routes
    for run in runs:
        expected = dict(plain_loop(run.config, run.seed, data, device, seeding=True))
        assert channel.history(run).keys() == expected.keys()
        for step, metrics in channel.history(run).items():
            for name in ("train_loss", "val_loss", "test_loss"):
                assert metrics[name] == pytest.approx(expected[step][name], rel=3e-4)
            assert metrics["val_error"] == pytest.approx(expected[step]["val_error"], abs=0.021)


@on_each_device
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("strategy", [Strategy(3), Strategy(1, channels_last=True)], ids=str)
def test_a_stack_equals_a_plain_loop(device, name, strategy):
    data, options = MODELS[name]
    assert_fast_and_as_a_plain_loop(pack(data, options), data, device, strategy)


@needs_a_gpu
@pytest.mark.parametrize("name", MODELS | ON_A_GPU)
@pytest.mark.parametrize("strategy", [Strategy(1, lanes=5), Strategy(2, lanes=3), Strategy(5)], ids=str)
def test_lanes_equal_a_plain_loop(name, strategy):
    data, options = (MODELS | ON_A_GPU)[name]
    assert_fast_and_as_a_plain_loop(pack(data, options, 5), data, "cuda", strategy)


@needs_a_gpu
@pytest.mark.parametrize("name", RANDOM)
def test_each_graph_draws_its_own_runs_random_numbers(name):
    data, options = RANDOM[name]
    assert_fast_and_as_a_plain_loop(pack(data, options, 5), data, "cuda", Strategy(1, lanes=5))


@needs_a_gpu
def test_a_run_says_why_it_is_not_stacked():
    runs = [make_run(DIGITS, seed, dropout=0.5, steps=100) for seed in range(3)]
    channel = trained(runs, DIGITS, "cuda", None)
    [(path, reason)] = {(each.path, each.reason) for each in channel.routes.values()}
    assert path == "fast"
    assert "could not be stacked" in reason and "random" in reason


@needs_a_gpu
def test_float32_is_float32_in_convolutions_too_unless_tf32_is_asked_for():
    def loss(device, **precision):
        run = make_run(DIGITS, 0, model="resnet18", width=32, lr=0, steps=1, **precision)
        return trained([run], DIGITS, device, LONE).history(run)[1]["val_loss"]

    exact = loss("cpu")
    assert abs(loss("cuda") / exact - 1) < 3e-7 < abs(loss("cuda", precision="tf32") / exact - 1) < 1e-2


@needs_a_gpu
@pytest.mark.parametrize("precision", ["tf32", "bf16"])
@pytest.mark.parametrize("strategy", [Strategy(1, lanes=3), Strategy(3)], ids=str)
@pytest.mark.parametrize("name", ["sgd", "cnn5", "resnet18", "transformer", "fused attention"])
def test_lower_precisions_pass_the_audit_and_learn_the_same(name, strategy, precision):
    data, options = (MODELS | ON_A_GPU)[name]
    runs = pack(data, options, precision=precision)
    fast, plain = trained(runs, data, "cuda", strategy), trained(runs, data, "cuda", LONE)
    # In bf16, torch chooses other kernels for fused attention, which the proof does not admit.
    path = "plain" if (name, precision) == ("fused attention", "bf16") else "fast"
    assert {each.path for each in fast.routes.values()} == {path}, fast.routes
    assert fast.history(runs[0])[10]["val_loss"] == pytest.approx(
        plain.history(runs[0])[10]["val_loss"], rel=0.02
    )


@needs_a_gpu
def test_a_pack_keeps_within_its_memory_activations_included():
    data, room = random_data("photos", 256), 2**31
    runs = [make_run(data, seed, model="cnn5", batch_size=128, steps=30, evaluations=1) for seed in range(8)]
    torch.cuda.empty_cache()
    before, reserved = torch.cuda.memory_reserved(), []

    class Watching(Collector):
        def keep_going(self, resumable=True):
            reserved.append(torch.cuda.memory_reserved() - before)
            return True

    train_pack(runs, data, "cuda", channel := Watching(), None, Allowance(memory=room))
    assert all(channel.history(run) for run in runs)
    assert max(reserved) < room


@needs_a_gpu
def test_measures_are_those_of_the_cpu():
    run = make_run(DIGITS, 0, width=8, steps=20, evaluations=1)
    run = replace(run, config={**run.config, "measures": ",".join(MEASURES)})
    on_a_gpu, on_a_cpu = (trained([run], DIGITS, device, None).history(run)[20] for device in ("cuda", "cpu"))
    assert on_a_gpu == pytest.approx(on_a_cpu, rel=0.02, nan_ok=True)


@on_each_device
def test_dropout_and_augmentation_go_on_from_a_checkpoint(device):
    run = make_run(DIGITS, 0, lr=0.1, steps=12, evaluations=3, dropout=0.3, crop_padding=1, flip=True)
    whole = trained([run], DIGITS, device, LONE, Allowance(checkpoint_seconds=0))
    saved = next(each.saved for each in whole.events if isinstance(each, Checkpoint))
    resumed = trained([replace(run, saved=saved)], DIGITS, device, Strategy(1))
    assert resumed.history(run)[12]["val_loss"] == pytest.approx(whole.history(run)[12]["val_loss"], rel=1e-4)


@on_each_device
@pytest.mark.parametrize("name", [*MODELS, "deep_cnn", "random_features"])
def test_runs_that_are_evaluated_together_get_what_each_gets_alone(device, name):
    data, options = (MODELS | ON_A_GPU)[name]
    runs = pack(data, options)
    splits, shape = resident_splits(data, runs[0].config, device), data.shape
    members = [Member([run], shape, splits["train"]) for run in runs]
    for member, together in zip(members, evaluate_stacked(members, splits, lambda: None), strict=True):
        alone = evaluate(member.module, member.task, splits)
        assert together.metrics == pytest.approx(alone.metrics, rel=1e-4)
