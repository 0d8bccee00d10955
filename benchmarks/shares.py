"""Three users on real workers: their shares, and how soon a newcomer starts.

python -m benchmarks.shares [--slots 2 4]

One has an endless sweep of the built-in trainer, one has three of high priority, and one has loops that save.
"""

import argparse
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

from sweeplaw.client import Client
from tests.support.harness import serve
from tests.support.sweeps import eventually, small_spec

_SECONDS, _NEWCOMERS = 60, 5
_PLUGIN = """
import itertools
from sweeplaw_trainers import trainer

@trainer
def saving(config, report):
    for step in itertools.count(report.restored or 1):
        report(loss=sum(range(5_000_000)), step=step)
        report.save(step + 1)
"""


def _measure(client: Client) -> None:
    first, second, third, newcomer = (Client(client.url, client.add_user(name).token) for name in "abcd")
    endless = {"steps": 10**9, "width": [8, 9, 10, 11]}
    first.submit(small_spec(8, **endless))
    eventually(lambda: client.cluster().busy == client.cluster().slots)
    for data_seed in (1, 2, 3):
        second.submit(small_spec(8, **endless, data_seed=data_seed) | {"priority": 9})
    third.submit({"trainer": "saving", "parameters": {"x": 0}, "seeds": 100, "objective": "loss"})
    held, busy, deadline = Counter[str](), [], time.monotonic() + _SECONDS
    while time.monotonic() < deadline:
        cluster = client.cluster()
        busy.append(cluster.busy / cluster.slots)
        for work in (work for node in cluster.nodes for work in node.work):
            held[work.owner] += work.slots
        time.sleep(0.1)
    waits = []
    for number in range(_NEWCOMERS):
        started = time.perf_counter()
        sweep_id = newcomer.submit(small_spec(data_seed=10 + number)).id
        eventually(lambda own=sweep_id: next(client.iter_runs(own)).step)
        waits.append(time.perf_counter() - started)
        time.sleep(2)
    shares = ", ".join(f"{3 * held[name] / held.total():.2f}" for name in "abc")
    print(f"| {cluster.slots} | {shares} | {statistics.mean(busy):.0%} |", end=" ")
    print(f"{statistics.median(waits):.1f}, {max(waits):.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, nargs="+", default=[2, 4])
    print("| Slots | Each share, against a fair one | Busy | To a newcomer's first metric: median, longest |")
    for slots in parser.parse_args().slots:
        with tempfile.TemporaryDirectory() as folder:
            (plugins := Path(folder, "plugins")).mkdir()
            (plugins / "saving.py").write_text(_PLUGIN)
            with serve(Path(folder, "home"), "--plugins", plugins, "--cpus", slots) as server:
                server.wait_until_ready(slots)
                _measure(server.client)


if __name__ == "__main__":
    main()
