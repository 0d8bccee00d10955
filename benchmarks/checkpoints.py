"""What storing large checkpoints costs a program, and how much memory sweeplaw needs for it.

python -m benchmarks.checkpoints [--gb 2] [--saves 10] [--compute-seconds 8]
    [--checkpoint-seconds 30] [--rename]

The program computes on one core and rewrites its checkpoint with new content. It runs alone, on the server's
node, and on a worker that uploads through the file relay. All of sweeplaw, both ends of
the relay included, shares one other core.
"""

import argparse
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from sweeplaw.client import Client
from sweeplaw.records import Run, Sweep
from tests.support.faults import find_marked_processes
from tests.support.harness import running, serve
from tests.support.postgres import free_port
from tests.support.programs import program_spec, project

_PROGRAM = """
    import os, sys, time

    size, saves, compute_seconds, rename = *map(float, sys.argv[1:4]), sys.argv[4] == "True"
    os.sched_setaffinity(0, {0})
    block, started, slowest_print = os.urandom(2**20), time.perf_counter(), 0
    for save in range(1, int(saves) + 1):
        for step in range(1, 11):
            deadline = time.process_time() + compute_seconds / 10
            while time.process_time() < deadline:
                sum(range(10_000))
            before = time.perf_counter()
            print(f"step={10 * (save - 1) + step} loss={1 / save}")
            slowest_print = max(slowest_print, time.perf_counter() - before)
        with open("model.tmp" if rename else "model.pt", "wb") as file:
            for _ in range(int(size) // len(block)):
                file.write(os.urandom(16))
                file.write(memoryview(block)[16:])
        if rename:
            os.replace("model.tmp", "model.pt")
    print(f"seconds={time.perf_counter() - started} slowest_print={slowest_print}")
"""
# It saves a file that is already on the disk, as `cp` copies one.
_LINKING_PROGRAM = (
    "import os, sys, time; os.link(sys.argv[1], 'model.pt'); print(f'loss=1 ended_at={time.time()}')"
)


class _MemoryMonitor:
    """Samples the resident memory of each marked process, which includes its pages of Ray's object store."""

    def __init__(self, mark: str) -> None:
        self._mark = mark
        self._first: dict[psutil.Process, int] = {}
        self.max_growth = 0
        self.is_stopped = False
        threading.Thread(target=self._sample, daemon=True).start()

    def _sample(self) -> None:
        while not self.is_stopped:
            processes = find_marked_processes(self._mark)
            for _ in range(10):
                for process in processes:
                    with suppress(psutil.Error):
                        resident = process.memory_info().rss
                        self.max_growth = max(
                            self.max_growth, resident - self._first.setdefault(process, resident)
                        )
                time.sleep(0.2)


def _time_copy(source: Path) -> tuple[float, float]:
    """Return the seconds of `cp`, without and with the wait for the disk."""
    os.sync()
    started = time.perf_counter()
    subprocess.run(["cp", "--reflink=never", source, copy := source.with_name("copy")], check=True)
    cached_seconds = time.perf_counter() - started
    subprocess.run(["sync", copy], check=True)
    durable_seconds = time.perf_counter() - started
    copy.unlink()
    return cached_seconds, durable_seconds


def _run_program(client: Client, code: Path, command: list[str]) -> tuple[Sweep, Run]:
    os.sync()
    sweep = client.submit(program_spec([*command, "{x}"]), code=code)
    while not (sweep := client.sweep(sweep.id)).finished:
        time.sleep(1)
    [run] = client.iter_runs(sweep.id)
    assert run.state == "completed" and client.files(run.id)[0].path == "model.pt", run
    return sweep, run


def _time_save(client: Client, code: Path, source: Path) -> float:
    """From the program's exit until the run is stored as completed."""
    sweep, run = _run_program(client, code, [sys.executable, "link.py", str(source)])
    return sweep.finished_at.timestamp() - run.metrics["ended_at"]


def _measure_node(
    directory: Path, command: list[str], checkpoint_seconds: float, *, is_remote: bool
) -> list[str]:
    code = project(directory / "code", _PROGRAM, **{"link.py": _LINKING_PROGRAM})
    mark, address = secrets.token_hex(8), f"127.0.0.1:{free_port()}"
    environment = os.environ | {"BENCHMARK_MARK": mark}
    os.sync()
    output = subprocess.check_output(command, cwd=project(directory / "alone", _PROGRAM), text=True)
    alone_seconds, checkpoint = float(output.split("seconds=")[1].split()[0]), directory / "alone/model.pt"
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        options = (
            "--cpus",
            int(not is_remote),
            "--cluster",
            address,
            "--checkpoint-seconds",
            checkpoint_seconds,
        )
        server = stack.enter_context(serve(home, *options, environment=environment))
        if is_remote:
            worker = "worker", "--address", address, "--home", home, "--cpus", 1
            stack.enter_context(running(*worker, environment=environment))
        server.wait_until_ready()
        monitor = _MemoryMonitor(mark)
        metrics = _run_program(server.client, code, command)[1].metrics
        monitor.is_stopped = True
        timings = [(*_time_copy(checkpoint), _time_save(server.client, code, checkpoint)) for _ in range(3)]
    cached_seconds, durable_seconds, save_seconds = map(statistics.median, zip(*timings, strict=True))
    return [
        f"{metrics['seconds']:.1f} s, {metrics['seconds'] / alone_seconds:.3f}x",
        f"{1000 * metrics['slowest_print']:.0f} ms",
        f"{monitor.max_growth / 1e6:.0f} MB",
        f"{save_seconds:.2f} s",
        *(f"{seconds:.2f} s, {seconds / save_seconds:.2f}x" for seconds in (cached_seconds, durable_seconds)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gb", type=float, default=2)
    parser.add_argument("--saves", type=int, default=10)
    parser.add_argument("--compute-seconds", type=float, default=8)
    parser.add_argument("--checkpoint-seconds", type=float, default=30)
    parser.add_argument("--rename", action="store_true")
    options = parser.parse_args()
    os.sched_setaffinity(0, {1})
    size = int(options.gb * 2**30)
    command = [
        sys.executable,
        "train.py",
        *map(str, (size, options.saves, options.compute_seconds, options.rename)),
    ]
    print("| Node | Program's time | Slowest print | Largest growth | One save | cp | cp and sync |")
    for name, is_remote in (("The server's", False), ("A worker", True)):
        with tempfile.TemporaryDirectory() as directory:
            cells = _measure_node(Path(directory), command, options.checkpoint_seconds, is_remote=is_remote)
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
