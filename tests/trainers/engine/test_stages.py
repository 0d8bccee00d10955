"""Runs whose optimiser's settings change as they train."""

from dataclasses import replace

import pytest
import torch

from sweeplaw_trainers.contract.runs import Checkpoint
from sweeplaw_trainers.contract.stages import STAGES, stages_of
from sweeplaw_trainers.engine import train_pack
from sweeplaw_trainers.engine.batches import resident_splits
from sweeplaw_trainers.engine.member import build_model
from sweeplaw_trainers.engine.order import batch_indices
from sweeplaw_trainers.engine.strategy import LONE, Strategy
from tests.support.training import DEVICE, Recorder, make_runs, sample, shape_of

EARLIER = [{"steps": 5, "lr": 0.03, "weight_decay": 0.0}, {"steps": 20, "lr": 0.001, "weight_decay": 0.3}]


def by_hand(run):
    """The validation loss at each stage's end, with torch's own optimiser."""
    splits, model = (
        resident_splits(sample(), run.config, "cpu"),
        build_model(run.config, run.seed, shape_of(run)),
    )
    optimizer = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW}[run.config["optimizer"]](
        model.parameters()
    )
    (inputs, targets), losses, done = splits["train"], {}, 0
    batches = batch_indices(run.seed, len(targets), run.config["batch_size"], 0, run.config["steps"])
    for stage in stages_of(run.config):
        optimizer.param_groups[0] |= {name: stage[name] for name in ("lr", "weight_decay")}
        for batch in batches[done : (done := stage["steps"])]:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs[batch]), targets[batch]).backward()
            optimizer.step()
        losses[done] = torch.nn.functional.cross_entropy(model(splits["val"][0]), splits["val"][1]).item()
    return losses


def trained(runs, strategy):
    train_pack(runs, sample(), DEVICE, channel := Recorder(), strategy)
    return channel


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("strategy", [LONE, Strategy(3), None], ids=str)
def test_stages_equal_a_plain_loop_from_the_start_and_from_the_parents_checkpoint(optimizer, strategy):
    runs = make_runs({"lr": 0.02}, {"lr": 0.01}, {}, optimizer=optimizer, steps=30, lr=0.02, weight_decay=0.1)
    runs = [replace(run, config=run.config | {STAGES: EARLIER}) for run in runs]
    parent = trained([replace(runs[0], config=stages_of(runs[0].config)[-2])], strategy)
    [saved] = [event.saved for event in parent.events if isinstance(event, Checkpoint)]
    channel = trained([replace(runs[0], saved=saved), *runs[1:]], strategy)
    for run, first in zip(runs, (20, 0, 0), strict=True):
        expected = {step: loss for step, loss in by_hand(run).items() if step >= first}
        assert {each.step: each.metrics["val_loss"] for each in channel.points(run)} == pytest.approx(
            expected, rel=1e-4
        )
    assert set(channel.paths.values()) <= ({"fast"} if strategy == Strategy(3) else {"fast", "plain"})
