"""What the tests of the proof and of the audit share."""

from dataclasses import replace

import pytest
import torch
from torch import nn

from tests.support.training import (
    train,
)


class Through(nn.Module):
    """A function of (batch, 4, 5, 5) and of some layers, between two linear maps."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)
        self.stem, self.head = nn.Conv2d(1, 4, 3), nn.LazyLinear(10)
        self.register_buffer("order", torch.randperm(5))

    def forward(self, images):
        return self.head(self.function(self.stem(3 * images - 1), self).flatten(1))


def plainly(runs):
    return train([replace(run, plain="asked for") for run in runs])


def assert_equal_plain_runs(channel, runs):
    plain = plainly(runs)
    for run in runs:
        assert channel.ending(run).state == "completed", channel.ending(run).error
        for ours, theirs in zip(channel.points(run), plain.points(run), strict=True):
            assert ours.metrics["val_loss"] == pytest.approx(theirs.metrics["val_loss"], rel=1e-4)
