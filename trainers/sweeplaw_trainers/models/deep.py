"""Very deep networks with no skips or norms, initialised as mean-field theory describes."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from sweeplaw_trainers.contract.data import DataShape
from sweeplaw_trainers.contract.parameters import ConfigError
from sweeplaw_trainers.contract.registry import Size, model
from sweeplaw_trainers.contract.runs import Config, Scalar
from sweeplaw_trainers.models.common import require_images, require_numbers

if TYPE_CHECKING:
    from torch import nn

Depth = Annotated[int, Field(ge=1, le=20_000, description="Layers between the stem and the head")]
Width = Annotated[int, Field(ge=2, le=8_192, description="Units or channels")]
Activation = Annotated[Literal["tanh", "relu", "erf"], Field(description="After every layer")]
WeightVariance = Annotated[float | str, Field(description="σw², or `critical` for the edge of chaos")]
BiasVariance = Annotated[float, Field(ge=0, le=100, description="σb²")]
MODELS = ("deep_mlp", "deep_cnn")
_LARGEST_VARIANCE = 100


def settle(config: dict[str, Scalar]) -> None:
    """`critical` becomes its number, so that it names the same run and has a place on an axis."""
    from sweeplaw_trainers.theory.mean_field import critical_weight_variance

    given: Any = config["weight_variance"]
    if given == "critical":
        given = round(critical_weight_variance(config["activation"], config["bias_variance"]), 9)
    if isinstance(given, bool | str) or not 0 < given <= _LARGEST_VARIANCE:
        wanted = f"above 0 and at most {_LARGEST_VARIANCE}, or `critical`"
        raise ConfigError("weight_variance", f"weight_variance must be {wanted}, not {given!r:.80}")
    config["weight_variance"] = float(given)
    if config["init"] != "gaussian":
        config.pop("spread", None)


def caution(config: Config) -> str | None:
    """Where theory says that the run cannot train."""
    from sweeplaw_trainers.theory.mean_field import Ensemble, fixed_point

    values: list[Any] = [config[name] for name in ("activation", "weight_variance", "bias_variance")]
    limit = fixed_point(Ensemble(*values)).trainable_depth
    if int(config["depth"]) <= limit:
        return None
    return (
        f"mean-field theory says that weight_variance {values[1]:g} trains "
        f"only to a depth of about {limit:.0f}"
    )


def _mlp_size(shape: DataShape, depth: int, width: int, **_: Any) -> Size:
    require_numbers(shape, "deep_mlp")
    weights = width * (shape.features + depth * width + shape.outputs)
    return Size(weights, weights, 2 * depth * width, depth + 1)


def _cnn_size(shape: DataShape, depth: int, width: int, **_: Any) -> Size:
    require_images(shape, "deep_cnn")
    # The stem's larger images count as much as five more layers.
    pixels, weights = (-(-shape.inputs[1] // 4)) ** 2, 9 * width**2 * (depth + 5)
    return Size(weights, weights * pixels, 6 * (depth + 5) * width * pixels, depth + 4)


@model("deep_mlp", size=_mlp_size)
def deep_mlp(
    shape: DataShape,
    depth: Depth = 16,
    width: Width = 64,
    activation: Activation = "tanh",
    init: Literal["gaussian", "orthogonal"] = "gaussian",
    weight_variance: WeightVariance = "critical",
    bias_variance: BiasVariance = 2e-5,
) -> "nn.Module":
    """A plain deep perceptron."""
    from torch import nn

    from sweeplaw_trainers.models.initialising import UNITS, Initialiser

    made = Initialiser(init, float(weight_variance), bias_variance)
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs in [shape.features, *[width] * (depth - 1)]:
        layers += [made.dense(nn.Linear(inputs, width)), UNITS[activation]()]
    return nn.Sequential(*layers, nn.Linear(width, shape.outputs))


@model("deep_cnn", size=_cnn_size)
def deep_cnn(
    shape: DataShape,
    depth: Depth = 16,
    width: Width = 32,
    activation: Activation = "tanh",
    init: Literal["delta_orthogonal", "orthogonal_kernel", "orthogonal", "gaussian"] = "delta_orthogonal",
    weight_variance: WeightVariance = "critical",
    bias_variance: BiasVariance = 2e-5,
    spread: Annotated[
        float, Field(ge=0, le=1, description="Of a Gaussian kernel's variance, from one-hot to uniform")
    ] = 1.0,
) -> "nn.Module":
    """Three convolutions, `depth` circular ones, global average pooling and a linear head."""
    from torch import nn

    from sweeplaw_trainers.models.initialising import UNITS, Initialiser
    from sweeplaw_trainers.models.layers import BatchLast, CircularConvolution, MeanOverPixels

    made, unit = Initialiser(init, float(weight_variance), bias_variance, spread), UNITS[activation]
    # The stem is alike under every init, so that they differ in the deep part alone.
    stem = Initialiser("orthogonal", float(weight_variance), bias_variance)
    layers: list[nn.Module] = []
    for inputs, stride in ((shape.inputs[0], 1), (width, 2), (width, 2)):
        layers += [stem.dense(nn.Conv2d(inputs, width, 3, stride, padding=1)), unit()]
    layers.append(BatchLast())
    for _ in range(depth):
        layers += [made.circular(CircularConvolution(width, -(-shape.inputs[1] // 4))), unit()]
    return nn.Sequential(*layers, MeanOverPixels(), nn.Linear(width, shape.outputs))
