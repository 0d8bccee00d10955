"""The contract of a task.

A task owns the form of a dataset's targets, the loss and the metrics. Only `loss` must be written:

    class AbsoluteError(Task):
        def loss(self, outputs, targets):
            return (outputs - targets).abs().mean(-1).sum()

Planning imports every task and must not import torch, so a task imports it inside its methods, if at all.
Steps are recorded and evaluations stacked, so no method may read a tensor's value in Python.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from numpy.typing import NDArray

from sweeplaw_trainers.contract.data import DatasetUnavailable, DataShape, finite_numbers
from sweeplaw_trainers.contract.runs import Config

if TYPE_CHECKING:
    from torch import Tensor, device

_PIECE_NUMBERS = 200_000
_PIECE_SENTENCES = 64
_LARGER_ON_A_GPU = 8


class Examples(NamedTuple):
    inputs: Tensor
    targets: Tensor


class Task(ABC):
    metric_kinds: ClassVar[tuple[str, ...]] = ("loss",)
    """Each is reported for each split, as in `val_loss`."""
    classifies: ClassVar[bool] = False
    """Whether each example has one class. Label noise and most measures need that."""
    reads_tokens: ClassVar[bool] = False
    """Whether the inputs are tokens, which cannot be scaled or differentiated."""
    has_a_loss: ClassVar[bool] = True
    """Otherwise the model must bring one."""

    def __init__(self, config: Config, shape: DataShape) -> None:
        self.config, self.shape = config, shape

    @classmethod
    def classes(cls, targets: Sequence[NDArray[Any]]) -> NDArray[Any] | None:
        """The sorted labels in all of a dataset's splits, where the model has an output for each."""
        return None

    @classmethod
    def encode(cls, split: str, targets: NDArray[Any], classes: NDArray[Any] | None) -> NDArray[Any]:
        """A user's targets as `loss` takes them. By default a row of numbers for each example."""
        if targets.dtype.kind not in "biuf":
            raise DatasetUnavailable(f"the targets of {split} must be numbers")
        return finite_numbers(f"targets of {split}", targets).reshape(len(targets), -1)

    def check(self, outputs: Any, targets: Tensor) -> None:
        """Raises ValueError where a model's outputs do not suit the targets."""
        if getattr(outputs, "shape", None) != targets.shape:
            raise ValueError(f"the model must return shape {tuple(targets.shape)}, not {described(outputs)}")

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Summed over the examples along the first dimension."""

    def count(self, targets: Tensor) -> Tensor:
        """What the summed loss is divided by: the number of examples, or of tokens."""
        return targets.new_full((), len(targets))

    def gradient(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Of each run's mean loss, by its (runs, batch, …) outputs. Override it only to be faster."""
        from torch import func

        return func.vmap(func.grad(lambda own, wanted: self.loss(own, wanted) / self.count(wanted)))(
            outputs, targets
        )

    def errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """What `sums` needs to know of each example."""
        return targets

    def sums(self, errors: Tensor, targets: Tensor) -> list[Tensor]:
        """The numbers behind its other metrics, from a whole split's (runs, examples, …) errors.

        Each has a value for each run, or one for all.
        """
        return []

    def metrics(self, split: str, loss: float, count: float, sums: Sequence[float]) -> dict[str, float]:
        """One run's, from its mean loss."""
        return {f"{split}_loss": loss}

    def metric_names(self, splits: Sequence[str]) -> list[str]:
        return [f"{split}_{kind}" for split in splits for kind in self.metric_kinds]

    def piece_size(self, where: device) -> int:
        """How many examples are evaluated at once: few enough for a CPU's cache, or enough to fill a GPU."""
        size = _PIECE_SENTENCES if self.reads_tokens else max(_PIECE_NUMBERS // self.shape.features, 16)
        return size if where.type == "cpu" else size * _LARGER_ON_A_GPU

    def pieces(self, examples: Examples) -> Iterator[Examples]:
        size = self.piece_size(examples.inputs.device)
        return map(Examples, examples.inputs.split(size), examples.targets.split(size))


def described(outputs: Any) -> str:
    return str(tuple(outputs.shape)) if hasattr(outputs, "shape") else f"a {type(outputs).__name__}"


SCALE_METRICS = ("params", "params_no_embedding", "tokens", "flops")


def counts_tokens(config: Config, task: Task) -> bool:
    """Whether a run reports the SCALE_METRICS."""
    return task.reads_tokens or "tokens_per_example" in config
