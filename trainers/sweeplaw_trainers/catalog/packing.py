"""What a scheduler can know of a run of the built-in trainer without building it."""

import json
import math
from collections.abc import Collection

from sweeplaw_trainers.contract.data import DataInfo, DataShape
from sweeplaw_trainers.contract.registry import Size, registered, rule_of
from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.contract.stages import STAGES
from sweeplaw_trainers.contract.timeline import examples_seen, planned_steps

_BUDGETS = ("steps", "epochs", "tokens")
_DURATION = (*_BUDGETS, "evaluations", "evaluation_spacing", "warmup_steps", "horizon")

# Fitted to 46 packs of the built-in models on one core with AVX2, nine in ten within a factor of 2.
_SECONDS_PER_LAYER, _SECONDS_PER_NUMBER_UPDATED = 16e-6, 0.45e-9
_SECONDS_PER_MULTIPLY_ADD, _SECONDS_PER_ACTIVATION = 29e-12, 1.9e-9
_UNDECLARED_SIZE = Size(weights=100_000, multiply_adds=1_000_000, activations=0)
_FORWARD_PASSES_PER_UPDATE = 2.5


def pack_key(config: Config, taken: Collection[str] = ()) -> str:
    """Runs with equal keys differ only in seed, duration and the optimiser's parameters.

    `taken` are the names that the model or the dataset takes too.
    """
    free = {STAGES, *_DURATION, *(rule.parameters if (rule := rule_of(config)) else ())}.difference(taken)
    return json.dumps({name: value for name, value in config.items() if name not in free}, sort_keys=True)


def is_bound_to_its_length(config: Config, taken: Collection[str]) -> bool:
    """Whether a longer run would be another training from its start."""
    decays_throughout = config["schedule"] in ("cosine", "linear") and "horizon" not in config
    # A run that went on from a shorter one would not have the weights of that one's best point.
    keeps_best = config.get("weights", "final") != "final"
    return decays_throughout or keeps_best or any(name in taken for name in _BUDGETS)


def lineage(config: Config, taken: Collection[str]) -> str:
    """Runs with equal lineages and seeds differ only in where they stop, and so are one training."""
    bound = is_bound_to_its_length(config, taken)
    return json.dumps({name: config[name] for name in sorted(config) if bound or name not in _BUDGETS})


def work(config: Config, info: DataInfo) -> float:
    """A rough estimate of the seconds that a run takes on one CPU core."""
    steps = planned_steps(config)
    most = config.get("eval_size", info.held_out_size if info.is_lazy else math.inf)
    examples = min(int(config["train_size"]), most) + min(info.held_out_size, 2 * most)
    evaluated = min(int(config["evaluations"]), steps) * examples
    forward_passes = examples_seen(config, steps) * _FORWARD_PASSES_PER_UPDATE + evaluated
    size = size_of(config, info.shape)
    one_pass = size.activations * _SECONDS_PER_ACTIVATION + size.multiply_adds * _SECONDS_PER_MULTIPLY_ADD
    updated = size.weights * (1 + _slots(config))
    one_step = size.layers * _SECONDS_PER_LAYER + updated * _SECONDS_PER_NUMBER_UPDATED
    return steps * one_step + forward_passes * one_pass


def _slots(config: Config) -> int:
    return rule.slots if (rule := rule_of(config)) else 2


def memory(config: Config, info: DataInfo) -> int:
    """A rough estimate of the bytes that a run needs when it trains alone. Raises ConfigError."""
    size, slots = size_of(config, info.shape), _slots(config)
    at_once = int(config["batch_size"]) // int(config.get("accumulation", 1))
    return 4 * (size.weights * 2 * (2 + slots) + 2 * size.activations * at_once)


def size_of(config: Config, shape: DataShape) -> Size:
    model = registered().models.get(str(config["model"]))
    if model is None or model.size is None:
        return _UNDECLARED_SIZE
    return model.size(shape.resized(config.get("image_size")), **model.arguments(config))
