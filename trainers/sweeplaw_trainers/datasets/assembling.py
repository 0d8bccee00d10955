"""From examples as users hold them to checked splits."""

import math
from collections import UserList
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweeplaw_trainers.contract.data import (
    DataInfo,
    DatasetUnavailable,
    DataShape,
    Layout,
    RawData,
    Split,
)
from sweeplaw_trainers.contract.names import unknown_name
from sweeplaw_trainers.datasets.reading import is_arrays, read_rows
from sweeplaw_trainers.state import State
from sweeplaw_trainers.state.seeding import generator_states
from sweeplaw_trainers.tasks import TASKS

SPLIT_NAMES = {
    "train": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
}
_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 10_000
_SKETCHED = 32
_READ_AGAIN = 1_000


def assemble(examples: Any, task: str | None = None, outputs: int | None = None) -> RawData:
    """`examples` is arrays or a dataset, or a mapping of splits to either."""
    if isinstance(examples, RawData):
        return examples
    given = by_split(examples)
    train, layout, is_random = _training_split(given["train"])
    splits = {name: train if name == "train" else read_rows(name, each)[0] for name, each in given.items()}
    splits, shape, encode = encoded(splits, layout, task, outputs)
    missing = missing_splits(splits)
    rows = hold_out(Split(np.arange(len(train)), np.arange(len(train))), missing)["train"].inputs
    splits |= hold_out(splits["train"], missing)
    draw = partial(_draw, given["train"], rows, encode) if is_random else None
    return RawData(splits["train"], splits["val"], splits.get("test"), shape, draw)


def by_split(examples: Any) -> dict[str, Any]:
    given = examples if isinstance(examples, Mapping) else {"train": examples}
    for name in given:
        if name not in SPLIT_NAMES:
            raise DatasetUnavailable(unknown_name("split", name, SPLIT_NAMES))
    if "train" not in given:
        raise DatasetUnavailable("there is no split called train")
    return {SPLIT_NAMES[name]: each for name, each in given.items()}


def encoded(
    splits: Mapping[str, Split], layout: Layout, task: str | None, outputs: int | None
) -> tuple[dict[str, Split], DataShape, Callable[[Split], Split]]:
    """The splits as their task takes them, their shape, and what does the same to more examples."""
    if len(shapes := {(split.inputs.shape[1:], split.targets.shape[1:]) for split in splits.values()}) > 1:
        raise DatasetUnavailable(f"the splits' examples differ in shape: {sorted(shapes)}")
    train = splits["train"]
    task = task or _usual_task(train.targets, layout)
    if task not in TASKS:
        raise DatasetUnavailable(unknown_name("task", task, TASKS))
    classes = TASKS[task].classes([split.targets for split in splits.values()])
    classes = np.arange(outputs) if outputs and classes is not None else classes
    done = {name: _encoded(task, name, classes, split) for name, split in splits.items()}
    targets = done["train"].targets
    if targets.shape != train.targets.shape:
        layout = replace(layout, target_shape=train.targets.shape[1:])
    outputs = len(classes) if classes is not None else outputs or math.prod(targets.shape[1:])
    return (
        done,
        DataShape(train.inputs.shape[1:], outputs, task, layout),
        partial(_encoded, task, "train", classes),
    )


def _usual_task(targets: NDArray[Any], layout: Layout) -> str:
    if not layout.target_name:
        return "custom"
    if targets.dtype.kind == "f":
        return "regression"
    return "classification" if targets.size == len(targets) else "tokens"


def sketch(examples: Any, task: str | None = None, outputs: int | None = None) -> DataInfo:
    """Its true sizes, and the rest as a few examples of each Dataset show it. Reading all may take long."""
    given = examples if isinstance(examples, Mapping) else {"train": examples}
    if not all(hasattr(each, "__len__") and not is_arrays(each) and len(each) for each in given.values()):
        return assemble(examples, task, outputs).describe()
    rng = np.random.default_rng(0)
    try:
        few = {
            name: [each[at] for at in rng.permutation(len(each))[:_SKETCHED].tolist()]
            for name, each in given.items()
        }
        info = assemble({name: UserList(each) for name, each in few.items()}, task, outputs).describe()
    except DatasetUnavailable:
        # The few may all be of one class, and only the whole can say which example is at fault.
        return assemble(examples, task, outputs).describe()
    sizes = {SPLIT_NAMES[name]: len(each) for name, each in given.items()}
    train_size = sizes["train"] - len(missing_splits(sizes)) * held_out_size(sizes["train"])
    return info.model_copy(
        update={"train_size": train_size, "held_out_size": sum(sizes.values()) - train_size}
    )


def missing_splits(splits: Collection[str]) -> list[str]:
    return [name for name in ("val", "test") if name not in splits] if "val" not in splits else []


def held_out_size(pool: int) -> int:
    return min(max(round(_HELD_OUT_SHARE * pool), 1), _MOST_HELD_OUT)


def _training_split(examples: Any) -> tuple[Split, Layout, bool]:
    """One reading of it, and whether another might differ: it drew a number, changed itself or did differ."""
    if is_arrays(examples):
        return *read_rows("train", examples), False
    state, generators = State([examples]), generator_states()
    split, layout = read_rows("train", examples)
    if generator_states() != generators or state.has_changed():
        return split, layout, True
    rows = np.arange(0, len(split), 1 if state.unreadable else -(-len(split) // _READ_AGAIN))
    again, _ = read_rows("train", examples, rows)
    same = np.array_equal(again.inputs, split.inputs[rows]) and np.array_equal(
        again.targets, split.targets[rows]
    )
    return split, layout, not same


def _draw(
    dataset: Any, pool: NDArray[np.int64], encode: Callable[[Split], Split], rows: NDArray[np.int64]
) -> Split:
    return encode(read_rows("train", dataset, pool[rows])[0])


def _encoded(task: str, name: str, classes: NDArray[Any] | None, split: Split) -> Split:
    return Split(split.inputs, TASKS[task].encode(name, split.targets, classes))


def hold_out(pool: Split, names: list[str]) -> dict[str, Split]:
    """A tenth of the pool for each name, always the same, and the rest as `train`."""
    size = held_out_size(len(pool))
    if len(pool) <= size * len(names):
        raise DatasetUnavailable(f"{len(pool)} examples are too few to hold some out")
    # Unlike a Generator's, RandomState's stream never changes with numpy's version.
    *held, rest = np.split(
        np.random.RandomState(0).permutation(len(pool)), size * np.arange(1, len(names) + 1)
    )
    return {name: pool[np.sort(rows)] for name, rows in zip([*names, "train"], [*held, rest], strict=True)}
