"""Sweeps on one GPU: in sweeplaw's packs, as one job after another, and as 8 processes that share the card.

PYTHONPATH=trainers python -m benchmarks.gpu [--only NAME ...] [--rehearse]

It needs only torch and the trainers.
"""

import argparse
import multiprocessing
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from threading import Barrier
from typing import NamedTuple

import torch

from benchmarks.gpu_workloads import WORKLOADS, Workload
from sweeplaw_trainers.contract.allowance import Allowance
from sweeplaw_trainers.contract.data import RawData
from sweeplaw_trainers.contract.runs import Run
from sweeplaw_trainers.engine import train_pack, warm_up
from tests.support.devices import Collector, random_data
from tests.support.plain_loop import plain_loop


class Setting(NamedTuple):
    device: str
    processes: int
    examples: int
    overrides: dict[str, int]


_REAL = Setting("cuda", 8, 1000, {})
_REHEARSAL = Setting("cpu", 2, 4, {"steps": 2, "batch_size": 2})


def _packed(packs: Sequence[Sequence[Run]], data: RawData, device: str) -> tuple[float, Collector]:
    allowance = Allowance(memory=torch.cuda.mem_get_info()[1]) if device == "cuda" else Allowance()
    channel, started = Collector(), time.perf_counter()
    for runs in packs:
        train_pack(runs, data, device, channel, allowance=allowance)
    return time.perf_counter() - started, channel


def _plain(setting: Setting, kind: str, run: Run, ready: Barrier) -> tuple[float, float]:
    """When a job began and ended, in a process that has already met its data and its kernels."""
    torch.set_num_threads(1)
    train = partial(
        plain_loop, seed=run.seed, data=random_data(kind, setting.examples), device=setting.device
    )
    list(train({**run.config, "steps": 2, "evaluations": 1}))
    ready.wait()
    started = time.time()
    list(train(run.config))
    return started, time.time()


def _rivals_seconds(
    pool: Executor, ready: Barrier, setting: Setting, kind: str, runs: Sequence[Run]
) -> float:
    """For a pack's runs, scaled up from one job of their mean length for each party of `ready`."""
    steps = round(statistics.mean(run.config["steps"] for run in runs))
    job = replace(runs[0], config={**runs[0].config, "steps": steps})
    jobs = [pool.submit(_plain, setting, kind, job, ready) for _ in range(ready.parties)]
    starts, ends = zip(*(each.result() for each in jobs), strict=True)
    return (max(ends) - min(starts)) * len(runs) / len(jobs)


def _row(workload: Workload, setting: Setting, pool: Executor, barriers: Sequence[Barrier]) -> list[str]:
    data = random_data(workload.data, setting.examples)
    packs = workload.runs(data, **setting.overrides)
    if setting is _REHEARSAL:
        packs = [packs[0][:2]]
    (cold, channel), (warm, _) = (_packed(packs, data, setting.device) for _ in range(2))
    cells = [str(sum(map(len, packs))), f"{cold:.1f}, {warm:.1f}"]
    for ready in barriers:
        theirs = sum(_rivals_seconds(pool, ready, setting, workload.data, runs) for runs in packs)
        cells.append(f"{theirs:.1f} s: {theirs / cold:.1f}x, {theirs / warm:.1f}x")
    plain = Counter(each.reason for each in channel.routes.values() if each.path == "plain")
    return [*cells, "; ".join(f"{count}: {reason}" for reason, count in plain.items()) or "none"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rehearse", action="store_true", help="a few steps of each on the CPU")
    options = parser.parse_args()
    if not (options.rehearse or torch.cuda.is_available()):
        parser.error("torch finds no GPU here; pass --rehearse to try the benchmark without one")
    setting, context = _REHEARSAL if options.rehearse else _REAL, multiprocessing.get_context("spawn")
    torch.set_num_threads(1)
    warm_up(setting.device)
    print(
        "A rehearsal" if options.rehearse else torch.cuda.get_device_name(), "with torch", torch.__version__
    )
    print(f"| Sweep | Runs | Seconds: cold, warm | One job | {setting.processes} processes | Plain runs |")
    with context.Manager() as manager, ProcessPoolExecutor(setting.processes, context) as pool:
        barriers = [manager.Barrier(1), manager.Barrier(setting.processes)]
        for name in options.only:
            print("|", " | ".join([name, *_row(WORKLOADS[name], setting, pool, barriers)]), "|", flush=True)


if __name__ == "__main__":
    main()
