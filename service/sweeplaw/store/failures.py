"""A sweep's failed runs, by their cause."""

import re
from collections import defaultdict

import sqlalchemy as sa

from sweeplaw.records import Failure, RunState
from sweeplaw.store.runs import runs_of_sweep
from sweeplaw.store.schema import runs
from sweeplaw.store.sweeps import without_frames
from sweeplaw_trainers.logs.run_log import is_objective_error
from sweeplaw_trainers.runners.opaque import OUTPUT_FOLLOWS

_EXAMPLES, _LONGEST_MESSAGE = 5, 500
_PARTICULARS = re.compile(r"-?\d[\d.e+-]*|'[^']*'|/\S+")


def _message(error: str) -> str:
    """Of a program, how it ended and its last words, unless it ended well and only reported nothing."""
    ending, _, output = error.partition(OUTPUT_FOLLOWS)
    if is_objective_error(ending):
        return ending.strip()[:_LONGEST_MESSAGE]
    return " ".join([without_frames(ending).strip(), *output.strip().splitlines()[-1:]])[:_LONGEST_MESSAGE]


def cause_of(error: str) -> str:
    return _PARTICULARS.sub("", error.partition("\n")[0] if is_objective_error(error) else _message(error))


def failures_of(connection: sa.Connection, sweep_id: str) -> list[Failure]:
    failed = runs_of_sweep(connection, sweep_id).where(runs.c.state == RunState.FAILED, runs.c.error != "")
    messages, by_cause = dict[str, str](), defaultdict[str, list[str]](list)
    for run_id, error in connection.execute(failed.with_only_columns(runs.c.id, runs.c.error)):
        if (cause := cause_of(error)) not in messages:
            messages[cause] = _message(error)
        by_cause[cause].append(run_id)
    found = (
        Failure(message=messages[it], runs=len(own), run_ids=own[:_EXAMPLES]) for it, own in by_cause.items()
    )
    return sorted(found, key=lambda each: -each.runs)
