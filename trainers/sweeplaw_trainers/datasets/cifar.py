"""CIFAR-10 and CIFAR-100, from their binary records."""

import tarfile
from pathlib import Path

import numpy as np

from sweeplaw_trainers.contract.data import DatasetUnavailable, DataShape, RawData, Split
from sweeplaw_trainers.contract.registry import dataset
from sweeplaw_trainers.datasets.assembling import hold_out
from sweeplaw_trainers.datasets.files import PublishedFiles

_URL = "https://www.cs.toronto.edu/~kriz/"
_IMAGE = (3, 32, 32)
_CIFAR10 = PublishedFiles(
    "cifar10",
    _URL,
    {"cifar-10-binary.tar.gz": "sha256:c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"},
)
_CIFAR100 = PublishedFiles(
    "cifar100",
    _URL,
    {"cifar-100-binary.tar.gz": "sha256:58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"},
)


@dataset("cifar10")
def cifar10(folder: Path) -> RawData:
    """Krizhevsky, Nair and Hinton's colour images in 10 classes."""
    return _load(_CIFAR10, folder, label_bytes=1, classes=10)


@dataset("cifar100")
def cifar100(folder: Path) -> RawData:
    """Krizhevsky, Nair and Hinton's colour images in 100 classes."""
    return _load(_CIFAR100, folder, label_bytes=2, classes=100)


def _load(published: PublishedFiles, folder: Path, label_bytes: int, classes: int) -> RawData:
    files = {path.name: path.read_bytes() for path in (folder / published.name).rglob("*.bin")}
    if not files:
        [path] = published.fetch(folder).values()
        with tarfile.open(path) as archive:
            members = [each for each in archive if each.name.endswith(".bin")]
            files = {
                Path(each.name).name: file.read() for each in members if (file := archive.extractfile(each))
            }

    def split(test: bool) -> Split:
        content = b"".join(files[name] for name in sorted(files) if name.startswith("test") == test)
        length = label_bytes + int(np.prod(_IMAGE))
        records = np.frombuffer(content[: len(content) // length * length], np.uint8).reshape(-1, length)
        if not content or len(content) % length or records[:, label_bytes - 1].max() >= classes:
            part = "test" if test else "training"
            raise DatasetUnavailable(f"the {part} files in {folder / published.name} are missing or damaged")
        return Split(records[:, label_bytes:].reshape(-1, *_IMAGE), records[:, label_bytes - 1])

    pool = hold_out(split(test=False), ["val"])
    return RawData(pool["train"], pool["val"], split(test=True), DataShape(_IMAGE, classes))
