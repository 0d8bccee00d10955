"""What the fit returns."""

from typing import Literal

from pydantic import ConfigDict, Field

from sweeplaw.analysis.estimate import Answer, Estimate, Finding, Value

Span = Literal["both", "size", "data", "compute", "isoflop"]
"""What the runs vary: both apart, one alone, both together, or the two against each other at one compute."""


class Exponents(Answer):
    size: Estimate | None = None
    data: Estimate | None = None
    compute: Estimate | None = None
    """Of the best loss at each compute."""


class StandardFit(Answer):
    """E + A / N^α + B / D^β with all runs weighted equally, for comparison with published laws."""

    formula: str
    exponents: Exponents
    floor: Estimate


class Allocation(Answer):
    size_exponent: Estimate
    """The best size grows as compute to this power, and the best data as the rest of it."""


class WithTuned(Answer):
    """Each tuned parameter is under its own name."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Estimate] = Field(init=False)

    loss: Estimate
    correction: float
    """`loss` over the formula's value, minus 1: the formula's residual as the nearby runs predict it."""
    extrapolated: bool


class Prediction(WithTuned):
    at: dict[str, Value]


class Optimal(WithTuned):
    compute: float
    size: Estimate
    data: Estimate


class Point(Answer):
    """The best mean over seeds at one size and amount of data."""

    size: float | None
    data: float | None
    compute: float | None
    loss: float
    fitted: float
    is_outlier: bool


class Curve(Answer):
    x: list[float]
    estimates: list[float]
    lows: list[float]
    highs: list[float]


class IsoFlop(Curve):
    """Along the size."""

    compute: float


class ScalingLaw(Answer):
    at: dict[str, Value] = Field(default_factory=dict)
    """The group whose law this is, if there are several."""
    span: Span | None = None
    formula: str | None = None
    """The law behind every prediction, curve and fitted value. `exponents` and `floor` are its terms."""
    exponents: Exponents = Exponents()
    floor: Estimate | None = None
    standard_fit: StandardFit | None = None
    allocation: Allocation | None = None
    held_out_error: float | None = None
    """The mean absolute error of log loss, where the largest runs are predicted from the smaller ones."""
    prediction: Prediction | None = None
    optimal: Optimal | None = None
    points: list[Point] = Field(default_factory=list)
    frontier: Curve | None = None
    """The best loss along compute, or along the one axis that varies."""
    isoflops: list[IsoFlop] = Field(default_factory=list)


class ScalingFit(Finding, ScalingLaw):
    """It is the law of the only group, or of the one that `predict` names."""

    metric: str
    size: str | None
    data: str | None
    tuned: list[str]
    laws: list[ScalingLaw]
    """Each group's, where there are several."""
