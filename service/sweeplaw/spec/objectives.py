"""What a sweep wants of its runs."""

from typing import Annotated, Self

from pydantic import model_validator

from sweeplaw.spec.base import SpecPart
from sweeplaw.spec.options import Which
from sweeplaw.spec.scalars import ANY_CASE, Count, Number, Text
from sweeplaw_trainers.contract.metrics import Goal, usual_goal

FIRST_FRESH_SEED = 1_000_000


class Objective(SpecPart):
    metric: Text
    goal: Annotated[Goal, ANY_CASE]
    """May be left out for a metric that the field knows."""
    point: Annotated[Which, ANY_CASE] = "final"
    """A run's result is its final metrics, or those of its best validation point."""

    @model_validator(mode="before")
    @classmethod
    def _fill_goal(cls, data: object) -> object:
        if isinstance(data, str):
            data = {"metric": data}
        if isinstance(data, dict) and (goal := usual_goal(str(data.get("metric")))):
            return {"goal": goal, **data}
        if isinstance(data, dict) and isinstance(data.get("metric"), str) and "goal" not in data:
            raise ValueError(
                f"say whether {data['metric']!r:.80} should be min or max, as {{metric: …, goal: max}}"
            )
        return data


class Bounds(SpecPart):
    """On a config's mean of one metric, both ends included."""

    min: Number | None = None
    max: Number | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g}); swap them")
        return self


class Confirmation(SpecPart):
    """A last round, in which the best configs run again on seeds that did not choose them."""

    leaders: Count = 3
    seeds: Count = 5

    @model_validator(mode="before")
    @classmethod
    def _from_a_count(cls, data: object) -> object:
        return {} if data is True else data if isinstance(data, dict) else {"leaders": data}

    @property
    def fresh_seeds(self) -> range:
        return range(FIRST_FRESH_SEED, FIRST_FRESH_SEED + self.seeds)

    @property
    def runs(self) -> int:
        return self.leaders * self.seeds
