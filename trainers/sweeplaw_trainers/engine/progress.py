"""What a pack has told its channel, so that a part of it can start again without saying anything twice."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from sweeplaw_trainers.catalog.packing import lineage
from sweeplaw_trainers.contract.registry import registered, rule_of
from sweeplaw_trainers.contract.runs import Channel, Checkpoint, Ended, Point, Restarted, Routed, Run
from sweeplaw_trainers.contract.timeline import planned_steps, trunk_steps

Family = Sequence[Run]
"""Runs that are read off one training, the longest first."""


class PackProgress:
    def __init__(self, runs: Iterable[Run], channel: Channel) -> None:
        self.channel = channel
        self.unfinished = {run.id: run for run in runs}
        self._reported: dict[str, float] = defaultdict(lambda: -math.inf)
        self._routes: dict[str, Routed] = {}

    def families(self, run_ids: Iterable[str]) -> list[Family]:
        """Those of the runs that are unfinished, from their latest checkpoints, the longest first."""
        runs = [self.unfinished[run_id] for run_id in run_ids if run_id in self.unfinished]
        grouped = defaultdict(list)
        for run in sorted(runs, key=lambda run: (-planned_steps(run.config), run.seed)):
            model = registered().models[str(run.config["model"])]
            taken = [name for part in (model, *model.helpers) for name in part.parameters]
            taken += (
                [] if rule_of(run.config) else registered().optimizers[run.config["optimizer"]].parameters
            )
            step = run.saved and run.saved.step
            # From the step at which it cools down, it is a training of its own.
            branch = run.id if step and step >= trunk_steps(run.config) < planned_steps(run.config) else None
            grouped[lineage(run.config, taken), run.seed, step, branch, run.plain].append(run)
        return list(grouped.values())

    def point(self, point: Point) -> None:
        if point.step > self._reported[point.run_id]:
            self._reported[point.run_id] = point.step
            self.channel.emit(point)

    def checkpoint(self, checkpoint: Checkpoint) -> None:
        for run_id in checkpoint.run_ids:
            self.unfinished[run_id] = replace(self.unfinished[run_id], saved=checkpoint.saved)
        self.channel.emit(checkpoint)

    def route(self, routed: Routed) -> None:
        """A run that has taken any fast step has taken the fast path, unless that has failed it."""
        news = tuple(run_id for run_id in routed.run_ids if _replaces(routed, self._routes.get(run_id)))
        for run_id in news:
            self._routes[run_id] = routed
            if routed.for_good:
                self.unfinished[run_id] = replace(self.unfinished[run_id], plain=routed.reason)
        if news:
            self.channel.emit(replace(routed, run_ids=news))

    def restart(self, run_ids: Sequence[str]) -> None:
        for run_id in run_ids:
            self.unfinished[run_id] = replace(self.unfinished[run_id], saved=None)
            self._reported.pop(run_id, None)
        self.channel.emit(Restarted(tuple(run_ids)))

    def end(self, ended: Ended) -> None:
        del self.unfinished[ended.run_id]
        self.channel.emit(ended)


def _replaces(new: Routed, old: Routed | None) -> bool:
    if old is None or new.for_good:
        return True
    is_news = (new.path, new.reason) != (old.path, old.reason)
    return is_news and (old.path == "plain" or new.path == "fast")
