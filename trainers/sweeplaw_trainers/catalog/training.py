"""The parameters of every run of the built-in trainer, whatever its model and optimiser."""

from collections.abc import Callable, Collection
from typing import Literal

from pydantic import BaseModel, Field

from sweeplaw_trainers.contract.data import ENDLESS, DataInfo, DataShape
from sweeplaw_trainers.contract.parameters import ConfigError, ImpossiblePoint
from sweeplaw_trainers.contract.runs import Config, Scalar
from sweeplaw_trainers.tasks import TASKS
from sweeplaw_trainers.tasks.classification import Choosing

_USUAL_EVAL_SIZE = 1000


class Training(BaseModel):
    dataset: str = Field("mnist-5k", description="A registered dataset, or one in the data folder")
    model: str = Field("mlp", description="A registered model")
    optimizer: str = Field("sgd", description="A registered optimiser")
    schedule: str = Field("constant", description="A registered schedule of the learning rate")
    train_size: int | None = Field(None, ge=1, description="Training examples; all of them by default")
    image_size: int | None = Field(None, ge=1, description="Side in pixels; the dataset's own by default")
    data_seed: int = Field(0, ge=0, lt=2**32, description="Picks the training subset and the noisy labels")
    label_noise: float = Field(
        0.0, ge=0, le=1, description="Share of wrong training labels; 1 is fully random"
    )
    center: bool = Field(False, description="Subtract each input's mean over the dataset")
    input_scale: float = Field(1.0, gt=0, le=1e12, description="Multiplies the inputs")
    crop_padding: int = Field(0, ge=0, le=8, description="Pad by this many pixels and crop at random")
    flip: bool = Field(False, description="Mirror half of the training images")
    loss: Literal["cross_entropy", "squared"] = Field(
        "cross_entropy", description="Squared is against one-hot"
    )
    batch_size: int = Field(32, ge=1, description="Examples in each update")
    steps: int | None = Field(None, ge=1, le=10**12, description="Updates; give this, epochs or tokens")
    epochs: int | None = Field(None, ge=1, le=10**9, description="Passes over the data")
    tokens: int | None = Field(None, ge=1, le=10**15, description="Tokens to train on, padding included")
    tokens_per_example: int | None = Field(
        None, ge=1, description="For `tokens`; an example's length by default"
    )
    accumulation: int | None = Field(
        None, ge=1, le=4096, description="Each batch is computed in this many parts"
    )
    clip_norm: float | None = Field(
        None, gt=0, le=1e30, description="The most that all gradients' norm may be"
    )
    label_smoothing: float | None = Field(None, ge=0, lt=1, description="Of cross-entropy, in training")
    warmup_steps: int = Field(0, ge=0, description="Updates over which lr rises from 0")
    decoupled: bool = Field(False, description="Weight decay shrinks the weights, apart from the gradient")
    sparsity_weight: float = Field(0.0, ge=0, le=1e12, description="Of the KL penalty on activation rates")
    sparsity_target: float = Field(0.05, gt=0, lt=1, description="The activation rate that the penalty wants")
    precision: Literal["float32", "tf32", "bf16"] | None = Field(None, description="float32 by default")
    evaluations: int = Field(10, ge=1, le=10_000, description="How many, the last step included")
    eval_size: int | None = Field(None, ge=1, description="The most examples of a split that are evaluated")
    evaluation_spacing: Literal["linear", "log"] = Field("linear", description="Of their steps")


_NEEDS: dict[str, tuple[tuple[str, ...], Callable[[DataShape], bool]]] = {
    "images": (("image_size", "crop_padding", "flip"), lambda shape: shape.is_image),
    "classification": (("label_noise", "loss"), lambda shape: TASKS[shape.task].classifies),
    "classes or tokens": (("label_smoothing",), lambda shape: issubclass(TASKS[shape.task], Choosing)),
    "numbers as inputs": (
        ("center", "input_scale"),
        lambda shape: not (TASKS[shape.task].reads_tokens or shape.layout.fields[1:]),
    ),
}


CONDITIONAL = {name for names, _ in _NEEDS.values() for name in names}


def inapplicable(shape: DataShape) -> dict[str, str]:
    """The parameters that mean nothing on such data, each with what it needs."""
    return {name: need for need, (names, holds) in _NEEDS.items() if not holds(shape) for name in names}


def check_duration(config: Config, taken: Collection[str]) -> None:
    """A model or a dataset may have `taken` the name `tokens` for a size of its own."""
    given = [name for name in ("steps", "epochs", "tokens") if name in config]
    given = [name for name in given if name != "tokens" or name not in taken]
    if given[1:]:
        raise ConfigError(
            given[1], f"{given[0]} and {given[1]} both say how long to train; remove one of them"
        )
    if not given:
        raise ConfigError("steps", "nothing says how long to train; give steps, epochs or tokens")


def fit_to_dataset(config: dict[str, Scalar], info: DataInfo) -> None:
    if "steps" not in config and "epochs" not in config:
        if not (
            TASKS[info.shape.task].reads_tokens
            or info.shape.task == "custom"
            or "tokens_per_example" in config
        ):
            raise ConfigError("tokens", f"{config['dataset']} holds no tokens; give tokens_per_example")
        config.setdefault("tokens_per_example", info.shape.tokens)
    if info.shape.task == "tokens":
        config.setdefault("eval_size", _USUAL_EVAL_SIZE)
    if info.is_stream:
        _check_stream(config, info)
    largest = {"train_size": info.train_size} | (
        {"image_size": info.shape.inputs[1]} if info.shape.is_image else {}
    )
    for name, most in largest.items():
        if int(config.setdefault(name, most)) > most:
            raise ConfigError(
                name, f"{name} must be at most {most} on {config['dataset']}, not {config[name]}"
            )
    if int(config["batch_size"]) > int(config["train_size"]):
        raise ImpossiblePoint(
            "batch_size",
            f"batch_size {config['batch_size']} exceeds train_size {config['train_size']}; "
            "lower batch_size or raise train_size",
        )
    if int(config["batch_size"]) % int(config.get("accumulation", 1)):
        raise ImpossiblePoint(
            "accumulation",
            f"batch_size {config['batch_size']} is no multiple of accumulation {config['accumulation']}",
        )


def _check_stream(config: Config, info: DataInfo) -> None:
    asked = {
        "train_size": config.get("train_size", info.train_size) != info.train_size,
        "label_noise": config.get("label_noise"),
        "epochs": "epochs" in config and info.train_size == ENDLESS,
        "schedule": config["schedule"] == "grow_batch",
    }
    for name in filter(asked.get, asked):
        raise ConfigError(
            name, f"{name} {config[name]} does not work on a stream, such as {config['dataset']}"
        )
