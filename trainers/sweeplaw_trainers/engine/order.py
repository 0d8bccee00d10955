"""The order in which a run meets its examples: shuffled epochs end to end, cut into batches.

It is a function of the seed and the position alone, so it has no state to share or to save.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_BLOCK_EXAMPLES = 16_384  # Small epochs are shuffled many at a time.
_MOST_SHUFFLED = 2**22  # A larger epoch's order is computed where it is needed, and never held.
_ROUNDS = 4


def batch_indices(
    seed: int, train_size: int, batch_size: int, seen: int, steps: int, views: int = 1
) -> NDArray[np.int64]:
    """The (steps, batch_size) examples that follow `seen` others.

    An example with several views, as augmentation makes, comes as example × views + a random view.
    """
    if train_size > _MOST_SHUFFLED and views == 1:
        in_epoch, places = np.divmod(np.arange(seen, seen + steps * batch_size), train_size)
        pieces = [
            shuffled(places[in_epoch == each], train_size, [each, seed % 2**64])
            for each in np.unique(in_epoch).tolist()
        ]
        return np.concatenate(pieces).reshape(steps, batch_size)
    epochs = max(1, _BLOCK_EXAMPLES // train_size)
    length, stop = epochs * train_size, seen + steps * batch_size
    pieces = [
        _block(seed, train_size, epochs, views, index)[max(0, seen - index * length) : stop - index * length]
        for index in range(seen // length, (stop - 1) // length + 1)
    ]
    return np.concatenate(pieces).reshape(steps, batch_size)


@lru_cache(maxsize=64)
def _block(seed: int, train_size: int, epochs: int, views: int, index: int) -> NDArray[np.int64]:
    rng = np.random.default_rng([index, seed % 2**64])
    examples = rng.permuted(np.tile(np.arange(train_size, dtype=np.int64), (epochs, 1)), axis=1).ravel()
    return examples if views == 1 else examples * views + rng.integers(views, size=len(examples))


def shuffled(places: NDArray[np.int64], size: int, seed: Sequence[int]) -> NDArray[np.int64]:
    """Those places of a seeded permutation of `size` numbers, by a Feistel network."""
    half, keys = (
        ((size - 1).bit_length() + 1) // 2 or 1,
        np.random.default_rng(seed).integers(2**63, size=_ROUNDS, dtype=np.uint64),
    )
    mask, values = 2**half - 1, places.astype(np.uint64)
    outside = np.ones(len(values), bool)
    # It permutes a power of four, so what lands beyond `size` goes through it again.
    while outside.any():
        left, right = values[outside] >> half, values[outside] & mask
        for key in keys:
            mixed = (right ^ key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> 32) * np.uint64(0xBF58476D1CE4E5B9)
            left, right = right, left ^ mixed >> 64 - half
        values[outside] = left << half | right
        outside = values >= size
    return values.astype(np.int64)
