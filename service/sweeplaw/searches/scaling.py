"""`scaling`: the settings for a target size, from runs at the sizes where they teach most for their cost.

It finds the optimum at the cheapest size as `gp` does. From then on it runs a few points around the expected
optimum of one size at a time, and stops once the fit `settings-at-scale` expects a small enough regret.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sweeplaw.analysis.results import Results
from sweeplaw.core.errors import InvalidInput
from sweeplaw.fits.optimum.joint_peaks import MAX_PARAMETERS, MAX_SLICES
from sweeplaw.fits.transfer.design import SizeDesign
from sweeplaw.fits.transfer.settings import SettingLaws, find_tuned_parameters, fit_setting_laws, get_losses
from sweeplaw.planning.plan import Planner
from sweeplaw.searches.base import Proposal
from sweeplaw.searches.cube import Cube
from sweeplaw.searches.dimensions import Choice, Dimensions, Known, Point
from sweeplaw.searches.gp.search import GpSearch
from sweeplaw.spec.scalars import is_number, key_of
from sweeplaw_trainers.contract.names import unknown_name
from sweeplaw_trainers.runners import runner_of

_SCOUTS, _SCOUTS_PER_SETTING = 6, 4
_MOST_SIZES = MAX_SLICES - 1
_MAX_DEFAULT_PRECISION = 0.005
_MIN_ELASTICITY = 0.7
"""Below that precision, and unless the spec sets one, runs must lower the regret nearly as 1 / compute."""
_MAX_DRAWS = 4
"""Of a batch whose points, once rounded to the space's values, have all been tried."""


class ScalingSearch(GpSearch):
    keys, seeks_a_winner = ("max_runs", "target", "precision"), False

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self._whole = self._dimensions
        sizes = _sizes(planner, self._whole)
        costs = {key_of(each): self._cost(each) for each in sizes}
        self._sizes = sorted(
            (each for each in sizes if costs[key_of(each)]), key=lambda each: costs[key_of(each)]
        )
        self._costs = sorted(filter(None, costs.values()))
        self._dimensions = self._whole.holding((self._sizes or sizes)[0])
        if not 0 < len(self._dimensions.varying) <= MAX_PARAMETERS:
            raise InvalidInput(
                "parameters", f"`search: scaling` tunes 1 to {MAX_PARAMETERS} beside the sizes"
            )

    def start(self) -> Proposal:
        # Its first runs are its cheapest, and say nothing of the rest.
        return replace(super().start(), planned_runs=None)

    def _cost(self, size: Point) -> float:
        """0 where it cannot be trained."""
        if (point := next(self._whole.holding(size).fresh(set(), sobol=True), None)) is None:
            return 0
        if runner_of(vars(self._spec)).is_opaque:
            return math.prod(size[name] for name in self._spec.target)
        # The settings may change the cost too, but they do so alike at every size.
        return self._planner.work(point)

    def is_due(self, queued: int, running: int, idle: int) -> bool:
        return super().is_due(queued, running, idle) and not running

    def go_on(self, results: Results) -> Proposal:
        known, spent = set(map(key_of, results.configs)), len(results.state)
        is_scouting = len(known) < _SCOUTS + _SCOUTS_PER_SETTING * len(self._dimensions.varying)
        laws = None if is_scouting else self._fit_laws(results)
        if laws is None:
            proposal = super().go_on(results)
            # Without trials, the cheapest size has no point left, or the budget no run.
            if proposal.trials or not (laws := self._fit_laws(results)):
                return proposal
        sizes = [{name: float(size[name]) for name in self._spec.target} for size in self._sizes]
        design = SizeDesign(laws, results, self._spec.target, sizes, self._costs)
        regrets = [laws.estimate_regret(setting, self._spec.target) for setting in design.settings]
        reason, min_elasticity = "its settings have no law at the target", 0.0
        if regrets and all(regrets):
            regret, noise = np.array(regrets).T
            unit = ".2%" if laws.is_relative else ".2g"
            reason = f"its settings are expected to lose {regret.sum():{unit}} at the target"
            default_precision = (
                min(noise.mean(), _MAX_DEFAULT_PRECISION) if laws.is_relative else noise.mean()
            )
            if regret.sum() <= (self._spec.precision or default_precision):
                return Proposal(last=True, reason=reason)
            if not self._spec.precision and (not laws.is_relative or regret.sum() <= _MAX_DEFAULT_PRECISION):
                min_elasticity = _MIN_ELASTICITY
        rng = np.random.default_rng([self._spec.search_seed, spent])
        points: list[Point] = []
        for batch in self._generate_batches(laws, design, design.rank_sizes(min_elasticity), known, rng):
            points += batch
            if len(points) >= self._idle:
                break
        if not points:
            return Proposal(last=True, reason=f"{reason}, and no further run is worth its cost")
        count = self._affordable(len(points), spent)
        return self._proposal(points[:count], count, spent)

    def _fit_laws(self, results: Results) -> SettingLaws | None:
        size_names = list(self._spec.target)
        return fit_setting_laws(results, size_names, *find_tuned_parameters(results, size_names))

    def _generate_batches(
        self,
        laws: SettingLaws,
        design: SizeDesign,
        size_indices: Iterator[int],
        known: Known,
        rng: np.random.Generator,
    ) -> Iterator[list[Point]]:
        """Yield the new points of each batch of `design`, rounded to the space's values."""
        best_config = laws.results.configs[int(np.nanargmin(get_losses(laws.results)))]
        names = [setting.name for setting in laws.settings]
        for size_index in size_indices:
            base = self._whole.point_of(best_config) | self._sizes[size_index]
            dimensions = self._whole.holding({name: base[name] for name in base if name not in names})
            cube = Cube(dimensions)
            for _ in range(_MAX_DRAWS):
                coordinates = np.array([cube.place(values) for values in design.draw_batch(size_index, rng)])
                candidates = map(cube.point, cube.snapped(np.nan_to_num(coordinates, nan=0.5)))
                if points := [point for point in candidates if dimensions.is_new(point, known)]:
                    yield points
                    break


def _sizes(planner: Planner, dimensions: Dimensions) -> list[Point]:
    """Those at which it may run."""
    target, space = planner.spec.target, planner.space
    if not target:
        raise InvalidInput("target", "`search: scaling` needs the size to tune for, as {width: 1024}")
    if planner.spec.other_objectives or planner.spec.constraints:
        raise InvalidInput("search", "`scaling` takes one objective, and no constraints")
    for name in target:
        if name not in space.free:
            raise InvalidInput("target", unknown_name("parameter", name, space.free))
        is_listed = not space.is_continuous(name) and space.size(name) > 1
        if not (is_listed and all(is_number(each) and each > 0 for each in space.values(name))):
            raise InvalidInput(f"parameters.{name}", "list two or more sizes above 0 at which it may run")
    axes = [
        each.options
        for each in dimensions.varying
        if isinstance(each, Choice) and target.keys() & each.options[0]
    ]
    if math.prod(map(len, axes)) > _MOST_SIZES:
        raise InvalidInput("target", f"its parameters make more than {_MOST_SIZES} sizes; list fewer")
    return [
        {name: value for part in parts for name, value in part.items()} for parts in itertools.product(*axes)
    ]
