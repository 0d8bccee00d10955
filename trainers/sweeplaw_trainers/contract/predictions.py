"""A classifier's test predictions in a few hundred bytes, which is all that an ensemble's vote needs."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

_EXAMPLES = 2_000


def encode(mistakes: NDArray[Any]) -> bytes:
    """From each example's predicted class minus its own, modulo the classes. Evenly spread ones are kept."""
    return zlib.compress(mistakes[:: -(-len(mistakes) // _EXAMPLES)].astype("<u2").tobytes(), 1)


def decode(content: bytes) -> NDArray[np.uint16]:
    return np.frombuffer(zlib.decompress(content), "<u2")
