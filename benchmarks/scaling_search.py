"""`search: scaling` on Step Law's table: what it loses at a target, and its compute against TPE's there.

SWEEPLAW_DATA=FOLDER python -m benchmarks.scaling_search [--seeds 20] [--first-seed 100]

It may run at the target and at every group of less compute, where a loss is interpolated between the table's
runs. Settings are judged by the target's nearest run, and miss if they lie off the target's grid. TPE runs at
the target until it first comes within the tolerance, which it is told for free: once over the same ranges,
and once over the target's own, narrower grid. Compute is counted in runs at the target.
"""

import argparse
import math
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.interpolate import LinearNDInterpolator, NearestNDInterpolator
from threadpoolctl import threadpool_limits

from benchmarks.search_tasks import Task, step_law_table, step_law_task
from benchmarks.trials import optunas_losses
from sweeplaw.fits.transfer.fit import fit_transfer
from tests.support.searching import play
from tests.support.step_law import LOSS

_TOLERANCE = 0.0025
_SETTINGS = ["lr", "bs"]
_HALF_A_STEP = math.log(2) / 4


def _group(size: float, tokens: float) -> Any:
    return step_law_table().query(f"N == {size} and D == {tokens}").dropna()


@cache
def _surfaces(size: float, tokens: float) -> tuple[Any, Any]:
    group = _group(size, tokens)
    places = np.log(group[_SETTINGS].to_numpy())
    return LinearNDInterpolator(places, group[LOSS]), NearestNDInterpolator(places, group[LOSS])


def _loss(config: dict[str, Any], _: int) -> float:
    between, nearest = (
        each(np.log([[config[name] for name in _SETTINGS]]))[0]
        for each in _surfaces(config["N"], config["D"])
    )
    return float(between if np.isfinite(between) else nearest)


def _lost(target: tuple[int, int], settings: dict[str, Any]) -> float:
    """The share by which they are above the target's best loss."""
    group = _group(*target)
    gaps = np.log(group[_SETTINGS] / [settings[name] for name in _SETTINGS])
    if (gaps.min() > _HALF_A_STEP).any() or (gaps.max() < -_HALF_A_STEP).any():
        return math.inf
    return group[LOSS][(gaps**2).sum(axis="columns").idxmin()] / group[LOSS].min() - 1


def _ranges() -> dict[str, Any]:
    ends = step_law_table()[_SETTINGS].agg(["min", "max"])
    return {
        name: {"min": float(own["min"]), "max": float(own["max"]), "log": True} for name, own in ends.items()
    }


def _groups() -> list[tuple[int, int]]:
    """The largest first."""
    table = step_law_table()
    return sorted(set(zip(table["N"], table["D"], strict=True)), key=math.prod, reverse=True)


def _ours(target: tuple[int, int], seed: int) -> tuple[float, float, int]:
    """The share of the loss that it loses, its compute and its runs."""
    sizes = _groups()[_groups().index(target) :]
    spec = {
        "parameters": {"N": [each[0] for each in sizes], "D": [each[1] for each in sizes]} | _ranges(),
        "together": [["N", "D"]],
        "search": "scaling",
        "target": dict(zip("ND", target, strict=True)),
        "search_seed": seed,
        "max_runs": 200,
        "precision": _TOLERANCE,
    }
    results = play(spec, _loss)
    settings = {name: each.estimate for name, each in fit_transfer(results, spec["target"]).settings.items()}
    compute = results.parameters[["N", "D"]].astype(float).prod(axis="columns").sum() / math.prod(target)
    return _lost(target, settings) if settings else math.inf, compute, len(results.state)


def _tpe(target: tuple[int, int], parameters: dict[str, Any], seed: int) -> int:
    """Its trials until one is within the tolerance."""
    lost = []

    def loss(settings: dict[str, Any]) -> float:
        lost.append(_lost(target, settings))
        return _loss(settings | dict(zip("ND", target, strict=True)), 0)

    optunas_losses(Task(parameters, loss), "TPESampler", seed, 60)
    return int(np.argmax(np.r_[lost, 0] <= _TOLERANCE)) + 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=100, help="the search was tuned on those below")
    parser.add_argument("--targets", type=int, default=3, help="how many of the largest groups")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print("| N, D | Median loss | Seeds within | Runs | Compute | TPE: same ranges | The target's grid |")
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        for target in _groups()[: options.targets]:
            lost, compute, runs = np.array(list(pool.map(partial(_ours, target), seeds))).T
            within = int((lost <= _TOLERANCE).sum())
            cells = [
                f"{target[0]:.3g}, {target[1]:.3g}",
                f"{np.median(lost):.2%}",
                f"{within} of {len(seeds)}",
            ]
            cells += [f"{np.median(runs):g}", f"{np.median(compute):.2f}"]
            for parameters in (_ranges(), step_law_task(*target).parameters):
                trials = sorted(pool.map(partial(_tpe, target, parameters), seeds))
                cells.append(f"{np.median(trials):g}; {trials[max(within, 1) - 1]} for as many seeds")
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
