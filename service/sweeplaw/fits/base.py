"""The contract of a fit.

A fit is a pure function from a table of results to a typed answer, and the same table always gives the same
answer. It raises InvalidInput for a request that cannot be meant. Poor data, such as runs that are unfinished
or have all diverged, get an answer whose `summary` says so.

    class Spread(FitDefinition):
        "How far the results lie apart."

        name, options, answer = "spread", FitOptions, Finding

        def compute(self, results, options):
            return Finding(summary=f"They span {results.scores.max() - results.scores.min():g}.", notes=[])

Its name is then an endpoint, a `fit` in a spec, and a choice in the CLI and on the dashboard. Its options are
the endpoint's query, the CLI's flags and the dashboard's controls, which a `Shown` can refine. Its docstring
is the endpoint's description.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from sweeplaw.analysis.estimate import Finding
from sweeplaw.analysis.results import Results
from sweeplaw.figures.plotting import Figure
from sweeplaw.figures.tables import Table
from sweeplaw.spec.options import FitOptions


@dataclass(frozen=True)
class Outline:
    """What is known of a sweep before it has any result."""

    metric: str
    levels: Mapping[str, int]
    """How many values each swept parameter has. For a table, each swept number."""
    spec: Mapping[str, Any] = field(default_factory=dict)
    """Empty for a table."""
    seeks_a_winner: bool = False
    """Whether its search looks for one good config, and so does not map how the results vary."""


class FitDefinition[Options: FitOptions, Answer: Finding](ABC):
    name: ClassVar[str]
    options: type[Options]
    answer: type[Answer]

    def suits(self, outline: Outline) -> dict[str, Any] | None:
        """The options with which it answers a sweep that names no fit, if it does."""
        return None

    @abstractmethod
    def compute(self, results: Results, options: Options) -> Answer:
        """`results` already have the options' metric, goal, point and `where`."""

    def sentences(self, fit: Answer) -> list[str]:
        return [fit.summary]

    def tables(self, fit: Answer) -> Iterable[Table]:
        return ()

    def figures(self, fit: Answer, results: Results) -> Iterable[Figure]:
        return ()

    def inputs(self, fit: Answer) -> list[str]:
        """The names that its option `predict` takes, if it has one."""
        return []
