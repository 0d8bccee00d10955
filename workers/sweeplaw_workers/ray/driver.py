"""Drives Ray Tune from a source of packs, for as long as the process lives."""

import tempfile
import time
from pathlib import Path
from typing import Any, NoReturn

from ray import tune
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.tune.execution.class_cache import _ActorClassCache
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from sweeplaw_workers.protocol import PackSource
from sweeplaw_workers.ray.dispatch import Dispatcher
from sweeplaw_workers.ray.reattachment import UnattachedParts
from sweeplaw_workers.ray.scaling import Room
from sweeplaw_workers.ray.slots import Slots
from sweeplaw_workers.ray.trainable import PackTrainable


def drive(source: PackSource, slots: Slots, scratch: Path) -> NoReturn:
    """Call this on the main thread, with Ray started. Tune allows one Tuner at a time."""
    _let_calls_pass_a_step()
    release_resolved_reports()
    room = Room(slots.packs_per_gpu)
    unattached = UnattachedParts(slots.reattach_seconds)
    unattached.add(source.load_detached())
    while True:
        dispatcher = Dispatcher(source, slots, room, unattached)
        with tempfile.TemporaryDirectory(dir=scratch) as storage:
            tune.Tuner(
                PackTrainable,
                tune_config=tune.TuneConfig(
                    search_alg=_SlotSearcher(dispatcher),
                    scheduler=_NewestFirst(dispatcher),
                    num_samples=-1,
                    reuse_actors=True,
                ),
                run_config=tune.RunConfig(
                    name="packs",
                    storage_path=storage,
                    verbose=0,
                    stop=_WhenSpent(dispatcher),
                    callbacks=[_Events(dispatcher)],
                    failure_config=tune.FailureConfig(max_failures=0),
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            ).fit()


def _let_calls_pass_a_step() -> None:
    """On a large cluster a step lasts seconds, and a pack or a stop must not wait behind it.

    Tune has no setting for its actors' options.
    """
    usual: Any = _ActorClassCache.get

    def get(cache: Any, trainable: Any) -> Any:
        (actor_class := usual(cache, trainable))._default_options["max_concurrency"] = 2
        return actor_class

    _ActorClassCache.get = get  # type: ignore[method-assign]


def release_resolved_reports() -> None:
    """Tune keeps a reference to every result of a trial, which pins it in memory until the trial ends."""
    handle_result: Any = RayActorManager._actor_task_resolved

    def release_and_handle(manager: Any, tracked_actor_task: Any, result: Any) -> None:
        pending = manager._actor_task_events._tracked_futures
        if futures := manager._tracked_actors_to_task_futures.get(tracked_actor_task._tracked_actor):
            futures -= {future for future in futures if future not in pending}
        handle_result(manager, tracked_actor_task, result)

    RayActorManager._actor_task_resolved = release_and_handle  # type: ignore[method-assign,assignment]


class _Hook:
    """Tune pickles its hooks for a restore that never happens; the dispatcher stays out of that."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _SlotSearcher(_Hook, Searcher):
    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        while not (request := self._dispatcher.claim_slot(trial_id)):
            if self._dispatcher.has_trials:
                return None
            # With no trial at all, Tune would answer None by sleeping for whole seconds.
            time.sleep(0.05)
            self._dispatcher.tick()
        return {"request": request}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _NewestFirst(_Hook, FIFOScheduler):
    """Gives a freed actor to the trial made for its slot.

    Tune would give it to the oldest waiting trial, and kill the actor that was starting for that one. While
    packs are shorter than an actor's start, no further actor would ever come up.
    """

    _newest: Trial | None = None

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._newest = trial
        self._dispatcher.added(trial)

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        return self._newest if self._newest and self._newest.status == Trial.PENDING else None


class _Events(_Hook, tune.Callback):
    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._dispatcher.tick()

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._dispatcher.started(trial)

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        self._dispatcher.reported(trial, result)


class _WhenSpent(_Hook, tune.Stopper):
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._dispatcher.spent
