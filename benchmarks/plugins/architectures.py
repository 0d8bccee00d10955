"""Models as people write them, out of torch's own layers."""

import torch
from torch import nn

from sweeplaw_trainers import model


class RowReader(nn.Module):
    def __init__(self, side, hidden):
        super().__init__()
        self.lstm, self.head = nn.LSTM(side, hidden, batch_first=True), nn.Linear(hidden, 10)

    def forward(self, images):
        return self.head(self.lstm(images[:, 0])[0][:, -1])


@model("row-lstm")
def row_lstm(shape, hidden: int = 32):
    """Reads an image row by row. A recurrent layer takes the plain path."""
    return RowReader(shape.inputs[-1], hidden)


@model("lenet5")
def lenet5():
    """For 28×28 images."""
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.Tanh(), nn.AvgPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.Tanh(), nn.AvgPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.Tanh(), nn.Linear(120, 84), nn.Tanh(), nn.Linear(84, 10)),
    )


class VisionTransformer(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.patches, self.positions = nn.Conv2d(3, size, 8, 8), nn.Parameter(torch.zeros(16, size))
        layer = nn.TransformerEncoderLayer(size, 4, 2 * size, 0.0, "gelu", batch_first=True)
        self.encoder, self.head = nn.TransformerEncoder(layer, 2), nn.Linear(size, 10)

    def forward(self, images):
        return self.head(self.encoder(self.patches(images).flatten(2).mT + self.positions).mean(1))


@model("vit")
def vit(size: int = 32):
    """For 32×32 images in colour."""
    return VisionTransformer(size)
