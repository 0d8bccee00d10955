"""Optuna's tree-structured Parzen estimator, on a study that is rebuilt from the stored runs each round."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from sweeplaw.searches.cube import Cube
from sweeplaw.searches.dimensions import Choice, Interval, Known, Point
from sweeplaw.searches.observed import Observed
from sweeplaw.searches.sampling import LearningSearch

if TYPE_CHECKING:
    from optuna.trial import FrozenTrial

_STARTUP_POINTS = 10
_LEAST_ROUND, _LARGEST_ROUND = 4, 64
_TRIES = 3
_MOST_TRIALS = 2_000


class TpeSearch(LearningSearch):
    def _first_round(self) -> int:
        return _STARTUP_POINTS

    def _round(self, configs: int) -> int:
        return max(min(max(configs // 8, _LEAST_ROUND), _LARGEST_ROUND), 2 * self._idle)

    def _learnt_points(self, seen: Observed, known: Known, rng: np.random.Generator) -> Iterator[Point]:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=int(rng.integers(2**32)), n_startup_trials=0)
        study = optuna.create_study(sampler=sampler)
        study.add_trials(self._trials(seen, rng))
        untried = self._dimensions.fresh(known, sobol=True)
        while True:
            asked = (self._point(study.ask(self._distributions()).params) for _ in range(_TRIES))
            point = next((each for each in asked if self._dimensions.is_new(each, known)), None)
            if (point := point or next(untried, None)) is None:
                return
            yield point

    def _distributions(self) -> dict[str, Any]:
        from optuna import distributions

        def of(each: Interval | Choice) -> Any:
            if isinstance(each, Interval):
                kind: Any = distributions.IntDistribution if each.whole else distributions.FloatDistribution
                return kind(*each.ends, log=each.range.log)
            if each.is_ordered:
                return distributions.IntDistribution(0, len(each.options) - 1)
            return distributions.CategoricalDistribution(range(len(each.options)))

        return {each.name: of(each) for each in self._dimensions.varying}

    def _point(self, params: dict[str, Any]) -> Point:
        return self._dimensions.joined(
            each.point(params[each.name]) if isinstance(each, Interval) else each.in_order[params[each.name]]
            for each in self._dimensions.varying
        )

    def _trials(self, seen: Observed, rng: np.random.Generator) -> Iterator[FrozenTrial]:
        """The sampler goes by rank alone. Pruned configs rank after the completed, and lost ones last."""
        from optuna.trial import TrialState, create_trial

        cube, distributions = Cube(self._dimensions), self._distributions()
        for row in seen.thinned(_MOST_TRIALS).tolist():
            place = cube.place(seen.configs[row])
            if ((place < 0) | (place > 1)).any():
                continue
            # A parameter that did not apply gets a random value, to teach nothing.
            place = np.where(np.isnan(place), rng.random(len(place)), place)
            point = cube.point(place)
            params = {
                each.name: np.clip(point[each.name], *each.ends).item()
                if isinstance(each, Interval)
                else math.floor(share * len(each.options))
                for each, share in zip(cube.axes, place, strict=True)
            }
            fate: dict[str, Any] = {"state": TrialState.RUNNING if seen.pending[row] else TrialState.PRUNED}
            if seen.pruned[row]:
                fate["intermediate_values"] = {0: seen.places[row]}
            elif seen.scored[row]:
                fate = {"state": TrialState.COMPLETE, "value": seen.places[row]}
            yield create_trial(params=params, distributions=distributions, **fate)
