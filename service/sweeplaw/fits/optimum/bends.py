"""Whether a power law holds only on one side of some value of an input, and the law on each side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sweeplaw.analysis.estimate import Value
from sweeplaw.analysis.power_law import Measurement, regress
from sweeplaw.fits.optimum.law import Bend, FittedLaw, NoLaw, fit_law, log_inputs
from sweeplaw.fits.optimum.question import Question

_LEAST_VALUES = 5
"""Of an input. Fewer cannot tell a bend from scatter."""
_LEAST_FOR_A_LAW = 3
_MOST_KNOTS = 8
_LEVEL = 0.02
"""How often a straight law is to be said to bend."""
_LEAST_TURN = 0.25
"""Precise optima show that no law is quite straight. A smaller change of exponent is left in the scatter."""


class _Knot(NamedTuple):
    log_evidence: float
    chance: float
    """Of so clear a turn in a straight law."""
    turn: float
    term: int
    log: float


def fit_bending_law(
    question: Question,
    places: Sequence[Mapping[str, Value]],
    measurements: Sequence[Measurement],
    costs: Sequence[float],
) -> FittedLaw | NoLaw:
    """Where it bends, the law above, since people predict at larger scales; or else the one below."""
    straight = fit_law(question, places, measurements, costs, question.spare_slices)
    if isinstance(straight, NoLaw):
        return straight
    logs = log_inputs(question, places)
    known = np.isfinite(logs).all(axis=1)
    likeliest = max(measurements, key=lambda each: each.log_weight)
    if not (knots := list(_knots(straight, likeliest.select(np.flatnonzero(known).tolist())))):
        return straight
    best = max(knots)
    if best.chance * len(knots) > _LEVEL or abs(best.turn) < _LEAST_TURN:
        return straight
    sides = {"above": logs[:, best.term] >= best.log - 1e-9, "below": logs[:, best.term] <= best.log + 1e-9}

    def on(side: str, spare: int) -> FittedLaw | NoLaw:
        own = np.flatnonzero(sides[side] & known).tolist()
        chosen = [each.select(own) for each in measurements]
        return fit_law(question, [places[n] for n in own], chosen, [costs[n] for n in own], spare)

    is_above = len(np.unique(logs[sides["above"] & known, best.term])) >= _LEAST_FOR_A_LAW
    law, other = (on("above", 1), on("below", 0)) if is_above else (on("below", 1), on("above", 0))
    if isinstance(law, NoLaw):
        return straight
    return replace(law, bend=Bend(question.over[best.term], best.log, is_above, other))


def _knots(law: FittedLaw, measured: Measurement) -> Iterator[_Knot]:
    """The law with one more term, which changes an exponent from one of the values tried."""
    for term in range(len(law.design.question.over)):
        logs = law.rows[:, term]
        if len(values := np.unique(logs)) < _LEAST_VALUES:
            continue
        for log in values[1 : -1 : -(-(len(values) - 2) // _MOST_KNOTS)].tolist():
            rows = np.column_stack([law.rows, np.maximum(logs - log, 0)])
            if np.linalg.matrix_rank(rows) == rows.shape[1] < len(rows):
                bent = regress(rows, [measured])
                yield _Knot(bent.log_evidence, 2 * bent.chance_of_other_sign(-1), bent.mean[-1], term, log)
