"""A convolution of narrow or small images whose channels lie last, as matrix products.

oneDNN pads the channels to a whole vector, and takes some 50 µs to set each call up. Here neighbouring output
pixels make a tile that is a vector wide, however few the channels are. The pixels under a tile lie together
in each row of an image, so one column of tiles is a matrix where it lies. It is multiplied by a matrix that
holds, for each pixel of a tile, a shifted copy of one row of the kernel.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten
_VECTOR = 16
_MOST_MULTIPLY_ADDS = 2**24  # Beyond this, oneDNN is near the chip's limit, and measuring would waste time.


class _Tiling:
    """Of the outputs of a convolution without groups or dilation."""

    def __init__(
        self, shape: Sequence[int], weight: Tensor, stride: Sequence[int], padding: Sequence[int]
    ) -> None:
        self._stride, self._padding = stride, padding
        self._outputs, self._inputs, *self._kernel = weight.shape
        self._count, _, *sides = shape
        self._height, self._width = (
            (side + 2 * pad - kernel) // step + 1
            for side, pad, kernel, step in zip(sides, padding, self._kernel, stride, strict=True)
        )
        self._pixels = math.gcd(self._width, 1 << (max(_VECTOR // self._outputs, 1).bit_length() - 1))
        self._columns = self._width // self._pixels
        self._tile = self._pixels * self._outputs
        self._under_a_tile = ((self._pixels - 1) * stride[1] + self._kernel[1]) * self._inputs
        # The images lie one below the other, and share their padding. What straddles two is left out.
        self._rows = max(-(-(sides[0] + padding[0]) // stride[0]), self._height)
        multiply_adds = self._count * self._height * self._width * weight.numel()
        self.is_small = multiply_adds <= _MOST_MULTIPLY_ADDS

    def convolve(self, images: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        shifted = weight.new_zeros(self._kernel[0], self._under_a_tile, self._tile)
        self._copies_in(shifted).copy_(weight)
        factors = zip(self._strips(images), shifted[:, None].expand(-1, self._columns, -1, -1), strict=True)
        tiles = torch.bmm(*next(factors))
        for strips, matrices in factors:
            tiles.baddbmm_(strips, matrices)
        outputs = self._as_images(tiles).clone(memory_format=torch.contiguous_format)
        if bias is not None:
            outputs.view(-1, self._width * self._outputs).add_(bias.expand(self._width, -1).clone().view(-1))
        return outputs.view(-1, self._height, self._width, self._outputs).permute(0, 3, 1, 2)

    def gradients(self, images: Tensor, of_outputs: Tensor, with_bias: bool) -> tuple[Tensor, Tensor | None]:
        """Of the weight and the bias."""
        tiles = images.new_zeros(self._columns, self._count * self._rows, self._tile)
        self._as_images(tiles).copy_(of_outputs.permute(0, 2, 3, 1).reshape(self._as_images(tiles).shape))
        shifted = torch.cat([strips.mT.bmm(tiles) for strips in self._strips(images)], 1).sum(0)
        of_weight = (
            self._copies_in(shifted).permute(0, 1, 3, 4, 2).clone(memory_format=torch.contiguous_format)
        )
        of_bias = tiles.view(-1, self._tile).sum(0).view(self._pixels, -1).sum(0) if with_bias else None
        return of_weight.sum(0).permute(0, 3, 1, 2), of_bias

    def _strips(self, images: Tensor) -> Iterator[Tensor]:
        """For each row of the kernel, (columns, all images' rows, the numbers under a tile)."""
        (height, width), (top, left), (down, across) = images.shape[2:], self._padding, self._stride
        rows = self._count * self._rows
        padded = images.new_zeros(rows * down + self._kernel[0], width + 2 * left, self._inputs)
        each = padded[: rows * down].view(self._count, -1, *padded.shape[1:])
        each[:, top : top + height, left : left + width].copy_(images.permute(0, 2, 3, 1))
        steps = across * self._pixels * self._inputs, down * padded.stride(0), 1
        for start in range(self._kernel[0]):
            yield padded[start:].as_strided((self._columns, rows, self._under_a_tile), steps)

    def _as_images(self, tiles: Tensor) -> Tensor:
        """(images, height, columns, a tile)."""
        return tiles.view(self._columns, self._count, self._rows, -1)[:, :, : self._height].permute(
            1, 2, 0, 3
        )

    def _copies_in(self, shifted: Tensor) -> Tensor:
        """A view of the weight's shape for each pixel of a tile."""
        pixel = self._tile * self._inputs
        steps = self._stride[1] * pixel + self._outputs, 1, self._tile, self._under_a_tile * self._tile, pixel
        return shifted.as_strided((self._pixels, self._outputs, self._inputs, *self._kernel), steps)


def _is_plain(
    weight: Tensor,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    _output_padding: Sequence[int],
    groups: int,
) -> bool:
    is_flat = weight.dim() == 4 and len(stride) == len(padding) == 2
    lies_last = is_flat and weight.is_contiguous(memory_format=torch.channels_last)
    # With one output channel, a result's layout cannot be told from its strides.
    return lies_last and len(weight) > 1 and max(dilation) == groups == 1 and not transposed


def forward(images: Tensor, weight: Tensor, bias: Tensor | None, *form: Any) -> Callable[[], Tensor] | None:
    if _is_plain(weight, *form) and (tiling := _Tiling(images.shape, weight, *form[:2])).is_small:
        return lambda: tiling.convolve(images, weight, bias)
    return None


def backward(
    gradient: Tensor, images: Tensor, weight: Tensor, *others: Any
) -> Callable[[], tuple[Tensor | None, ...]] | None:
    bias_shape, *form, (wants_images, wants_weight, wants_bias) = others
    stride, padding = form[:2]
    if not (_is_plain(weight, *form) and (tiling := _Tiling(images.shape, weight, stride, padding)).is_small):
        return None

    def part(*wanted: bool) -> tuple[Tensor, ...]:
        return aten.convolution_backward.default(gradient, images, weight, bias_shape, *form, wanted)

    if wants_images and wants_weight:
        # Apart, each can take its own fastest way.
        return lambda: (part(True, False, False)[0], *part(False, True, wants_bias)[1:])
    if wants_weight:
        return lambda: (None, *tiling.gradients(images, gradient, wants_bias))
    if wants_bias or any(pad >= side for side, pad in zip(weight.shape[2:], padding, strict=True)):
        return None
    return lambda: (_of_images(gradient, images, weight, stride, padding), None, None)


def _of_images(
    gradient: Tensor, images: Tensor, weight: Tensor, stride: Sequence[int], padding: Sequence[int]
) -> Tensor:
    """The gradient, with zeros where the stride skipped, convolved with the kernel turned round."""
    around = [kernel - 1 - pad for kernel, pad in zip(weight.shape[2:], padding, strict=True)]
    if max(stride) > 1:
        sides = (
            side + pad - other for side, pad, other in zip(images.shape[2:], padding, around, strict=True)
        )
        spread = gradient.new_zeros(len(gradient), *sides, len(weight)).permute(0, 3, 1, 2)
        spread[:, :, :: stride[0], :: stride[1]].copy_(gradient)
        gradient = spread
    turned = weight.transpose(0, 1).flip(2, 3)
    return _Tiling(gradient.shape, turned, (1, 1), around).convolve(gradient, turned, None)
