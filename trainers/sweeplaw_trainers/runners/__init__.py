"""The kinds of run. `base.py` has the contract."""

from collections.abc import Mapping
from pkgutil import resolve_name

from sweeplaw_trainers.runners.base import Runner

_CLASSES = ("command.runner:CommandRunner", "loop:LoopRunner", "packed:PackedRunner")
"""The one with no `key` comes last."""
RUNNERS: dict[str, type[Runner]] = {
    runner.name: runner for runner in (resolve_name(f"{__name__}.{each}") for each in _CLASSES)
}


def runner_of(spec: Mapping[str, object]) -> type[Runner]:
    return next(runner for runner in RUNNERS.values() if runner.key is None or spec.get(runner.key))
