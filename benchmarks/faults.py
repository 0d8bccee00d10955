"""Kill parts of a two-node service at random, and check that nothing is lost or doubled.

python -m benchmarks.faults [--faults 50] [--seed 1] [--sqlite] [--only control-plane | nodes]

`control-plane` checks that no program restarts through faults of the scheduler, Ray, the database, the file
store and the server. `nodes` also kills programs and whole nodes, beside a sweep of the built-in trainer.
"""

import argparse

from tests.support.control_plane_faults import run_control_plane_faults
from tests.support.faults import survive

_SCENARIOS = {"control-plane": run_control_plane_faults, "nodes": survive}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sqlite", action="store_true")
    parser.add_argument("--only", choices=_SCENARIOS)
    options = parser.parse_args()
    for name in [options.only] if options.only else _SCENARIOS:
        _SCENARIOS[name](options.faults, options.seed, sqlite=options.sqlite)
