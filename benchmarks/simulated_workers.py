"""The real scheduler, with Tune, on workers that only pretend to train. `benchmarks.crowd` starts it.

Each worker is a real PackTrainable, called through Ray. A few processes hold them all, in place of an actor,
a placement group and a training process for each.
"""

import itertools
import os
import pickle
import time
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ray
from ray.air.execution.resources.fixed import FixedAcquiredResources, FixedResourceManager
from ray.tune.execution import tune_controller

from sweeplaw.scheduler.__main__ import main
from sweeplaw.system.processes import run_as_child
from sweeplaw_trainers.contract.runs import Checkpoint, Ended, Point, Saved
from sweeplaw_workers.protocol import Node, Pack, Progress
from sweeplaw_workers.ray.slots import Slots, WorkerInfo
from sweeplaw_workers.ray.trainable import PackTrainable
from sweeplaw_workers.version import source_fingerprint

_HOSTS, _SLOTS_PER_NODE = 4, 8


class _Pool:
    """A run takes a step each second, reports three metrics, and can be saved after any."""

    def begin(self, pack: Pack, *_: object) -> None:
        self._pack, self._stops, self._runs = pack, False, list(pack.runs)
        self._next_run()

    def _next_run(self) -> None:
        saved = self._runs[0].saved
        self._step, self._due = saved.step - 1 if saved else 0, time.monotonic() + 1

    def progress(self) -> Progress:
        time.sleep(self._pack.report_seconds)
        run, events = self._runs[0], []
        while time.monotonic() > self._due and self._step < run.config["steps"]:
            self._step, self._due = self._step + 1, self._due + 1
            events.append(Point(run.id, self._step, {"loss": 1 / self._step, "lr": 0.1, "at": time.time()}))
        if self._step == run.config["steps"]:
            events.append(Ended(self._runs.pop(0).id, "completed"))
            if self._runs:
                self._next_run()
        elif self._stops:
            events.append(Checkpoint((run.id,), Saved(self._step + 1, {"state": os.urandom(1000)})))
        return Progress(pickle.dumps(events), done=self._stops or not self._runs)

    def wind_down(self, _: str) -> None:
        self._stops = True

    def end_idle_processes(self) -> None:
        pass


@ray.remote(num_cpus=0)
class _Host:
    def __init__(self) -> None:
        self._workers: dict[int, Any] = {}

    def start(self, number: int, arguments: dict[str, Any]) -> None:
        info = WorkerInfo(f"{number // _SLOTS_PER_NODE:012}", None, source_fingerprint(), None, 1, "")
        kind = type("Worker", (PackTrainable,), {"_warm_up": lambda *_: (_Pool(), info)})
        self._workers[number] = kind(**arguments)

    def call(self, number: int, method: str, *arguments: Any, **named: Any) -> Any:
        return getattr(self._workers[number], method)(*arguments, **named)


class _Handle:
    def __init__(self, host: Any, number: int, arguments: dict[str, Any]) -> None:
        self._host, self._number, started = host, number, host.start.remote(number, arguments)
        self.__ray_ready__ = SimpleNamespace(remote=lambda: started)

    def __getattr__(self, method: str) -> Any:
        return SimpleNamespace(remote=partial(self._host.call.remote, self._number, method))


def _simulate(message: str, scratch: Path) -> None:
    count, numbers = int(os.environ["SIMULATED_WORKERS"]), itertools.count()
    hosts = cache(lambda _: _Host.options(max_concurrency=count // _HOSTS + 20).remote())

    def start(**arguments: Any) -> _Handle:
        return _Handle(hosts((number := next(numbers)) % _HOSTS), number % count, arguments)

    names = [f"{each:012}" for each in range(count // _SLOTS_PER_NODE)]
    nodes = {each: Node(each, "", "cpu", _SLOTS_PER_NODE, _SLOTS_PER_NODE, 2**38, each) for each in names}
    Slots.nodes = lambda _: nodes
    tune_controller.PlacementGroupResourceManager = lambda: FixedResourceManager({"CPU": count})
    FixedAcquiredResources.annotate_remote_entities = lambda *_: [SimpleNamespace(remote=start)]
    FixedResourceManager.has_resources_ready = lambda *_: True  # Its own check adds up every worker's.
    ray.kill = lambda *_, **__: None
    main(message, scratch)


if __name__ == "__main__":
    run_as_child(_simulate)
