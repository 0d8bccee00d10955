"""Noisy curves with and without a double descent."""

import numpy as np
import pandas as pd

from sweeplaw.fits.descent.fit import fit_double_descent
from tests.support.simulated_sweeps import as_results

SHAPES = {
    "flat": lambda x: 0.3 + 0 * x,
    "falling": lambda x: 0.5 - 0.3 * x,
    "levelling": lambda x: 0.1 + 0.6 * np.exp(-8 * x),
    "U": lambda x: 0.2 + 0.8 * (x - 0.5) ** 2,
    "peak": lambda x: 0.4 - 0.15 * x + 0.15 * np.exp(-(((x - 0.45) / 0.15) ** 2)),
}


def noisy(shape, points: int, seeds: int, rng: np.random.Generator) -> pd.DataFrame:
    x = np.repeat(np.linspace(0, 1, points), seeds)
    table = {"width": 2 ** (10 * x), "seed": np.tile(range(seeds), points)}
    return pd.DataFrame(table | {"test_error": shape(x) + rng.normal(0, 0.015, len(x))})


def share_called(shape, points: int, seeds: int, curves: int) -> float:
    rng = np.random.default_rng([points, seeds])
    tables = (noisy(shape, points, seeds, rng) for _ in range(curves))
    return float(
        np.mean(
            [fit_double_descent(as_results(table, "test_error", "min")).double_descent for table in tables]
        )
    )
