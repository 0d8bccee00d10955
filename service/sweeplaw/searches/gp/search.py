"""The search itself, and its start from earlier sweeps."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice, zip_longest

import numpy as np

from sweeplaw.analysis.estimate import Floats
from sweeplaw.searches.cube import Cube
from sweeplaw.searches.dimensions import Known, Point
from sweeplaw.searches.gp.acquisition import warped
from sweeplaw.searches.gp.process import Guide, Process
from sweeplaw.searches.gp.proposing import is_near, promising_points
from sweeplaw.searches.observed import Observed
from sweeplaw.searches.sampling import LearningSearch
from sweeplaw.store.lessons import Lesson

_LEAST_STARTUP, _MOST_STARTUP = 5, 10
_CONFIGS_PER_POINT, _LARGEST_ROUND = 25, 32
"""Rounds grow with the sweep, so that thinking takes a bounded share of each run's time."""
_FROM_EACH_LESSON, _BESIDE_LESSONS, _APART = 2, 2, 0.15


class GpSearch(LearningSearch):
    keys = (*LearningSearch.keys, "learn_from")

    def _first_round(self) -> int:
        usual = min(max(len(self._dimensions.varying) + 2, _LEAST_STARTUP), _MOST_STARTUP)
        return _FROM_EACH_LESSON * len(self._lessons) + _BESIDE_LESSONS if self._lessons else usual

    def _first_points(self) -> Iterator[Point]:
        known: Known = set()
        cube = Cube(self._dimensions)
        leaders = (_leaders(cube, places, guide) for places, guide in self._lessons)
        new = ((point for point in each if self._dimensions.is_new(point, known)) for each in leaders)
        in_turn = zip_longest(*(islice(each, _FROM_EACH_LESSON) for each in new))
        return chain(filter(None, chain.from_iterable(in_turn)), self._dimensions.fresh(known, sobol=True))

    def _round(self, configs: int) -> int:
        return min(max(configs // _CONFIGS_PER_POINT, self._idle), _LARGEST_ROUND)

    def _learnt_points(self, seen: Observed, known: Known, rng: np.random.Generator) -> Iterator[Point]:
        return promising_points(self._dimensions, seen, known, rng, [guide for _, guide in self._lessons])

    @cached_property
    def _lessons(self) -> list[tuple[Floats, Guide]]:
        """Of those with results near this space: their places, and the costs that they lead one to expect."""
        cube = Cube(self._dimensions)
        return list(filter(None, (_learnt(cube, each) for each in self._planner.lessons)))


def _learnt(cube: Cube, lesson: Lesson) -> tuple[Floats, Guide] | None:
    places, costs = np.array(list(map(cube.place, lesson.configs))), np.array(lesson.costs, dtype=float)
    places, costs = places[is_near(places)], costs[is_near(places)]
    if (is_finite := np.isfinite(costs)).sum() < 2:
        return None
    x = cube.features(places)
    return places, Process(x, warped(np.where(is_finite, costs, costs[is_finite].max()), x)).mean


def _leaders(cube: Cube, places: Floats, guide: Guide) -> Iterator[Point]:
    """The best first, and none beside a better one."""
    inside = cube.snapped(np.nan_to_num(places, nan=0.5))
    left = inside[np.argsort(guide(cube.features(inside)))]
    while len(left):
        yield cube.point(left[0])
        left = left[np.linalg.norm(cube.features(left) - cube.features(left[:1]), axis=1) > _APART]
