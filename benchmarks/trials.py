"""How many trials each search needs, against Optuna's own samplers on the same tasks.

SWEEPLAW_DATA=FOLDER python -m benchmarks.trials [--seeds 10] [--first-seed 100] [--only WORD ...]

A task's mark is the median, over the search seeds, of the best loss of Optuna's default TPE in 80 trials.
"""

import argparse
import math
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.search_tasks import TUNED, UNTUNED, Task
from sweeplaw.searches import make_search
from tests.support.searching import planner_for, play

TASKS = TUNED | UNTUNED
RIVALS_TRIALS, OUR_TRIALS = 80, 40
_SEARCHES = ("Optuna's TPE", "gp", "Optuna's GPSampler", "cmaes")


def _suggest(trial: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    config: dict[str, Any] = {}
    for name, form in parameters.items():
        if isinstance(form, list):
            # Ordered numbers are better given as a range than as categories.
            is_text = isinstance(form[0], str)
            config[name] = (
                trial.suggest_categorical(name, form)
                if is_text
                else form[trial.suggest_int(name, 0, len(form) - 1)]
            )
        elif form.get("when", {}).items() <= config.items():
            suggest = (
                trial.suggest_int if type(form["min"]) is type(form["max"]) is int else trial.suggest_float
            )
            config[name] = suggest(name, form["min"], form["max"], log="log" in form)
    return config


def optunas_losses(task: Task, sampler: str, seed: int, trials: int) -> list[float]:
    """A diverged run is told as the worst loss yet, since Optuna would learn nothing from a failed one."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study, losses = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed)), []
    for _ in range(trials):
        trial = study.ask()
        losses.append(task.loss(_suggest(trial, task.parameters)))
        worst = max(filter(math.isfinite, losses), default=10.0)
        study.tell(trial, losses[-1] if math.isfinite(losses[-1]) else worst)
    return losses


def our_losses(task: Task, search: str, seed: int, trials: int, lessons: Any = ()) -> list[float]:
    spec = {"parameters": task.parameters, "search": search, "search_seed": seed, "max_runs": trials}
    return play(spec, lambda config, _: task.loss(config), lessons=lessons).metrics["loss"].tolist()


def _losses(job: tuple[str, str, int]) -> list[float]:
    name, search, seed = job
    if search == "Optuna's TPE":
        return optunas_losses(TASKS[name](), "TPESampler", seed, RIVALS_TRIALS)
    if search == "Optuna's GPSampler":
        return optunas_losses(TASKS[name](), "GPSampler", seed, OUR_TRIALS)
    return our_losses(TASKS[name](), search, seed, OUR_TRIALS)


def median_curve(losses: list[list[float]]) -> Any:
    """After each trial, the median over the seeds of the best loss so far."""
    return np.median(np.fmin.accumulate(np.nan_to_num(losses, nan=np.inf), axis=1), axis=0)


def trials_to(curve: Any, mark: float) -> str:
    return str(np.argmax(curve <= mark) + 1) if curve[-1] <= mark else f"over {len(curve)}"


def seconds_to_suggest() -> float:
    """At 200 trials of 6 parameters, a quarter of which diverged."""
    spec = {"parameters": TASKS["Fashion-MNIST, AdamW"]().parameters, "search": "sobol", "max_runs": 200}
    rng = np.random.default_rng(0)
    results = play(
        spec, lambda own, _: math.nan if own["lr"] > 0.1 else math.log(own["lr"]) ** 2 + rng.random()
    )
    search, started = make_search(planner_for(spec | {"search": "gp", "max_runs": 201})), time.perf_counter()
    assert search.go_on(results).trials
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=100, help="the searches were tuned on those below")
    parser.add_argument("--only", nargs="+", default=[""], help="the tasks whose names hold any of these")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print(f"A suggestion at 200 trials takes {seconds_to_suggest():.2f} s")
    print("| Task | TPE at 40, at 80 |", *(f"{each} at 40, trials to the mark |" for each in _SEARCHES[1:]))
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        for name in (name for name in TASKS if any(word in name for word in options.only)):
            tpe, *others = (
                median_curve(list(pool.map(_losses, product([name], [each], seeds)))) for each in _SEARCHES
            )
            cells = [f"{each[-1]:.4f}, {trials_to(each, tpe[-1])}" for each in others]
            print(f"| {name} | {tpe[OUR_TRIALS - 1]:.4f}, {tpe[-1]:.4f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
