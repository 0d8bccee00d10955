"""What the fit returns."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from sweeplaw.analysis.estimate import Answer, Estimate, Finding, Range, Value
from sweeplaw.analysis.power_law import PowerLaw
from sweeplaw.analysis.results import Goal

Status = Literal["interior", "below_range", "above_range", "flat"]
Budget = Literal["steps", "epochs", "lr × steps", "lr × steps / (1 − momentum)", "none", "unknown"]
Scaling = Literal["linear", "square_root", "either", "neither"]


class CurvePoint(Answer):
    """The observed metric at one value of the parameter. `mean` and `std` leave diverged runs out."""

    value: int | float
    mean: float | None
    std: float | None
    runs: int
    diverged: int
    noise_scale: float | None = None


class Optimum(Answer):
    """One slice. Its estimate is under the parameter's own name, such as `batch_size`."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Estimate] = Field(init=False)

    at: dict[str, Value]
    status: Status
    best_tried: int | float | None
    """The value with the best mean result. Null where every one diverged."""
    nearly_as_good: Range | None
    noise_scale: float | None
    curve: list[CurvePoint]

    def __getitem__(self, parameter: str) -> Estimate:
        return self.__pydantic_extra__[parameter]


class Prediction(Answer):
    """The parameter and each tuned one are under their own names. A tuned category is a plain value."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Estimate | Value] = Field(init=False)

    at: dict[str, Value]
    extrapolated: bool
    impossible: str | None = Field(None, exclude_if=lambda reason: reason is None)
    """Why the law's value cannot be run, where it cannot. The prediction is then the nearest that can."""

    def __getitem__(self, parameter: str) -> Estimate | Value:
        return self.__pydantic_extra__[parameter]


class Line(Answer):
    """The law and its 95% band along one input, with the others at their `typical` values.

    All as they enter it.
    """

    typical: float
    inputs: list[float]
    estimates: list[float]
    lows: list[float]
    highs: list[float]


class Validity(Answer):
    """The law bends, and holds only for these values of one input. An open end is null."""

    input: str
    low: float | None
    high: float | None
    exponent_beyond: Estimate | None
    """That input's, on the other side of the bend."""

    def covers(self, value: float) -> bool:
        return (self.low is None or value >= self.low) and (self.high is None or value <= self.high)


class Law(PowerLaw):
    at: dict[str, Value] = Field(default_factory=dict)
    """The group whose own law this is, if it is one's."""
    formula: str
    holds: Validity | None = None
    """Null where it is not seen to bend."""
    lines: dict[str, Line]
    transforms: dict[str, str]
    """How a name enters the law, where it does not enter as itself: {"momentum": "1 − momentum"}."""
    given: dict[str, Value]
    """The values of other swept parameters that the coefficient is for."""
    scaling: Scaling | None
    """Which rule between batch size and learning rate the exponent's interval admits."""


class Suggestion(Answer):
    """A grid to add. Parameters not named keep the sweep's values, and `seeds` is the total count."""

    parameters: dict[str, list[Any]]
    seeds: int


class HasLaws(Finding):
    law: Law | None
    """The one that holds for all groups."""
    laws: list[Law]
    """Each group's own."""
    prediction: Prediction | None


class OptimumFit(HasLaws):
    metric: str
    goal: Goal
    parameter: str
    over: list[str]
    tuned: list[str]
    budget: Budget
    """What the runs held equal. The exponents depend on it."""
    optima: list[Optimum]
    suggested: list[Suggestion]
