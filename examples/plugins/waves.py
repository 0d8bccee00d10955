"""A regression dataset with a parameter of its own."""

import numpy as np

from sweeplaw_trainers import dataset


@dataset("waves")
def waves(noise: float = 0.1):
    """A sine of two inputs, with Gaussian noise."""
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-1, 1, (2000, 2))
    return inputs, np.sin(3 * inputs.sum(axis=1)) + rng.normal(0, noise, 2000)
