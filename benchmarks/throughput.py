"""What the service itself costs: empty runs and metric points a second, and the scheduler's CPU time.

python -m benchmarks.throughput
"""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from sweeplaw.client import Client
from tests.support.harness import Server, descendants, serve
from tests.support.postgres import postgres

_RUNS, _PACKS = 10_000, 200
_WORKERS = 2
_PLUGIN = """
import time
from sweeplaw_trainers import trainer

@trainer
def empty(config, report):
    for step in range(config["points"]):
        report(loss=0.5, at=time.time())

"""


def _measure(client: Client, runs: int, points: int) -> tuple[float, str]:
    started = time.perf_counter()
    spec = {"trainer": "empty", "parameters": {"points": points}, "seeds": runs, "objective": "loss"}
    sweep = client.wait(client.submit(spec).id, progress=False)
    seconds = time.perf_counter() - started
    assert sweep.counts["completed"] == runs
    return seconds, sweep.id


def _scheduler_milliseconds(server: Server, work: Callable[[], object]) -> float:
    """The scheduler's own CPU time, which one thread has to fit into the wall time."""
    scheduler = descendants(server.process, "-m sweeplaw.scheduler")[0]
    before = sum(scheduler.cpu_times()[:2])
    work()
    return 1000 * (sum(scheduler.cpu_times()[:2]) - before)


def _cost_of_a_pack(server: Server) -> float:
    tiny = {
        "parameters": {"image_size": 2, "train_size": 32, "steps": 1, "width": list(range(1, _PACKS + 1))}
    }
    client = server.client
    return (
        _scheduler_milliseconds(server, lambda: client.wait(client.submit(tiny).id, progress=False)) / _PACKS
    )


@contextmanager
def _server(options: Sequence[str], workers: int) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        (plugins := Path(folder, "plugins")).mkdir()
        (plugins / "empty.py").write_text(_PLUGIN)
        with serve(Path(folder, "home"), "--plugins", plugins, "--cpus", workers, *options) as server:
            server.wait_until_ready(workers)
            yield server


def measure(options: Callable[[], Sequence[str]]) -> dict[str, float]:
    with _server(options(), _WORKERS) as server:
        seconds, sweep_id = _measure(server.client, _RUNS, 1)
        ends = sorted(run.metrics["at"] for run in server.client.iter_runs(sweep_id))
        return {
            "Empty runs a second": _RUNS / seconds,
            "in the first thousand": 1000 / (ends[1000] - ends[0]),
            "in the last thousand": 1000 / (ends[-1] - ends[-1001]),
            "Points a second": 400 * 1000 / _measure(server.client, 400, 1000)[0],
            "The scheduler's ms for a pack": _cost_of_a_pack(server),
        }


def main() -> None:
    with postgres() as database:
        figures = {
            "SQLite": measure(tuple),
            "PostgreSQL": measure(lambda: ("--database-url", database.new_database())),
        }
    print(pd.DataFrame(figures).to_string(float_format="{:,.1f}".format))


if __name__ == "__main__":
    main()
