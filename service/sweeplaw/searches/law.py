"""Spends runs on the law: brackets each slice's optimum, cheap slices first, and then buys precision.

It works in rounds, and each round depends on the results before it alone. So it survives a restart, and the
same sweep asks for the same runs.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from sweeplaw.analysis import axes
from sweeplaw.analysis.results import Results
from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from sweeplaw.fits.optimum import theory
from sweeplaw.fits.optimum.design import most_telling
from sweeplaw.fits.optimum.law import FittedLaw, log_inputs
from sweeplaw.fits.optimum.question import Question
from sweeplaw.fits.optimum.runs import usable
from sweeplaw.fits.optimum.study import Study, study
from sweeplaw.planning.plan import Planner, Trial
from sweeplaw.searches.base import Proposal, Search
from sweeplaw.searches.ladder import build_ladder
from sweeplaw.spec.model import seed_values
from sweeplaw.spec.options import names
from sweeplaw.spec.parameters import condition_of
from sweeplaw.spec.scalars import is_number
from sweeplaw_trainers.contract.runs import Scalar

Place = tuple[Any, ...]
"""A slice: its value of each of the question's slicing parameters."""
Cell = tuple[Place, int]
"""A slice and a rung of the ladder."""

_USUAL_PRECISION = 0.1
_SCOUTING_RUNGS = 4
_WINDOW = (-1, 0, 1)
"""The coarse rungs, about the predicted optimum, that a new slice starts with."""
_ROUND_SHARES = (0.2, 0.5)
"""A round of refining costs between these shares of all that came before it."""
_CANDIDATES = 7
_MOST_REPEATS = 4


