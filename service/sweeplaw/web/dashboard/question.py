"""What an address asks of a sweep, under the API's own names. A bad option is noted, and left out."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlencode

from sweeplaw.actions.base import Context
from sweeplaw.actions.runs import get_results
from sweeplaw.analysis.estimate import Finding
from sweeplaw.analysis.filtering import filtered
from sweeplaw.analysis.results import Results
from sweeplaw.core.errors import InvalidInput
from sweeplaw.fits import FITS, choose_fit, run_fit
from sweeplaw.records import Sweep
from sweeplaw.spec.options import FitOptions, Judging

COMMON = tuple(FitOptions.model_fields)
"""The options that hold on every tab."""


class Chosen(NamedTuple):
    kind: str
    options: dict[str, Any]


class Question:
    def __init__(self, context: Context, sweep: Sweep, query: Mapping[str, str]) -> None:
        self._context, self.sweep = context, sweep
        self.asked = dict(query)
        self.errors: dict[str, str] = {}
        """By option."""
        self.chosen: Chosen | None = None
        """The fit that was last tried."""

    def forgiving[Answer](self, work: Callable[[], Answer]) -> Answer:
        """`work` reads `asked`, and is tried again without each option that it refuses."""
        while True:
            try:
                return work()
            except InvalidInput as error:
                name = error.field.partition(".")[0]
                self.errors.setdefault(name, error.message)
                # Only a metric that was asked for can lack a goal.
                if (
                    self.asked.pop("metric" if name == "goal" and name not in self.asked else name, None)
                    is None
                ):
                    raise

    def _given(self, names: Any) -> dict[str, str]:
        return {name: self.asked[name] for name in names if name in self.asked}

    @cached_property
    def all_results(self) -> Results:
        """Judged as was asked, but not yet filtered."""
        return self.forgiving(
            lambda: get_results(self._context, self.sweep.id, Judging.read(self._given(Judging.model_fields)))
        )

    @cached_property
    def results(self) -> Results:
        every = self.all_results
        return self.forgiving(lambda: filtered(every, FitOptions.read(self._given(["where"])).where))

    @cached_property
    def finding(self) -> Finding | None:
        """None where no fit is asked for, or where `errors` says why it has no answer."""
        if len(self.results.state):
            with suppress(InvalidInput):
                return self.forgiving(self._fit)
        return None

    def _fit(self) -> Finding | None:
        kind, self.chosen = self.asked.get("kind"), None
        definitions = [FITS[kind]] if kind in FITS else FITS.values()
        asked = self._given(["kind", *(name for each in definitions for name in each.options.model_fields)])
        if not (self.sweep.fit or asked.keys() - COMMON):
            return None
        self.chosen = Chosen(kind, {}) if kind in FITS else None
        self.chosen = kind, options = Chosen(*choose_fit(self.sweep.fit, asked, self.sweep.objective.metric))
        results = self.all_results
        # The sweep's own fit may judge the runs in another way than the page does.
        if (options.keys() & Judging.model_fields.keys()) - asked.keys():
            results = get_results(self._context, self.sweep.id, FITS[kind].options.read(options))
        return run_fit(kind, options, results)

    def source(self, path: str, **query: object) -> list[str]:
        """The REST path that gives the same numbers."""
        given = {
            name: value for name, value in (self._given(COMMON) | query).items() if value not in (None, "")
        }
        return [f"/api/v1/sweeps/{self.sweep.id}/{path}?{urlencode(given)}".rstrip("?")]
