"""`pbt`: population-based training (Jaderberg et al., arXiv:1711.09846).

Each generation is a run for each member, which goes on from its parent's checkpoint for one more stage. The
worst quarter go on from members of the best quarter instead, with their settings perturbed.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from sweeplaw.analysis.results import Results
from sweeplaw.core.errors import InvalidInput
from sweeplaw.planning.plan import Planner, Trial
from sweeplaw.searches.base import Proposal, Search
from sweeplaw.searches.cube import Cube
from sweeplaw.searches.dimensions import Choice, Dimensions, Known, Point
from sweeplaw.searches.observed import Observed
from sweeplaw.spec.model import seed_values
from sweeplaw.spec.scalars import is_number
from sweeplaw.spec.space import check_run_count
from sweeplaw_trainers.contract.budgets import names_a_budget
from sweeplaw_trainers.contract.names import unknown_name
from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.contract.stages import STAGES

_USUAL_POPULATION, _USUAL_GENERATIONS = 8, 10
_STEPS = (0.05, 0.2)
"""By what shares of its range a setting moves."""
_CHANCE_OF_A_NEW_DRAW = 0.2
_TRIES = 20


class PbtSearch(Search):
    keys, seeks_a_winner = ("population", "generations", "perturb", "confirm"), True

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        if self._spec.early_stopping:
            raise InvalidInput("early_stopping", "`search: pbt` replaces its worst runs by itself; remove it")
        self._dimensions, self._seeds = Dimensions(planner), seed_values(self._spec.seeds)
        self._population = self._spec.population or _USUAL_POPULATION
        self._budget, whole = _budget(self._dimensions.fixed)
        if (stages := self._spec.generations or min(_USUAL_GENERATIONS, whole)) > whole:
            raise InvalidInput("generations", f"{self._budget} = {whole} cannot be cut into {stages} stages")
        self._ends = [whole * (number + 1) // stages for number in range(stages)]

    def start(self) -> Proposal:
        check_run_count("population", planned := self._population * len(self._ends) * len(self._seeds))
        self._dimensions.check()
        points = list(islice(self._dimensions.fresh(set(), sobol=True), self._population))
        for config in filter(None, map(self._dimensions.config, points)):
            self._check(config)
        first = {self._budget: self._ends[0], STAGES: []}
        trials = [Trial(point | first, self._seeds) for point in points or [self._dimensions.fixed]]
        return Proposal(trials, planned_runs=planned)

    def _perturbed(self, config: Config) -> list[str]:
        """By default all that may change. A loop's integers and choices may shape its model, and so stay."""
        if self._spec.perturb:
            return [name for name in self._spec.perturb if name in config]
        space, changeable = self._planner.space, self._planner.changeable(config)
        if changeable is None:
            changeable = [
                name for name in space.free if space.is_continuous(name) and not space.is_integer(name)
            ]
        return [name for name in space.swept if name in changeable and name in config]

    def _check(self, config: Config) -> None:
        space, changeable = self._planner.space, self._planner.changeable(config)
        for name in (name for name in self._spec.perturb if name not in space.swept):
            raise InvalidInput("perturb", unknown_name("swept parameter", name, space.swept))
        if not (names := self._perturbed(config)):
            raise InvalidInput("perturb", "no swept parameter can change as a run trains; give lr a range")
        for name in (name for name in names if changeable is not None and name not in changeable):
            raise InvalidInput(
                "perturb", f"{name} cannot change as a run trains; an optimiser's settings can"
            )
        for name, formula in space.formulas.items():
            if moving := {self._budget, *names}.intersection(formula.inputs):
                raise InvalidInput(f"parameters.{name}", f"it follows {min(moving)}, which changes by stages")
        for group in self._spec.together:
            if not set(group).isdisjoint(names) and not set(group).issubset(names):
                raise InvalidInput("together", "a parameter that is perturbed moves with one that is not")

    def go_on(self, results: Results) -> Proposal:
        seen = Observed.of(results)
        stages = np.array(
            [len(each[STAGES]) + 1 if STAGES in each else 0 for each in seen.configs], dtype=int
        )
        done = int(stages.max(initial=0))
        members = seen.only(np.flatnonzero(stages == done))
        if not (done and members.scored.any()):
            return Proposal(last=True, reason=f"no member gave a value of {results.metric}")
        if done == len(self._ends):
            return Proposal(last=True)
        rng = np.random.default_rng([self._spec.search_seed, done])
        trials = [Trial(point, self._seeds) for point in self._successors(members, self._ends[done], rng)]
        return Proposal(trials, last=done + 1 == len(self._ends))

    def _successors(self, members: Observed, end: int, rng: np.random.Generator) -> Iterator[Point]:
        ranked = [members.configs[row] for row in members.places.argsort()[: members.scored.sum()]]
        quarter = max(self._population // 4, 1)
        kept, known = ranked[: self._population - quarter], Known()
        yield from (point for each in kept if self._dimensions.is_new(point := self._next(each, end), known))
        for _ in range(self._population - len(kept)):
            parents = (ranked[rng.integers(min(quarter, len(ranked)))] for _ in range(_TRIES))
            children = (self._next(each, end) | self._perturbation(each, rng) for each in parents)
            yield from islice((each for each in children if self._dimensions.is_new(each, known)), 1)

    def _next(self, config: Config, end: int) -> Point:
        stage = {name: config[name] for name in (self._budget, *self._perturbed(config))}
        point = self._dimensions.fixed | self._dimensions.point_of(config)
        return point | {self._budget: end, STAGES: [*config[STAGES], stage]}

    def _perturbation(self, config: Config, rng: np.random.Generator) -> Point:
        cube = Cube(self._dimensions)
        size = len(cube.axes)
        gaps = [1 / len(each.options) if isinstance(each, Choice) else 0 for each in cube.axes]
        steps = rng.choice([-1, 1], size) * np.maximum(rng.uniform(*_STEPS, size), gaps)
        place = np.where(
            rng.random(size) < _CHANCE_OF_A_NEW_DRAW, rng.random(size), cube.place(config) + steps
        )
        moved = cube.point(np.nan_to_num(place).clip(0, 1))
        return {name: moved[name] for name in self._perturbed(config)}


def _budget(fixed: Point) -> tuple[str, int]:
    """The parameter that says how long a whole training is, and its value."""
    names = [name for name in fixed if (names_a_budget(name) or name == "tokens") and is_number(fixed[name])]
    if len(names) != 1 or fixed[names[0]] < 2 or fixed[names[0]] % 1:
        raise InvalidInput(
            "parameters", "`search: pbt` needs one fixed budget above 1, as `steps` or `epochs`"
        )
    return names[0], int(fixed[names[0]])
