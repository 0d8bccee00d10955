import math
import random
from threading import Thread

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from sweeplaw_trainers.contract.runs import Ended
from sweeplaw_trainers.engine import heartbeat, warm_up
from sweeplaw_trainers.engine.batches import Batches, resident_splits
from sweeplaw_trainers.engine.lone import LoneStepper
from sweeplaw_trainers.engine.member import Member, next_batches
from sweeplaw_trainers.engine.packed import PackedStepper
from sweeplaw_trainers.engine.strategy import CHANNELS_LAST, LONE, Strategy, fastest_on_a_cpu
from sweeplaw_trainers.engine.tape import rewriting
from sweeplaw_trainers.tasks.base import Examples
from tests.support.plain_loop import plain_loop
from tests.support.training import (
    DEVICE,
    Recorder,
    assert_equals_reference,
    assert_same_metrics,
    make_runs,
    sample,
    shape_of,
    train,
)

every_strategy = pytest.mark.parametrize(
    "strategy", [None, LONE, Strategy(1), Strategy(2), Strategy(8)], ids=str
)
MATES = (
    {"lr": 0.2, "momentum": 0.9},
    {"lr": 0.05, "momentum": 0.5, "weight_decay": 0.1, "steps": 20},
    {"lr": 0.3, "steps": 5, "seed": 0},
    {"lr": 0, "steps": 1},
)


@every_strategy
def test_a_run_equals_torch_optim_whatever_its_mates(strategy, fallbacks):
    exploding, *healthy = runs = make_runs({"lr": 1e30, "steps": 20, "evaluations": 1}, *MATES, width=16)
    channel = train(runs, strategy)
    for run in healthy:
        assert_equals_reference(channel, run)
    assert channel.ending(exploding).state == "diverged"
    assert math.isnan(channel.points(exploding)[-1].metrics["train_loss"])
    if strategy == Strategy(8):
        assert not fallbacks()


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    mates=st.lists(
        st.fixed_dictionaries(
            {
                "lr": st.sampled_from([0.01, 0.1]),
                "momentum": st.sampled_from([0, 0.9]),
                "weight_decay": st.sampled_from([0, 0.05]),
                "steps": st.integers(1, 10),
                "seed": st.integers(0, 3),
            }
        ),
        min_size=1,
        max_size=4,
    ),
    width=st.sampled_from([1, 10, 49]),
    depth=st.integers(0, 3),
    batch_size=st.sampled_from([1, 10, 49, 100]),
    stack=st.integers(1, 4),
)
def test_any_pack_equals_torch_optim(mates, width, depth, batch_size, stack):
    runs = make_runs(*mates, width=width, depth=depth, batch_size=batch_size)
    channel = train(runs, Strategy(stack))
    assert set(channel.paths.values()) == {"fast"}
    for run in runs:
        assert_equals_reference(channel, run)


