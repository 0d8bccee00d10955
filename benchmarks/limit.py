"""The least time in which this machine could train a sweep's runs, by its arithmetic and by its memory."""

import os
from collections.abc import Sequence
from functools import cache, partial
from timeit import repeat
from typing import NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from sweeplaw.store.submission import NewRun
from sweeplaw_trainers.contract.data import RawData
from sweeplaw_trainers.contract.runs import Run
from sweeplaw_trainers.contract.timeline import evaluation_steps, planned_steps
from sweeplaw_trainers.engine.batches import resident_splits
from sweeplaw_trainers.engine.member import Member


class Limit(NamedTuple):
    arithmetic: float
    """Seconds for the matrix products and convolutions alone, at the rate of a large product."""
    memory: float
    """Seconds to read and write each step's weights, optimiser state and saved activations once."""


@cache
def flops_per_second() -> float:
    matrix = np.ones((1024, 1024), np.float32)
    ways = partial(np.matmul, matrix, matrix.copy()), partial(torch.mm, *[torch.from_numpy(matrix)] * 2)
    with threadpool_limits(1):
        torch.set_num_threads(1)
        return 2 * 1024**3 / min(min(repeat(way, number=1, repeat=9)) for way in ways)


@cache
def _seconds_per_byte(power: int) -> float:
    """To read and write it, among 2**power others. That many decide which cache holds them."""
    numbers = np.ones(2**power // 4, np.float32)
    return min(repeat(partial(np.negative, numbers, numbers), number=5, repeat=5)) / 5 / numbers.nbytes


def _of_a_run(run: NewRun, data: RawData) -> Limit:
    splits = resident_splits(data, run.config, "cpu")
    member = Member(
        [Run("", run.config, run.seed)], data.shape.resized(run.config.get("image_size")), splits["train"]
    )
    size, saved = run.config["batch_size"], {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    # The counter does not see into fused attention, or into oneDNN's recurrent layer.
    unfused = sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
    with unfused[0], unfused[1], FlopCounterMode(display=False) as counter:
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            outputs = member.module(splits["train"].inputs[:size].clone())
        forward = counter.get_total_flops()
        outputs.sum().backward()
    for tensor in member.state:
        note(tensor)
    most = run.config.get("eval_size", np.inf)
    evaluated = len(evaluation_steps(run.config)) * sum(
        min(len(each.inputs), most) for each in splits.values()
    )
    steps, touched = planned_steps(run.config), sum(saved.values())
    flops = steps * counter.get_total_flops() + evaluated * forward / size
    return Limit(flops / flops_per_second(), steps * touched * _seconds_per_byte(touched.bit_length()))


def limit(runs: Sequence[NewRun], data: RawData) -> Limit:
    """With every core at work. Runs that differ only in where they stop count once."""
    longest = {
        (run.lineage, run.seed): run for run in sorted(runs, key=lambda run: planned_steps(run.config))
    }
    return Limit(*np.sum([_of_a_run(run, data) for run in longest.values()], 0) / os.process_cpu_count())
