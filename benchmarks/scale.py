"""Reading a sweep through REST as it grows tenfold: seconds, and the peak of Python's memory.

python -m benchmarks.scale
"""

import tempfile
import time
import tracemalloc
from pathlib import Path

import httpx
import pandas as pd

from benchmarks.large_sweeps import DEPTHS, store_sweep
from sweeplaw.system.settings import Settings
from sweeplaw.web.server import running_service
from tests.support.harness import token_of

_PATHS = {
    "list": "/sweeps",
    "first page": "{sweep}/runs",
    "last page": "{sweep}/runs?cursor={last}",
    "best": "{sweep}/best",
    "export": "{sweep}/runs.csv",
    "importances": "{sweep}/importances",
    "optimal-batch-size": "{sweep}/fits/optimal-batch-size",
    "critical-batch-size": "{sweep}/fits/critical-batch-size",
    "double-descent": "{sweep}/fits/double-descent",
    "generalization": "{sweep}/fits/generalization?measures=val_loss",
    "trainability": "{deep}/fits/trainability",
}


def measure(runs: int) -> pd.DataFrame:
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(home=Path(folder))
        sweep = f"/sweeps/{store_sweep(settings, runs, points=4)}"
        deep = f"/sweeps/{store_sweep(settings, runs, points=1, models=DEPTHS)}"
        with (
            running_service(settings, train=False) as server,
            httpx.Client(
                base_url=f"{server}/api/v1",
                timeout=None,
                headers={"Authorization": f"Bearer {token_of(server)}"},
            ) as api,
        ):
            for name, path in _PATHS.items():
                url = path.format(sweep=sweep, deep=deep, last=runs - 100)
                tracemalloc.start()
                api.get(url).raise_for_status()
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                started = time.perf_counter()
                api.get(url)
                rows[name] = {"s": time.perf_counter() - started, "MB": peak / 1e6}
    return pd.DataFrame(rows).T


def table() -> pd.DataFrame:
    return pd.concat({f"{runs:,} runs": measure(runs) for runs in (10_000, 100_000)}, axis="columns")


if __name__ == "__main__":
    print(table().to_string(float_format="%.3f"))
