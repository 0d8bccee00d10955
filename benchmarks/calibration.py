"""Do the fit's 95% intervals cover the truth, and is it more accurate than the published method?

python -m benchmarks.calibration [--sweeps 200] [--seed 1] [--only cliff,noise]
"""

import argparse
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from tests.support.simulated_sweeps import ALL_FAMILIES, NOISE_FAMILIES, Family, score, simulate


def _score_one(family: Family, seed: list[int]) -> dict[str, float]:
    return score(simulate(family, np.random.default_rng(seed)))


def calibrate(names: list[str], sweeps: int, seed: int, pool: Executor) -> Iterator[pd.Series]:
    for number, (name, family) in enumerate(ALL_FAMILIES.items()):
        if name not in names:
            continue
        seeds = [[seed, number, sweep] for sweep in range(sweeps)]
        means = pd.DataFrame(pool.map(partial(_score_one, family), seeds, chunksize=10), dtype=float).mean()
        if name in NOISE_FAMILIES:
            yield means[["law", "runs"]].rename(name)
            continue
        means[["rmse", "akima"]] **= 0.5
        means["ratio"] = means["rmse"] / means["akima"]
        yield means.rename(name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=200, help="for each family")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default=",".join(ALL_FAMILIES), help="families, with commas")
    parser.add_argument("--workers", type=int, help="processes; by default one for each core")
    options = parser.parse_args()
    with ProcessPoolExecutor(options.workers, initializer=threadpool_limits, initargs=(1,)) as pool:
        table = pd.DataFrame(calibrate(options.only.split(","), options.sweeps, options.seed, pool))
    print(table.to_string(float_format="%.3f", na_rep=""))


if __name__ == "__main__":
    main()
