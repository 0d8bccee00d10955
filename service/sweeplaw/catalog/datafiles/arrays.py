"""`.npz` files."""

import zipfile
import zlib
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from sweeplaw.core import limits
from sweeplaw_trainers.contract.data import DatasetUnavailable, RawData
from sweeplaw_trainers.contract.names import words
from sweeplaw_trainers.datasets.assembling import SPLIT_NAMES, assemble

TaskChoice = Annotated[
    Literal["classification", "regression"] | None, Field(description="By default, as the targets suggest")
]
_PARTS = dict.fromkeys(("x", "inputs", "images", "features", "data"), 0)
_PARTS |= dict.fromkeys(("y", "targets", "target", "labels", "label"), 1)
_MOST_GUESSED_CLASSES = 20


def read(path: Path, task: TaskChoice = None) -> RawData:
    """Arrays x and y, or x_train, y_train and so on for val and test."""
    splits: dict[str, list[Any]] = {}
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > limits.DATASET_BYTES:
                raise DatasetUnavailable(f"a dataset may hold {limits.DATASET_BYTES // 2**30} GiB")
        with np.load(path, allow_pickle=False) as arrays:
            names = arrays.files
            for name in names:
                parts = [_PARTS[word] for word in words(name) if word in _PARTS]
                split = next((SPLIT_NAMES[word] for word in words(name) if word in SPLIT_NAMES), "train")
                if parts and all(word in _PARTS or word in SPLIT_NAMES for word in words(name)):
                    splits.setdefault(split, [None, None])[parts[-1]] = arrays[name]
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DatasetUnavailable(
            f"it is not an .npz of plain arrays, and nothing is unpickled ({error})"
        ) from None
    if not splits or any(part is None for pair in splits.values() for part in pair):
        raise DatasetUnavailable(
            f"it needs x and y, or x_train, y_train and so on, and holds {', '.join(names)}"
        )
    task = task or likely_task(np.concatenate([targets.ravel() for _, targets in splits.values()]))
    return assemble({name: (_as_inputs(inputs), targets) for name, (inputs, targets) in splits.items()}, task)


def likely_task(targets: NDArray[Any]) -> Literal["classification", "regression"]:
    """Whole numbers are classes if they are few, or count up from 0 or 1 with several examples each."""
    if targets.dtype.kind not in "iuf":
        return "classification"
    values = np.unique(targets)
    counts_up = len(values) and values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1
    few = len(values) <= _MOST_GUESSED_CLASSES or (counts_up and len(targets) >= 5 * len(values))
    return "classification" if few and (values % 1 == 0).all() else "regression"


def _as_inputs(inputs: NDArray[Any]) -> NDArray[Any]:
    """Images get their channels first, and other integers become floats."""
    if inputs.ndim == 3 and inputs.shape[1] == inputs.shape[2]:
        inputs = inputs[:, None]
    elif inputs.ndim == 4 and inputs.shape[3] <= 4 < inputs.shape[1]:
        inputs = np.moveaxis(inputs, 3, 1)
    is_pixels = inputs.dtype == np.uint8 and inputs.ndim > 2
    return inputs.astype(np.float32) if inputs.dtype.kind in "iu" and not is_pixels else inputs
