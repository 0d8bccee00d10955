"""What the fit returns."""

from typing import Literal

from sweeplaw.analysis.estimate import Answer, Estimate, Finding, Range, Value
from sweeplaw.analysis.results import Goal

Shape = Literal["peak", "plateau", "neither"]


class DescentPoint(Answer):
    value: int | float
    mean: float | None
    std: float | None
    runs: int
    diverged: int
    train_error: float | None
    early_stopped: float | None
    """The mean at each run's best validation point."""
    single_error: float | None
    ensemble_error: float | None
    """The test error of the seeds' plurality vote, beside `single_error`, their mean on the same examples."""


class Regimes(Answer):
    under_parameterised: Range | None
    critically_parameterised: Range | None
    over_parameterised: Range | None


class Verdict(Answer):
    shape: Shape
    peak: Estimate | None
    """The worst value tried on the peak, between the nearest ones that are clearly better."""
    second_descent: Estimate | None
    """By how much the metric improves from the peak to the best point on its over-parameterised side."""
    plateau: Range | None
    interpolation_threshold: Estimate | None
    """Where the mean training error crosses `epsilon`, between the two values tried on either side."""
    regimes: Regimes | None
    ensemble_gain: float | None
    """The mean over the curve of the test error that a vote of three or more seeds removes."""


class DescentCurve(Verdict):
    at: dict[str, Value]
    points: list[DescentPoint]


class Ridge(Answer):
    """The peaks over `along` and `across`, with any other parameter as in the clearest curve."""

    span: Range
    """The values of `across` between which curves have a peak."""
    peak_over_threshold: Range | None
    """The least and the greatest ratio of a curve's peak to its interpolation threshold."""
    crosswise: list[DescentCurve]
    """The curves along `across`."""
    clearest: DescentCurve | None
    """The one of those with the clearest peak, if any has one."""


class BestDecay(Answer):
    """What the best weight decay does to a peak along the model's or the data's size."""

    along: str
    untuned: DescentCurve
    """With the least weight decay."""
    tuned: DescentCurve
    weight_decay: list[float]
    """For each of the tuned points, chosen on validation data."""
    gain: Estimate
    """By how much it improves the metric at the untuned curve's peak."""


class Complexity(Answer):
    at: dict[str, Value]
    train_size: Estimate
    """The most examples that the training fits to an error of `epsilon`."""


class Harm(Answer):
    at: dict[str, Value]
    train_size: Range
    """The larger training set gives the worse result, beyond seed noise."""
    worse_by: float


class DescentFit(Finding, Verdict):
    """The verdict is that of the curve with the clearest peak, which `at` names."""

    metric: str
    goal: Goal
    along: str
    across: str | None
    """The second axis of the map."""
    epsilon: float
    double_descent: bool
    at: dict[str, Value]
    curves: list[DescentCurve]
    ridge: Ridge | None
    best_decay: BestDecay | None
    effective_model_complexity: list[Complexity]
    more_data_hurts: list[Harm]
