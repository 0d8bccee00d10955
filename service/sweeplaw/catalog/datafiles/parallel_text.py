"""Folders of sentences and their translations, one to a line."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sweeplaw.catalog.datafiles import text
from sweeplaw.core import limits
from sweeplaw_trainers.contract.data import PADDING, DatasetUnavailable, DataShape, RawData, Split
from sweeplaw_trainers.contract.names import unknown_name
from sweeplaw_trainers.datasets.assembling import SPLIT_NAMES, hold_out

_TOKENIZER_SENTENCES = 200_000
Language = Annotated[str | None, Field(description="A file ending, such as de. English is the usual target")]


def languages(folder: Path) -> list[str]:
    """English last, where it is one of them."""
    endings = [path.suffix[1:] for path in folder.glob("train.*")]
    found = [
        each
        for each in endings
        if len(each) in (2, 3) and each not in ("csv", "tsv", "npz", "npy", "gz", "bin")
    ]
    return sorted(found, key=lambda each: (each == "en", each)) if len(found) > 1 else []


def read(
    path: Path,
    source: Language = None,
    target: Language = None,
    vocabulary: Annotated[
        int, Field(ge=64, le=100_000, description="Subwords, shared by both languages")
    ] = 2000,
    max_tokens: Annotated[int, Field(ge=2, le=512, description="Longer sentences are cut to this")] = 32,
    context: Annotated[
        int | None,
        Field(ge=1, le=2**17, description="Makes it plain text for a language model, in examples this long"),
    ] = None,
) -> RawData:
    """Parallel text in train.XX and train.YY, and likewise valid and test."""
    known = languages(path)
    target = target or next(each for each in reversed(known) if each != source)
    source = source or next(each for each in known if each != target)
    for language in (source, target):
        if language not in known:
            raise DatasetUnavailable(unknown_name("language", language, known))
    texts = {
        split: _pairs(path / f"{name}.{source}", path / f"{name}.{target}")
        for name, split in SPLIT_NAMES.items()
        if (path / f"{name}.{source}").exists()
    }
    if context:
        lines = {
            split: [each for pair in zip(*sides, strict=True) for each in pair]
            for split, sides in texts.items()
        }
        return text.from_lines(lines, context, vocabulary)
    if 12 * max_tokens * sum(len(pair[0]) for pair in texts.values()) > limits.DATASET_BYTES:
        raise DatasetUnavailable(f"a dataset may hold {limits.DATASET_BYTES // 2**30} GiB; lower max_tokens")
    stride = -(-len(texts["train"][0]) // _TOKENIZER_SENTENCES)
    tokenizer = text.tokenizer(
        [sentence for side in texts["train"] for sentence in side[::stride]], vocabulary
    )
    splits = {}
    for name, pair in texts.items():
        sources, targets = (_padded(tokenizer.encode(side, add_eos=True), max_tokens) for side in pair)
        so_far = np.column_stack([np.full(len(targets), text.START, np.int32), targets[:, :-1]])
        splits[name] = Split(np.stack([sources, so_far], axis=1), targets)
    splits |= hold_out(splits["train"], [] if "val" in splits else ["val"])
    shape = DataShape((2, max_tokens), tokenizer.vocab_size(), "translation")
    return RawData(splits["train"], splits["val"], splits.get("test"), shape)


def _pairs(*files: Path) -> list[list[str]]:
    """Without the pairs that have a blank side."""
    sides = list(map(text.lines_of, files))
    if len(sides[0]) != len(sides[1]):
        raise DatasetUnavailable(
            " and ".join(f"{f.name} has {len(s):,} lines" for f, s in zip(files, sides, strict=True))
        )
    kept = [pair for pair in zip(*sides, strict=True) if all(map(str.strip, pair))]
    if not kept:
        raise DatasetUnavailable(f"{files[0].name} holds no sentence with a translation")
    return [[pair[side].strip() for pair in kept] for side in (0, 1)]


def _padded(sentences: list[list[int]], length: int) -> Any:
    tokens = np.full((len(sentences), length), PADDING, np.int32)
    for row, sentence in zip(tokens, sentences, strict=True):
        row[: len(sentence)] = sentence[:length]
    return tokens
