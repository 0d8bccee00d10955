"""Whether a run's model, loss, optimiser and data go together."""

from collections.abc import Mapping
from typing import Protocol

from sweeplaw_trainers.contract.data import DataShape
from sweeplaw_trainers.contract.parameters import ConfigError, Parameter
from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.tasks import TASKS


class Part(Protocol):
    @property
    def parameters(self) -> Mapping[str, Parameter]: ...
    @property
    def module(self) -> str | None: ...
    @property
    def loss(self) -> str | None: ...


def check_recipe(config: Config, model: Part, optimizer: Part, shape: DataShape) -> None:
    if not (model.loss or TASKS[shape.task].has_a_loss):
        raise ConfigError(
            "model", f"{config['dataset']} needs a model with a `loss`, or one that `returns_loss`"
        )
    if shape.layout.fields[1:] and not model.module:
        raise ConfigError("model", f"{config['dataset']} has several inputs, and {config['model']} takes one")
    is_squared = config.get("loss") == "squared"
    if is_squared and model.loss:
        raise ConfigError("loss", f"{config['model']} has its own loss; remove this")
    if (
        config.get("label_smoothing")
        and "label_smoothing" not in model.parameters
        and (model.loss or is_squared)
    ):
        raise ConfigError("label_smoothing", "it is for the built-in cross-entropy; remove it")
    if config["decoupled"] and optimizer.module and "decoupled" not in optimizer.parameters:
        raise ConfigError("decoupled", f"it is for built-in optimisers, and {config['optimizer']} is yours")
    if (
        config["model"] == "decoder"
        and config["mup"]
        and config["optimizer"] not in ("adam", "adamw", "muon")
    ):
        raise ConfigError(
            "mup", "it scales the learning rates of adam, adamw or muon; choose one as the optimizer"
        )
