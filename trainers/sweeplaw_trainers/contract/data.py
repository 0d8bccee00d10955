"""What a dataset is, before it reaches a device."""

import hashlib
import json
import math
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, TypeAdapter

PADDING = 0
"""The token that fills a sentence up, and counts in no loss."""
IGNORED = -100
"""A token's target that counts in no loss, as in torch."""


class DatasetUnavailable(Exception):
    """A dataset cannot be had. The message says which files to put where, or what to mend in them."""


class InputField(NamedTuple):
    name: str
    """For a tuple's, its place."""
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class Layout:
    """How a user's examples were laid out. Several inputs are stored flat and end to end, as one."""

    fields: tuple[InputField, ...] = ()
    target_name: str = "labels"
    target_shape: tuple[int, ...] | None = None
    """Of one example's targets, where the task has changed that."""


@dataclass(frozen=True)
class DataShape:
    """All that a model needs to know of its data."""

    inputs: tuple[int, ...]
    """One example's dimensions."""
    outputs: int
    """Classes, regression targets, or the size of the vocabulary."""
    task: str = "classification"
    layout: Layout = Layout()

    @property
    def features(self) -> int:
        return math.prod(self.inputs)

    @property
    def tokens(self) -> int:
        """In one example."""
        first = self.layout.fields[0].shape if self.layout.fields else self.inputs
        return first[-1 if self.task == "translation" else 0] if first else 1

    @property
    def is_image(self) -> bool:
        """(channels, side, side)"""
        return len(self.inputs) == 3 and self.inputs[1] == self.inputs[2]

    def resized(self, side: object) -> "DataShape":
        return replace(self, inputs=(self.inputs[0], side, side)) if isinstance(side, int) else self


class DataInfo(BaseModel, frozen=True):
    """What planning needs to know of a dataset."""

    shape: DataShape
    train_size: int
    held_out_size: int
    has_test: bool = True
    fingerprint: str
    is_random: bool = False
    """Whether an example may differ each time that it is read, so that no copy can stand for the dataset."""
    is_lazy: bool = False
    """Whether it is never read whole."""
    is_stream: bool = False

    @property
    def is_read_on_workers(self) -> bool:
        return self.is_random or self.is_lazy


@dataclass(frozen=True, eq=False)
class Split:
    inputs: NDArray[Any]
    """uint8 for pixels, which are scaled to run from 0 to 1. A translation's are (examples, 2, tokens)."""
    targets: NDArray[Any]
    """(examples,) classes, (examples, outputs) numbers, or (examples, tokens)."""

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: Any) -> "Split":
        return Split(self.inputs[rows], self.targets[rows])


ENDLESS = 10**12
"""The size of a stream that does not say."""


@dataclass(frozen=True, eq=False)
class Lazy:
    """Training examples that are read as they are needed. `train` then holds only a sample of them."""

    size: int
    is_pure: bool = False
    """Whether they are arrays, which give the same rows at every reading."""
    stream: Callable[[int], Iterator[Split]] | None = None
    """Gives batches of a size without end, where the examples have no index."""


@dataclass(frozen=True, eq=False)
class RawData:
    """Disjoint splits. Compared and hashed by identity, so that it can key a cache."""

    train: Split
    val: Split
    test: Split | None
    shape: DataShape
    draw: Callable[[NDArray[np.int64]], Split] | None = None
    """Reads training examples anew, where they are lazy or `train` holds only one form of each."""
    lazy: Lazy | None = None

    @property
    def train_size(self) -> int:
        return self.lazy.size if self.lazy else len(self.train)

    @property
    def splits(self) -> dict[str, Split]:
        return {"train": self.train, "val": self.val} | ({"test": self.test} if self.test else {})

    def _arrays(self) -> dict[str, Any]:
        arrays = {
            f"{name}_{part}": vars(split)[part] for name, split in self.splits.items() for part in vars(split)
        }
        if self.shape.layout != Layout():
            arrays["layout"] = np.array(json.dumps(vars(self.shape.layout)))
        return arrays | {"outputs": np.array(self.shape.outputs), "task": np.array(self.shape.task)}

    def describe(self) -> DataInfo:
        digest = hashlib.sha256(str(self.lazy.size).encode() if self.lazy else b"")
        for name, array in self._arrays().items():
            digest.update(f"{name}{array.dtype}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
        return DataInfo(
            shape=self.shape,
            train_size=self.train_size,
            held_out_size=len(self.val) + len(self.test or ()),
            has_test=self.test is not None,
            fingerprint=digest.hexdigest()[:32],
            is_random=self.draw is not None and not self.lazy,
            is_lazy=self.lazy is not None,
            is_stream=bool(self.lazy and self.lazy.stream),
        )

    def save(self, file: IO[bytes]) -> None:
        np.savez(file, **self._arrays())

    @staticmethod
    def is_saved_in(path: Path) -> bool:
        if not zipfile.is_zipfile(path):
            return False
        with zipfile.ZipFile(path) as arrays:
            return {"train_inputs.npy", "val_targets.npy", "outputs.npy", "task.npy"} <= set(
                arrays.namelist()
            )

    @classmethod
    def load(cls, path: Path) -> "RawData":
        with np.load(path, allow_pickle=False) as arrays:
            splits = {
                name: Split(arrays[f"{name}_inputs"], arrays[f"{name}_targets"])
                for name in ("train", "val", "test")
                if f"{name}_inputs" in arrays
            }
            layout = (
                TypeAdapter(Layout).validate_json(arrays["layout"].item()) if "layout" in arrays else Layout()
            )
            shape = DataShape(
                splits["train"].inputs.shape[1:], arrays["outputs"].item(), arrays["task"].item(), layout
            )
        return cls(splits["train"], splits["val"], splits.get("test"), shape)


def finite_numbers(what: str, values: NDArray[Any]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        numbers = values.astype(np.float32)
    if len(bad := np.flatnonzero(~np.isfinite(numbers).reshape(len(numbers), -1).all(axis=1))):
        raise DatasetUnavailable(f"the {what} hold NaN or infinity, first in example {bad[0]}")
    return numbers


def spread_rows(size: int, most: int, seed: int = 0) -> NDArray[np.int64]:
    """One from each of so many equal stretches. Data are often sorted, or repeat a pattern."""
    edges = np.arange(min(size, most) + 1) * size // max(min(size, most), 1)
    # Unlike a Generator's, RandomState's stream never changes with numpy's version.
    return np.random.RandomState(seed).randint(edges[:-1], edges[1:], dtype=np.int64)
