"""Answers as tables of text, for the terminal and the page alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from scipy.special import stdtrit

from sweeplaw.analysis.best import Best
from sweeplaw.analysis.estimate import TAIL
from sweeplaw.analysis.mean_field import MeanField
from sweeplaw.analysis.objectives import Pareto
from sweeplaw.figures import display

_TIED = {True: "yes", False: "no", None: None}


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


def best_table(best: Best, swept: Sequence[str]) -> Table:
    columns: dict[str, list[object]] = {
        f"Mean {display.label(best.metric)}": [item.mean for item in best.items],
        "Std": [item.std for item in best.items],
        "Seeds": [item.seeds for item in best.items],
        "Diverged": [item.diverged for item in best.items],
    }
    optional: dict[str, list[object]] = {
        "On fresh seeds": [item.fresh and display.interval(item.fresh, 4) for item in best.items],
        "Tied with the best": [None, *(_TIED[item.tied] for item in best.items[1:])],
        "Breaks": [", ".join(item.breaks) or None for item in best.items],
    }
    columns |= {title: cells for title, cells in optional.items() if any(cells)}
    rows = [
        [*map(item.config.get, swept), *(cells[number] for cells in columns.values())]
        for number, item in enumerate(best.items)
    ]
    return Table("Best configs", [*swept, *columns], [list(map(display.value, row)) for row in rows])


def schedule_table(best: Best) -> Table:
    """The first column is the budget, at each stage's end."""
    names = list(best.schedule[0]) if best.schedule else []
    rows = [[display.value(stage[name]) for name in names] for stage in best.schedule]
    return Table("The winning schedule", [f"Up to {name}" for name in names[:1]] + names[1:], rows)


def pareto_table(front: Pareto, swept: Sequence[str]) -> Table:
    metrics = [name for name in (front.items[0].means if front.items else ()) if name not in swept]
    rows = [[*map(item.config.get, swept), *map(item.means.get, metrics), item.seeds] for item in front.items]
    return Table(
        "The Pareto front", [*swept, *metrics, "Seeds"], [list(map(display.value, row)) for row in rows]
    )


def pareto_sentence(front: Pareto) -> str:
    count, names = len(front.items), " and ".join(map(display.label, front.objectives))
    return f"{count:,} configs trade off {names}." if count > 1 else f"One config is the best in {names}."


def best_sentence(best: Best, swept: Sequence[str]) -> str:
    top = best.items[0]
    result, completed = (
        f"{display.label(best.metric)} {display.value(top.mean)}",
        top.seeds - top.diverged - top.pruned,
    )
    if top.fresh:
        result = f"{display.label(best.metric)} {display.interval(top.fresh, 4)} on fresh seeds"
    elif top.std is not None:
        reach = -float(stdtrit(completed - 1, TAIL)) * top.std / completed**0.5
        result += (
            f" (95% interval {display.value(top.mean - reach)} to "
            f"{display.value(top.mean + reach)}, {completed} seeds)"
        )
    settings = {name: top.config[name] for name in swept if name in top.config}
    ending = " at its last stage" if best.schedule else ""
    return (
        f"The best config is {display.point(settings)}{ending}, with {result}."
        if settings
        else f"It reaches {result}."
    )


def winner_notes(best: Best) -> list[str]:
    """Whether the winner is real."""
    if best.items and best.items[0].breaks:
        return [f"No config keeps every constraint. The first breaks {', '.join(best.items[0].breaks)}."]
    if len(best.items) < 2:
        return []
    if best.ties is None:
        return ["With one seed, luck cannot be told from merit. A spec's `confirm` runs the leaders again."]
    if not best.ties:
        return ["The best config is better than every other, beyond the seeds' noise."]
    return [f"{best.ties:,} other config{'s' * (best.ties > 1)} cannot be told from the best."]


def theory_table(theory: MeanField) -> Table:
    names = (
        "q_star",
        "c_star",
        "chi",
        "chi_c",
        "depth_scale",
        "variance_depth_scale",
        "gradient_depth_scale",
    )
    values = {name: getattr(theory, name) for name in names}
    values |= {
        f"depth_scale of mode {mode.frequency}": mode.depth_scale
        for mode in theory.modes
        if not any(mode.frequency[1:])
    }
    return Table(
        "Theory",
        ["Quantity", "Value"],
        [[name, display.value("∞" if each is None else each, 6)] for name, each in values.items()],
    )
