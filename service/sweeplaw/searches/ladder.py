"""The values of the fitted parameter that a law search may try."""

import math
from dataclasses import dataclass

import numpy as np

from sweeplaw.analysis import axes
from sweeplaw.analysis.estimate import Floats
from sweeplaw.core.errors import InvalidInput
from sweeplaw.spec.parameters import Range
from sweeplaw.spec.scalars import tidy
from sweeplaw.spec.space import Space

_OCTAVE = math.log(2)
_RUNGS_PER_OCTAVE = 3
_OCTAVES_BEYOND = 6
_MOST_OCTAVES = 60


@dataclass(frozen=True)
class Ladder:
    """In the order of `logs`. All slices share the rungs, so that their runs can share packs."""

    values: list[float]
    logs: Floats
    coarse: list[int]
    """The rungs, about an octave apart, on which an optimum is bracketed."""
    inside: range
    """The rungs within the spec's own range."""


def build_ladder(space: Space, name: str, *, beyond_range: bool) -> Ladder:
    form, field = space.forms[name], f"parameters.{name}"
    given = [form.min, form.max] if isinstance(form, Range) else space.values(name)
    if any(isinstance(value, bool | str) for value in given) or np.isnan(axes.to_log(name, given)).any():
        raise InvalidInput(field, f"a law search needs numbers for which {axes.term(name)} is above 0")
    own = np.unique(axes.to_log(name, given))
    octaves = max(round(np.ptp(own) / _OCTAVE), 2)
    if len(own) < (2 if isinstance(form, Range) else 3) or octaves > _MOST_OCTAVES:
        raise InvalidInput(field, f"a law search needs three values, or a range within 2^{_MOST_OCTAVES}")
    if isinstance(form, Range):
        own = np.linspace(own[0], own[-1], octaves * _RUNGS_PER_OCTAVE + 1)
    stride = _RUNGS_PER_OCTAVE if isinstance(form, Range) else 1
    outward = _OCTAVE / stride * np.arange(1, _OCTAVES_BEYOND * stride * beyond_range + 1)
    logs = np.r_[own[0] - outward[::-1], own, own[-1] + outward]

    def value_at(log: float) -> float:
        exact = axes.from_log(name, log)
        if listed := [each for each in given if math.isclose(float(each), exact)]:
            return tidy(float(listed[0])) if space.is_integer(name) else float(listed[0])
        digits = 5 if axes.is_reversed(name) else 3
        return max(round(exact), 1) if space.is_integer(name) else float(f"{exact:.{digits}g}")

    rungs = list(map(value_at, logs))
    values = list(dict.fromkeys(rungs))
    return Ladder(
        values,
        axes.to_log(name, values),
        sorted({values.index(value) for value in rungs[::stride]}),
        range(values.index(rungs[len(outward)]), values.index(rungs[-1 - len(outward)]) + 1),
    )
