"""The values that a parameter can take, so that no fit recommends one that cannot be run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweeplaw.analysis import axes
from sweeplaw.analysis.estimate import Estimate, Range, Value
from sweeplaw_trainers.contract.names import usual_name, words

_CONTINUOUS = frozenset({"lr", "weight_decay"})
_FRACTION_WORDS = frozenset({"momentum", "dropout", "beta1", "beta2", "smoothing"})
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Domain:
    """By default, every number."""

    is_integer: bool = False
    minimum: float = -math.inf
    maximum: float = math.inf
    largest_fraction: float | None = None
    """For a value in [0, 1): the largest one tried, which replaces an estimate of 1 or more."""
    is_batch_size: bool = False

    def restrict_to(self, config: Mapping[str, Value]) -> Domain:
        """Return the domain in a run with `config`: a batch is no larger than the training set."""
        train_size = config.get("train_size")
        if self.is_batch_size and isinstance(train_size, int | float) and train_size >= 1:
            return Domain(self.is_integer, self.minimum, train_size, is_batch_size=True)
        return self

    def find_violation(self, name: str, value: float) -> str | None:
        """Return why `value` is outside the domain, or None. Rounding is no violation."""
        if self.largest_fraction is not None and not 0 <= value < 1:
            return f"{name} must be from 0 to below 1, and the law gives {value:.3g}"
        if value < self.minimum:
            return f"{name} must be at least {self.minimum:g}, and the law gives {value:.3g}"
        if value > self.maximum:
            return f"{name} must be at most train_size = {self.maximum:,.0f}, and the law gives {value:,.0f}"
        return None

    def project_value(self, value: float) -> float:
        """Return the nearest value in the domain."""
        if self.largest_fraction is not None and value >= 1:
            return self.largest_fraction
        return self._clip(round(value) if self.is_integer else value)

    def project_range(self, low: float, high: float) -> Range:
        """Round an integer's range outward, so that it covers what it covered before."""
        if self.is_integer:
            low = math.floor(low + _TOLERANCE)
            high = math.ceil(high - _TOLERANCE)
        return Range(low=self._clip(low), high=self._clip(high))

    def project_estimate(self, estimate: Estimate) -> Estimate:
        if estimate.estimate is None or estimate.low is None or estimate.high is None:
            return estimate
        value = self.project_value(estimate.estimate)
        interval = self.project_range(estimate.low, estimate.high)
        return Estimate(estimate=value, low=min(interval.low, value), high=interval.high)

    def _clip(self, value: float) -> float:
        return min(max(value, self.minimum), self.maximum)


def infer_domain(table: pd.DataFrame, name: str) -> Domain:
    """Infer it from the parameter's name and from the values in `table`."""
    if name not in table or not axes.is_numeric(table[name]):
        return Domain()
    values = table[name].to_numpy(float, na_value=np.nan)
    values = values[np.isfinite(values)]
    if not len(values) or values.min() < 0 or usual_name(name) in _CONTINUOUS:
        return Domain()
    if _FRACTION_WORDS.intersection(words(name)) and values.max() < 1:
        return Domain(minimum=0, maximum=1, largest_fraction=float(values.max()))
    is_integer = bool((values % 1 == 0).all())
    is_batch_size = usual_name(name) == "batch_size" and bool(values.min() >= 1)
    minimum = min(float(values.min()), 1) if is_integer or is_batch_size else 0
    domain = Domain(is_integer, minimum, is_batch_size=is_batch_size)
    if "train_size" in table and table["train_size"].nunique(dropna=False) == 1:
        return domain.restrict_to({"train_size": axes.plain(table["train_size"].iloc[0])})
    return domain
