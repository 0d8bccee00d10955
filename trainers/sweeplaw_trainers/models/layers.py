"""The modules that torch does not have. Importing this imports torch."""

import math

import torch
from torch import Tensor, nn

_FEW_PIXELS_ACROSS = 4


class RandomFeatures(nn.Module):
    frequencies: Tensor
    phases: Tensor

    def __init__(self, inputs: int, features: int, outputs: int, bandwidth: float) -> None:
        super().__init__()
        self.register_buffer("frequencies", torch.randn(features, inputs) / (bandwidth * math.sqrt(inputs)))
        self.register_buffer("phases", 2 * math.pi * torch.rand(features))
        self.head = nn.Linear(features, outputs, bias=False)
        nn.init.zeros_(self.head.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        waves = nn.functional.linear(inputs.flatten(1), self.frequencies, self.phases).cos()
        return self.head(waves) * math.sqrt(2 / len(self.phases))


class PreActivationBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.activate = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU())
        self.residual = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        )
        self.stride = stride
        self.shortcut = nn.Conv2d(inputs, outputs, 1, bias=False) if inputs != outputs else None

    def forward(self, inputs: Tensor) -> Tensor:
        active = self.activate(inputs)
        if self.shortcut:
            # The same as a stride in the convolution, which would keep a narrow one from channels-last.
            inputs = self.shortcut(active[:, :, :: self.stride, :: self.stride])
        return self.residual(active) + inputs


class Erf(nn.Module):
    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.erf()


class BatchLast(nn.Module):
    """From (batch, channels, side, side) to (channels, pixels, batch)."""

    def forward(self, images: Tensor) -> Tensor:
        return images.flatten(2).permute(1, 2, 0).contiguous()


class MeanOverPixels(nn.Module):
    def forward(self, planes: Tensor) -> Tensor:
        return planes.mean(1).T


class CircularConvolution(nn.Linear):
    """3×3, on (channels, pixels, batch).

    On small images, shifting and one product beat padding and convolving.
    """

    shifts: Tensor

    def __init__(self, channels: int, side: int) -> None:
        super().__init__(9 * channels, channels)
        places = torch.arange(side**2).view(side, side)
        shifts = torch.cat(
            [places.roll((-down, -right), (0, 1)).flatten() for down in (-1, 0, 1) for right in (-1, 0, 1)]
        )
        # With very few pixels, a matrix of zeros and ones shifts them faster than a gather.
        self.register_buffer(
            "shifts", torch.eye(side**2)[shifts] if side <= _FEW_PIXELS_ACROSS else shifts, persistent=False
        )

    def forward(self, planes: Tensor) -> Tensor:
        patches = self.shifts @ planes if self.shifts.dim() == 2 else planes.index_select(1, self.shifts)
        outputs = self.weight @ patches.reshape(self.in_features, -1)
        return (outputs if self.bias is None else outputs + self.bias[:, None]).view(planes.shape)
