"""`learn_from`: the trials that `gp` needs after a related sweep, an unrelated one, and none.

SWEEPLAW_DATA=FOLDER python -m benchmarks.learning [--seeds 10] [--first-seed 100] [--only WORD ...]

The marks are the median best loss of `gp` alone after 20 and 30 trials.
The earlier sweep is `gp`'s own, of 40 trials.
An unrelated one has the same parameters, and a smooth optimum at a random place.
"""

import argparse
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.search_tasks import ADAMW_SPACE, SGD_SPACE, Task, network_loss, step_law_table
from benchmarks.trials import TASKS, median_curve, our_losses, trials_to
from sweeplaw.analysis.results import Results
from sweeplaw.searches.cube import Cube
from sweeplaw.searches.dimensions import Dimensions
from sweeplaw.searches.lessons import lesson_from
from tests.support import simulated_sweeps
from tests.support.searching import planner_for, play
from tests.support.step_law import LOSS

_EARLIER_TRIALS, _TRIALS_TO_THE_MARKS, _MOST_TRIALS = 40, (20, 30), 40
_STEP_LAW_SIZE = {"N": 536_872_960, "D": 50_000_000_000}


def _searched(task: Task, seed: int) -> Results:
    spec = {"parameters": task.parameters, "search": "gp", "search_seed": 10_000 + seed}
    return play(spec | {"max_runs": _EARLIER_TRIALS}, lambda config, _: task.loss(config))


def _smaller_groups(_: int) -> Results:
    """Those of at most a quarter of the compute."""
    table = step_law_table()
    compute = table["N"].astype(float) * table["D"] / _STEP_LAW_SIZE["N"] / _STEP_LAW_SIZE["D"]
    return simulated_sweeps.as_results(table[compute <= 0.25], LOSS, "min")


def _network(space: dict[str, Any], *given: Any) -> Callable[[int], Results]:
    return partial(_searched, Task(space, partial(network_loss, *given)))


# Half the examples and steps, and another dataset. The first task was used to tune the search.
_RELATED: dict[str, dict[str, Callable[[int], Results]]] = {
    "MNIST, SGD": {
        "smaller": _network(SGD_SPACE, "mnist-5k", 500, 50),
        "other data": _network(SGD_SPACE, "fashion-mnist", 1000, 100),
    },
    "Fashion-MNIST, AdamW": {
        "smaller": _network(ADAMW_SPACE, "fashion-mnist", 1000, 50),
        "other data": _network(ADAMW_SPACE, "mnist-5k", 1000, 60),
    },
    "Step Law, 537M on 50B": {"smaller": _smaller_groups},
}


def _unrelated(task: Task, seed: int) -> Results:
    cube = Cube(Dimensions(planner_for({"parameters": task.parameters, "search": "gp"})))
    best = np.random.default_rng(seed).random(len(cube.axes))
    return _searched(
        Task(task.parameters, lambda config: 1 + np.nansum((cube.place(config) - best) ** 2)), seed
    )


def _losses(job: tuple[str, str, int]) -> list[float]:
    name, earlier, seed = job
    task, lessons = TASKS[name](), []
    if earlier != "none":
        sizes = _STEP_LAW_SIZE if name.startswith("Step Law") else {}
        planner = planner_for({"parameters": task.parameters | sizes, "search": "gp"})
        results = _unrelated(task, seed) if earlier == "unrelated" else _RELATED[name][earlier](seed)
        lessons = [lesson_from(earlier, results, planner)]
    return our_losses(task, "gp", seed, _MOST_TRIALS, lessons)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=100, help="the search was tuned on those below")
    parser.add_argument("--only", nargs="+", default=[""], help="the tasks whose names hold any of these")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print("| Task | Earlier sweep | Trials to each mark |")
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        for name in (name for name in _RELATED if any(word in name for word in options.only)):
            marks: list[float] = []
            for earlier in ("none", *_RELATED[name], "unrelated"):
                curve = median_curve(list(pool.map(_losses, product([name], [earlier], seeds))))
                marks = marks or [curve[trials - 1] for trials in _TRIALS_TO_THE_MARKS]
                print(f"| {name} | {earlier} |", *(f"{trials_to(curve, it)} |" for it in marks), flush=True)


if __name__ == "__main__":
    main()
