"""The CPU time of one fit, from a hundred runs to ten thousand.

python -m benchmarks.fit_speed
"""

import time

import numpy as np
import pandas as pd

from sweeplaw.fits.optimum.fit import fit_optimum
from tests.support.simulated_sweeps import NOISE, as_results, cliff

SHAPES = [(4, 8, 3), (4, 25, 1), (50, 20, 10), (100, 100, 1), (1250, 8, 1), (10_000, 1, 1)]
"""Slices, batch sizes and seeds. One batch size to a slice is a random search."""


def sweep(slices: int, sizes: int, seeds: int, rng: np.random.Generator) -> pd.DataFrame:
    axes = {
        "lr": np.geomspace(0.025, 0.2, slices),
        "batch_size": np.geomspace(2, 256, sizes),
        "seed": range(seeds),
    }
    table = pd.MultiIndex.from_product(list(axes.values()), names=list(axes)).to_frame(index=False)
    if sizes == 1:
        table["batch_size"] = np.exp(rng.uniform(np.log(2), np.log(256), len(table))).round()
    drop = cliff(rng)(np.log(table["batch_size"] / (240 * table["lr"])).to_numpy(), 0.0)
    return table.assign(accuracy=0.915 - drop + rng.normal(0, NOISE, len(table)))


def main() -> None:
    rng = np.random.default_rng(1)
    print("  runs  slices  sizes  seeds  seconds  exponent (true: 1)")
    for slices, sizes, seeds in SHAPES:
        table = sweep(slices, sizes, seeds, rng)
        started = time.process_time()
        law = fit_optimum(as_results(table, "accuracy")).law
        seconds = time.process_time() - started
        exponent = (
            "{estimate:.3f} ({low:.3f} to {high:.3f})".format(**dict(law.exponents["lr"])) if law else "none"
        )
        print(f"{len(table):6} {slices:7} {sizes:6} {seeds:6} {seconds:8.2f}  {exponent}")


if __name__ == "__main__":
    main()
