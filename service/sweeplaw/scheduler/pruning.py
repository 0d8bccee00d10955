"""What a sweep's early stopping has seen, kept here so that each pack starts with it."""

from collections.abc import Iterable
from dataclasses import replace

import sqlalchemy as sa

from sweeplaw.spec.model import SweepSpec
from sweeplaw.store import leases
from sweeplaw.store.sweeps import Row
from sweeplaw_trainers.contract.allowance import Stopping
from sweeplaw_trainers.contract.budgets import LoopScale
from sweeplaw_trainers.contract.names import chosen_on
from sweeplaw_trainers.contract.runs import Event, Point
from sweeplaw_trainers.runners import runner_of

_RUNS_TO_LEARN_FROM = 20


class Pruner:
    def __init__(self, sweep_id: str, spec: SweepSpec) -> None:
        self._sweep_id, self._spec = sweep_id, spec
        self._seen: Stopping | None = None
        self._scale: LoopScale | None = None
        self._is_opaque = runner_of(vars(spec)).is_opaque
        self._is_settled = not self._is_opaque
        self._budgets: dict[str, int] = {}

    def for_pack(self, connection: sa.Connection, lease: str) -> Stopping:
        if not self._is_settled:
            completed = leases.completed_runs(connection, self._sweep_id, _RUNS_TO_LEARN_FROM)
            self._is_settled = len(completed) == _RUNS_TO_LEARN_FROM
            if (scale := LoopScale.of([(row.config, row.step) for row in completed])) != self._scale:
                self._scale, self._seen, self._budgets = scale, None, {}
        self._seen = self._seen or self._read(connection)
        rows = leases.budgets(connection, lease)
        self._budgets |= {row.id: budget for row in rows if (budget := self._budget(row))}
        budgets = {row.id: self._budgets[row.id] for row in rows if row.pruner and row.id in self._budgets}
        reached = {run_id: self._seen.reached.get(run_id, 0) for run_id in budgets}
        return replace(self._seen, budgets=budgets, reached=reached)

    def note(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, Point) and self._seen and event.run_id in self._budgets:
                self._seen.note(event, self._budgets[event.run_id])

    def _budget(self, run: Row) -> int | None:
        """In the steps that the run reports."""
        return self._scale.last_step(run.config) if self._scale else run.planned_steps

    def _read(self, connection: sa.Connection) -> Stopping:
        spec = self._spec
        assert spec.early_stopping is not None
        metric = spec.objective.metric
        metric = metric if self._is_opaque else chosen_on(metric, [metric.replace("test_", "val_", 1)])
        seen = Stopping(metric=metric, goal=spec.objective.goal, **spec.early_stopping.model_dump())
        begun = leases.begun_runs(connection, self._sweep_id)
        self._budgets = {row.id: budget for row in begun if (budget := self._budget(row))}
        for run_id, step, metrics in leases.points_in_order(connection, self._sweep_id):
            if run_id in self._budgets:
                values = {name: float("nan") if value is None else value for name, value in metrics.items()}
                seen.note(Point(run_id, step, values), self._budgets[run_id])
        return seen
