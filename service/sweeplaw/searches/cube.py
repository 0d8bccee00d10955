"""A space as a unit cube, in which distances mean something."""

import math
from collections.abc import Hashable

import numpy as np

from sweeplaw.analysis.estimate import Floats
from sweeplaw.searches.dimensions import Choice, Dimensions, Interval, Point
from sweeplaw.spec.scalars import comparable, is_number
from sweeplaw_trainers.contract.runs import Config


class Cube:
    """A place has a share from 0 to 1 for each dimension. It is NaN where the parameter does not apply."""

    def __init__(self, dimensions: Dimensions) -> None:
        self._dimensions, self.axes = dimensions, dimensions.varying

    def point(self, place: Floats) -> Point:
        return self._dimensions.joined(
            each.point(_value_at(each, share)) if isinstance(each, Interval) else _option_at(each, share)
            for each, share in zip(self.axes, place.tolist(), strict=True)
        )

    def place(self, config: Config) -> Floats:
        """A number outside its range lies outside the cube."""
        return np.array([_share_of(each, config) for each in self.axes], dtype=float)

    def snapped(self, places: Floats) -> Floats:
        """Moved to the nearest integers and options."""
        places = places.clip(0, 1)
        for column, each in enumerate(self.axes):
            if isinstance(each, Choice):
                places[:, column] = (_numbers(each, places[:, column]) + 0.5) / len(each.options)
            elif each.whole:
                whole = np.round(_value_at(each, places[:, column])).clip(*each.ends)
                places[:, column] = _share_at(each, whole)
        return places

    def features(self, places: Floats) -> Floats:
        """Options without an order get a column each, so that all lie equally far apart."""
        columns = [np.zeros((len(places), 0))]
        for each, shares in zip(self.axes, places.T, strict=True):
            applies = ~np.isnan(shares[:, None])
            if isinstance(each, Interval) or each.is_ordered or len(each.options) == 2:
                columns.append(np.where(applies, shares[:, None], 0.5))
            else:
                is_chosen = _numbers(each, np.nan_to_num(shares))[:, None] == np.arange(len(each.options))
                columns.append(0.5 * (is_chosen & applies))
        return np.hstack(columns)

    def choices(self, place: Floats) -> Hashable:
        return tuple(share for each, share in zip(self.axes, place, strict=True) if isinstance(each, Choice))


def _ends(interval: Interval) -> Floats:
    """Each integer gets the whole of its unit, the two at the ends too."""
    ends = np.add(interval.ends, (-0.5, 0.5) if interval.whole else 0.0)
    return np.log(ends) if interval.range.log else ends


def _value_at[Share: (float, Floats)](interval: Interval, share: Share) -> Share:
    low, high = _ends(interval)
    value = low + (high - low) * share
    return np.exp(value) if interval.range.log else value


def _share_at[Value: (float, Floats)](interval: Interval, value: Value) -> Value:
    low, high = _ends(interval)
    return ((np.log(value) if interval.range.log else value) - low) / (high - low)


def _numbers(choice: Choice, shares: Floats) -> Floats:
    return np.floor(shares * len(choice.options)).clip(0, len(choice.options) - 1)


def _option_at(choice: Choice, share: float) -> Point:
    return choice.in_order[int(_numbers(choice, np.array(share)))]


def _share_of(dimension: Interval | Choice, config: Config) -> float:
    if isinstance(dimension, Interval):
        value = config.get(dimension.name)
        if not is_number(value):
            return math.nan
        return -math.inf if dimension.range.log and value <= 0 else _share_at(dimension, float(value))
    options, names = dimension.in_order, [name for name in dimension.options[0] if name in config]
    if not names:
        return math.nan
    for number, option in enumerate(options):
        if all(comparable(config[name]) == comparable(option[name]) for name in names):
            return (number + 0.5) / len(options)
    if dimension.is_ordered and is_number(value := config[names[0]]):
        values = [float(option[names[0]]) for option in options]
        return (np.interp(value, values, range(len(values)), -math.inf, math.inf) + 0.5) / len(values)
    return math.inf
