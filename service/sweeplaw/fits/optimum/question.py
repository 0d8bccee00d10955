"""Check a request, and give each swept parameter its role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from sweeplaw.analysis import axes
from sweeplaw.analysis.estimate import Value
from sweeplaw.analysis.results import Results
from sweeplaw.core.errors import InvalidInput
from sweeplaw.fits.optimum import inputs
from sweeplaw.fits.optimum.answer import Optimum, Prediction
from sweeplaw.fits.optimum.domain import Domain, infer_domain
from sweeplaw_trainers.contract.names import unknown_name

_RESERVED = {*Optimum.model_fields, *Prediction.model_fields}


@dataclass(frozen=True)
class Question:
    parameter: str
    over: tuple[str, ...]
    tuned: tuple[str, ...]
    apart: tuple[str, ...] = ()
    """Swept, but neither an input nor tuned: each value has its own slices and its own coefficient."""
    following: tuple[str, ...] = ()
    """Swept, but fixed by the others, so that no fit can tell its effect from theirs."""
    averaged: tuple[str, ...] = ()
    """Drawn at random for too few runs to be inputs. Their own effects are taken out of the results."""
    left_out: tuple[str, ...] = ()
    """Why each number that was to be an input is none."""
    domains: Mapping[str, Domain] = field(default_factory=dict, compare=False)
    """Of the parameter and the tuned ones."""
    allows_surface: bool = True
    """Whether tuned numbers may be fitted by a response surface, and not by the best result at each value."""
    spare_slices: int = 1
    """How many more slices than terms a law needs. A line through two points cannot show that it is wrong."""

    @property
    def domain(self) -> Domain:
        return self.domains.get(self.parameter, Domain())

    @property
    def slicing(self) -> tuple[str, ...]:
        return self.over + self.apart

    def about(self, tuned_name: str) -> Question:
        """The same question about a tuned parameter, with the present one tuned in its place."""
        others = tuple(name for name in self.tuned if name != tuned_name)
        return replace(self, parameter=tuned_name, tuned=(self.parameter, *others))


def pose(results: Results, parameter: str, over: Sequence[str] | None, tuned: Sequence[str]) -> Question:
    table = results.parameters
    _check_roles(table, {"parameter": [parameter], "tuned": tuned, "over": over or ()})
    free = [name for name in results.swept if name not in (parameter, *tuned)]
    scattered = [name for name in free if inputs.is_scattered(table[results.swept], name)]
    if over is None:
        over = [name for name in free if axes.is_numeric(table[name]) and _has_logs(name, table[name])]
        if not inputs.fill_bands(len(table), len(scattered)):
            over = [name for name in over if name not in scattered]
    reasons = inputs.inseparable(table, over) if len(table) else {}
    over = [name for name in over if name not in reasons]
    averaged = [name for name in scattered if name not in (*over, *reasons)]
    rest = [name for name in free if name not in (*over, *reasons, *averaged)]
    following = [name for name in rest if _follows(table, name, [parameter, *over, *tuned])]
    apart = [name for name in rest if name not in following]
    return Question(
        parameter,
        over=tuple(over),
        tuned=tuple(tuned),
        apart=tuple(apart),
        following=tuple(following),
        averaged=tuple(averaged),
        left_out=tuple(reasons.values()),
        domains={name: infer_domain(table, name) for name in (parameter, *tuned)},
    )


def _has_logs(name: str, column: pd.Series) -> bool:
    """A regulariser that is only off or on tells slices apart, and is no input of a power law."""
    return bool(np.isfinite(axes.to_log(name, column.dropna().unique())).sum() > 1)


def _follows(table: pd.DataFrame, name: str, others: list[str]) -> bool:
    if len(table[[*others, name]].drop_duplicates()) > len(table[others].drop_duplicates()):
        return False
    # In a random search every run is unique, which would make anything a function of the rest.
    return bool(table[others[0]].nunique() <= len(table[others].drop_duplicates()) / 2)


def _check_roles(table: pd.DataFrame, roles: Mapping[str, Sequence[str]]) -> None:
    taken: dict[str, str] = {}
    for role, names in roles.items():
        for name in names:
            if name not in table and len(table):
                raise InvalidInput(role, unknown_name("parameter", name, table.columns))
            if name in taken:
                raise InvalidInput(role, f"{name!r} is already named in `{taken[name]}`; name it once")
            if role != "over" and name in _RESERVED:
                raise InvalidInput(role, f"the answer has a field called {name!r}; rename that parameter")
            if role != "tuned" and len(table) and not axes.is_numeric(table[name]):
                raise InvalidInput(role, f"{name!r} is not a number, so it has no power law; try `tuned`")
            taken[name] = role


def place_to_predict(
    question: Question, table: pd.DataFrame, predict: Mapping[str, float | str]
) -> dict[str, Value]:
    """With each group's value as the runs have it. What the law does not depend on may be given too."""
    place: dict[str, Value] = {}
    for name, value in predict.items():
        if name in question.over:
            if isinstance(value, str) or np.isnan(axes.to_log(name, value)):
                raise InvalidInput(
                    "predict", f"{axes.term(name)} must be a number above 0, as the law takes its log"
                )
            place[name] = axes.plain(value)
        elif name in question.apart:
            known = {str(each).casefold(): each for each in map(axes.plain, table[name].unique())}
            if (text := str(axes.plain(value)).casefold()) not in known:
                raise InvalidInput("predict", unknown_name(name, text, known))
            place[name] = known[text]
        elif name not in table or name in (question.parameter, *question.tuned) or table[name].nunique() < 2:
            raise InvalidInput("predict", unknown_name("input of the law", name, question.slicing))
    if missing := [name for name in question.over if name not in predict]:
        raise InvalidInput("predict", f"give a value for {' and '.join(missing)} too")
    return place
