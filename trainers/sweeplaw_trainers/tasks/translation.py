"""Each token of a target sentence, from the source sentence and the tokens before it."""

from typing import Any

from numpy.typing import NDArray

from sweeplaw_trainers.contract.data import PADDING, DatasetUnavailable
from sweeplaw_trainers.tasks.tokens import Tokens


class Translation(Tokens):
    ignored = PADDING

    @classmethod
    def encode(cls, split: str, targets: NDArray[Any], classes: NDArray[Any] | None) -> NDArray[Any]:
        raise DatasetUnavailable("a translation is read from parallel text in the data folder")
