"""How often the intervals of `settings-at-scale` cover the true settings, at 4 times the largest sizes tried.

python -m benchmarks.settings_calibration [--tables 20] [--seed 1] [--layouts "random,search"] [--workers 1]
"""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor

import pandas as pd
from threadpoolctl import threadpool_limits

from tests.support.simulated_scales import LAYOUTS, SHAPES, score_table


def summarize_scores(scores: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Errors and widths are in natural logs. `worst_miss` is the furthest a truth is off its interval."""
    scores = scores.assign(
        covered=scores["covered"].astype(float),
        absolute_error=scores["error"].abs(),
        miss=(scores["error"].abs() - scores["half_width"]).clip(lower=0),
    )
    return scores.groupby(keys, sort=False).agg(
        answered=("answered", "mean"),
        covered=("covered", "mean"),
        bias=("error", "mean"),
        median_error=("absolute_error", "median"),
        half_width=("half_width", "median"),
        worst_miss=("miss", "max"),
        compute=("compute", "median"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=20, help="for each loss shape and layout")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--layouts", default=",".join(LAYOUTS), help="with commas")
    parser.add_argument("--workers", type=int, help="processes; by default one for each core")
    options = parser.parse_args()
    cases = [
        (shape, layout, [options.seed, LAYOUTS.index(layout), list(SHAPES).index(shape), table])
        for layout, shape, table in itertools.product(
            options.layouts.split(","), SHAPES, range(options.tables)
        )
    ]
    with ProcessPoolExecutor(options.workers, initializer=threadpool_limits, initargs=(1,)) as pool:
        scores = pd.DataFrame(itertools.chain.from_iterable(pool.map(score_table, *zip(*cases, strict=True))))
    for keys in (["layout", "shape", "setting"], ["layout"], ["shape"]):
        print(summarize_scores(scores, keys).to_string(float_format="%.3f"), end="\n\n")


if __name__ == "__main__":
    main()