class LawSearch(Search):
    keys = ("max_runs", "precision", "beyond_range")

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        space = planner.space
        self._question = question = _question(planner)
        self._seeds = seed_values(self._spec.seeds)
        self._ladder = build_ladder(space, question.parameter, beyond_range=self._spec.beyond_range)
        if math.prod(map(space.size, (*question.slicing, *question.tuned))) > limits.LAW_SEARCH_SLICES:
            raise InvalidInput(
                "search", f"a law search takes {limits.LAW_SEARCH_SLICES} settings of the other axes"
            )
        self._points = cache(self._trainable_points)
        self._cost = cache(lambda cell: sum(map(planner.work, self._points(cell))))
        places = itertools.product(*map(space.values, question.slicing))
        self._places = sorted((place for place in places if self._inside(place)), key=self._typical_cost)

    def start(self) -> Proposal:
        if not self._places:
            # The planner says why no point can be trained.
            first = {name: self._planner.space.values(name)[0] for name in self._planner.space.free}
            return Proposal([Trial(first, self._seeds)], last=True)
        return self._within_budget(self._scouts(self._places[0]), Counter(), 0)

    def go_on(self, results: Results) -> Proposal:
        tried = self._tried(results)
        if not usable(results, self._question.parameter).any():
            return Proposal(last=True, reason="no run gave a result")
        # Runs are placed by the curves of the fitted parameter alone, whatever is tuned beside it.
        found = study(results, replace(self._question, allows_surface=False))
        cells = list(self._bracketing(found, tried))
        # A peak that only scouts have seen is too rough a guide to the other slices.
        if not cells or len(found.slices) > 1:
            cells += self._opening(found, tried)
        if not cells:
            if not isinstance(found.law, FittedLaw):
                return Proposal(last=True, reason="the optima in the allowed range make no law")
            wanted = self._spec.precision or _USUAL_PRECISION
            reported = study(results, self._question).law if self._question.tuned else found.law
            error = _largest_error(reported if isinstance(reported, FittedLaw) else found.law)
            if error <= wanted:
                return Proposal(last=True, reason=f"every exponent is known to ±{error:.2g}")
            if not (cells := self._refining(found, tried, error / wanted)):
                return Proposal(
                    last=True, reason=f"further runs in these slices would not improve ±{error:.2g}"
                )
        return self._within_budget(cells, tried, len(results.state))

    def _scouts(self, place: Place) -> list[Cell]:
        """Every other rung, from the cheap end."""
        cells = [(place, rung) for rung in self._inside(place)]
        if self._cost(cells[0]) > self._cost(cells[-1]):
            cells.reverse()
        return cells[::2] if len(cells) > 2 * (_SCOUTING_RUNGS - 1) else cells

    def _opening(self, found: Study, tried: Counter[Cell]) -> list[Cell]:
        """The first cells of slices that have none."""
        opened = {place for place, _ in tried}
        fresh = [place for place in self._places if place not in opened]
        if not found.peaks.interior:
            return [cell for place in fresh[:1] for cell in self._scouts(place)]
        known = log_inputs(self._question, [found.slices[number].at for number in found.peaks.interior])
        known, peaks = np.nan_to_num(known), found.peaks.quantiles[:, 0]
        # Theory is only the first guess at where to look, and the optima found so far correct it.
        slopes = np.array([self._expected_slope(name) for name in self._question.over])
        centred = known - known.mean(axis=0)
        slopes = slopes + np.linalg.lstsq(centred, peaks - peaks.mean() - centred @ slopes)[0]
        cells = []
        for place in fresh:
            offset = np.nan_to_num(log_inputs(self._question, [self._at(place)])[0]) - known.mean(axis=0)
            cells += self._window(place, peaks.mean() + offset @ slopes) or self._scouts(place)
        return cells

    def _expected_slope(self, name: str) -> float:
        return theory.expected_exponent(self._question.parameter, name, self._question.tuned) or 0.0

    def _window(self, place: Place, log: float) -> list[Cell]:
        rungs = [rung for rung in self._ladder.coarse if self._points((place, rung))]
        middle = int(np.abs(self._ladder.logs[rungs] - log).argmin())
        return [(place, rungs[middle + step]) for step in _WINDOW if 0 <= middle + step < len(rungs)]

    def _bracketing(self, found: Study, tried: Counter[Cell]) -> Iterator[Cell]:
        """The coarse rungs beside each slice's best, and the next one out on a side that is not yet worse."""
        for each, verdict in zip(found.slices, found.peaks.verdicts, strict=True):
            place = tuple(each.at.values())
            if place not in self._places or not len(each.x):
                continue
            rungs = [rung for rung in self._ladder.coarse if self._points((place, rung))]
            best = each.x[each.best]
            below = [rung for rung in reversed(rungs) if self._ladder.logs[rung] < best - 1e-9]
            above = [rung for rung in rungs if self._ladder.logs[rung] > best + 1e-9]
            for side, bound in ((below, verdict.low), (above, verdict.high)):
                reach = side[:1] if verdict.status == "interior" or bound is not None else side
                if verdict.status == "flat" and verdict.low is None and verdict.high is None:
                    reach = [rung for rung in reach if rung in self._ladder.inside]
                yield from [(place, rung) for rung in reach if not tried[place, rung]][:1]

    def _refining(self, found: Study, tried: Counter[Cell], shortfall: float) -> list[Cell]:
        nearest = np.abs(self._ladder.logs - found.peaks.quantiles[:, :1]).argsort(axis=1)[:, :_CANDIDATES]
        places = [tuple(found.slices[number].at.values()) for number in found.peaks.interior]
        cells = [[(place, int(rung)) for rung in rungs] for place, rungs in zip(places, nearest, strict=True)]
        repeats = np.array([[tried[cell] for cell in row] for row in cells])
        costs = np.array([[self._cost(cell) or np.inf for cell in row] for row in cells])
        # A repeat averages away the seeds' noise, but not the curve's own roughness.
        runs = len(self._seeds) / (1 + repeats)
        budget = float(np.clip(shortfall - 1, *_ROUND_SHARES)) * sum(
            count * self._cost(cell) for cell, count in tried.items()
        )
        chosen: list[Cell] = []
        for row, column in most_telling(
            found, self._ladder.logs[nearest], runs, np.where(repeats < _MOST_REPEATS, costs, np.inf)
        ):
            chosen.append(cells[row][column])
            if (budget := budget - costs[row, column]) <= 0:
                break
        return chosen

    def _within_budget(self, cells: Iterable[Cell], tried: Counter[Cell], spent: int) -> Proposal:
        """By default, as many runs as the coarse grid has, twice over."""
        per_cell = len(self._seeds) * math.prod(map(self._planner.space.size, self._question.tuned))
        most = self._spec.max_runs or 2 * per_cell * sum(len(self._inside(place)) for place in self._places)
        trials: list[Trial] = []
        for cell in cells:
            if (spent := spent + len(self._points(cell)) * len(self._seeds)) > most:
                return Proposal(trials, last=True, reason=f"it has spent its {most:,} runs; raise max_runs")
            seeds = [seed + tried[cell] * (max(self._seeds) + 1) for seed in self._seeds]
            trials += [Trial(point, seeds) for point in self._points(cell)]
        return Proposal(trials)

    def _tried(self, results: Results) -> Counter[Cell]:
        """How many times each cell has had its seeds."""
        rungs = {value: rung for rung, value in enumerate(self._ladder.values)}
        table = results.parameters[[*self._question.slicing, self._question.parameter]]
        tried: Counter[Cell] = Counter()
        for (*place, value), seed in zip(table.itertuples(index=False), results.seed, strict=True):
            if value in rungs:
                cell = tuple(map(axes.plain, place)), rungs[value]
                tried[cell] = max(tried[cell], 1 + seed // (max(self._seeds) + 1))
        return tried

    def _at(self, place: Place) -> dict[str, Scalar]:
        return dict(zip(self._question.slicing, place, strict=True))

    def _trainable_points(self, cell: Cell) -> list[dict[str, Scalar]]:
        place, rung = cell
        space = self._planner.space
        fixed = self._at(place) | {self._question.parameter: self._ladder.values[rung]}
        others = [name for name in space.free if name not in fixed]
        points = (
            fixed | dict(zip(others, rest, strict=True))
            for rest in itertools.product(*map(space.values, others))
        )
        return [point for point in points if self._planner.config(point, strict=rung in self._ladder.inside)]

    def _inside(self, place: Place) -> list[int]:
        return [
            rung
            for rung in self._ladder.coarse
            if rung in self._ladder.inside and self._points((place, rung))
        ]

    def _typical_cost(self, place: Place) -> float:
        return float(np.mean([self._cost((place, rung)) for rung in self._inside(place)]))


def _question(planner: Planner) -> Question:
    space, fit = planner.space, planner.spec.fit or {}
    parameter, tuned = str(fit.get("parameter", "batch_size")), names(fit.get("tuned"))
    if fit.get("kind", "optimum") not in ("optimum", "optimal-batch-size") or parameter not in space.swept:
        raise InvalidInput(
            "search", f"a law search looks for the best {parameter}; sweep it, or set fit.parameter"
        )
    if planner.spec.together or any(map(condition_of, space.forms.values())):
        raise InvalidInput(
            "search", "a law search takes neither `together` nor `when`; use an `expr`, or a grid"
        )
    others = [name for name in space.swept if name not in (parameter, *tuned)]
    if not all(isinstance(each, bool | int | float | str) for name in others for each in space.values(name)):
        raise InvalidInput("search", "a law search takes no axis of lists, mappings or null; use a grid")
    numeric = [name for name in others if all(map(is_number, space.values(name)))]
    over = [name for name in names(fit.get("over")) or numeric if name in numeric]
    if not over or math.prod(map(space.size, over)) < len(over) + 2:
        raise InvalidInput(
            "search", f"a law needs three or more values of a number beside {parameter}; add them"
        )
    return Question(parameter, tuple(over), tuple(tuned), tuple(name for name in others if name not in over))


def _largest_error(law: FittedLaw) -> float:
    quantiles = law.regression.quantiles(np.eye(law.rows.shape[1])[: len(law.exponents)])
    return float((quantiles[:, 2] - quantiles[:, 1]).max() / 2)
