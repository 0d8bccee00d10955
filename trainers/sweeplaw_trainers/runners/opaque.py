"""What the runners of users' loops and programs share: all that they know of a run is what it reports."""

import math
from collections.abc import Mapping
from typing import Literal

TURN_SECONDS = 3.0
"""Then a pack gives back the runs that it has not begun, since other workers may be idle."""
OUTPUT_FOLLOWS = "The end of its output:"
_MOST_LOST_REPORTS = 3


class Divergence:
    """One overflow may pass, and a loss that has never been finite may await its first value."""

    def __init__(self, objective: str) -> None:
        self._objective = objective
        self._were_finite: set[str] = set()
        self._lost_reports = 0

    def is_shown_by(self, report: Mapping[str, float]) -> bool:
        losses = _select_watched_metrics(report, self._objective)
        if not losses:
            return False
        finite = {name for name, value in losses.items() if math.isfinite(value)}
        self._were_finite |= finite
        is_lost = not self._were_finite or not self._were_finite.isdisjoint(losses.keys() - finite)
        self._lost_reports = self._lost_reports + 1 if is_lost else 0
        return self._lost_reports >= _MOST_LOST_REPORTS


def state_at_the_end(latest: Mapping[str, float], objective: str) -> Literal["completed", "diverged"]:
    is_finite = all(map(math.isfinite, _select_watched_metrics(latest, objective).values())) and any(
        map(math.isfinite, latest.values() or [0])
    )
    return "completed" if is_finite else "diverged"


def is_watched_metric(name: str, objective: str) -> bool:
    """Return whether a run has diverged if this metric is not finite."""
    return name == objective or "loss" in name.lower()


def _select_watched_metrics(metrics: Mapping[str, float], objective: str) -> dict[str, float]:
    return {name: value for name, value in metrics.items() if is_watched_metric(name, objective)}
