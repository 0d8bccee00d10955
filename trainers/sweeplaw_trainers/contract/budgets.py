"""How long a user's own loop runs, in the steps that it reports. Its parameters may count in other units."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from sweeplaw_trainers.contract.names import usual_name, words
from sweeplaw_trainers.contract.runs import Config

_STEPS = {"steps", "iters", "iter", "iterations", "updates", "timesteps", "rounds", "round", "estimators"}
_PASSES = {"epochs", "epoch", "episodes", "generations"}
_WHOLE = {"max", "num", "n", "total", "train", "training", "boost"}


class Budget(NamedTuple):
    amount: float
    counts_steps: bool


def names_a_budget(name: str) -> bool:
    """As `max_iters` does, and `warmup_steps` does not."""
    *before, last = words(name) or [""]
    return last in _STEPS | _PASSES and _WHOLE.issuperset(before)


def budget_of(config: Config) -> Budget | None:
    given = [(name, value) for name, value in config.items() if names_a_budget(name) and _is_a_count(value)]
    budgets = [Budget(value, words(name)[-1] in _STEPS) for name, value in given]
    return max(budgets, key=lambda budget: budget.counts_steps, default=None)


def _is_a_count(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 1 <= value < 2**62


def _batch_size(config: Config) -> float:
    return next(
        (it for name, it in config.items() if usual_name(name) == "batch_size" and _is_a_count(it)), 1
    )


class LoopScale(NamedTuple):
    """What the runs that have completed show."""

    steps_per_unit: float | None
    by_batch: bool = False
    """Whether the budget is in epochs and the reports in updates, of which larger batches make fewer."""

    @classmethod
    def of(cls, completed: Sequence[tuple[Config, float]]) -> Self:
        """From each run's config and last step. A run may have stopped itself, so the longest counts."""
        units = [(config, budget_of(config), step) for config, step in completed if step]
        if not units:
            return cls(None)
        by_batch = any(
            budget and not budget.counts_steps and step > 1.5 * budget.amount for _, budget, step in units
        )
        ratios = (
            step / (budget.amount if budget else 1) * (_batch_size(config) if by_batch else 1)
            for config, budget, step in units
        )
        return cls(max(ratios), by_batch)

    def last_step(self, config: Config) -> int | None:
        """None while nothing is known."""
        budget = budget_of(config)
        if self.steps_per_unit is None:
            return round(budget.amount) if budget and budget.counts_steps else None
        steps = self.steps_per_unit * (budget.amount if budget else 1)
        return max(round(steps / (_batch_size(config) if self.by_batch else 1)), 1)
