"""`learn_from`: an earlier sweep's results, moved along its law to the size of the new one."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from sweeplaw.analysis import axes
from sweeplaw.analysis.objectives import config_numbers
from sweeplaw.analysis.results import Results
from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from sweeplaw.fits.optimum.joint_peaks import MAX_PARAMETERS, MAX_SLICES
from sweeplaw.fits.optimum.law import NoLaw
from sweeplaw.fits.transfer.settings import fit_setting_laws, get_losses
from sweeplaw.planning.plan import Planner
from sweeplaw.searches.dimensions import Dimensions
from sweeplaw.spec.scalars import is_number
from sweeplaw.store.lessons import Lesson
from sweeplaw_trainers.contract.names import match_name

_MOST_CONFIGS = 300
_RUNS_PER_SIZE = 4


def lesson_from(source: str, results: Results, planner: Planner) -> Lesson:
    """By the new sweep's objective if the earlier one reported that, and otherwise by its own."""
    objective, space = planner.spec.objective, planner.space
    if match_name(objective.metric, list(results.metrics)):
        results = results.judged_by(objective.metric, objective.goal)
    results = results.with_parameters(space.free)
    if not (shared := [name for name in space.swept if name in results.swept]):
        varies = ", ".join(results.swept) or "nothing"
        raise InvalidInput(
            "learn_from", f"{source!r:.80} varies none of this sweep's ranges, but {varies:.400}"
        )
    ended = results.state.isin(["completed", "diverged"])
    configs = config_numbers(results)[ended]
    losses = get_losses(results)[ended].groupby(configs).mean(skipna=False)
    if np.isfinite(losses).sum() < 2:
        raise InvalidInput("learn_from", f"{source!r:.80} has results for fewer than two configs")
    table = results.parameters[ended].groupby(configs).first(skipna=False)
    fixed = Dimensions(planner).fixed
    sizes = {name: fixed[name] for name in results.swept if _is_a_size(fixed.get(name), table[name])}
    table, costs = _at_size(results, table, losses, shared, sizes)
    ranks = costs.rank(method="first", na_option="bottom")
    kept = (ranks <= _MOST_CONFIGS // 2) | (np.arange(len(ranks)) % -(-2 * len(ranks) // _MOST_CONFIGS) == 0)
    rows = table.loc[kept | (len(ranks) <= _MOST_CONFIGS), shared]
    return Lesson(
        [
            {name: own for name, value in row.items() if (own := axes.plain(value)) is not None}
            for row in rows.to_dict("records")
        ],
        [each if np.isfinite(each) else None for each in costs[rows.index].tolist()],
    )


def _is_a_size(value: object, column: pd.Series) -> bool:
    """A number that is fixed now, and of which the earlier sweep had a few values."""
    has_few = column.nunique() <= len(column) / _RUNS_PER_SIZE
    return is_number(value) and value > 0 and axes.is_numeric(column) and has_few and bool((column > 0).all())


def _at_size(
    results: Results,
    table: pd.DataFrame,
    losses: pd.Series,
    shared: Sequence[str],
    sizes: Mapping[str, float],
) -> tuple[pd.DataFrame, pd.Series]:
    """Each config is as far from the new size's optimum as it was from its own, and is judged beside that."""
    groups = axes.group_numbers(table, list(sizes))
    settings = [name for name in shared if axes.is_numeric(table[name]) and table[name].notna().all()]
    if not 0 < len(sizes) <= limits.SIZES or groups.max() >= MAX_SLICES or len(settings) > MAX_PARAMETERS:
        return table, losses
    costs = np.log(losses) if (losses.dropna() > 0).all() else losses
    costs = costs - costs.groupby(groups).transform("min")
    if not (laws := fit_setting_laws(results, list(sizes), settings, {})):
        return table, costs
    moved = {}
    for setting in laws.settings:
        law = setting.study.law
        if isinstance(law, NoLaw):
            continue
        shifts = sum(exponent * np.log(sizes[name] / table[name]) for name, exponent in law.exponents.items())
        logs = setting.to_log(table[setting.name]) + pd.Series(shifts, table.index, dtype=float)
        # A value with no logarithm, such as 0, stays as it is.
        moved[setting.name] = logs.map(setting.from_log).where(logs.notna(), table[setting.name])
    return table.assign(**moved), costs
