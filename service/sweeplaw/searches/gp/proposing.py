"""Finding the untried points at which the acquisition is highest."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from sweeplaw.analysis.estimate import Floats
from sweeplaw.searches.cube import Cube
from sweeplaw.searches.dimensions import Dimensions, Known, Point
from sweeplaw.searches.gp.acquisition import Acquisition
from sweeplaw.searches.gp.process import Guide
from sweeplaw.searches.observed import Observed

_MOST_CONFIGS = 300
_LEAST_SCORED = 2
_DRAWN, _CLIMBERS, _STEPS_EACH = 600, 8, 25
_STRIDES = (0.2, 0.1, 0.04, 0.015)
_MOST_TRIES = 200
_FURTHEST = 0.5
"""How far outside the cube a run may lie and still be learnt from."""


def is_near(places: Floats) -> np.typing.NDArray[np.bool_]:
    return ~(np.abs(places - 0.5) > 0.5 + _FURTHEST).any(axis=1)


def promising_points(
    dimensions: Dimensions,
    seen: Observed,
    known: Known,
    rng: np.random.Generator,
    guides: Sequence[Guide] = (),
) -> Iterator[Point]:
    """Each is chosen as if the earlier ones were running."""
    cube = Cube(dimensions)
    seen = seen.only(seen.thinned(_MOST_CONFIGS))
    places = np.reshape([cube.place(config) for config in seen.configs], (len(seen.configs), len(cube.axes)))
    seen, places = seen.only(np.flatnonzero(near := is_near(places))), places[near]
    if seen.scored.sum() < _LEAST_SCORED or not cube.axes:
        return
    acquisition = Acquisition(seen, cube.features(places), guides, rng)
    features = _Features(dimensions, cube, has_conditions=bool(np.isnan(places).any()))
    leaders = np.nan_to_num(places[seen.places.argsort()[: _CLIMBERS // 2]], nan=0.5)
    while True:
        for place in _ranked(cube, lambda each: acquisition(features(each)), leaders, rng)[:_MOST_TRIES]:
            if dimensions.is_new(point := cube.point(place), known):
                break
        else:
            return
        yield point
        acquisition.expect(features(place[None]))


class _Features:
    """With the parameters that would not apply taken out, as they are from the runs' configs."""

    def __init__(self, dimensions: Dimensions, cube: Cube, *, has_conditions: bool) -> None:
        self._dimensions, self._cube, self._has_conditions = dimensions, cube, has_conditions
        self._masks: dict[Hashable, Floats] = {}

    def __call__(self, places: Floats) -> Floats:
        if self._has_conditions and len(places):
            places = places + np.array([self._mask(place) for place in places])
        return self._cube.features(places)

    def _mask(self, place: Floats) -> Floats:
        """NaN for those parameters, and 0 for the rest."""
        if (key := self._cube.choices(place)) not in self._masks:
            config = self._dimensions.config(self._cube.point(place))
            self._masks[key] = 0 * (self._cube.place(config).clip(0, 1) if config else place)
        return self._masks[key]


def _ranked(cube: Cube, merit: Guide, leaders: Floats, rng: np.random.Generator) -> Floats:
    """Random places, and ever shorter steps from the best of those and from the leaders."""
    places = cube.snapped(rng.random((_DRAWN, len(cube.axes))))
    merits = merit(places)
    climbers = np.r_[leaders, places[np.argsort(-merits)[:_CLIMBERS]]]
    for stride in _STRIDES:
        starts = np.repeat(climbers, _STEPS_EACH, axis=0)
        moves = stride * rng.normal(size=starts.shape) * (rng.random(starts.shape) < 0.7)
        # An option is far from its neighbours, so some steps draw a share anew.
        is_drawn = rng.random(starts.shape) < 0.1
        steps = cube.snapped(np.where(is_drawn, rng.random(starts.shape), starts + moves))
        own = merit(steps)
        climbers = steps[own.reshape(-1, _STEPS_EACH).argmax(axis=1) + np.arange(0, len(own), _STEPS_EACH)]
        places, merits = np.r_[places, steps], np.r_[merits, own]
    distinct = np.unique(places, axis=0, return_index=True)[1]
    return places[distinct[np.argsort(-merits[distinct])]]
