"""One server and a thousand workers, which benchmarks/simulated_workers.py plays.

python -m benchmarks.crowd [--workers 1000] [--run-seconds 120] [--postgresql]

Three users each queue 10,000 runs, of a half to one and a half times that length. Once the first could have
ended, it measures for two minutes. Then a fourth user submits one run.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
import sqlalchemy as sa

from sweeplaw.client import Client
from sweeplaw.scheduler.supervisor import SchedulerOrders
from sweeplaw.store.database import Database
from sweeplaw.store.schema import points
from sweeplaw.system.processes import Child
from sweeplaw.system.settings import Settings
from sweeplaw.web.server import running_service
from sweeplaw_workers.ray.environment import ray_environment
from tests.support.postgres import postgres
from tests.support.sweeps import eventually

_RUNS, _SECONDS = 10_000, 120
_PLUGIN = "from sweeplaw_trainers import trainer\n@trainer\ndef pretend(config, report): ..."


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _measure(
    client: Client, database: Database, scheduler: psutil.Process, workers: int, length: int
) -> None:
    def submit(user: str, lengths: list[int], repeats: int) -> str:
        parameters = {"repeat": list(range(repeats)), "steps": lengths}
        spec = {"trainer": "pretend", "parameters": parameters, "objective": "loss"}
        with Client(client.url, client.add_user(user).token) as own:
            return own.submit(spec).id

    seconds = _timed(lambda: eventually(lambda: client.cluster().ready, 600))
    print(f"{client.cluster().slots} workers had started after {seconds:.0f} s")
    lengths = [round(length * (0.5 + at / 9)) for at in range(10)]
    sweeps = [submit(user, lengths, _RUNS // len(lengths)) for user in "abc"]
    seconds = _timed(lambda: eventually(lambda: client.cluster().busy >= 0.99 * workers, 600))
    print(f"99% of them were training {seconds:.0f} s after the last submit")
    time.sleep(length / 2)

    began, cpu, held, asking = time.time(), sum(scheduler.cpu_times()[:2]), Counter[str](), []
    ended = sum(client.sweep(each).counts["completed"] for each in sweeps)
    while time.time() < began + _SECONDS:
        asking.append(_timed(lambda: client.sweep(sweeps[0])))
        for work in (work for node in client.cluster().nodes for work in node.work):
            held[work.owner] += work.slots
        time.sleep(2)
    seconds = time.time() - began
    ended = sum(client.sweep(each).counts["completed"] for each in sweeps) - ended
    print(f"The scheduler used {(sum(scheduler.cpu_times()[:2]) - cpu) / seconds:.0%} of a core,", end=" ")
    print(f"and {scheduler.memory_info().rss / 1e6:.0f} MB; {ended / seconds:.1f} runs ended each second")
    print("Shares:", *(f"{each / held.total():.1%}" for each in held.values()))
    print(f"GET of a sweep took {statistics.median(asking):.3f} s")

    newcomer = submit("d", [length], 1)
    waited = _timed(lambda: eventually(lambda: client.sweep(newcomer).state != "queued"))
    print(f"A newcomer's run started after {waited:.1f} s")
    time.sleep(25)  # For the last reports.
    at = points.c.metrics["at"].as_float()
    with database.read() as connection:
        stored = connection.scalar(sa.select(sa.func.count()).where(at >= began, at < began + seconds))
    print(f"Stored steps show that the workers trained {stored / seconds / workers:.1%} of the time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=1000, help="a multiple of 8")
    parser.add_argument("--run-seconds", type=int, default=120)
    parser.add_argument("--postgresql", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (plugins := folder / "plugins").mkdir()
        (plugins / "pretend.py").write_text(_PLUGIN)
        url = stack.enter_context(postgres()).new_database() if options.postgresql else None
        settings = Settings(home=folder / "home", plugins=plugins, database_url=url, cpus=0)
        client = stack.enter_context(Client(stack.enter_context(running_service(settings, train=False))))
        orders = SchedulerOrders(scheduler_id="crowd", predecessors=[], settings=settings).model_dump_json()
        environment = ray_environment(settings.ray_token()) | {
            "SIMULATED_WORKERS": str(options.workers),
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")]),
        }
        stack.callback(Child("benchmarks.simulated_workers", orders, environment, None).kill)
        [scheduler] = (
            it for it in psutil.Process().children() if "benchmarks.simulated_workers" in it.cmdline()
        )
        database = stack.enter_context(closing(Database(settings)))
        _measure(client, database, scheduler, options.workers, options.run_seconds)


if __name__ == "__main__":
    main()