class Residual(nn.Module):
    """Convolution, buffers, a weight used twice, a frozen one and an unused one."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Tanh(), nn.Flatten())
        self.twice = nn.Linear(50, 50)
        self.head = nn.Linear(50, 10)
        self.head.bias.requires_grad_(False)
        self.unused = nn.Linear(2, 2)

    def forward(self, images):
        hidden = self.stem(images)
        return self.head(hidden + self.twice(self.twice(hidden).relu_()))


class Branching(nn.Linear):
    def forward(self, images):
        logits = super().forward(images.flatten(1))
        return logits * 2 if logits.sum() > 0 else logits


@pytest.mark.parametrize("strategy", [Strategy(4), Strategy(1), Strategy(1, channels_last=True)], ids=str)
def test_any_module_is_packed(strategy, register_model, fallbacks):
    register_model(lambda shape: Residual())
    runs = make_runs(*MATES, model="custom")
    channel = train(runs, strategy)
    assert not fallbacks()
    for run in runs:
        assert_equals_reference(channel, run)


class Peeking(nn.Linear):
    """Its branch turns only after the steps that check a recording."""

    def forward(self, images):
        return super().forward(images.flatten(1)) * (3 if max(self.bias.detach().cpu().numpy()) > 0.16 else 1)


class Replacing(nn.Linear):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.register_buffer("age", torch.zeros(()))

    def forward(self, images):
        self.age = self.age + self.training
        return super().forward(images.flatten(1)) * (1 + self.age / 1000)


class Sparse(nn.Linear):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.register_buffer("links", torch.eye(self.in_features).to_sparse())

    def forward(self, images):
        return super().forward((self.links @ images.flatten(1).T).T)


@pytest.mark.parametrize("stack", [1, 4])
@pytest.mark.parametrize("kind", [Branching, Peeking, Replacing, Sparse])
def test_a_model_that_cannot_be_packed_runs_alone(kind, stack, register_model, fallbacks):
    register_model(lambda shape: kind(shape.features, shape.outputs))
    runs = make_runs(*MATES, model="custom")
    channel = train(runs, Strategy(stack))
    assert fallbacks()
    for run in runs:
        assert_equals_reference(channel, run)


def test_a_model_that_needs_the_usual_layout_keeps_it(register_model):
    class Viewing(nn.Sequential):
        def forward(self, images):
            return self[2](self[1](self[0](images)).view(len(images), -1))

    register_model(lambda shape: Viewing(nn.Conv2d(1, 4, 3), nn.Conv2d(4, 4, 3), nn.Linear(36, 10)))
    (run,) = make_runs({}, model="custom")
    assert_equals_reference(train([run], CHANNELS_LAST), run)


def test_a_model_that_views_a_weight_keeps_its_layout(register_model):
    class Viewing(nn.Sequential):
        def forward(self, images):
            return super().forward(images) * (self[1].weight.view(-1).cos().mean() if self.training else 1)

    register_model(lambda shape: Viewing(nn.Flatten(), nn.Linear(shape.features, shape.outputs)))
    (run,) = make_runs({}, model="custom")
    assert_equals_reference(train([run], Strategy(1)), run)


@pytest.mark.parametrize("strategy", [CHANNELS_LAST, Strategy(1, channels_last=True)], ids=str)
def test_a_narrow_strided_shortcut_is_kept_from_the_layout_that_crashes_it(strategy, register_model):
    built = []

    def build():
        layers = nn.Conv2d(1, 4, 3, padding=1), nn.Conv2d(4, 4, 3, padding=1), nn.Conv2d(4, 8, 1, stride=2)
        built.append(nn.Sequential(*layers, nn.Flatten(), nn.Linear(8 * 7 * 7, 10)))
        return built[-1]

    register_model(build)
    (run,) = make_runs({}, model="custom", image_size=14, batch_size=32)
    assert_equals_reference(train([run], strategy), run)
    assert built[0][1].weight.is_contiguous() or DEVICE != "cpu"


def test_one_run_is_replayed_with_any_of_torchs_random_numbers(register_model, fallbacks):
    class Noisy(nn.Linear):
        def forward(self, images):
            torch.rand(3, device=DEVICE)
            return super().forward(
                images.flatten(1) + self.training * torch.randn(self.in_features, device=DEVICE)
            )

    register_model(lambda shape: Noisy(shape.features, shape.outputs))
    (run,) = make_runs({}, model="custom")
    replayed, plain = (train([run], strategy).points(run)[-1] for strategy in (Strategy(1), LONE))
    assert not fallbacks()
    assert_same_metrics(replayed.metrics, plain.metrics)


class Counting(nn.Linear):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.calls = 0

    def forward(self, images):
        self.calls += self.training
        return super().forward(images.flatten(1)) * (1 if self.calls < 8 else 3)


class Drawing(nn.Linear):
    def forward(self, images):
        return super().forward(images.flatten(1)) * (3 if self.training and random.random() < 0.2 else 1)


@pytest.mark.parametrize("kind", [Counting, Drawing])
def test_a_model_with_state_in_python_is_not_replayed(kind, register_model, fallbacks):
    register_model(lambda shape: kind(shape.features, shape.outputs))
    _, run = runs = make_runs({}, {}, model="custom")
    assert train(runs, Strategy(2)).points(run) == train([run], LONE).points(run)
    assert ("state in Python" if kind is Counting else "calls Random.random") in fallbacks()[0]


@pytest.mark.skipif(DEVICE != "cpu", reason="a GPU replays no tape")
def test_a_faulty_fast_path_steps_aside(monkeypatch, fallbacks):
    def forget_momentum(calls):
        return [call for call in calls if call.op is not torch.ops.aten.mul_.Tensor or call.args[1] != 0.5]

    monkeypatch.setattr(rewriting, "_with_products_folded", forget_momentum)
    runs = make_runs({}, {}, momentum=0.5)
    channel = train(runs, Strategy(2))
    assert ["unlike a plain step" in reason for reason in fallbacks()] == [True, True]
    for run in runs:
        assert_equals_reference(channel, run)


@pytest.mark.parametrize("strategy", [LONE, Strategy(1), Strategy(2)], ids=str)
def test_bf16_rounds_more_and_learns_the_same(strategy, fallbacks):
    def losses(precision):
        runs = make_runs({}, {}, precision=precision, steps=60, momentum=0.9)
        return train(runs, strategy).points(runs[1])[-1].metrics["val_loss"]

    assert 1e-5 < abs(losses("bf16") / losses("float32") - 1) < 0.03
    assert not fallbacks()


def test_the_rival_loop_reports_what_the_engine_does():
    (run,) = make_runs({"momentum": 0.9, "weight_decay": 0.01})
    rival = list(plain_loop(run.config, run.seed, sample()))
    for point, (step, metrics) in zip(train([run]).points(run), rival, strict=True):
        assert point.step == step
        assert_same_metrics(point.metrics, metrics)


def test_a_run_learns_and_reports_the_catalogs_metrics_on_a_thread():
    (run,) = make_runs({}, train_size=1000, image_size=14, batch_size=32, steps=400, momentum=0.9)
    channel = Recorder()
    thread = Thread(target=train, args=([run], None, channel))
    thread.start()
    thread.join()
    points = channel.points(run)
    assert [point.step for point in points] == [133, 266, 400]
    assert 0.85 < points[-1].metrics["val_accuracy"] < points[-1].metrics["train_accuracy"]


@every_strategy
def test_a_diverged_run_leaves_at_its_next_evaluation(strategy):
    exploding, _ = runs = make_runs({"lr": 1e30}, {}, steps=30)
    channel = train(runs, strategy)
    assert [point.step for point in channel.points(exploding)] == [10]
    assert channel.ending(exploding).state == "diverged"


def test_an_exception_fails_the_unfinished_runs_with_its_traceback(register_model):
    class Tiring(nn.Linear):
        evaluations = 0

        def forward(self, images):
            self.evaluations += not self.training
            if self.evaluations > 3:  # One evaluation is a pass over each of three splits.
                raise ZeroDivisionError("worn out")
            return super().forward(images.flatten(1))

    register_model(lambda shape: Tiring(shape.features, shape.outputs))
    short, long = runs = make_runs({"steps": 1}, {}, model="custom")
    channel = train(runs, Strategy(2))
    assert channel.ending(short).state == "completed"
    assert channel.ending(long).state == "failed"
    assert "Traceback" in channel.ending(long).error
    assert "worn out" in channel.ending(long).error


@every_strategy
def test_a_stopped_pack_returns_without_ending_its_runs(strategy, monkeypatch):
    monkeypatch.setattr(heartbeat, "SECONDS_APART", 0)
    channel = Recorder()
    answers = iter([True] * 10 + [False])
    channel.keep_going = lambda _: next(answers)
    train(make_runs({}, {}, steps=10**9), strategy, channel)
    assert not any(isinstance(event, Ended) for event in channel.events)
    assert next(answers, None) is None


@pytest.mark.parametrize(
    ("seconds", "steps", "winner"),
    [
        ({None: 9, 12: 1, 4: 2}, 100, 12),
        ({None: 9, 12: 5, 4: 2, 1: 3}, 100, 4),
        ({None: 9, 12: 5, 4: 3, 1: 1}, 100, 1),
        ({None: 1, 12: 5, 4: 6, 1: 2}, 100, None),
        ({None: 9, 12: 9, 4: 9, 1: 4}, 100, 1),
        ({None: 9, 12: 5}, 10, 12),
        ({None: 9}, 2, None),
    ],
)
def test_the_fastest_strategy_is_chosen_of_those_that_are_worth_timing(seconds, steps, winner):
    members = [
        Member([run], shape_of(run), Examples(torch.zeros(0), None))
        for run in make_runs(*[{}] * 12, steps=steps)
    ]
    assert fastest_on_a_cpu(members, lambda strategy: seconds[strategy.stack] / 1e3) == Strategy(winner)


@pytest.mark.parametrize(
    ("stepper_type", "count"), [(LoneStepper, 4), (PackedStepper, 4), (PackedStepper, 1)]
)
def test_steps_stay_on_the_device_and_never_read_from_it(stepper_type, count):
    # A meta tensor has no values, so reading one on the host raises, as does mixing it with the CPU's.
    runs = make_runs(*MATES[:count], schedule="cosine", crop_padding=1, flip=True, sparsity_weight=0.1)
    members = [Member([run], shape_of(run), Examples(torch.zeros(0, device="meta"), None)) for run in runs]
    batches = Batches(resident_splits(sample(), runs[0].config, "meta")["train"], runs[0].config)
    stepper_type(members, batches).advance(next_batches(members, 2, batches))
    assert all(tensor.is_meta for member in members for tensor in member.state)


def test_warming_up_raises_only_where_the_device_cannot_train():
    warm_up("cpu")
    with pytest.raises(RuntimeError, match="cannot train on meta"):
        warm_up("meta")
