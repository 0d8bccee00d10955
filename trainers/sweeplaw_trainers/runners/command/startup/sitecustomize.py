"""Python imports this as a user's program starts, in whatever interpreter that has. It must need no library.

Offline, wandb writes its log only now and then, and TensorBoard every two minutes. So once the program has
imported them, wandb's numbers are copied to sweeplaw's file as they come, and TensorBoard writes each second.

A program that handles SIGTERM may exit with 0 before it has finished, so its handler also creates a marker.
"""

from __future__ import annotations

import functools
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib.machinery import PathFinder

# Importing `typing` would slow every program's start.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _numbers(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in data.items():
        if isinstance(value, Mapping):
            yield from _numbers(value, f"{prefix}{name}.")
        elif not isinstance(value, str):
            with suppress(Exception):
                yield f"{prefix}{name}", float(value.item() if hasattr(value, "item") else value)


def _write_record(record: Mapping[str, Any]) -> None:
    with open(os.environ["SWEEPLAW_METRICS"], "a") as file:  # noqa: PTH123 (pathlib is slow to import)
        file.write(json.dumps(record) + "\n")


def _copy_wandbs_numbers(module: Any) -> None:
    log, update_summary = module.Run.log, module.Run._summary_update_callback
    define_metric = module.Run.define_metric
    steps_by_run: dict[str, dict[str, int]] = {}

    def get_steps(run: Any) -> dict[str, int]:
        return steps_by_run.setdefault(f"{run.id}/{id(run)}", {"next": 0, "latest": 0})

    @functools.wraps(log)
    def log_and_copy(
        run: Any, data: Any, step: Any = None, commit: Any = None, *more: Any, **named: Any
    ) -> None:
        log(run, data, step, commit, *more, **named)
        steps = get_steps(run)
        # wandb drops what is logged at a step that it has passed.
        if step is None or step >= steps["next"]:
            steps["latest"] = steps["next"] if step is None else int(step)
            steps["next"] = steps["latest"] + (step is None if commit is None else bool(commit))
            given_step = {} if step is None else {"_step": steps["latest"]}
            _write_record({**dict(_numbers(data)), **given_step, "_log_index": steps["latest"]})

    def update_summary_and_copy(run: Any, record: Any) -> None:
        update_summary(run, record)
        values = dict(_numbers({".".join(item.key): item.value for item in record.update}))
        _write_record({**values, "_log_index": get_steps(run)["latest"], "_is_result": True})

    @functools.wraps(define_metric)
    def define_metric_and_copy(run: Any, *arguments: Any, **named: Any) -> Any:
        metric = define_metric(run, *arguments, **named)
        if summary := getattr(metric, "summary", None):
            # Older releases have `summary="best"`, with a goal of `minimize` or `maximize`.
            goal = named["goal"][:3].lower() if named.get("goal") else "best"
            _write_record({"_aggregates": {metric.name: ",".join(summary).replace("best", goal)}})
        return metric

    module.Run.log = log_and_copy
    module.Run._summary_update_callback = update_summary_and_copy
    module.Run.define_metric = define_metric_and_copy


def _write_events_each_second(module: Any) -> None:
    start = module.EventFileWriter.__init__

    def starting(
        writer: Any, logdir: Any, max_queue_size: int = 10, flush_secs: float = 1, *more: Any, **named: Any
    ) -> None:
        start(writer, logdir, max_queue_size, min(flush_secs, 1), *more, **named)

    module.EventFileWriter.__init__ = starting


_CHANGES: dict[str, Callable[[Any], None]] = {
    "wandb.sdk.wandb_run": _copy_wandbs_numbers,
    "tensorboard.summary.writer.event_file_writer": _write_events_each_second,
    "tensorboardX.event_file_writer": _write_events_each_second,
}


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name in _CHANGES else None
        if spec:
            execute = spec.loader.exec_module

            def executing(module: Any) -> None:
                execute(module)
                _CHANGES[name](module)

            spec.loader.exec_module = executing
        return spec


def _record_sigterm() -> None:
    """Only in the process that the supervisor started, since a program may terminate its own children."""
    supervisor_pid, _, marker_path = os.environ.get("SWEEPLAW_SIGTERM_MARKER", "").partition(":")
    if supervisor_pid != str(os.getppid()):
        return
    # `signal.signal` calls this module's function, and importing `signal` would slow every program's start.
    native: Any = __import__("_signal")
    set_handler, program_pid = native.signal, os.getpid()

    def set_recording_handler(signal_number: int, handler: Any) -> Any:
        def record_and_handle(*arguments: Any) -> Any:
            if os.getpid() == program_pid and not os.access(marker_path, os.F_OK):
                with suppress(OSError):
                    os.close(os.open(marker_path, os.O_CREAT | os.O_WRONLY, 0o600))
            return handler(*arguments)

        is_recorded = signal_number == native.SIGTERM and callable(handler)
        return set_handler(signal_number, record_and_handle if is_recorded else handler)

    native.signal = set_recording_handler


def _start() -> None:
    _record_sigterm()
    sys.meta_path.insert(0, _Finder)
    sys.path[:] = [each for each in sys.path if each != __file__.rpartition(os.sep)[0]]
    # This file has taken the place of the interpreter's own, if it has one.
    if (own := PathFinder.find_spec("sitecustomize")) and own.loader:
        own.loader.exec_module(sys.modules[__name__])


if __name__ == "sitecustomize":
    _start()
