"""A trained model, as the measures see it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module

import torch
from torch import Tensor, nn

from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.measures import MEASURES, Undefined, measures_of
from sweeplaw_trainers.tasks.base import Examples, Task

_SAMPLE = 1_000
_MARGIN_QUANTILE = 0.05


@dataclass
class Subject:
    module: nn.Module
    """In eval mode, and trained no further."""
    initial: Sequence[Tensor]
    """`weights` before training."""
    task: Task
    config: Config
    seed: int
    train: Examples
    heartbeat: Callable[[], None]
    retrain: Callable[[Config], dict[str, float]]
    """The final metrics of the same run with some parameters changed."""

    @cached_property
    def weights(self) -> list[Tensor]:
        return [weight for weight in self.module.parameters() if weight.requires_grad]

    @cached_property
    def sample(self) -> Examples:
        """The training set is shuffled, so its start is a fair sample."""
        return Examples(self.train.inputs[:_SAMPLE], self.train.targets[:_SAMPLE])

    def mean_losses(self) -> Iterator[Tensor]:
        """Terms that sum to the sample's mean loss, each small enough to differentiate."""
        count = self.task.count(self.sample.targets)
        for inputs, targets in self.task.pieces(self.sample):
            self.heartbeat()
            yield self.task.loss(self.module(inputs), targets) / count

    @torch.no_grad()
    def leads(self) -> Tensor:
        """By how much each training example's true logit exceeds the best other one."""
        found = []
        for inputs, targets in self.task.pieces(self.train):
            self.heartbeat()
            logits, own = self.module(inputs), targets[:, None]
            found.append(logits.gather(1, own)[:, 0] - logits.scatter(1, own, -math.inf).amax(1))
        return torch.cat(found)

    @cached_property
    def margin(self) -> float:
        return self.leads().double().quantile(_MARGIN_QUANTILE).item()

    def compute(self, name: str) -> dict[str, float]:
        """Raises Undefined."""
        values = getattr(import_module(f"{__package__}.{MEASURES[name].module}"), name)(self)
        return dict(
            zip(MEASURES[name].metrics, values if isinstance(values, tuple) else (values,), strict=True)
        )

    def measure(self) -> dict[str, float]:
        """Those that the config lists. One that turns out undefined is NaN, and costs the run nothing."""
        metrics: dict[str, float] = {}
        for name in measures_of(self.config):
            try:
                metrics |= self.compute(name)
            except Undefined:
                metrics |= dict.fromkeys(MEASURES[name].metrics, math.nan)
        return metrics
