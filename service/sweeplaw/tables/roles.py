"""The roles of a table's columns, and the state that the stages of `inference.py` share."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from sweeplaw.spec.options import Role
from sweeplaw.tables import vocabulary as known
from sweeplaw.tables.header import Header
from sweeplaw.tables.structure import TableStructure
from sweeplaw_trainers.contract.metrics import usual_goal


@dataclass
class Roles:
    of: dict[str, Role] = field(default_factory=dict)
    """By column."""
    renamed: dict[str, str] = field(default_factory=dict)
    """By column, the parameters' names that replace the short names."""
    run_id: str | None = None
    """The column that tells runs apart, where each has several rows."""
    warnings: list[str] = field(default_factory=list)

    def columns(self, *roles: Role) -> list[str]:
        return [column for column, role in self.of.items() if role in roles]


@dataclass
class Assignment:
    """A table whose columns are being given roles."""

    table: TableStructure
    header: Header
    roles: Roles = field(default_factory=Roles)
    declared: set[str] = field(default_factory=set)
    """The columns whose roles the options or sweeplaw's own export state. No stage changes these."""

    @property
    def unassigned(self) -> list[str]:
        return [name for name in self.table.columns if name not in self.roles.of]

    def assign(self, names: Iterable[str], role: Role) -> None:
        self.roles.of |= dict.fromkeys(names, role)

    def assign_as_output(self, names: Iterable[str]) -> None:
        """Numbers become metrics, and text is ignored."""
        for name in names:
            self.roles.of[name] = "metric" if self.table.is_numeric(name) else "ignored"

    def is_duration(self, name: str) -> bool:
        return self.header.short_names[name] in known.DURATIONS

    def is_named_as_metric(self, name: str) -> bool:
        is_counter = self.header.short_names[name] in known.STEPS
        return bool(usual_goal(name) or is_counter or known.marked_as_metric(name))

    def is_measured(self, name: str) -> bool:
        """By its name."""
        if not self.table.is_numeric(name):
            return False
        if name in self.header.logged:
            return True
        if known.suggests_a_parameter(name) and not usual_goal(name):
            return False
        return self.is_named_as_metric(name) or known.suggests_a_measurement(name)
