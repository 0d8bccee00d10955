"""`cmaes`: the evolution strategy of the library that Optuna's sampler wraps.

Its draws depend only on the seed and on earlier generations' ranks, so it is rebuilt by replaying those.
"""

import itertools
from collections.abc import Hashable, Iterator, Mapping

import numpy as np

from sweeplaw.analysis.results import Results
from sweeplaw.searches.base import Proposal
from sweeplaw.searches.cube import Cube
from sweeplaw.searches.dimensions import Point
from sweeplaw.searches.observed import Observed
from sweeplaw.searches.sampling import SamplingSearch
from sweeplaw.spec.scalars import key_of

_FIRST_STRIDE = 0.25
_MOST_VAIN_GENERATIONS, _MOST_VAIN_STARTS = 5, 3


class CmaesSearch(SamplingSearch):
    keys = (*SamplingSearch.keys, "population")

    def _first_round(self) -> int:
        return len(self._generation({}))

    def _first_points(self) -> Iterator[Point]:
        return iter(self._generation({}))

    def is_due(self, queued: int, running: int, idle: int) -> bool:
        return queued + running == 0

    def go_on(self, results: Results) -> Proposal:
        seen, spent = Observed.of(results), len(results.state)
        if not (seen.scored.any() or (results.state == "diverged").any()):
            return Proposal(last=True, reason=f"no run gave a value of {results.metric}")
        places = dict.fromkeys(map(key_of, results.configs), float(spent))
        places |= zip(map(key_of, seen.configs), seen.places.tolist(), strict=True)
        if not (points := self._generation(places)):
            return super().go_on(results)
        wanted = self._affordable(len(points), spent)
        return self._proposal(points[:wanted], wanted, spent)

    def _generation(self, places: Mapping[frozenset[Hashable], float]) -> list[Point]:
        """The untried points of the first generation that has any. Once it has converged it starts anew."""
        from cmaes import CMA

        cube, vain_starts = Cube(self._dimensions), 0
        rng, size = np.random.default_rng(self._spec.search_seed), max(len(cube.axes), 2)
        met = set[frozenset[Hashable]]()
        for start in itertools.count():
            mean = rng.random(size) if start else np.full(size, 0.5)
            bounds, seed = np.tile([0.0, 1.0], (size, 1)), int(rng.integers(2**32))
            strategy = CMA(mean, _FIRST_STRIDE, bounds, seed=seed, population_size=self._spec.population)
            vain, at_the_start = 0, len(met)
            while vain < _MOST_VAIN_GENERATIONS:
                drawn = [strategy.ask() for _ in range(strategy.population_size)]
                points = [cube.point(each[: len(cube.axes)]) for each in drawn]
                keys = [key_of(config) if config else None for config in map(self._dimensions.config, points)]
                untried = {
                    key: point for key, point in zip(keys, points, strict=True) if key and key not in places
                }
                if untried:
                    return list(untried.values())
                ranks = [places[key] if key else 2.0 * len(places) for key in keys]
                strategy.tell(list(zip(drawn, ranks, strict=True)))
                vain = vain + 1 if met.issuperset(filter(None, keys)) else 0
                met.update(filter(None, keys))
            vain_starts = vain_starts + 1 if len(met) == at_the_start else 0
            if vain_starts == _MOST_VAIN_STARTS:
                break
        return []
