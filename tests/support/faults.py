"""Killing parts of a two-node service at random, and checking that nothing is lost or doubled."""

import contextlib
import math
import os
import random
import resource
import secrets
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import psutil
import torch

from sweeplaw.core.errors import SweeplawError
from sweeplaw.scheduler.supervisor import LOG
from sweeplaw.system.settings import Settings
from sweeplaw_trainers.contract.runs import Event, Point, Run
from sweeplaw_trainers.datasets import load_dataset
from sweeplaw_trainers.engine import train_pack
from tests.support.harness import descendants, running, serve
from tests.support.postgres import free_port, postgres
from tests.support.programs import processes_with, program_spec, project

# A convex model, so that rounding dies away and a wrong weight or batch would show.
_PARAMETERS = {"image_size": 7, "train_size": 200, "depth": 0, "batch_size": 4, "momentum": 0.5}
_STEPS = [3_000, 60_000]
_PATIENCE_SECONDS = 180
_COUNTS = 40
# It resumes from its own checkpoint, and leaves a child behind that has left its session.
_PROGRAM = f"""
    import os, subprocess, sys, time
    from pathlib import Path

    subprocess.Popen(["sleep", "600"], start_new_session=True)
    x, saved = int(sys.argv[1]), Path("saved")
    done, total = map(int, saved.read_text().split()) if saved.exists() else (0, 0)
    for step in range(done + 1, {_COUNTS} + 1):
        time.sleep(0.1)
        print("step", step, "loss =", total := total + x * step)
        if step % 4 == 0:
            Path("saving").write_text(f"{{step}} {{total}}")
            os.replace("saving", saved)
"""

type Accepted = tuple[list[str], list[str]]
"""The sweeps of the built-in trainer, and those of the program. One of each is always under way."""


class Service:
    def __init__(self, stack: ExitStack, *, sqlite: bool, server_trains: bool = True) -> None:
        """Its two nodes are the server and a worker, or else two workers with two slots each."""
        self._stack = stack
        self.home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (self.home / "volume").mkdir()
        (self.home / "files").symlink_to("volume")
        self.code = project(Path(stack.enter_context(tempfile.TemporaryDirectory())), _PROGRAM)
        self.database = None if sqlite else stack.enter_context(postgres())
        self.mark, address = secrets.token_hex(16), f"127.0.0.1:{free_port()}"
        self._environment = os.environ | {
            "SWEEPLAW_CLUSTER_TOKEN": self.mark,
            "FAULTS_MARK": self.mark,
            "SWEEPLAW_CPU_STANDS_IN_FOR_GPU": "1",
        }
        self._options = [
            "--cpus",
            int(server_trains),
            "--cluster",
            address,
            "--checkpoint-seconds",
            0.2,
            "--port",
            free_port(),
        ]
        self._options += ["--database-url", self.database.new_database()] if self.database else []
        self._worker_mark = secrets.token_hex(16)
        environment = self._environment | {"FAULTS_WORKER_MARK": self._worker_mark}
        self.workers = [
            stack.enter_context(running("worker", "--address", address, *devices, environment=environment))
            for devices in ([("--gpus", 1)] if server_trains else [("--cpus", 2)] * 2)
        ]
        self._start()
        stack.push(self._show_the_log)

    def _show_the_log(self, error: type[BaseException] | None, *_: object) -> None:
        if error:
            print((self.home / LOG).read_text()[-8000:])

    def _start(self) -> None:
        self.server = self._stack.enter_context(
            serve(self.home, *self._options, environment=self._environment)
        )

    def kill_worker(self) -> None:
        nodes = self.server.process, *self.workers
        _kill([actor for node in nodes for actor in descendants(node, "ray::Pack")][:1])

    def kill_raylet(self) -> None:
        _kill(descendants(self.workers[-1], "raylet/raylet"))

    def kill_program(self) -> None:
        _kill(list(set(processes_with("train.py")).intersection(find_marked_processes(self.mark)))[:1])

    def kill_scheduler(self) -> None:
        _kill(descendants(self.server.process, "-m sweeplaw.scheduler"))

    def kill_server(self) -> None:
        self.server.process.kill()
        self.server.process.wait()
        self._start()

    def restart_server(self) -> None:
        self.server.process.terminate()
        self.server.process.wait()
        self._start()

    def lose_node(self) -> None:
        """Every process of the worker dies, its programs included, except the one that starts it again."""
        pids = {worker.pid for worker in self.workers}
        _kill([process for process in find_marked_processes(self._worker_mark) if process.pid not in pids])

    def unmount_file_store(self) -> None:
        """For a while, every read and write of runs' files fails."""
        # Swapping a link is atomic, so no writer sees the path missing and creates an empty store.
        for target in (os.devnull, "volume"):
            (link := self.home / "files.new").symlink_to(target)
            link.replace(self.home / "files")
            time.sleep(3 * (target == os.devnull))

    def restart_database(self) -> None:
        self.database.crash()
        time.sleep(1)
        self.database.start()

    def fill_disk(self) -> None:
        """For a while, the server and its scheduler can write to no file."""
        for size in (0, resource.RLIM_INFINITY):
            # A Ray that started meanwhile has inherited the limit.
            schedulers = (
                find_marked_processes(self.mark)
                if size
                else descendants(self.server.process, "-m sweeplaw.scheduler")
            )
            for process in (self.server.process, *schedulers):
                with contextlib.suppress(ProcessLookupError):
                    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
            time.sleep(3 * (size == 0))


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def wait_until[Value](condition: Callable[[], Value], what: str) -> Value:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(SweeplawError):
            if value := condition():
                return value
        time.sleep(0.1)
    raise AssertionError(f"{what} never happened")


