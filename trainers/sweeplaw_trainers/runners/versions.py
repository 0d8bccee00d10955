"""The version of a built-in run's result, which changes only where the code comes to give another.

`reference_results.json` holds the results of a few small runs for each built-in part. A test trains them
again, and fails where they have changed. Writing them anew changes the version of the runs that use the part.
"""

import hashlib
import json
from functools import cache
from pathlib import Path

from sweeplaw_trainers.catalog import SELECTORS
from sweeplaw_trainers.contract.runs import Config, as_text
from sweeplaw_trainers.measures import measures_of

REFERENCE_RESULTS = Path(__file__).with_name("reference_results.json")


def results_version(config: Config, task: str) -> str:
    parts = ["training", f"task {task}", *(f"{kind} {config[kind]}" for kind in SELECTORS)]
    parts += [f"measure {name}" for name in measures_of(config)]
    return "".join(_digests().get(part, "") for part in parts)


@cache
def _digests() -> dict[str, str]:
    parts = json.loads(REFERENCE_RESULTS.read_bytes())
    return {
        part: hashlib.sha256(as_text(results).encode()).hexdigest()[:12] for part, results in parts.items()
    }
