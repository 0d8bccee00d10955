from dataclasses import replace

import pytest
import torch
from torch import nn

from sweeplaw_trainers.contract.allowance import Allowance
from sweeplaw_trainers.contract.runs import Checkpoint, Ended, Point
from sweeplaw_trainers.engine import heartbeat, roster, train_pack
from sweeplaw_trainers.engine.member import Member
from sweeplaw_trainers.engine.strategy import LONE, Strategy
from tests.support.training import DEVICE, Recorder, assert_equals_reference, make_runs, sample, train


def stateful(shape):
    layers = nn.Linear(shape.features, 16), nn.BatchNorm1d(16), nn.Dropout(0.3), nn.Linear(16, shape.outputs)
    return nn.Sequential(nn.Flatten(), *layers)


@pytest.mark.parametrize("signs_of_life", range(2, 12))
def test_a_resumed_run_equals_an_uninterrupted_one_digit_for_digit(
    register_model, monkeypatch, signs_of_life
):
    register_model(stateful)
    (run,) = make_runs({}, model="custom", momentum=0.9)
    whole = train([run], LONE).points(run)

    monkeypatch.setattr(heartbeat, "SECONDS_APART", 0)
    first, answers = Recorder(), iter([True] * signs_of_life)
    first.keep_going = lambda _: next(answers, False)
    train([run], LONE, first)
    saved = first.events[-1].saved
    torch.manual_seed(signs_of_life)
    second = train([replace(run, saved=saved)], LONE)
    assert [point for point in first.points(run) if point.step < saved.step] + second.points(run) == whole


def test_a_stack_goes_on_from_its_periodic_checkpoints():
    runs, first = make_runs({}, {"lr": 0.2}, momentum=0.9), Recorder()
    train_pack(runs, sample(), DEVICE, first, Strategy(2), Allowance(checkpoint_seconds=0))
    saved = {event.run_ids[0]: event.saved for event in first.events[::-1] if isinstance(event, Checkpoint)}
    second = train([replace(run, saved=saved[run.id]) for run in runs], Strategy(2))
    for run in runs:
        assert_equals_reference(second, run)


def test_runs_that_differ_only_in_length_are_one_training(monkeypatch):
    built = []
    monkeypatch.setattr(roster, "Member", lambda *arguments: built.append(1) or Member(*arguments))
    runs = make_runs({"steps": 3}, {"steps": 12}, {"steps": 20}, seed=4)
    channel = train(runs)
    assert len(built) == 1
    for run in runs:
        assert len(channel.points(run)) == 3
        assert_equals_reference(channel, run)


def test_a_run_that_raises_fails_alone_and_no_point_comes_twice(register_model):
    class Fragile(nn.Linear):
        def forward(self, images):
            if not self.training and self.weight.abs().max() > 50:
                raise ZeroDivisionError("too heavy")
            return super().forward(images.flatten(1))

    register_model(lambda shape: Fragile(shape.features, shape.outputs))
    *healthy, fragile = runs = make_runs({}, {}, {}, {"lr": 1e4, "evaluations": 1}, model="custom")
    channel = train(runs, Strategy(4))
    assert "too heavy" in channel.ending(fragile).error
    for run in healthy:
        assert [point.step for point in channel.points(run)] == [4, 8, 12]
        assert_equals_reference(channel, run)


def test_a_pack_is_split_until_the_memory_holds_it():
    class Cramped(Strategy):
        def stepper(self, members, train):
            if len(members) > 2:
                raise torch.OutOfMemoryError
            return super().stepper(members, train)

    runs = make_runs(*[{}] * 7)
    channel = train(runs, Cramped(7))
    for run in runs:
        assert_equals_reference(channel, run)


def test_only_as_many_runs_are_built_as_the_allowance_holds():
    runs, channel = make_runs({}, {}, {}), Recorder()
    train_pack(runs, sample(), DEVICE, channel, Strategy(3), Allowance(memory=1))
    assert [type(event) for event in channel.events] == [Point, Point, Point, Ended] * 3
