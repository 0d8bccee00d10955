"""The forms a parameter can take: a constant, an axis, a range or an expression."""

import math
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, StrictBool, Tag, model_validator

from sweeplaw.core import limits
from sweeplaw.spec.base import SpecPart
from sweeplaw.spec.scalars import Count, Number, Text, TypedNumber, Value, comparable, tidy
from sweeplaw_trainers.contract.names import unknown_name


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _not_empty(values: list[Any]) -> list[Any]:
    if not values:
        raise ValueError("an axis cannot be empty; list a value, or leave the parameter out")
    return values


Values = Annotated[list[Value], AfterValidator(_not_empty)]


Condition = dict[Text, Annotated[Values, BeforeValidator(listed)]]
"""It holds where each named parameter has one of the values."""


_Positive = Annotated[Number, Field(gt=0)]


class Conditional(SpecPart):
    when: Condition | None = None
    """The parameter applies only at the points where this holds."""


class Constant(Conditional):
    value: Value


class Axis(Conditional):
    values: Values
    probabilities: list[Annotated[Number, Field(gt=0, le=1e9)]] | None = None
    """How often a search draws each value. By default, equally."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.probabilities is not None and len(self.probabilities) != len(
            set(map(comparable, self.values))
        ):
            raise ValueError("`probabilities` needs one number for each value, and each value once")
        return self


class Expression(Conditional):
    expr: Annotated[str, Field(max_length=limits.EXPRESSION_CHARS)]


class Range(Conditional):
    """From `min` to `max`, both included."""

    min: TypedNumber
    max: TypedNumber
    points: Count | None = None
    step: Annotated[Number, Field(gt=0)] | None = None
    """The distance between points, in place of `points`."""
    log: StrictBool = False
    integer: StrictBool = False
    """Round to whole numbers, for a parameter whose type is not declared."""
    round_to: TypedNumber | None = None
    """A search rounds what it draws to a multiple of this."""
    normal: tuple[Number, _Positive] | None = None
    """A search draws with this mean and standard deviation. With `log`, they are the natural logarithm's."""
    beta: tuple[_Positive, _Positive] | None = None
    """A search draws from the beta distribution with these shapes, stretched over the range."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g}); swap them")
        if not math.isfinite(self.max - self.min):
            raise ValueError("the range is too wide to compute with")
        if self.log and self.min <= 0:
            raise ValueError("a log range must start above 0; raise `min`, or list the values to include 0")
        if self.step is not None and (self.log or self.points):
            raise ValueError("`step` goes with neither `points` nor `log`; keep `points`")
        if self.step and (self.max - self.min) / self.step > limits.RUNS_PER_SWEEP:
            raise ValueError(f"`step` makes more than {limits.RUNS_PER_SWEEP:,} points; raise it")
        if self.points == 1 and self.min != self.max:
            raise ValueError("one point cannot include both `min` and `max`; raise `points`")
        if self.round_to is not None and not self.round_to > max(-self.min, self.max) * 1e-15:
            raise ValueError("`round_to` must be above 0")
        if (self.round_to or self.normal or self.beta) and (self.points or self.step):
            raise ValueError(
                "`round_to`, `normal` and `beta` are for drawing, and go with neither `points` nor `step`"
            )
        if self.normal and self.beta:
            raise ValueError("keep one of `normal` and `beta`")
        return self

    def __len__(self) -> int:
        return self.points or math.floor(tidy((self.max - self.min) / (self.step or 1.0))) + 1

    @property
    def is_of_integers(self) -> bool:
        """Whether it was typed so. From 0 to 1, and with more points than integers, fractions are meant."""
        span, are_whole = self.max - self.min, type(self.min) is type(self.max) is int
        return (
            are_whole
            and span > 1
            and (self.step or 1) % 1 == 0
            and (self.log or (self.points or 0) <= span + 1)
        )

    def grid(self, *, whole: bool) -> list[Any]:
        if self.step:
            numbers = [self.min + index * self.step for index in range(len(self))]
        else:
            numbers = [self.at(index / max(len(self) - 1, 1)) for index in range(len(self))]
        # Where a linear range crosses 0, rounding leaves a crumb in its place.
        crumb = 0 if self.log else (self.max - self.min) * 1e-14
        tidied = (tidy(float(x)) if abs(x) > crumb or x == self.min else 0 for x in numbers)
        return list(map(round, numbers) if whole else map(float, tidied))

    def skewed(self, share: float) -> float:
        """The share of the range below which that share of its distribution lies."""
        if not (self.normal or self.beta):
            return share
        from scipy import stats

        if not self.normal:
            return float(stats.beta.ppf(share, *self.beta or ()))
        ends = (math.log(end) if self.log else end for end in (self.min, self.max))
        low, high = ((end - self.normal[0]) / self.normal[1] for end in ends)
        return float(stats.truncnorm.ppf(share, low, high) - low) / (high - low)

    def at(self, share: float) -> float:
        if self.log:
            return math.pow(self.min, 1 - share) * math.pow(self.max, share)
        return self.min * (1 - share) + self.max * share


_FORMS = {
    key: f"<{form.__name__}>" for form in (Constant, Axis, Expression, Range) for key in form.model_fields
}


def _form(parameter: object) -> str:
    if isinstance(parameter, SpecPart):
        return f"<{type(parameter).__name__}>"
    if isinstance(parameter, dict):
        for key in parameter:
            if key not in _FORMS:
                raise ValueError(
                    f"{unknown_name('key', key, _FORMS)} (a mapping to pass on goes under `value`)"
                )
        return _FORMS[next((key for key in parameter if key != "when"), "min")]
    return "<list>" if isinstance(parameter, list) else "<scalar>"


def _known_form(parameter: object) -> object:
    _form(parameter)
    return parameter


Parameter = Annotated[
    Annotated[Value, Tag("<scalar>")]
    | Annotated[Values, Tag("<list>")]
    | Annotated[Constant, Tag("<Constant>")]
    | Annotated[Axis, Tag("<Axis>")]
    | Annotated[Range, Tag("<Range>")]
    | Annotated[Expression, Tag("<Expression>")],
    Discriminator(_form),
    # pydantic reports a validator's ValueError, but lets a discriminator's escape.
    BeforeValidator(_known_form),
]


Form = bool | int | float | str | None | list[Any] | Constant | Axis | Range | Expression


def condition_of(form: Form) -> Condition | None:
    return form.when if isinstance(form, Conditional) else None


def values_of(parameter: Form, *, whole: bool, distinct: bool = True) -> list[Any]:
    """A parameter's values. `whole` rounds a range's points to integers."""
    if isinstance(parameter, Range):
        values = parameter.grid(whole=whole)
    elif isinstance(parameter, Axis):
        values = parameter.values
    elif isinstance(parameter, Constant):
        values = [parameter.value]
    else:
        values = parameter if isinstance(parameter, list) else [parameter]
    if not distinct:
        return values
    return list({comparable(value): value for value in values}.values())


def count_values(stored: object) -> int:
    """Of a form as JSON holds it. A continuous range counts as a few."""
    if not isinstance(stored, dict):
        return len(listed(stored))
    if "min" in stored and (stored.get("points") or stored.get("step")):
        return len(Range(**stored))
    return 1 if "value" in stored else len(stored.get("values", range(4)))
