"""Datasets that are never read whole. A sample of each split is kept for the evaluations."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweeplaw_trainers.contract.data import (
    ENDLESS,
    DatasetUnavailable,
    Layout,
    Lazy,
    RawData,
    Split,
    spread_rows,
)
from sweeplaw_trainers.datasets.assembling import encoded, held_out_size, missing_splits
from sweeplaw_trainers.datasets.reading import is_arrays, is_stream, read_examples, read_rows, size_of

SAMPLE = 1_000


def assemble_lazily(given: Mapping[str, Any], task: str | None, outputs: int | None) -> RawData:
    train = given["train"]
    if is_stream(train) and "val" not in given:
        raise DatasetUnavailable(
            "no examples can be held out of a stream; return a dict with `train` and `val`"
        )
    samples = {name: _sample(name, each) for name, each in given.items()}
    splits = {name: split for name, (split, _) in samples.items()}
    size = _length(train) if is_stream(train) else size_of("train", train)
    missing, each_has = missing_splits(given), min(held_out_size(size), SAMPLE)
    held = spread_rows(size, each_has * len(missing), seed=1)
    if len(held) >= size:
        raise DatasetUnavailable(f"{size} examples are too few to hold some out")
    for at, name in enumerate(missing):
        splits[name] = read_rows(name, train, held[at :: len(missing)])[0]
    if (
        outputs is None
        and splits["train"].targets.dtype.kind in "iu"
        and task in (None, "classification", "tokens")
    ):
        outputs = 1 + max(int(split.targets.max()) for split in splits.values())
    splits, shape, encode = encoded(splits, samples["train"][1], task, outputs)
    if is_stream(train):
        draw, lazy = None, Lazy(size, stream=partial(_batches, train, encode))
    else:
        draw, lazy = (
            partial(_draw, train, held - np.arange(len(held)), encode),
            Lazy(size - len(held), is_arrays(train)),
        )
    return RawData(splits["train"], splits["val"], splits.get("test"), shape, draw, lazy)


def _length(stream: Any) -> int:
    try:
        return len(stream)
    except TypeError:
        return ENDLESS


def _sample(name: str, examples: Any) -> tuple[Split, Layout]:
    if is_stream(examples):
        return read_examples(name, islice(_one_pass(examples, 0), SAMPLE))
    return read_rows(name, examples, spread_rows(size_of(name, examples), SAMPLE))


def _draw(
    dataset: Any, gaps: NDArray[np.int64], encode: Callable[[Split], Split], rows: NDArray[np.int64]
) -> Split:
    """`gaps` are the training rows before which one is held out."""
    return encode(read_rows("train", dataset, rows + np.searchsorted(gaps, rows, side="right"))[0])


def _one_pass(stream: Any, epoch: int) -> Iterator[Any]:
    if isinstance(stream, Iterator):
        raise DatasetUnavailable("a generator cannot start again; give the function that makes it")
    if hasattr(stream, "set_epoch"):
        stream.set_epoch(epoch)
    return iter(stream() if callable(stream) else stream)


def _batches(stream: Any, encode: Callable[[Split], Split], size: int) -> Iterator[Split]:
    def examples() -> Iterator[Any]:
        for epoch in count():
            read = 0
            for read, example in enumerate(_one_pass(stream, epoch), 1):  # noqa: B007
                yield example
            if not read:
                raise DatasetUnavailable("the stream gives no examples when it starts again")

    endless = examples()
    while True:
        yield encode(read_examples("train", islice(endless, size))[0])
