"""32 clients ask at once about a sweep of 100,000 runs, while another sweep's runs are being stored.

python -m benchmarks.readers
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import httpx
import psutil

from benchmarks.large_sweeps import WIDTHS, store_sweep
from sweeplaw.system.settings import Settings
from tests.support.harness import serve, token_of
from tests.support.sweeps import small_spec

CLIENTS = 32
SWEEPS = {
    "400 configs of 250 seeds": (100_000, WIDTHS),
    "100,000 configs": (400, {"width": list(range(1, 1001))}),
}
REQUESTS = {
    "best": ["best"] * CLIENTS,
    "best, each with its own limit": [f"best?limit={each + 1}" for each in range(CLIENTS)],
    "optimal-batch-size": ["fits/optimal-batch-size"] * CLIENTS,
    "runs.csv, 4 clients": ["runs.csv"] * 4,
}


def ask_together(api: httpx.Client, paths: list[str], server: psutil.Process) -> str:
    started, peak = time.perf_counter(), 0
    with ThreadPoolExecutor(CLIENTS) as threads:
        asked = [threads.submit(lambda path: api.get(path).raise_for_status(), path) for path in paths]
        while wait(asked, 0.02).not_done:
            peak = max(peak, server.memory_info().rss)
    for each in asked:
        each.result()
    return f"{time.perf_counter() - started:6.1f} s, {peak / 1e6:5.0f} MB in the server"


def measure(home: Path, runs: int, models: dict) -> None:
    large = store_sweep(Settings(home=home), runs, 1, models)
    with serve(home, "--cpus", 1) as server:
        server.wait_until_ready()
        client, process = server.client, psutil.Process(server.process.pid)
        other = client.submit(small_spec(3000, steps=500) | {"packing": False}).id
        headers = {"Authorization": f"Bearer {token_of(client.url)}"}
        print(f"  Idle, the server has {process.memory_info().rss / 1e6:.0f} MB")
        with httpx.Client(
            base_url=f"{client.url}/api/v1/sweeps/{large}/", headers=headers, timeout=None
        ) as api:
            for name, paths in REQUESTS.items():
                before = client.sweep(other).counts["completed"]
                cost = ask_together(api, paths, process)
                print(f"  {name:32}{cost}, {client.sweep(other).counts['completed'] - before} runs stored")


if __name__ == "__main__":
    for title, sweep in SWEEPS.items():
        print(title)
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), *sweep)
