"""What the built-in models share."""

from typing import Annotated

from pydantic import Field

from sweeplaw_trainers.contract.data import DataShape
from sweeplaw_trainers.contract.parameters import ConfigError
from sweeplaw_trainers.tasks import TASKS

Dropout = Annotated[float, Field(ge=0, lt=1, description="Share of units dropped in training")]


def require_numbers(shape: DataShape, model: str) -> None:
    if TASKS[shape.task].reads_tokens:
        raise ConfigError("model", f"{model} cannot read tokens; use the model decoder or transformer")


def require_images(shape: DataShape, model: str) -> None:
    if not shape.is_image:
        raise ConfigError("model", f"{model} needs square images, and an example's shape is {shape.inputs}")