def _wait_for_training(service: Service, accepted: Accepted) -> None:
    """Until both nodes are busy and results are coming in."""
    seen = set()

    def trains() -> bool:
        client = service.server.client
        for is_a_program in (False, True):
            own = accepted[is_a_program]
            if not own or client.sweep(own[-1]).finished:
                parameters = _PARAMETERS | {"lr": [0.01, 0.02], "steps": _STEPS, "data_seed": len(own)}
                spec = {"parameters": parameters, "seeds": 2}
                spec = program_spec("python train.py {x}", {"x": list(range(8))}) if is_a_program else spec
                key, code = f"{is_a_program} {len(own)}", service.code if is_a_program else None
                own.append(client.submit(spec, key, code=code).id)
        seen.add(tuple(sum(run.step for run in client.iter_runs(own[-1])) for own in accepted))
        return len(seen) > 2 and client.cluster().busy == 2

    wait_until(trains, "training on both nodes")


class _Undisturbed:
    """The same runs, trained in this process."""

    def __init__(self, runs: list[Run]) -> None:
        self.histories: dict[str, dict[int, float]] = {run.id: {} for run in runs}
        torch.set_num_threads(1)
        train_pack(runs, load_dataset("mnist-5k", Settings().data), "cpu", self)

    def emit(self, event: Event) -> None:
        if isinstance(event, Point):
            self.histories[event.run_id][event.step] = event.metrics["val_loss"]

    def keep_going(self, resumable: bool = True) -> bool:
        return True


def _wait_for_the_end(service: Service) -> None:
    """Only new ground buys more time, so a slow machine passes and runs that keep starting again do not."""
    client, furthest, has_ended = service.server.client, -1, False

    def advances() -> bool:
        nonlocal furthest, has_ended
        sweeps, before = client.sweeps(limit=1000), furthest
        furthest = max(furthest, sum(run.step for each in sweeps for run in client.iter_runs(each.id)))
        has_ended = all(each.finished for each in sweeps)
        return has_ended or furthest > before

    while not has_ended:
        wait_until(advances, "progress")
        time.sleep(0.5)


def _check(service: Service, accepted: Accepted) -> None:
    client = service.server.client
    everything = [*accepted[0], *accepted[1]]
    _wait_for_the_end(service)
    assert sorted(sweep.id for sweep in client.sweeps(limit=1000)) == sorted(everything)
    for sweep_id in everything:
        runs = list(client.iter_runs(sweep_id))
        assert [run.state for run in runs] == ["completed"] * 8, [(run.config, run.error) for run in runs]
        if sweep_id in accepted[1]:
            for run in runs:
                expected = {step: run.config["x"] * step * (step + 1) // 2 for step in range(1, _COUNTS + 1)}
                assert client.history(run.id)["loss"].to_dict() == expected
                assert client.file(run.id, "saved").decode() == f"{_COUNTS} {expected[_COUNTS]}"
            continue
        for run_id, expected in _Undisturbed(
            [Run(run.id, run.config, run.seed) for run in runs]
        ).histories.items():
            # A run that went on from a shorter one has that one's points before its own.
            history = [point for point in client.points(run_id) if point.step >= min(expected)]
            assert [point.step for point in history] == list(expected)
            for point in history:
                assert math.isclose(point.metrics["val_loss"], expected[point.step], rel_tol=1e-3)


def find_marked_processes(mark: str) -> list[psutil.Process]:
    processes = psutil.process_iter(["environ"])
    return [each for each in processes if mark in (each.info["environ"] or {}).values()]


def survive(faults: int, seed: int, *, sqlite: bool = False) -> None:
    """Every kind of fault comes once before any comes again."""
    rng, accepted = random.Random(seed), ([], [])
    with ExitStack() as stack:
        service = Service(stack, sqlite=sqlite)
        kinds = [service.kill_worker, service.kill_scheduler, service.kill_server, service.lose_node]
        kinds += [service.fill_disk, service.kill_program, *([] if sqlite else [service.restart_database])]
        for number in range(faults):
            if number % len(kinds) == 0:
                rng.shuffle(kinds)
            started = time.monotonic()
            # Most faults strike work in progress, and the others a service that is still recovering.
            if number == 0 or rng.random() < 0.75:
                _wait_for_training(service, accepted)
            time.sleep(rng.uniform(0, 1))
            fault = kinds[number % len(kinds)]
            print(f"{number + 1:3} {fault.__name__:17} after {time.monotonic() - started:4.1f} s", flush=True)
            fault()
        _check(service, accepted)
    wait_until(lambda: not find_marked_processes(service.mark), "the end of every process")
    built_in, programs = (8 * len(each) for each in accepted)
    print(
        f"Survived {faults} faults: {built_in} built-in runs and {programs} of a program, each stored once."
    )
