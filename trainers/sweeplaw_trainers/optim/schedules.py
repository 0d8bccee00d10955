"""Factors on the learning rate, and an optimiser's coefficients at each step."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from sweeplaw_trainers.contract.registry import registered, rule_of, schedule
from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.contract.timeline import planned_steps, stage_at, trunk_steps

Counts = NDArray[np.int64]
Every = Annotated[int, Field(ge=1, description="Updates between decays")]
Factor = Annotated[float, Field(ge=0.001, le=0.999, description="What each decay multiplies lr by")]
Horizon = Annotated[int | None, Field(ge=1, description="The step at which lr is 0; by default the last")]

SHRINK = "shrink"
"""The coefficient by which decoupled weight decay multiplies the weights."""


@schedule("constant")
def constant(done: Counts, config: Config) -> float:
    """No decay."""
    return 1.0


@schedule("step")
def step(done: Counts, config: Config, decay_every: Every = 1000, decay_factor: Factor = 0.1) -> Any:
    """Multiply by a factor at even intervals."""
    return decay_factor ** (done // decay_every)


@schedule("inverse_sqrt")
def inverse_sqrt(done: Counts, config: Config, decay_every: Every = 512) -> Any:
    """1 / √(1 + ⌊step / decay_every⌋)."""
    return (1.0 + done // decay_every) ** -0.5


@schedule("cosine")
def cosine(done: Counts, config: Config, horizon: Horizon = None) -> Any:
    """Half a cosine from lr to 0."""
    return (1 + np.cos(np.pi * np.minimum(done / (horizon or planned_steps(config)), 1))) / 2


@schedule("linear")
def linear(done: Counts, config: Config, horizon: Horizon = None) -> Any:
    """A straight line from lr to 0."""
    return np.maximum(1 - done / (horizon or planned_steps(config)), 0)


@schedule("wsd")
def wsd(
    done: Counts,
    config: Config,
    cooldown: Annotated[
        float, Field(gt=0, le=1, description="The last share of a run, in which lr falls")
    ] = 0.2,
) -> Any:
    """Warmup-stable-decay: constant, and then a straight line to 0. Runs of any length share one trunk."""
    steps = planned_steps(config)
    return np.minimum((steps - done) / max(steps - trunk_steps(config), 1), 1)


@schedule("grow_batch")
def grow_batch(done: Counts, config: Config, decay_every: Every = 1000, decay_factor: Factor = 0.5) -> Any:
    """Grow the batch where `step` would decay lr, and decay lr only once the batch is the whole set."""
    first, stage = int(config["batch_size"]), stage_at(config, int(done[0]))
    decays = (stage.seen + (done - stage.start) * stage.batch_size) // (decay_every * first)
    full = stage.batch_size == config["train_size"]
    return np.minimum(decay_factor**decays * stage.batch_size / first, 1) if full else np.ones(len(done))


def scheduled(lr: float, config: Config, done: int, steps: int) -> Any:
    """For the next updates of one stage."""
    counts, warmup = np.arange(done, done + steps), int(config["warmup_steps"])
    rates = lr * registered().schedules[str(config["schedule"])].call(config, counts, config)
    return rates * np.minimum((counts + 1) / warmup, 1) if warmup else rates


def coefficients(config: Config, done: int, steps: int, missed: int = 0) -> dict[str, Any]:
    """For the next updates of one stage. Each is a float where it never changes, and otherwise an array.

    They are for a weight that has `missed` so many of the updates that are done.
    """
    rule, counts = rule_of(config), np.arange(done, done + steps)
    assert rule is not None
    values = rule.arguments(config)
    values["lr"] = scheduled(values["lr"], config, done, steps)
    if rule.decoupled or config["decoupled"]:
        values |= {SHRINK: 1 - values["lr"] * values["weight_decay"], "weight_decay": 0.0}
    return values | (rule.by_step(counts + 1 - missed, **values) if rule.by_step else {})
