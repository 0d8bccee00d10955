"""Datasets that are files in the data folder. They are found by listing it, so a name is never a path."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from sweeplaw.catalog.datafiles import arrays, images, parallel_text, tables, text
from sweeplaw.catalog.storage import dataset_path, keep_dataset
from sweeplaw_trainers.catalog import Entry, entry_of
from sweeplaw_trainers.contract.data import DataInfo, DatasetUnavailable, RawData
from sweeplaw_trainers.contract.registry import Component
from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.datasets import token_files

Reader = Callable[..., RawData]
_BY_SUFFIX: dict[str, Reader] = {".npz": arrays.read, ".csv": tables.read, ".tsv": tables.read}
_MOST_REMEMBERED = 256
_prepared: dict[object, DataInfo] = {}


def entries(folder: Path) -> dict[str, Entry]:
    return {name: _entry(reader) for name, (_, reader) in _found(folder).items()}


def prepare(home: Path, folder: Path, name: str, arguments: Config) -> DataInfo:
    if name not in (found := _found(folder)):
        raise DatasetUnavailable("it is no longer in the data folder")
    path, reader = found[name]
    try:
        stamps = [(each, each.stat()) for each in sorted([path, *path.rglob("*")])]
        key = home, *arguments.items(), hash(tuple((each, at.st_size, at.st_ctime_ns) for each, at in stamps))
        info = _prepared.get(key)
        if not (info and dataset_path(home, info.fingerprint).exists()):
            if (data := reader(path, **arguments)).lazy:
                return data.describe()
            if len(_prepared) >= _MOST_REMEMBERED:
                _prepared.clear()
            info = _prepared[key] = keep_dataset(home, data)
        dataset_path(home, info.fingerprint).touch()
    except OSError as error:
        raise DatasetUnavailable(str(error)) from None
    return info


def _found(folder: Path) -> dict[str, tuple[Path, Reader]]:
    """A file goes by its stem, unless two share one."""
    readable = [(path, reader) for path in sorted(folder.glob("[!.]*")) if (reader := _reader(path))]
    stems = [path.name if path.is_dir() else path.stem for path, _ in readable]
    # A note beside a table, as in iris.txt and iris.csv, leaves the table its name.
    rivals = [stem for stem, (_, reader) in zip(stems, readable, strict=True) if reader is not text.read]
    return {
        stem if (stems if reader is text.read else rivals).count(stem) == 1 else path.name: (path, reader)
        for stem, (path, reader) in zip(stems, readable, strict=True)
    }


def _reader(path: Path) -> Reader | None:
    if path.is_dir() and parallel_text.languages(path):
        return parallel_text.read
    if path.is_dir() and images.holds_images(path):
        return images.read
    if files := token_files.files_of(path):
        return text.read if files["train"].suffix.lower() == ".txt" else token_files.read
    return None if path.is_dir() else _BY_SUFFIX.get(path.suffix.lower())


@cache
def _entry(reader: Reader) -> Entry:
    return entry_of(Component(reader, positional=1)).model_copy(update={"origin": "file", "module": None})
