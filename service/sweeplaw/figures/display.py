"""Numbers and names as people read them, in the terminal and on the page alike."""

import re
from collections.abc import Mapping, Sequence
from os.path import commonprefix
from typing import TYPE_CHECKING

from sweeplaw.records import Preview, Run, Sweep

if TYPE_CHECKING:
    from sweeplaw.analysis.estimate import Estimate

_WORDS = {
    "lr": "learning rate",
    "val": "validation",
    "r2": "R²",
    "l1": "ℓ1",
    "l2": "ℓ2",
    "vc": "VC",
    "kl": "KL",
}
_NAMES = {"d_model": "embedding size", "train_size": "training-set size", "pac_bayes": "PAC-Bayes"}
_LONGEST_LABEL, _LONGEST_SHARED_START = 60, 12


def label(name: str) -> str:
    """`val_accuracy` as `validation accuracy`."""
    for raw, worded in _NAMES.items():
        name = name.replace(raw, worded)
    return " ".join(_WORDS.get(word, word) for word in re.split("[_ ]", name))


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"


def legend(values: Mapping[str, object]) -> str:
    """A text value speaks for itself, and beside one a setting that is off goes without saying."""
    named = any(isinstance(item, str) for item in values.values())
    return ", ".join(
        item.replace("_", " ")
        if isinstance(item, str)
        else f"{name if name == 'lr' else label(name)} {value(item)}"
        for name, item in values.items()
        if item is not None and (item or not named)
    )


def legends(settings: Sequence[Mapping[str, object]]) -> list[str]:
    """For each of several curves, what tells it from the others."""
    names = dict.fromkeys(name for each in settings for name in each)
    columns = {name: [each.get(name) for each in settings] for name in names}
    differing = {name: own for name, own in columns.items() if len(set(map(repr, own))) > 1}
    if not differing:
        return list(map(legend, settings))
    worded = [_told_apart(name, own) for name, own in differing.items()]
    return [", ".join(filter(None, parts)) for parts in zip(*worded, strict=True)]


def _told_apart(name: str, items: Sequence[object]) -> list[str]:
    """Long texts lose the start that they share, and numbers get the digits that they need."""
    items = list(map(roundable, items))
    texts = [item for item in items if isinstance(item, str)]
    start = commonprefix(texts) if texts[1:] else ""  # noqa: RUF071 (they need not be paths)
    start = start if len(start) > _LONGEST_SHARED_START else ""
    distinct = len(set(map(str, items)))
    digits = next((each for each in (4, 7) if len({value(it, each) for it in items}) >= distinct), 17)

    def worded(item: object) -> str:
        if isinstance(item, str):
            return ("…" * bool(start) + item.removeprefix(start)).replace("_", " ")
        return "" if item is None else f"{name if name == 'lr' else label(name)} {value(item, digits)}"

    return list(map(worded, items))


def duration(seconds: float) -> str:
    units = ((86_400, "d"), (3_600, "h"), (60, "min"))
    size, unit = next((each for each in units if seconds >= 2 * each[0]), (1, "s"))
    return f"{seconds / size:,.0f} {unit}"


def cost(preview: Preview) -> str:
    if not (seconds := preview.seconds):
        return f"Its time is unknown: {preview.seconds_unknown}."
    doubt = f" ({duration(seconds.low)} to {duration(seconds.high)})" if seconds.low < seconds.high else ""
    return f"It would take about {duration(seconds.estimate)}{doubt}."


def time_left(sweep: Sweep) -> str:
    """Empty unless it is training."""
    if sweep.state != "running":
        return ""
    hours = (
        "" if sweep.gpu_hours_left is None else f", and {sweep.gpu_hours_left:.3g} GPU-hours of its budget"
    )
    if sweep.seconds_left is not None:
        return f"{duration(sweep.seconds_left)} left{hours}"
    return "time left unknown until a run ends" if sweep.progress == 0 else ""


def value(item: object, digits: int = 4) -> str:
    if item is None:
        return "–"
    if isinstance(item, float):
        return f"{item:,.0f}" if 10**digits <= abs(item) < 1e7 else f"{item:.{digits}g}"
    return str(item)


def roundable(item: object) -> object:
    """A figure has no room for all the digits of a count such as 56900000000."""
    return float(item) if isinstance(item, int) and 1e7 <= abs(item) < 2**53 else item


def point(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {value(item)}" for name, item in values.items()) or "all runs"


def interval(estimate: Estimate, digits: int = 3) -> str:
    middle, low, high = (value(number, digits) for number in (estimate.estimate, estimate.low, estimate.high))
    if estimate.low is None:
        return "–" if estimate.high is None else f"at most {high}"
    if estimate.high is None:
        return f"at least {low}"
    return f"{low} to {high}" if estimate.estimate is None else f"{middle} ({low} to {high})"


def state(sweep: Sweep) -> str:
    return "out of time" if sweep.out_of_time else sweep.state


def counts(sweep: Sweep) -> str:
    parts = [f"{count:,} {state}" for state, count in sweep.counts.items() if count]
    return ", ".join(parts) + (f" ({sweep.reused:,} reused)" if sweep.reused else "")


def path(run: Run) -> str:
    start = "This result is unproven" if run.path == "unproven" else f"It took the {run.path} path"
    return f"{start}: {run.path_reason}."


def claim(sweep: Sweep) -> list[str]:
    """What it asks of the workers, where that is not the usual."""
    priority = [f"priority {sweep.priority}"] if sweep.priority else []
    return priority + ([f"at most {sweep.max_workers:,} at once"] if sweep.max_workers else [])


def commit(sweep: Sweep) -> str:
    return f"commit {sweep.commit!s:.12}{' with changes' if sweep.dirty else ''}"
