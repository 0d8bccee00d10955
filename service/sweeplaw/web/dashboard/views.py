"""The tabs Answer and Explore. A view's whole state is its query string."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from sweeplaw.analysis.best import Best, rank_configs
from sweeplaw.analysis.exploring import best_so_far, summarise
from sweeplaw.analysis.importance import importances
from sweeplaw.analysis.objectives import pareto_front
from sweeplaw.analysis.results import Results
from sweeplaw.figures import exploring
from sweeplaw.figures.pareto import pareto_figures
from sweeplaw.figures.plotting import MOST_CURVES, Figure
from sweeplaw.figures.tables import (
    best_sentence,
    best_table,
    pareto_sentence,
    pareto_table,
    schedule_table,
    winner_notes,
)
from sweeplaw.fits import FITS, reading
from sweeplaw.web.dashboard.content import Content
from sweeplaw.web.dashboard.controls import select
from sweeplaw.web.dashboard.question import Question

_BEST_SHOWN = 5
_LINES_IN_PARALLEL = 200


class SweepView:
    def __init__(self, question: Question) -> None:
        self.question, self.sweep = question, question.sweep

    @property
    def results(self) -> Results:
        return self.question.results

    def _from(self, figures: Iterable[Figure], path: str, **query: object) -> list[Figure]:
        return [replace(figure, sources=self.question.source(path, **query)) for figure in figures]

    @cached_property
    def best(self) -> Best:
        return rank_configs(self.results, _BEST_SHOWN)

    @property
    def reading(self) -> str:
        return reading(self.results, self.question.asked.get("where"))

    def fit_figures(self) -> list[Figure]:
        if not ((fit := self.question.finding) and (chosen := self.question.chosen)):
            return []
        figures = FITS[chosen.kind].figures(fit, self.results)
        return self._from(figures, f"fits/{chosen.kind}", **chosen.options)

    def answer(self) -> Content:
        tables = [schedule_table(self.best), best_table(self.best, self.sweep.swept)]
        content = Content(self.reading, tables=tables, figures=self.fit_figures())
        if (fit := self.question.finding) and (chosen := self.question.chosen):
            definition = FITS[chosen.kind]
            content.reading, content.notes = fit.reading, fit.notes
            content.sentences = definition.sentences(fit)
            content.tables[:0] = definition.tables(fit)
            content.more["suggested"] = [vars(each) for each in getattr(fit, "suggested", [])]
        elif self.best.items:
            content.sentences = [best_sentence(self.best, self.sweep.swept)]
            content.notes = winner_notes(self.best)
        if "evidence" in self.results.metrics and "weight_decay" in self.sweep.swept:
            content.figures[:0] = [
                self._summary("weight_decay", metric=each) for each in ("evidence", self.results.metric)
            ]
        if self.best.items and not content.figures and self.sweep.swept:
            content.figures = list(self._overview())
        if self.results.other_objectives:
            front = pareto_front(self.results)
            content.tables.insert(0, pareto_table(front, self.sweep.swept))
            content.figures[:0] = self._from(pareto_figures(front, self.results, self.sweep.swept), "pareto")
            if front.items:
                content.sentences.insert(0, pareto_sentence(front))
        return content

    def _overview(self) -> Iterator[Figure]:
        yield self._summary(self._usual_x)
        if self.sweep.spec["search"] != "grid" or len(self.sweep.swept) > 2:
            yield from self._search_figures()

    @cached_property
    def levels(self) -> dict[str, int]:
        """How many values each swept parameter has."""
        return {name: self.results.parameters[name].nunique() for name in self.sweep.swept}

    @property
    def _usual_x(self) -> str:
        return max(self.levels, key=self.levels.__getitem__, default="seed")

    def _usual_group(self, x: str) -> str | None:
        return next(
            (name for name, count in self.levels.items() if name != x and 1 < count <= MOST_CURVES), None
        )

    def _summary(self, x: str, metric: str | None = None) -> Figure:
        judging = (
            {"metric": metric, "goal": self.results.goal if metric == self.results.metric else "min"}
            if metric
            else {}
        )
        summary = summarise(replace(self.results, **judging), x, group := self._usual_group(x))  # type: ignore[arg-type]
        figure = exploring.summary_figure(f"summary-{metric == 'evidence'}", {"": summary})
        return self._from([figure], "summary", x=x, group=group, **judging)[0]

    def _search_figures(self) -> Iterator[Figure]:
        yield from self._from([exploring.best_so_far_figure({"": best_so_far(self.results)})], "best-so-far")
        if len(self.sweep.swept) > 1 and (found := importances(self.results)).items:
            yield from self._from([exploring.importance_figure(found)], "importances")

    def _axes(self) -> tuple[str, str | None]:
        x = self.question.asked.get("x") or self._usual_x
        return x, self.question.asked.get("group", self._usual_group(x)) or None

    def explore(self) -> Content:
        results = self.results
        summary = self.question.forgiving(lambda: summarise(results, *self._axes()))
        (x, group), columns = self._axes(), [*self.sweep.swept, "seed"]
        content = Content(" ".join([self.reading, *_left_out(results)]))
        content.controls = [
            select("x", "Against", [*columns, *results.metrics], x),
            select("group", "Grouped by", columns, group, "nothing"),
        ]
        if not summary.series:
            return content
        figures = [exploring.summary_figure("summary", {"": summary})]
        if group:
            figures.append(exploring.heat_figure(summary, results.goal))
        content.figures = self._from(figures, "summary", x=x, group=group)
        if self.best.items and self.sweep.swept:
            parallel = exploring.parallel_figure(rank_configs(results, _LINES_IN_PARALLEL), self.sweep.swept)
            content.figures += [
                *self._from([parallel], "best", limit=_LINES_IN_PARALLEL),
                *self._search_figures(),
            ]
        return content


def _left_out(results: Results) -> Iterator[str]:
    counts = results.state.value_counts()
    if others := [f"{count:,} {state}" for state, count in counts.items() if state != "completed"]:
        completed = counts.get("completed", 0)
        yield f"The means are of {completed:,} completed runs, and leave out {', '.join(others)}."
