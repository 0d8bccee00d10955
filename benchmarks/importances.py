"""How often importances find a parameter that matters, and how often they blame one that does not.

python -m benchmarks.importances [SWEEPS_PER_CASE]
"""

import sys
from itertools import product

import pandas as pd

from sweeplaw.analysis.importance import NEGLIGIBLE_SHARE, importances
from tests.support.importances import UNUSED_PARAMETERS, simulate_sweep


def measure_sweep(search: str, run_count: int, prune: bool, seed: int) -> dict[str, float]:
    answer = importances(simulate_sweep(search, run_count, seed, prune))
    is_found = pd.Series(
        {name: interval.low > NEGLIGIBLE_SHARE for name, interval in answer.intervals.items()}
    )
    unused = list(UNUSED_PARAMETERS)
    return {
        "lr found": is_found["lr"],
        "dropout found": is_found["dropout"],
        "unused found": is_found[unused].mean(),
        "unused share": pd.Series(answer.items)[unused].mean(),
    }


def main() -> None:
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 10)
    rows = {
        case: pd.DataFrame([measure_sweep(*case, seed) for seed in seeds]).mean()
        for case in product(("random", "tpe", "gp", "cmaes"), (20, 60), (False, True))
    }
    table = 100 * pd.DataFrame(rows).T.rename_axis(["search", "runs", "pruned"])
    print(table.round(1).to_string())
    print(f"In percent. Means:\n{table.mean().round(1).to_string()}")


if __name__ == "__main__":
    main()
