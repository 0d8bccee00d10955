"""The controls of a sweep's page. Each sets one option in the address, and a fit's come from its options."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from sweeplaw.analysis.axes import is_numeric, plain
from sweeplaw.figures import display
from sweeplaw.fits import FITS
from sweeplaw.spec.options import Shown, names, pairs, quoted
from sweeplaw.web.dashboard.question import COMMON, Question

_MOST_CHOICES = 30


@dataclass
class Control:
    name: str
    label: str
    widget: Literal["text", "select", "checks", "pairs"] = "text"
    value: str = ""
    choices: dict[str, str] = field(default_factory=dict)
    """By value, each one's label."""
    hint: str = ""
    """What holds while it is empty."""
    help: str = ""
    follows: Sequence[str] = ()
    parts: list[Control] = field(default_factory=list)
    """Of `pairs`: one for each name."""

    @property
    def values(self) -> list[str]:
        return names(self.value)


def select(name: str, label: str, choices: Iterable[str], value: object, blank: str | None = None) -> Control:
    """It can always show its value, even one that the sweep lacks."""
    own = "" if value is None else str(value)
    worded = {each: display.label(each) for each in (*choices, *filter(None, [own]))}
    return Control(name, label, "select", own, ({"": blank} if blank else {}) | worded)


def judging_controls(question: Question, query: Mapping[str, str]) -> list[Control]:
    """`query` is the whole address, with what has been refused."""
    results, own = question.all_results, question.chosen.options if question.chosen else {}
    judged = results.judged_by(own.get("metric"), own.get("goal")) if own and question.finding else results
    metrics = [question.sweep.objective.metric, *results.metrics]
    is_open = "goal" in question.errors
    goal = select(
        "goal", "Goal", ["min", "max"], None if is_open else judged.goal, "choose" if is_open else None
    )
    goal.follows = ["metric"]
    controls = [select("metric", "Metric", metrics, query.get("metric") or judged.metric), goal]
    if results.histories:
        choices = {"final": "the last step", "best": "the best step"}
        controls.append(Control("point", "Read at", "select", own.get("point", results.point), choices))
    return controls


def filter_control(question: Question, query: Mapping[str, str]) -> Control:
    own = question.chosen.options.get("where") if question.chosen else None
    chosen, parts = _pairs(query.get("where", own)), []
    for name in dict.fromkeys([*question.sweep.swept, *chosen]):
        column = question.all_results.parameters.get(name)
        levels = [] if column is None else column.dropna().unique()
        part = Control(name, display.label(name), value=chosen.get(name, ""), hint="all")
        if 0 < len(levels) <= _MOST_CHOICES:
            values = map(plain, sorted(levels) if is_numeric(column) else levels)
            choices = {quoted(str(each)): display.value(each) for each in values}
            part.widget, part.choices = "select", {"": "all", **choices}
            part.choices.setdefault(part.value, " or ".join(part.values))
        parts.append(part)
    return Control("where", "Only", "pairs", parts=parts)


def _pairs(text: str | None) -> dict[str, str]:
    """The values of a name that comes twice have a comma between them."""
    values: dict[str, list[str]] = {}
    for name, value in pairs(text):
        values.setdefault(name, []).append(value)
    return {name: ",".join(own) for name, own in values.items()}


def fit_controls(question: Question, query: Mapping[str, str]) -> Iterator[Control]:
    fit, chosen = question.finding, question.chosen
    kinds = select(
        "kind",
        "Fit",
        FITS,
        query.get("kind") or (chosen and chosen.kind),
        None if question.sweep.fit else "none",
    )
    yield kinds
    if not chosen:
        return
    definition, results = FITS[chosen.kind], question.all_results
    pools = {
        "parameter": question.sweep.swept,
        "parameters": question.sweep.swept,
        "metrics": list(results.metrics),
    }
    fields = definition.options.model_fields
    # What is fitted comes first, and what is asked of it last.
    for name in sorted(
        fields.keys() - COMMON, key=lambda it: (it != "parameter", it == "predict", list(fields).index(it))
    ):
        shown, used = Shown.of(name, fields[name]), _as_text(getattr(fit, name, None))
        value = query.get(name, _as_text(chosen.options.get(name)))
        control = Control(name, shown.label, value=value, hint=used or _as_text(fields[name].default))
        if shown.picks in ("parameter", "column"):
            pool = pools.get(shown.picks, [*results.parameters, *results.metrics])
            control = select(name, shown.label, pool, value or used, None if used else "choose")
        elif shown.picks == "inputs":
            given = _pairs(value)
            inputs = dict.fromkeys([*(definition.inputs(fit) if fit else ()), *given])
            control.widget = "pairs"
            control.parts = [Control(each, display.label(each), value=given.get(each, "")) for each in inputs]
        elif shown.picks:
            control.widget, control.value = "checks", value or used
            others = (each for each in pools[shown.picks] if each != getattr(fit, "parameter", None))
            control.choices = {each: display.label(each) for each in (*others, *control.values)}
        control.help, control.follows = fields[name].description or "", ["kind", *shown.follows]
        yield control


def _as_text(value: Any) -> str:
    """Of an option, or of the answer's field of that name, which says what was used."""
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return ",".join(value)
    return str(value) if isinstance(value, str | int | float) else ""
