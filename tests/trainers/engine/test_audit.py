"""The audit finds what the proof has wrongly admitted."""

from torch import nn

from sweeplaw_trainers.contract.runs import Point, Restarted, Routed
from sweeplaw_trainers.engine.proof import operators
from sweeplaw_trainers.engine.strategy import Strategy
from tests.support.proofs import Through, assert_equal_plain_runs
from tests.support.training import (
    Recorder,
    assert_equals_reference,
    make_runs,
    train,
)


class Everything(Recorder):
    def emit(self, event):
        self.events.append(event)


def test_the_audit_alone_finds_a_small_gradient_that_should_be_none(register_model, monkeypatch):
    monkeypatch.delitem(operators._ONLY_WITH, "embedding")
    register_model(lambda: Through(lambda x, own: x + 1e-5 * own.layers[0](own.order), nn.Embedding(7, 5, 0)))
    runs = make_runs({}, {}, {}, model="custom", optimizer="adam", lr=0.01, steps=40)
    events = train(runs, Strategy(3), Everything()).events
    [verdict] = [
        each for each in events if isinstance(each, Routed) and each.for_good and "run-1" in each.run_ids
    ]
    assert "changed layers.0.weight unlike a plain step" in verdict.reason
    assert_equal_plain_runs(train(runs, Strategy(3)), runs)


def test_a_run_that_goes_wrong_late_starts_again_on_the_plain_path(register_model, monkeypatch):
    class Late(nn.Linear):
        def forward(self, images):
            return super().forward(images.flatten(1)) * factor

    class Turning(Everything):
        def emit(self, event):
            nonlocal factor
            super().emit(event)
            # Behind the proof's back, and only until the run starts again.
            factor = (
                1
                if any(isinstance(each, Restarted) for each in self.events)
                else 1 + isinstance(event, Point)
            )

    factor = 1
    register_model(lambda: Late(49, 10))
    [run] = make_runs({}, model="custom", steps=600, evaluations=6)
    events = train([run], Strategy(1), Turning()).events
    restart = events.index(Restarted((run.id,)))
    assert [each.step for each in events[:restart] if isinstance(each, Point)] == [100, 200]
    assert "at step 256" in events[restart + 1].reason
    (channel := Recorder()).events = events[restart + 2 :]
    assert_equals_reference(channel, run)


def test_the_audit_bears_with_a_bias_whose_gradient_is_only_rounding(fallbacks):
    options = {
        "model": "cnn5",
        "width": 4,
        "image_size": 28,
        "batch_size": 32,
        "optimizer": "adam",
        "lr": 0.001,
    }
    train(make_runs({}, {}, **options, steps=17, evaluations=1), Strategy(1, channels_last=True))
    assert not fallbacks()
