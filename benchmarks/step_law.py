"""Leave out each (N, D) group of Step Law's table, predict its batch size and lr, and see what that loses.

SWEEPLAW_DATA=FOLDER python -m benchmarks.step_law
"""

import os
from pathlib import Path

from tests.support.step_law import fit_table, held_out_regrets, read_table


def main() -> None:
    table = read_table(Path(os.environ["SWEEPLAW_DATA"]))
    regrets = held_out_regrets(table)
    print(regrets.to_string(float_format="%.3f%%"))
    print(f"Mean: {regrets.mean():.3f}% above the best loss")
    print(fit_table(table).summary)


if __name__ == "__main__":
    main()
