"""Playing a search against a function, with no server."""

import math
from collections.abc import Callable

import pandas as pd

from sweeplaw.analysis.results import Results
from sweeplaw.catalog.inputs import SweepInputs
from sweeplaw.planning.plan import Planner
from sweeplaw.searches import make_search
from sweeplaw.spec.model import SweepSpec
from sweeplaw.system.settings import Settings


def planner_for(spec: dict) -> Planner:
    """A program takes any parameters."""
    return Planner(
        SweepSpec.read({"command": "true {args}", "objective": "loss"} | spec), SweepInputs(Settings())
    )


def as_results(spec: SweepSpec, runs: list[tuple[dict, int, dict]]) -> Results:
    """From each run's config, seed and metrics. One whose first objective is NaN has diverged."""
    configs, seeds, metrics = map(list, zip(*runs, strict=True))
    states = ["completed" if math.isfinite(each[spec.objective.metric]) else "diverged" for each in metrics]
    return Results(
        pd.DataFrame(configs),
        pd.DataFrame(metrics, dtype=float),
        pd.Series(states),
        pd.Series(seeds),
        spec.objective.metric,
        spec.objective.goal,
        configs=configs,
        other_objectives={each.metric: each.goal for each in spec.other_objectives},
        constraints=spec.constraints,
        fresh_seeds=spec.confirm.fresh_seeds if spec.confirm else range(0),
    )


def play(spec: dict, train: Callable[[dict, int], float | dict], workers: int = 1, lessons=()) -> Results:
    """The runs in the order in which they were proposed. `train` gives a run's loss, or its metrics."""
    planner = planner_for(spec)
    planner.lessons = lessons
    search, runs = make_search(planner), []
    proposal = search.start()
    while True:
        for run in planner.plan(proposal.trials).runs:
            result = train(run.config, run.seed)
            runs.append((run.config, run.seed, result if isinstance(result, dict) else {"loss": result}))
        results = as_results(planner.spec, runs)
        if proposal.last:
            return results
        search.is_due(0, 0, workers)
        proposal = search.go_on(results)
