"""Folders of images, with a subfolder for each class."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from sweeplaw.core import limits
from sweeplaw_trainers.contract.data import DatasetUnavailable, RawData
from sweeplaw_trainers.datasets.assembling import SPLIT_NAMES, assemble

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".bmp": "BMP", ".webp": "WEBP", ".gif": "GIF"}
_LARGEST_USUAL_SIDE = 64


def _images(folder: Path) -> Iterator[Path]:
    return (path for path in folder.glob("[!.]*/**/[!.]*") if path.suffix.lower() in _FORMATS)


def holds_images(folder: Path) -> bool:
    return next(_images(folder), None) is not None


def read(
    path: Path,
    side: Annotated[
        int | None, Field(ge=1, le=1024, description="By default the first image's, up to 64")
    ] = None,
) -> RawData:
    """Images in CLASS/ or in train/CLASS/, val/CLASS/ and test/CLASS/, cut to their central square."""
    splits = {
        SPLIT_NAMES[each.name.lower()]: each for each in path.iterdir() if each.name.lower() in SPLIT_NAMES
    }
    folders = splits if "train" in splits else {"train": path}
    files = {name: sorted(_images(folder)) for name, folder in folders.items()}
    if empty := [name for name in files if not files[name]]:
        raise DatasetUnavailable(f"{empty[0]} has no subfolder of images for any class")
    side = side or min(*_pixels(files["train"][0], None).shape[1:], _LARGEST_USUAL_SIDE)
    if 3 * side**2 * sum(map(len, files.values())) > limits.DATASET_BYTES:
        raise DatasetUnavailable(f"a dataset may hold {limits.DATASET_BYTES // 2**30} GiB; lower `side`")
    pixels = {name: np.stack([_pixels(file, side) for file in own]) for name, own in files.items()}
    grey = all((each == each[:, :1]).all() for each in pixels.values())
    labels = {name: [file.relative_to(folders[name]).parts[0] for file in own] for name, own in files.items()}
    return assemble({name: (pixels[name][:, : 1 if grey else 3], labels[name]) for name in files})


def _pixels(file: Path, side: int | None) -> NDArray[Any]:
    from PIL import Image, ImageOps

    try:
        with Image.open(file, formats=sorted(set(_FORMATS.values()))) as opened:
            image = ImageOps.exif_transpose(opened)
            # Converting 16-bit grey would clip it to white.
            image = (
                Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
                if image.mode.startswith("I")
                else image
            )
            image = image.convert("RGB")
            return np.asarray(ImageOps.fit(image, (side, side)) if side else image).transpose(2, 0, 1)
    except (OSError, Image.DecompressionBombError) as error:
        raise DatasetUnavailable(f"{file.parent.name}/{file.name} cannot be read: {error}") from None
