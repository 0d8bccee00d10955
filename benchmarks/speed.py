"""The table of docs/performance.md: each piece of work from POST to stored result, against the rival.

SWEEPLAW_DATA=FOLDER python -m benchmarks.speed [--avx2] [--only WORD ...]

The folder needs cifar10 and multi30k.
"""

import argparse
import importlib
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from timeit import repeat
from typing import Any

import torch

from benchmarks import law_search, workloads
from benchmarks.limit import flops_per_second, limit
from benchmarks.rival import tuned_grid, with_ray
from sweeplaw.client import Client
from sweeplaw.spec.document import parse_document
from sweeplaw.studies import bundled_studies
from sweeplaw.system.settings import Settings
from tests.support.harness import SWEEPLAW, serve
from tests.support.planned import planned

Spec = dict[str, Any]
_GRID, _START = "The `optimal-batch` grid", "Starting"
_SWEEPS = {
    _GRID: parse_document(bundled_studies()["optimal-batch"].encode()),
    "784-800-10, batches 8 to 128": workloads.PAPERS_NETWORK,
    **workloads.MODELS,
    "A plugin's LSTM, on the plain path": workloads.PLAIN_PATH,
    "A plugin's vision Transformer": workloads.VISION_TRANSFORMER,
    "A wider CNN, with crops and flips": workloads.WIDER_CNN,
    "Width × 4 epoch budgets": workloads.WIDTH_BY_EPOCHS,
    **workloads.UNTUNED,
}
_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}
_TRAINING_SETS = 5


@contextmanager
def _fresh_server(plugins: Path) -> Iterator[Client]:
    with tempfile.TemporaryDirectory() as home, serve(Path(home), "--plugins", plugins) as server:
        server.wait_until_ready()
        server.client.folder = None  # The plugins are the server's.
        server.client.catalog()  # The server has then finished starting.
        yield server.client


def _ours(client: Client, spec: Spec) -> tuple[float, float]:
    """The seconds, and the mean objective."""
    started = time.perf_counter()
    sweep = client.wait(client.submit(spec).id, progress=False)
    if spec is _SWEEPS[_GRID]:
        client.fit(sweep.id)
    seconds = time.perf_counter() - started
    assert sweep.counts["failed"] == sweep.reused == 0, sweep.error
    mean = client.runs(sweep.id)[sweep.objective.metric].mean()
    client.delete(sweep.id)
    return seconds, mean


def _rows(name: str, spec: Spec, home: str) -> Iterator[list[str]]:
    plugins = workloads.EXAMPLES if spec["parameters"].get("dataset") == "digits" else workloads.ARCHITECTURES
    with _fresh_server(plugins) as client:
        (cold, _), (warm, mean) = (_ours(client, spec) for _ in range(2))
        searches = law_search.compare(client, _TRAINING_SETS) if name == _GRID else None
    rival = with_ray(tuned_grid, spec, settings := Settings(home=home, plugins=plugins))
    sys.path.insert(0, str(plugins))
    _, runs, data = planned(spec, settings)
    for module in runs[0].code.split("/")[1:]:
        importlib.import_module(module)
    least, theirs = limit(runs, data), rival["seconds"]
    yield [
        name,
        f"{cold:.1f}, {warm:.1f}",
        f"{theirs:.1f}",
        f"{theirs / cold:.1f}x, {theirs / warm:.1f}x",
        f"{least.arithmetic:.1f}, {least.memory:.1f}",
        f"{theirs / max(least):.1f}x",
        f"{mean:.3f}, {rival['mean']:.3f}",
    ]
    if searches is not None:
        # A search that spent its runs short of the grid's precision counts as the slowest.
        is_precise = searches["search", "±"] <= searches["grid", "±"]
        seconds = searches["search", "seconds"].where(is_precise, math.inf).median()
        yield [
            "Its precision by `search: law`",
            f"{seconds:.1f}",
            f"{theirs:.1f}",
            f"{theirs / seconds:.1f}x",
        ]


def _first_metric(client: Client) -> None:
    sweep = client.submit({"parameters": {"steps": 20_000, "evaluations": 1000}})
    [run] = client.iter_runs(sweep.id)
    while not client.run(run.id).metrics:
        time.sleep(0.01)
    client.delete(sweep.id)


def _submit_a_plugin(client: Client) -> None:
    client.delete(client.submit({"parameters": {"dataset": "digits", "model": "digit-net", "steps": 1}}).id)


def _run_one_step() -> None:
    with tempfile.TemporaryDirectory() as home:
        command = [*SWEEPLAW, "run", "-", "--home", home]
        subprocess.run(command, input=b"parameters: {steps: 1}", capture_output=True, check=True)


def _median_seconds(work: Any, *arguments: object) -> str:
    return f"{statistics.median(repeat(lambda: work(*arguments), number=1, repeat=3)):.2f}"


def _starting() -> Iterator[list[str]]:
    with _fresh_server(workloads.EXAMPLES) as client:
        yield ["From a POST to the first metric", _median_seconds(_first_metric, client)]
        yield ["Submitting a plugin's dataset and model", _median_seconds(_submit_a_plugin, client)]
    yield ["A whole `sweeplaw run` of one step", _median_seconds(_run_one_step)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--avx2", action="store_true", help="hold both sides, and the limit, to AVX2")
    parser.add_argument("--only", nargs="+", default=[""], help="the rows whose names hold any of these")
    options = parser.parse_args()
    if options.avx2 and not _AVX2.items() <= os.environ.items():
        # The libraries read these as they load.
        os.execve(sys.executable, sys.orig_argv, os.environ | _AVX2)
    print(f"{torch.backends.cpu.get_cpu_capability()}, {flops_per_second() / 1e9:.0f} GFLOP/s a core")
    print("| Work | Seconds: cold, warm | The rival's | Ratio | Limit | At the limit | Mean: ours, theirs |")
    with tempfile.TemporaryDirectory() as home:
        for name in (*_SWEEPS, _START):
            if any(word in name for word in options.only):
                for cells in _starting() if name == _START else _rows(name, _SWEEPS[name], home):
                    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
