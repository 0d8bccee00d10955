"""Reporting from other libraries' training loops, within a `@trainer` or a program."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

type Report = Callable[..., None]


def send(report: Report | None, metrics: Mapping[str, Any], step: int) -> None:
    """Its numbers. Without `report` they go to a program's file, and outside a sweep nowhere."""
    numbers = {}
    for name, value in metrics.items():
        with suppress(TypeError, ValueError, RuntimeError):
            numbers[name] = float(value)
    if report and numbers:
        report(numbers, step=step)
    elif numbers and (path := os.environ.get("SWEEPLAW_METRICS")):
        with Path(path).open("a") as file:
            file.write(json.dumps(numbers | {"_step": step}) + "\n")
