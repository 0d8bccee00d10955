"""Training batches from a dataset that is read as they are needed."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sweeplaw_trainers.contract.data import RawData, Split
from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.engine.batches import Batches, Subset, prepared
from sweeplaw_trainers.state.seeding import seed_everything
from sweeplaw_trainers.tasks.base import Examples

_BUFFER_BYTES = 16 * 2**20


def batches_of(data: RawData, train: Examples, config: Config, seed: int, most_runs: int) -> Batches:
    """`seed` is that of the only run, where runs cannot share the batches."""
    if data.lazy and data.lazy.stream:
        return StreamedBatches(data, train, config, seed)
    is_augmented = config.get("crop_padding") or config.get("flip")
    if data.lazy and data.lazy.is_pure and not is_augmented and config["schedule"] != "grow_batch":
        return BufferedBatches(data, train, config, most_runs)
    return DrawnBatches(data, train, config) if data.draw else Batches(train, config)


class DrawnBatches(Batches):
    """Reads each batch from the user's Dataset when it is needed, as a DataLoader would."""

    def __init__(self, data: RawData, train: Examples, config: Config) -> None:
        super().__init__(Examples(train.inputs[:1], train.targets[:1]), config)
        self._data, self._config, self._subset = data, config, Subset.of(data, config)

    def gather(self, indices: Tensor) -> Examples:
        drawn = self._subset.read(self._data, indices.cpu().numpy() // self.views)
        return self._seen_as(drawn, indices.remainder(self.views))

    def _seen_as(self, drawn: Split, views: Tensor) -> Examples:
        batch = prepared(self._data, drawn, self._config, self.device)
        places = torch.arange(len(views), device=self.device) * self.views + views.to(self.device)
        return Batches(batch, self._config).gather(places)


class BufferedBatches(Batches):
    """Copies the next steps' rows into tensors that never move, so that a recorded step can gather them."""

    def __init__(self, data: RawData, train: Examples, config: Config, most_runs: int) -> None:
        self._data, self._config, self._subset = data, config, Subset.of(data, config)
        rows = max(
            _BUFFER_BYTES // sum(each[0].nbytes for each in train), most_runs * int(config["batch_size"])
        )
        super().__init__(Examples(*(each.new_zeros(rows, *each.shape[1:]) for each in train)), config)

    def most_steps(self, examples_each: int) -> int:
        return len(self._train.targets) // examples_each

    def prepared(self, indices: NDArray[np.int64]) -> Tensor:
        rows, places = np.unique(indices, return_inverse=True)
        read = prepared(self._data, self._subset.read(self._data, rows), self._config, self.device)
        for buffer, values in zip(self._train, read, strict=True):
            buffer[: len(rows)] = values
        return super().prepared(places.reshape(indices.shape))


class StreamedBatches(DrawnBatches):
    """An index is a place in the stream. A run that goes on from a checkpoint reads its way back to it."""

    is_a_stream = True

    def __init__(self, data: RawData, train: Examples, config: Config, seed: int) -> None:
        super().__init__(data, train, config)
        assert data.lazy is not None and data.lazy.stream is not None
        self._seed, self._read = seed, 0
        self._stream: Iterator[Split] = data.lazy.stream(int(config["batch_size"]))

    def gather(self, indices: Tensor) -> Examples:
        while self._read <= indices[0]:
            seed_everything(hash((self._seed, self._read, 1)) % 2**32)
            drawn = next(self._stream)
            self._read += len(drawn)
        return self._seen_as(
            drawn, torch.randint(self.views, indices.shape) if self.views > 1 else torch.zeros_like(indices)
        )
