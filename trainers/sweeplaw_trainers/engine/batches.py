"""A config's examples, prepared once and kept on the device."""

import sys
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from sweeplaw_trainers.contract.data import RawData, Split, spread_rows
from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.engine.order import shuffled
from sweeplaw_trainers.state.seeding import seed_everything
from sweeplaw_trainers.tasks.base import Examples
from sweeplaw_trainers.tasks.classification import wrong_label_share


class _Preparation(NamedTuple):
    side: int | None
    center: bool
    scale: float
    device: str


def _preparation(config: Config, device: str) -> _Preparation:
    side = int(config["image_size"]) if "image_size" in config else None
    return _Preparation(side, bool(config.get("center")), float(config.get("input_scale", 1)), device)


class Subset(NamedTuple):
    size: int
    data_seed: int
    noise: float

    @classmethod
    def of(cls, data: RawData, config: Config) -> "Subset":
        noise = wrong_label_share(config, data.shape.outputs)
        return cls(int(config["train_size"]), int(config["data_seed"]), noise)

    def rows_and_shifts(self, data: RawData) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Its rows of the training split, and by how many classes the label of each is wrong."""
        rng, pool = np.random.default_rng(self.data_seed), len(data.train)
        rows = rng.permutation(pool)[: self.size]
        if not self.noise:
            return rows, np.zeros_like(rows)
        # Drawn for the whole pool, so that a smaller or less noisy set agrees with a larger or noisier one.
        return rows, ((rng.random(pool) < self.noise) * rng.integers(1, data.shape.outputs, pool))[
            : self.size
        ]

    def read(self, data: RawData, examples: NDArray[np.int64]) -> Split:
        """Some of its examples, from a dataset that is read as it is needed."""
        assert data.draw is not None
        if not data.lazy:
            rows, shifts = _rows_and_shifts(self, data)
            return _mislabelled(data, data.draw(rows[examples]), shifts[examples])
        pool = data.lazy.size
        rows = shuffled(examples, pool, [self.data_seed]) if self.size < pool else examples
        if not self.noise:
            return data.draw(rows)
        luck, shifts = (shuffled(rows, pool, [self.data_seed, kind]) for kind in (1, 2))
        return _mislabelled(
            data, data.draw(rows), (luck < self.noise * pool) * (1 + shifts % (data.shape.outputs - 1))
        )


_rows_and_shifts = lru_cache(maxsize=2)(Subset.rows_and_shifts)


def some_of(examples: Examples, most: int | None) -> Examples:
    """At most so many, from all over."""
    if most is None or most >= (size := len(examples.targets)):
        return examples
    rows = torch.from_numpy(spread_rows(size, most)).to(examples.targets.device)
    return Examples(examples.inputs[rows], examples.targets[rows])


def prepared(data: RawData, split: Split, config: Config, device: torch.device) -> Examples:
    return _prepare(data, split, _preparation(config, str(device)))


def resident_splits(data: RawData, config: Config, device: str) -> dict[str, Examples]:
    how = _preparation(config, device)
    splits = {"train": _training_subset(data, Subset.of(data, config), how)}
    return splits | {name: _whole(data, split, how) for name, split in data.splits.items() if name != "train"}


@lru_cache(maxsize=2)
def _training_subset(data: RawData, subset: Subset, how: _Preparation) -> Examples:
    if data.lazy:
        # Only a sample, for the evaluations, and the same for every run.
        seed_everything(0)
        return _prepare(
            data,
            subset.read(data, spread_rows(subset.size, len(data.train))) if data.draw else data.train,
            how,
        )
    rows, shifts = subset.rows_and_shifts(data)
    return _prepare(data, _mislabelled(data, data.train[rows], shifts), how)


def _mislabelled(data: RawData, split: Split, shifts: NDArray[np.int64]) -> Split:
    return Split(split.inputs, (split.targets + shifts) % data.shape.outputs) if shifts.any() else split


@lru_cache(maxsize=2)
def _mean_input(data: RawData) -> Tensor:
    return torch.from_numpy(data.train.inputs.mean(axis=0, dtype=np.float64)).float()


def _prepare(data: RawData, split: Split, how: _Preparation) -> Examples:
    if split.inputs.dtype.kind == "i" and not how.center and how.scale == 1:
        inputs = torch.tensor(split.inputs, dtype=torch.int64)
    else:
        # astype copies, which torch needs of arrays that may be read-only.
        inputs = torch.from_numpy(split.inputs.astype(np.float32))
        if how.center:
            inputs -= _mean_input(data)
        inputs /= (255 if split.inputs.dtype == np.uint8 else 1) / how.scale
    if how.side and how.side != inputs.shape[-1]:
        inputs = functional.adaptive_avg_pool2d(inputs.float(), how.side)
    targets = torch.tensor(
        split.targets, dtype=torch.float32 if split.targets.dtype.kind == "f" else torch.int64
    )
    return Examples(inputs.to(how.device), targets.to(how.device))


_whole = lru_cache(maxsize=4)(_prepare)


class Batches:
    """Gathers training batches on the device, cropped and flipped where the config says so."""

    is_a_stream = False

    def __init__(self, train: Examples, config: Config) -> None:
        self._train = train
        self.device = train.inputs.device
        padding, flip = int(config.get("crop_padding", 0)), bool(config.get("flip"))
        self.views = (2 * padding + 1) ** 2 * (1 + flip)
        if self.views > 1:
            self._padded = functional.pad(train.inputs, [padding] * 4)
            places = torch.arange(self._padded[0].numel(), device=self.device).view(self._padded.shape[1:])
            side = train.inputs.shape[-1]
            crops = places.unfold(1, side, 1).unfold(2, side, 1).movedim(0, 2).flatten(0, 1)
            # (views, channels, side, side): where each pixel of each view lies in a padded image
            self._places = torch.cat([crops, crops.flip(-1)]) if flip else crops.contiguous()

    def most_steps(self, examples_each: int) -> int:
        """That can be `prepared` at once."""
        return sys.maxsize

    def prepared(self, indices: NDArray[np.int64]) -> Tensor:
        """Indices from `batch_indices`, as `gather` takes them."""
        return torch.from_numpy(indices).to(self.device)

    def gather(self, indices: Tensor) -> Examples:
        """The examples at a vector of indices."""
        if self.views == 1:
            return Examples(
                self._train.inputs.index_select(0, indices), self._train.targets.index_select(0, indices)
            )
        examples = indices.div(self.views, rounding_mode="floor")
        places = self._places.index_select(0, indices.remainder(self.views))
        places = places + (examples * self._padded[0].numel()).view(-1, 1, 1, 1)
        inputs = self._padded.view(-1).index_select(0, places.view(-1)).view(places.shape)
        return Examples(inputs, self._train.targets.index_select(0, examples))
