"""The two convolutional families of Nakkiran et al. (arXiv:1912.02292)."""

from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from sweeplaw_trainers.contract.data import DataShape
from sweeplaw_trainers.contract.registry import Size, model
from sweeplaw_trainers.models.common import Dropout, require_images

if TYPE_CHECKING:
    from torch import nn

Width = Annotated[
    int, Field(ge=1, le=4096, description="Channels of the first stage; each stage doubles them")
]


def _size(shape: DataShape, name: str, convolutions: list[tuple[int, int, int]]) -> Size:
    """Each convolution is its input channels, output channels and how much smaller its side is."""
    require_images(shape, name)
    weights = [9 * inputs * outputs for inputs, outputs, _ in convolutions]
    pixels = [max(shape.inputs[1] // shrink, 1) ** 2 for *_, shrink in convolutions]
    activations = sum(4 * outputs * each for (_, outputs, _), each in zip(convolutions, pixels, strict=True))
    return Size(sum(weights), sum(map(int.__mul__, weights, pixels)), activations, 2 * len(weights))


def _stages(shape: DataShape, width: int) -> list[tuple[int, int]]:
    return list(pairwise([shape.inputs[0], width, 2 * width, 4 * width, 8 * width]))


def _cnn_size(shape: DataShape, width: int, **_: Any) -> Size:
    return _size(
        shape,
        "cnn5",
        [(*stage, shrink) for stage, shrink in zip(_stages(shape, width), (1, 1, 2, 4), strict=True)],
    )


def _resnet_size(shape: DataShape, width: int) -> Size:
    return _size(shape, "resnet18", [(width << stage, width << stage, 1 << stage) for stage in range(4)] * 4)


@model("cnn5", size=_cnn_size)
def cnn5(shape: DataShape, width: Width = 64, dropout: Dropout = 0.0) -> "nn.Module":
    """Four convolutions with batch norm, and a linear head."""
    from torch import nn

    layers: list[nn.Module] = []
    for number, (inputs, outputs) in enumerate(_stages(shape, width)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
        if number:
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
    layers += [nn.MaxPool2d(-(-shape.inputs[1] // 8)), nn.Flatten()]
    if dropout:
        layers.append(nn.Dropout(dropout))
    return nn.Sequential(*layers, nn.Linear(8 * width, shape.outputs))


@model("resnet18", size=_resnet_size)
def resnet18(shape: DataShape, width: Width = 64) -> "nn.Module":
    """A pre-activation ResNet18."""
    from torch import nn

    from sweeplaw_trainers.models.layers import PreActivationBlock

    layers: list[nn.Module] = [nn.Conv2d(shape.inputs[0], width, 3, padding=1, bias=False)]
    for number, (inputs, outputs) in enumerate([(width, width), *_stages(shape, width)[1:]]):
        layers += [
            PreActivationBlock(inputs, outputs, 2 if number else 1),
            PreActivationBlock(outputs, outputs, 1),
        ]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8 * width, shape.outputs))
