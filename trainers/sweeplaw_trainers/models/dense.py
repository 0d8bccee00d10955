"""Fully connected models."""

from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from sweeplaw_trainers.contract.data import DataShape
from sweeplaw_trainers.contract.registry import Size, model
from sweeplaw_trainers.models.common import Dropout, require_numbers

if TYPE_CHECKING:
    from torch import nn


def _layer_sizes(shape: DataShape, width: int, depth: int) -> list[tuple[int, int]]:
    return list(pairwise([shape.features, *[width] * depth, shape.outputs]))


def _size(shape: DataShape, width: int = 0, depth: int = 0, **_: Any) -> Size:
    require_numbers(shape, "a dense model")
    weights = sum((inputs + 1) * outputs for inputs, outputs in _layer_sizes(shape, width, depth))
    return Size(
        weights, multiply_adds=weights, activations=shape.features + 2 * width * depth, layers=depth + 1
    )


@model("mlp", size=_size)
def mlp(
    shape: DataShape,
    width: Annotated[int, Field(ge=1, le=100_000, description="Units in each hidden layer")] = 100,
    depth: Annotated[int, Field(ge=0, le=1_000, description="Hidden layers; 0 is a linear model")] = 1,
    activation: Annotated[
        Literal["relu", "tanh", "sigmoid"], Field(description="Of the hidden units")
    ] = "relu",
    dropout: Dropout = 0.0,
) -> "nn.Module":
    """A multilayer perceptron with PyTorch's default initialisation."""
    from torch import nn

    unit = {"relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}[activation]
    *hidden, last = _layer_sizes(shape, width, depth)
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in hidden:
        layers += [nn.Linear(inputs, outputs), unit()]
        if dropout:
            layers.append(nn.Dropout(dropout))
    return nn.Sequential(*layers, nn.Linear(*last))


@model("linear", size=_size)
def linear(shape: DataShape) -> "nn.Module":
    """Linear or logistic regression."""
    return mlp(shape, depth=0)


@model("random_features", size=lambda shape, width, **_: _size(shape, width, depth=1))
def random_features(
    shape: DataShape,
    width: Annotated[int, Field(ge=1, le=1_000_000, description="Features")] = 100,
    bandwidth: Annotated[
        float, Field(gt=0, description="The kernel's length scale over √(input count)")
    ] = 1.0,
) -> "nn.Module":
    """A linear model, starting from zero, on fixed random Fourier features of a Gaussian kernel."""
    from sweeplaw_trainers.models.layers import RandomFeatures

    return RandomFeatures(shape.features, width, shape.outputs, bandwidth)
