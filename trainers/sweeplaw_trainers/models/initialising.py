"""Random weights with a given variance: Gaussian, or orthogonal in one of three ways.

Importing this imports torch.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from sweeplaw_trainers.models.layers import CircularConvolution, Erf
from sweeplaw_trainers.theory.mean_field import variance_profile

UNITS = {"tanh": nn.Tanh, "relu": nn.ReLU, "erf": Erf}


@dataclass(frozen=True)
class Initialiser:
    kind: str
    weight_variance: float
    bias_variance: float
    spread: float = 1.0

    def dense(self, layer: nn.Linear | nn.Conv2d) -> nn.Module:
        rows, columns = layer.weight.flatten(1).shape
        if self.kind == "gaussian":
            return self._fill(layer, torch.randn(rows, columns) / math.sqrt(columns))
        return self._fill(layer, _orthogonal(rows, columns) * math.sqrt(max(rows / columns, 1)))

    def circular(self, layer: CircularConvolution) -> nn.Module:
        channels = layer.out_features
        if self.kind == "orthogonal":
            return self.dense(layer)
        if self.kind == "gaussian":
            spreads = torch.from_numpy(variance_profile(self.spread) / channels).sqrt().float()
            taps = spreads[..., None, None] * torch.randn(3, 3, channels, channels)
        elif self.kind == "delta_orthogonal":
            taps = torch.zeros(3, 3, channels, channels)
            taps[1, 1] = _orthogonal(channels, channels)
        else:
            taps = _orthogonal_kernel(channels)
        return self._fill(layer, taps.permute(2, 3, 0, 1))

    @torch.no_grad()
    def _fill(self, layer: nn.Linear | nn.Conv2d, unit_gain: Tensor) -> nn.Module:
        assert layer.bias is not None
        layer.weight.copy_(unit_gain.reshape(layer.weight.shape) * math.sqrt(self.weight_variance))
        layer.bias.normal_(0, math.sqrt(self.bias_variance))
        return layer


def _orthogonal(rows: int, columns: int) -> Tensor:
    return nn.init.orthogonal_(torch.empty(rows, columns))


def _orthogonal_kernel(channels: int) -> Tensor:
    """(3, 3, out, in).

    Shifting a random half of the channels by one pixel keeps every norm, and so do four shifts.
    """
    taps = torch.zeros(3, 3, channels, channels)
    taps[0, 0] = _orthogonal(channels, channels)
    for dimension in (0, 1, 0, 1):
        basis = _orthogonal(channels, channels // 2)
        moved = basis @ basis.T @ taps
        taps = taps - moved + moved.roll(1, dimension)
    return taps
