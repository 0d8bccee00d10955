"""The runs that extend a sweep: its points again, with some parameters or the seeds replaced."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from sweeplaw.core.errors import InvalidInput
from sweeplaw.planning.plan import Plan, Planner, Trial
from sweeplaw.spec.model import Extension, seed_values
from sweeplaw.spec.parameters import Expression
from sweeplaw.spec.scalars import key_of
from sweeplaw.spec.space import Space, check_run_count
from sweeplaw_trainers.contract.runs import Config, Run

Key = frozenset[Hashable]


def plan_extension(
    planner: Planner, runs: Sequence[Run], earlier: Sequence[Extension], wanted: Sequence[Extension]
) -> Plan:
    """The runs that `wanted` adds to a sweep that has `runs`, from its spec and the `earlier` extensions."""
    trials: list[Trial] = []
    for extension in wanted:
        trials += _trials(planner, runs, earlier, extension)
        check_run_count("parameters", sum(len(trial.seeds) for trial in trials))
    plan = planner.plan(trials)
    plan.require_runs()
    # Compared by config and not by id, which changes with the trainer's source.
    present = {(key_of(run.config), run.seed) for run in runs}
    fresh = [run for run in plan.runs if (key_of(run.config), run.seed) not in present]
    check_run_count("parameters", len(runs) + len(fresh))
    return Plan(fresh, plan.left_out)


def plan_own_extensions(
    planner: Planner, first: Plan
) -> Iterator[tuple[list[Extension], list[Config], Plan]]:
    """Each of the spec's, with the configs of all runs so far and the runs that it adds."""
    runs, earlier = [Run(run.id, run.config, run.seed) for run in first.runs], list[Extension]()
    for wanted in filter(None, planner.spec.extensions):
        plan = plan_extension(planner, runs, earlier, wanted)
        runs += [Run(run.id, run.config, run.seed) for run in plan.runs]
        earlier += wanted
        yield wanted, [run.config for run in runs], plan


def _trials(
    planner: Planner, runs: Sequence[Run], earlier: Sequence[Extension], extension: Extension
) -> Iterator[Trial]:
    spaces = [planner.space, *(planner.space.replacing(each.parameters) for each in earlier)]
    named = {name for space in spaces for name in space.forms} - extension.parameters.keys()
    bases: dict[tuple[Key, frozenset[tuple[str, str]]], set[int]] = defaultdict(set)
    points: dict[Key, Config] = {}
    for own in _by_config(runs):
        formulas = _formulas_behind(own[0].config, spaces, named)
        point = {
            name: value for name, value in own[0].config.items() if name in named and name not in formulas
        }
        points[key_of(point)] = point
        bases[key_of(point), frozenset(formulas.items())] |= {run.seed for run in own}

    spaces_by_formulas: dict[frozenset[tuple[str, str]], Space] = {}
    for (key, expressions), seeds in bases.items():
        if expressions not in spaces_by_formulas:
            computed = {name: Expression(expr=text) for name, text in expressions}
            spaces_by_formulas[expressions] = planner.space.replacing(computed | extension.parameters)
        space = spaces_by_formulas[expressions]
        own_seeds = seed_values(extension.seeds) if extension.seeds else sorted(seeds)
        new = [name for name in extension.parameters if name in space.free]
        # An axis that did not apply at this point may apply beside the new values.
        absent = (name for name in space.free if name not in new and name not in points[key])
        new += [name for name in absent if not space.is_continuous(name)]
        for values in space.grid(len(own_seeds) * len(bases), new):
            yield Trial(space.complete({**points[key], **values}), own_seeds)


def _formulas_behind(config: Config, spaces: Iterable[Space], named: set[str]) -> dict[str, str]:
    """The expressions that gave a config's values, so that those follow the replaced parameters."""
    found: dict[str, str] = {}
    for space in spaces:
        for name in (named & space.formulas.keys()) - found.keys():
            try:
                if space.computed(name, config) == config.get(name):
                    found[name] = space.formulas[name].text
            except InvalidInput:
                continue
    return found


def _by_config(runs: Iterable[Run]) -> Iterable[list[Run]]:
    grouped = defaultdict(list)
    for run in runs:
        grouped[key_of(run.config)].append(run)
    return grouped.values()
