"""From examples in the forms that users hold them in to arrays of inputs and targets."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweeplaw_trainers.contract.data import DatasetUnavailable, InputField, Layout, Split, finite_numbers

_TARGET_NAMES = ("labels", "label", "targets", "target", "y")
_LARGEST_EXACT = 2**24
"""Of the integers in a float32."""

type Columns = tuple[dict[str, NDArray[Any]], NDArray[Any] | None, str]
"""The inputs by name, any targets, and their name. A lone input has no name."""


def is_arrays(examples: Any) -> bool:
    """(inputs, targets), or a tuple or a dict of arrays, in place of a sequence of examples."""
    if isinstance(examples, tuple | list):
        return len(examples) == 2 or (
            isinstance(examples, tuple) and all(hasattr(each, "shape") for each in examples)
        )
    return isinstance(examples, Mapping)


def is_stream(examples: Any) -> bool:
    kinds = {each.__name__ for each in type(examples).__mro__}
    if "DataLoader" in kinds:
        raise DatasetUnavailable("a DataLoader makes batches of its own; give its `dataset`")
    return "IterableDataset" in kinds or (
        not hasattr(examples, "__getitem__") and (callable(examples) or isinstance(examples, Iterable))
    )


def size_of(name: str, examples: Any) -> int:
    if is_arrays(examples):
        return len(next(iter(_parts(examples, whole=True)[0].values())))
    if (
        not (hasattr(examples, "__len__") and hasattr(examples, "__getitem__"))
        or isinstance(examples, str)
        or hasattr(examples, "dtype")
    ):
        raise DatasetUnavailable(
            f"{name} is a {type(examples).__name__}; give (inputs, targets) or a Dataset"
        )
    return len(examples)


def read_rows(name: str, examples: Any, rows: NDArray[np.int64] | None = None) -> tuple[Split, Layout]:
    """Those rows of arrays or of a Dataset, or all."""
    if not is_arrays(examples):
        indices = range(size_of(name, examples)) if rows is None else rows.tolist()
        return read_examples(name, (examples[index] for index in indices))
    inputs, targets, target_name = _parts(examples, whole=True)

    def picked(values: Any) -> NDArray[Any]:
        return _array(values) if rows is None else _array(values)[rows]

    return _joined(
        name,
        (
            {key: picked(each) for key, each in inputs.items()},
            None if targets is None else picked(targets),
            target_name,
        ),
    )


def read_examples(name: str, examples: Iterable[Any]) -> tuple[Split, Layout]:
    columns: dict[str, list[NDArray[Any]]] = {}
    targets, target_name = [], "labels"
    for example in examples:
        inputs, target, target_name = _parts(example, whole=False)
        # Copied at once, since a dataset may fill the same array again for its next example.
        for key, value in inputs.items():
            columns.setdefault(key, []).append(_array(value).copy())
        if target is not None:
            targets.append(_array(target).copy())
    if not columns:
        raise DatasetUnavailable(f"{name} has no examples")
    stacked = {key: _stacked(name, each) for key, each in columns.items()}
    return _joined(name, (stacked, _stacked(name, targets) if targets else None, target_name))


def _parts(item: Any, *, whole: bool) -> tuple[dict[str, Any], Any, str]:
    """Of one example, or with `whole` of arrays that hold them all."""
    if isinstance(item, Mapping):
        key = next((each for each in _TARGET_NAMES if each in item), "labels")
        return {str(name): each for name, each in item.items() if name != key}, item.get(key), key
    if not isinstance(item, tuple | list):
        return {"": item}, None, "labels"
    *inputs, targets = item if len(item) > 1 else (*item, None)
    if len(inputs) == 1 and isinstance(inputs[0], Mapping):
        return {str(name): each for name, each in inputs[0].items()}, targets, "labels"
    if (
        len(inputs) == 1
        and isinstance(inputs[0], tuple)
        and all(getattr(each, "shape", ()) for each in inputs[0])
    ):
        are_rows = whole and len(inputs[0]) == len(item[-1])
        inputs = inputs if are_rows else list(inputs[0])
    return (
        ({"": inputs[0]} if len(inputs) == 1 else {str(at): each for at, each in enumerate(inputs)}),
        targets,
        "labels",
    )


def _stacked(name: str, values: Sequence[NDArray[Any]]) -> NDArray[Any]:
    if len(shapes := {each.shape for each in values}) > 1:
        raise DatasetUnavailable(
            f"the examples of {name} differ in shape, as {min(shapes)} and {max(shapes)}; pad them"
        )
    return np.asarray(values)


def _joined(name: str, columns: Columns) -> tuple[Split, Layout]:
    given, targets, target_name = columns
    # A dict often holds an example's text or its id too.
    if not (inputs := {key: each for key, each in given.items() if each.dtype.kind in "biuf"}):
        raise DatasetUnavailable(f"the inputs of {name} are not numbers")
    first = next(iter(inputs.values()))
    if targets is None:
        targets, target_name = np.zeros(first.shape[:1], np.float32), ""
    for each in inputs.values():
        if not (each.ndim and targets.ndim and len(each) == len(targets) > 0):
            raise DatasetUnavailable(
                f"{name} has inputs of shape {each.shape} and targets of shape {targets.shape}"
            )
    if len(inputs) == 1:
        whole = _as_numbers(name, first[:, None] if first.ndim == 1 else first)
        fields = [InputField(key, whole.shape[1:], "") for key in inputs if key]
    else:
        whole, fields = _end_to_end(name, inputs)
    return Split(whole, targets), Layout(tuple(fields), target_name)


def _end_to_end(name: str, inputs: Mapping[str, NDArray[Any]]) -> tuple[NDArray[Any], list[InputField]]:
    parts, fields = [], []
    for key, given in inputs.items():
        own = given if given.dtype == bool else _as_numbers(name, given)
        parts.append(own.astype(np.float32) / 255 if own.dtype == np.uint8 else own)
        fields.append(InputField(key, own.shape[1:], parts[-1].dtype.name))
    has_floats = any(each.dtype.kind == "f" for each in parts)
    if has_floats and any(each.dtype.kind == "i" and np.abs(each).max() > _LARGEST_EXACT for each in parts):
        raise DatasetUnavailable(f"beside floats, the integers of {name} must be within ±{_LARGEST_EXACT:,}")
    rows = [each.reshape(len(each), -1) for each in parts]
    return np.concatenate(rows, 1, dtype=np.float32 if has_floats else np.int64), fields


def _as_numbers(name: str, inputs: NDArray[Any]) -> NDArray[Any]:
    if inputs.dtype.kind in "bf":
        return finite_numbers(f"inputs of {name}", inputs)
    return inputs if inputs.dtype == np.uint8 and inputs.ndim >= 3 else inputs.astype(np.int64)


def _array(values: Any) -> NDArray[Any]:
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
