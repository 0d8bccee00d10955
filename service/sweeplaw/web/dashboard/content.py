"""What a page shows."""

from dataclasses import dataclass, field
from typing import Any

from sweeplaw.figures.plotting import Figure
from sweeplaw.figures.tables import Table
from sweeplaw.web.dashboard.controls import Control


@dataclass
class Content:
    reading: str = ""
    sentences: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    controls: list[Control] = field(default_factory=list)
    more: dict[str, Any] = field(default_factory=dict)
    """What only one tab's template reads."""
