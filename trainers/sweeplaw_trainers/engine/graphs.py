"""The fast path on a GPU: each stack's step is one CUDA graph, and several stacks step side by side.

A graph costs the host one launch instead of one for each kernel. A small model's kernels leave most of a GPU
idle, so each stack has a stream of its own, called its lane, and the lanes overlap.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import batched

import torch
from torch import Tensor

from sweeplaw_trainers.engine.batches import Batches
from sweeplaw_trainers.engine.member import Member
from sweeplaw_trainers.engine.stacked_step import StackedStep

MOST_LANES = 16


class GraphedStepper:
    """Building one leaves the members' values as they were, whether or not it raises."""

    def __init__(self, members: Sequence[Member], train: Batches, stack: int, channels_last: bool) -> None:
        self.members, self._stack = members, stack
        steps = [StackedStep(each, train, channels_last) for each in batched(members, stack)]
        self._lanes = [_Lane(step, _stream(train.device, number)) for number, step in enumerate(steps)]

    def advance(self, batches: Tensor) -> None:
        usual = torch.cuda.current_stream()
        own_batches = batches.split(self._stack, 1)
        loadings = [lane.step.loading(own) for lane, own in zip(self._lanes, own_batches, strict=True)]
        for lane in self._lanes:
            lane.stream.wait_stream(usual)
        try:
            for _ in range(len(batches)):
                for lane, loading in zip(self._lanes, loadings, strict=True):
                    torch.cuda.set_stream(lane.stream)
                    lane.generator.manual_seed(lane.step.members[0].noise_seed(next(loading)))
                    lane.graph.replay()
        finally:
            torch.cuda.set_stream(usual)
            for lane in self._lanes:
                usual.wait_stream(lane.stream)


class _Lane:
    def __init__(self, step: StackedStep, stream: torch.cuda.Stream) -> None:
        self.step = step
        """A graph holds only addresses. This holds the tensors, which would otherwise be freed."""
        self.stream, self.generator = stream, torch.Generator(stream.device)
        self.graph = torch.cuda.CUDAGraph()
        stream.wait_stream(usual := torch.cuda.current_stream())
        try:
            with torch.cuda.stream(stream), _drawing_from(self.generator):
                # Libraries set themselves up on a stream's first call, which a capture forbids.
                with step.undone(), _never_waiting():
                    step()
                with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
                    step()
        finally:
            usual.wait_stream(stream)


@cache
def _stream(device: torch.device, number: int) -> torch.cuda.Stream:
    """cuBLAS keeps a workspace for each stream, so the same few are used throughout."""
    return torch.cuda.Stream(device)


@contextmanager
def _drawing_from(generator: torch.Generator) -> Iterator[None]:
    """A graph that is captured meanwhile reads that generator's seed each time it is replayed."""
    default = torch.cuda.default_generators[torch.cuda.current_device()]
    own_state = default.graphsafe_get_state()
    default.graphsafe_set_state(generator)
    try:
        yield
    finally:
        default.graphsafe_set_state(own_state)


@contextmanager
def _never_waiting() -> Iterator[None]:
    """Raises where the host waits for the GPU. That would fail a capture, which torch does not undo well."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # It says that the mode is a prototype.
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
