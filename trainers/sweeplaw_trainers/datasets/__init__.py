"""Datasets by name, as plain arrays."""

import sys
from collections.abc import Callable
from pathlib import Path

from sweeplaw_trainers.contract.data import DataInfo, DatasetUnavailable, RawData
from sweeplaw_trainers.contract.names import unknown_name
from sweeplaw_trainers.contract.registry import Component, Dataset, registered
from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.datasets import token_files
from sweeplaw_trainers.datasets.assembling import assemble, by_split, sketch
from sweeplaw_trainers.datasets.lazy import assemble_lazily
from sweeplaw_trainers.datasets.reading import is_stream
from sweeplaw_trainers.state.seeding import seed_everything


def declared_info(name: str) -> Callable[[Path], DataInfo] | None:
    """For a built-in dataset that never changes, what describes it without loading it."""
    dataset = registered().datasets.get(name)
    return dataset.info if dataset else None


def load_dataset(name: str, folder: Path, config: Config | None = None) -> RawData:
    """Call a registered dataset's function. Built-in ones download what the data folder lacks."""
    if name not in registered().datasets and (path := token_files.find(folder, name)):
        return Component(token_files.read, 1).call(config or {}, path)
    examples, own = _examples(name, folder, config)
    return _lazily(examples, own) or assemble(examples, own.task, own.outputs)


def sketch_dataset(name: str, folder: Path, config: Config) -> DataInfo:
    examples, own = _examples(name, folder, config)
    return data.describe() if (data := _lazily(examples, own)) else sketch(examples, own.task, own.outputs)


def _lazily(examples: object, own: Dataset) -> RawData | None:
    if isinstance(examples, RawData) or not (own.lazy or any(map(is_stream, by_split(examples).values()))):
        return None
    return assemble_lazily(by_split(examples), own.task, own.outputs)


def _examples(name: str, folder: Path, config: Config | None) -> tuple[object, Dataset]:
    datasets = registered().datasets
    if name not in datasets:
        raise DatasetUnavailable(unknown_name("dataset", name, datasets))
    if not datasets[name].is_built_in:
        # A function that draws random data then draws the same at every call.
        seed_everything(0, with_torch="torch" in sys.modules)
    return datasets[name].call(config or {}, folder=folder), datasets[name]
