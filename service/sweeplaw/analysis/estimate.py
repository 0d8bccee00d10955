"""A number with its 95% interval."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PrivateAttr
from scipy.special import ndtr

from sweeplaw.core.errors import SweeplawError

Floats = NDArray[np.float64]
WILD_VARIANCE = 9.0
"""Seeds with so many times the usual variance say nothing of their neighbours' noise."""

TAIL = 0.025
_QUANTILES = np.array([0.5, TAIL, 1 - TAIL])
_BISECTIONS = 32
_LARGEST_LOG = 700.0


class Answer(BaseModel):
    """The base of everything an analysis returns: JSON cannot hold NaN or Infinity."""

    model_config = ConfigDict(allow_inf_nan=False, use_attribute_docstrings=True)


class Finding(Answer):
    """What every fit says, beside its own numbers."""

    reading: str = ""
    """What it took as the objective, its direction, the parameters, the seeds and the steps."""
    summary: str
    """One plain sentence."""
    notes: list[str]
    _figures: list[dict[str, Any]] = PrivateAttr(default_factory=list)

    def with_figures(self, figures: list[dict[str, Any]]) -> Self:
        self._figures = figures
        return self

    def plot(self, number: int = 0) -> Any:
        """One of the figures that the dashboard shows for it, as a plotly figure."""
        from plotly.graph_objects import Figure

        if number not in range(len(self._figures)):
            raise SweeplawError(f"this fit has {len(self._figures)} figure(s), counted from 0")
        own = self._figures[number]
        return Figure(own["data"], {"template": "plotly_white", **own["layout"], "title": own["title"]})


class Estimate(Answer):
    """`low` or `high` is null where the data set no such bound, and `estimate` where they give no point."""

    estimate: float | None
    low: float | None
    high: float | None

    @classmethod
    def from_quantiles(cls, quantiles: Floats, convert: Callable[[float], float] = float) -> Self:
        """From a median and two ends, through a conversion that may reverse their order."""
        estimate, *ends = (convert(value) for value in quantiles)
        return cls(estimate=estimate, low=min(ends), high=max(ends))

    def covers(self, value: float) -> bool:
        return (self.low is None or self.low <= value) and (self.high is None or value <= self.high)


def finite_exp(value: float) -> float:
    return float(np.exp(np.clip(value, -_LARGEST_LOG, _LARGEST_LOG)))


def normalised(log_weights: Floats) -> Floats:
    weights: Floats = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def mixture_quantiles(weights: Floats, means: Floats, variances: Floats) -> Floats:
    """The median and 95% ends of mixtures of normals: [component], 2 × [component, n] → [n, 3]."""
    centres, spreads = means[..., None], np.sqrt(np.maximum(variances, 1e-24))[..., None]
    low, high = (centres - 3 * spreads).min(axis=0), (centres + 3 * spreads).max(axis=0)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        below = np.einsum("c,cnq->nq", weights, ndtr((middle - centres) / spreads)) < _QUANTILES
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return (low + high) / 2


Value = bool | int | float | str | None


class Range(Answer):
    low: float
    high: float


Integers = NDArray[np.intp]
