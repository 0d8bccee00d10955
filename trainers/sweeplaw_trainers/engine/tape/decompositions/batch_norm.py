"""Batch norm over few channels that lie last, as kernels on rows of many pixels.

torch's own puts one pixel's channels in each vector register, which leaves most of it empty.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

_MOST_CHANNELS = 16
_PIXELS_IN_A_ROW = 64


class _Rows:
    def __init__(self, images: Tensor) -> None:
        self._images, self._channels = images, images.shape[1]
        self.count = images.numel() // self._channels
        self._pixels = math.gcd(self.count, _PIXELS_IN_A_ROW)

    def of(self, images: Tensor) -> Tensor:
        return images.permute(0, 2, 3, 1).reshape(-1, self._pixels * self._channels)

    def as_images(self, rows: Tensor) -> Tensor:
        return rows.view(self._images.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)

    def total(self, rows: Tensor) -> Tensor:
        return rows.sum(0).view(self._pixels, self._channels).sum(0)

    def spread(self, by_channel: Tensor) -> Tensor:
        return by_channel.expand(self._pixels, self._channels).clone().view(-1)


def _forward(
    images: Tensor,
    weight: Tensor,
    bias: Tensor,
    running_mean: Tensor,
    running_variance: Tensor,
    _training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, ...]:
    rows = _Rows(images)
    mean = rows.total(rows.of(images)) / rows.count
    centred = rows.of(images) - rows.spread(mean)
    variance = rows.total(centred * centred) / rows.count
    running_mean.lerp_(mean, momentum)
    running_variance.lerp_(variance * (rows.count / (rows.count - 1)), momentum)
    scale = (variance + eps).rsqrt()
    return rows.as_images(rows.spread(bias).addcmul(centred, rows.spread(weight * scale))), mean, scale


def _backward(
    gradient: Tensor,
    images: Tensor,
    weight: Tensor,
    _mean: Tensor,
    _variance: Tensor,
    mean: Tensor,
    scale: Tensor,
    *_: Any,
) -> tuple[Tensor, ...]:
    rows = _Rows(images)
    gradient, centred = rows.of(gradient), rows.of(images) - rows.spread(mean)
    of_bias, of_weight = rows.total(gradient), rows.total(gradient * centred) * scale
    gain = weight * scale
    pull = gain * (-1 / rows.count)
    of_images = rows.spread(of_bias * pull).addcmul(centred, rows.spread(of_weight * scale * pull))
    return rows.as_images(of_images.addcmul_(gradient, rows.spread(gain))), of_weight, of_bias


def _with_running_statistics(
    images: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, *others: Any
) -> tuple[Tensor, ...]:
    rows, gain = _Rows(images), weight * (variance + others[-1]).rsqrt()
    outputs = rows.spread(bias - mean * gain).addcmul(rows.of(images), rows.spread(gain))
    return rows.as_images(outputs), images.new_empty(0), images.new_empty(0)


def _suits(images: Tensor, *tensors: Tensor | None) -> bool:
    narrow = images.dim() == 4 and 1 < images.shape[1] <= _MOST_CHANNELS and images.numel() > images.shape[1]
    lies_last = narrow and images.is_contiguous(memory_format=torch.channels_last)
    return lies_last and all(each is not None for each in tensors)


def forward(*args: Any) -> Callable[[], tuple[Tensor, ...]] | None:
    *tensors, training, _momentum, _eps = args
    return partial(_forward if training else _with_running_statistics, *args) if _suits(*tensors) else None


def backward(*args: Any) -> Callable[[], tuple[Tensor, ...]] | None:
    _gradient, *tensors, training, _eps, _wanted = args
    return partial(_backward, *args) if training and _suits(*tensors) else None
