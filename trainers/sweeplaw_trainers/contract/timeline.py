"""A run's updates: how many, on how many examples each, and after which it is evaluated."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.contract.stages import STAGES, stages_of


class Stage(NamedTuple):
    """Updates with one batch size."""

    start: int
    stop: float
    seen: int
    """Examples before it."""
    batch_size: int


def stages(config: Config) -> Iterator[Stage]:
    """The last has no end. A growing batch changes after as many examples as a decaying lr would."""
    first, largest = int(config["batch_size"]), int(config["train_size"])
    start, seen, size, number = 0, 0, first, 0
    while config["schedule"] == "grow_batch" and size < largest:
        number += 1
        steps = max(0, -((seen - number * int(config["decay_every"]) * first) // size))
        yield Stage(start, start + steps, seen, size)
        start, seen = start + steps, seen + steps * size
        size = min(round(first / float(config["decay_factor"]) ** number), largest)
    yield Stage(start, math.inf, seen, size)


def stage_at(config: Config, step: int) -> Stage:
    return next(stage for stage in stages(config) if step < stage.stop)


def planned_steps(config: Config) -> int:
    if "steps" in config:
        return int(config["steps"])
    if "epochs" in config:
        examples = int(config["epochs"]) * int(config["train_size"])
    else:
        examples = -(-int(config["tokens"]) // int(config["tokens_per_example"]))
    ends = (
        (stage.start - (stage.seen - examples) // stage.batch_size, stage.stop) for stage in stages(config)
    )
    return next(end for end, stop in ends if end <= stop)


def trunk_steps(config: Config) -> int:
    """For how many updates it is the same training as a longer run of its lineage."""
    steps = planned_steps(config)
    return steps - round(config["cooldown"] * steps) if config["schedule"] == "wsd" else steps


def examples_seen(config: Config, step: int) -> int:
    stage = stage_at(config, step)
    return stage.seen + (step - stage.start) * stage.batch_size


def evaluation_steps(config: Config) -> list[int]:
    if STAGES in config:
        return sorted(set(map(planned_steps, stages_of(config))))
    steps = planned_steps(config)
    count = min(int(config["evaluations"]), steps)
    if config["evaluation_spacing"] == "log":
        return sorted({round(steps ** (index / count)) for index in range(1, count)} | {steps})
    return [steps * index // count for index in range(1, count + 1)]
