"""The tab Compare: one question, put to two sweeps."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from sweeplaw.actions.base import Context
from sweeplaw.actions.sweeps import get_sweep, list_sweeps
from sweeplaw.analysis.axes import plain
from sweeplaw.analysis.exploring import best_so_far, summarise
from sweeplaw.core.errors import InvalidInput, NotFound
from sweeplaw.figures import display, exploring
from sweeplaw.figures.overlays import overlaid_laws
from sweeplaw.figures.plotting import Figure
from sweeplaw.figures.tables import Table, best_sentence
from sweeplaw.records import Sweep
from sweeplaw.spec.scalars import comparable, is_number
from sweeplaw.web.dashboard.content import Content
from sweeplaw.web.dashboard.controls import Control
from sweeplaw.web.dashboard.question import Question
from sweeplaw.web.dashboard.views import SweepView

_MOST_OFFERED, _MOST_LISTED = 100, 100
_OF_THE_SPEC = ("trainer", "command", "search", "early_stopping", "constraints", "other_objectives")


def compare(context: Context, question: Question) -> Content:
    def other_sweep() -> Sweep | None:
        try:
            return get_sweep(context, own) if (own := question.asked.get("with")) else None
        except NotFound as error:
            raise InvalidInput("with", str(error)) from None

    other, recent = question.forgiving(other_sweep), list_sweeps(context, _MOST_OFFERED)
    choices = {
        each.id: _name(each)
        for each in [*recent.items, *filter(None, [other])]
        if each.id != question.sweep.id
    }
    blank = (
        "there is no other sweep"
        if not choices
        else "choose a recent sweep"
        if recent.next
        else "choose a sweep"
    )
    content = Content(
        controls=[Control("with", "Compare with", "select", other.id if other else "", {"": blank} | choices)]
    )
    if other is None or other.id == question.sweep.id:
        return content
    ours = SweepView(question)
    theirs = SweepView(Question(context, other, _same_question(question, other)))
    views = {_name(view.sweep): view for view in (ours, theirs)}
    for name, view in views.items():
        if fit := view.question.finding:
            content.sentences.append(f"{name}: {fit.summary}")
        elif view.best.items:
            content.sentences.append(f"{name}: {best_sentence(view.best, view.sweep.swept)}")
    content.notes = [
        f"{_name(other)} cannot be asked for this {option}: {why}."
        for option, why in theirs.question.errors.items()
    ]
    if ours.results.metric == theirs.results.metric:
        content.figures = list(_overlays(views))
    content.tables = [_differences(views)]
    return content


def _name(sweep: Sweep) -> str:
    return f"{sweep.name} ({sweep.id[:6]})"


def _same_question(question: Question, other: Sweep) -> dict[str, str]:
    results = question.results
    asked = {"metric": results.metric, "goal": results.goal, "point": results.point}
    asked |= {"where": question.asked.get("where", "")}
    if question.finding and (chosen := question.chosen):
        # The other's own fit must not fill in what this one leaves to the defaults.
        unset = {name: "" for name in ("over", "tuned") if name in (other.fit or {})}
        asked |= unset | {"kind": chosen.kind} | {name: str(value) for name, value in chosen.options.items()}
    return asked


def _overlays(views: Mapping[str, SweepView]) -> Iterator[Figure]:
    yield from overlaid_laws({name: view.fit_figures() for name, view in views.items()})
    ours, theirs = views.values()
    if shared := [name for name in ours.sweep.swept if name in theirs.sweep.swept]:
        x = max(shared, key=ours.levels.__getitem__)
        figure = exploring.summary_figure(
            "summary", {name: summarise(it.results, x) for name, it in views.items()}
        )
        yield replace(figure, sources=[view.question.source("summary", x=x)[0] for view in views.values()])
    figure = exploring.best_so_far_figure({name: best_so_far(view.results) for name, view in views.items()})
    yield replace(figure, sources=[view.question.source("best-so-far")[0] for view in views.values()])


def _differences(views: Mapping[str, SweepView]) -> Table:
    described = [_description(view) for view in views.values()]
    rows = [
        [key.strip(), *(_listed(own.get(key, [])) for own in described)]
        for key in dict.fromkeys(key for own in described for key in own)
        if len({frozenset(map(comparable, own.get(key, []))) for own in described}) > 1
    ]
    return Table("Where they differ", ["Setting", *views], rows or [["nothing", *("" for _ in views)]])


def _description(view: SweepView) -> dict[str, list[Any]]:
    """Each setting's values. The spec's own begin with a space, so that no parameter takes their place."""
    sweep, results = view.sweep, view.question.all_results
    objective = f"{sweep.objective.goal} {sweep.objective.metric}, at the {sweep.objective.point} step"
    return (
        {" objective": [objective], " seeds": results.seed.unique().tolist()}
        | {f" {key}": [sweep.spec[key]] for key in _OF_THE_SPEC if sweep.spec.get(key)}
        | ({" code": [display.commit(sweep)]} if sweep.commit else {})
        | {
            name: list(map(plain, column.dropna().unique()))
            for name, column in results.parameters.items()
            if name not in _OF_THE_SPEC
        }
    )


def _listed(values: list[object]) -> str:
    ordered = sorted(values, key=lambda it: (it if is_number(it) else math.inf, str(it)))
    words = [display.value(each, 7) for each in ordered]
    return (
        f"{len(words):,} values from {words[0]} to {words[-1]}"
        if words[_MOST_LISTED:]
        else ", ".join(words) or "–"
    )
