"""`search: law` against the full grid on `optimal-batch`: the time to an interval as narrow as the grid's.

python -m benchmarks.law_search [--repeats 5]
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd

from sweeplaw.client import Client
from sweeplaw.spec.document import parse_document
from sweeplaw.studies import bundled_studies
from tests.support.harness import serve


def answer(client: Client, study: str, repeat: int, **changes: Any) -> dict[str, float]:
    """Each repeat has a training set of its own, and each search its own seeds, so that no run is reused."""
    spec = parse_document(bundled_studies()[study].encode()) | changes
    spec["parameters"]["data_seed"] = repeat
    started = time.perf_counter()
    *_, sweep = client.follow(client.submit(spec).id)
    exponent = client.fit(sweep.id).law.exponents["lr"]
    seconds = time.perf_counter() - started
    assert sweep.reused == 0
    error = (exponent.high - exponent.low) / 2
    return {"seconds": seconds, "runs": sweep.runs, "exponent": exponent.estimate, "±": error}


def compare(client: Client, repeats: int) -> pd.DataFrame:
    rows = []
    for repeat in range(1, repeats + 1):
        grid = answer(client, "optimal-batch", repeat, seeds=[100, 101, 102])
        search = answer(client, "optimal-batch-search", repeat, precision=grid["±"])
        rows.append(pd.concat({"grid": pd.Series(grid), "search": pd.Series(search)}))
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    with tempfile.TemporaryDirectory() as home, serve(Path(home)) as server:
        server.wait_until_ready()
        table = compare(server.client, parser.parse_args().repeats)
    print(table.to_string(float_format="%.3f"))
    shares = table["search", "seconds"] / table["grid", "seconds"]
    print(f"The search's share of the grid's time: median {shares.median():.2f}, worst {shares.max():.2f}")


if __name__ == "__main__":
    main()
