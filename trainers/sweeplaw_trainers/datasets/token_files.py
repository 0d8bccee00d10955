"""A file of text or of tokens as a language model's examples. A large one is mapped, and never read whole."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from sweeplaw_trainers.contract.data import DatasetUnavailable, DataShape, RawData, Split
from sweeplaw_trainers.datasets.assembling import SPLIT_NAMES
from sweeplaw_trainers.datasets.lazy import assemble_lazily

SUFFIXES = (".txt", ".bin", ".npy")
_MOST_IN_MEMORY = 2**24
_MOST_SCANNED = 2**28
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.05, 2**20

Context = Annotated[int, Field(ge=1, le=2**17, description="Tokens in an example")]


def files_of(path: Path) -> dict[str, Path]:
    """By split: the file itself, or a folder's `train`, `val` and `test`. Empty where it holds no tokens."""
    if not path.is_dir():
        return {"train": path} if path.suffix.lower() in SUFFIXES else {}
    suffix = next((each for each in SUFFIXES[::-1] if (path / f"train{each}").is_file()), None)
    files = {
        split: path / f"{name}{suffix}"
        for name, split in SPLIT_NAMES.items()
        if (path / f"{name}{suffix}").is_file()
    }
    return files if suffix else {}


def find(folder: Path, name: str) -> Path | None:
    """By listing the folder, so that a name is never a path."""
    named = (path for path in sorted(folder.glob("[!.]*")) if name in (path.name, path.stem))
    return next(filter(files_of, named), None)


def read(
    path: Path,
    context: Context = 64,
    vocabulary: Annotated[
        int | None, Field(ge=2, le=10**7, description="Its size; by default as large as needed")
    ] = None,
    dtype: Annotated[
        Literal["uint8", "uint16", "uint32", "int32"], Field(description="Of a .bin file")
    ] = "uint16",
) -> RawData:
    """Tokens in a .bin or .npy file, or the bytes of a text."""
    files = files_of(path)
    tokens = {split: _mapped(file, dtype) for split, file in files.items()}
    if files["train"].suffix.lower() == ".txt":
        vocabulary = 256
    elif vocabulary is None:
        if len(tokens["train"]) > _MOST_SCANNED:
            raise DatasetUnavailable("it is too large to look through; give its `vocabulary`")
        vocabulary = 1 + max(int(each.max()) for each in tokens.values())
    return windows(tokens, context, vocabulary)


def windows(
    tokens: Mapping[str, NDArray[Any]], context: int, vocabulary: int, *, may_be_lazy: bool = True
) -> RawData:
    """Each example is `context` tokens, with the next ones as targets. Without `val`, the end is held out."""
    if "val" not in tokens:
        cut = max(min(round(_HELD_OUT_SHARE * len(tokens["train"])), _MOST_HELD_OUT), context + 1)
        tokens = {**tokens, "train": tokens["train"][:-cut], "val": tokens["train"][-cut:]}
    pairs = {}
    for name, own in tokens.items():
        if (length := (len(own) - 1) // context * context) <= 0:
            raise DatasetUnavailable(f"its {name} split has {len(own):,} tokens; lower `context`")
        pairs[name] = own[:length].reshape(-1, context), own[1 : length + 1].reshape(-1, context)
    if may_be_lazy and sum(map(len, tokens.values())) > _MOST_IN_MEMORY:
        return assemble_lazily(pairs, "tokens", vocabulary)
    if any(each.min() < 0 or each.max() >= vocabulary for each in tokens.values()):
        raise DatasetUnavailable(
            f"it has tokens outside a vocabulary of {vocabulary:,}; check that and `dtype`"
        )
    splits = {name: Split(*(np.array(each, np.int32) for each in pair)) for name, pair in pairs.items()}
    return RawData(
        splits["train"], splits["val"], splits.get("test"), DataShape((context,), vocabulary, "tokens")
    )


def _mapped(file: Path, dtype: str) -> NDArray[Any]:
    suffix = file.suffix.lower()
    try:
        tokens = (
            np.load(file, mmap_mode="r")
            if suffix == ".npy"
            else np.memmap(file, "uint8" if suffix == ".txt" else dtype, "r")
        )
    except (ValueError, EOFError) as error:
        raise DatasetUnavailable(f"{file.name} cannot be read as tokens: {error}") from None
    if tokens.ndim != 1 or tokens.dtype.kind not in "iu" or not tokens.size:
        raise DatasetUnavailable(f"{file.name} must hold one row of integers")
    return tokens
