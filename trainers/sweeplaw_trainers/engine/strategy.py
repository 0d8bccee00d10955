"""The ways to step a pack of proven models, and the choice between them by measurement."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from sweeplaw_trainers.engine.batches import Batches
from sweeplaw_trainers.engine.graphs import MOST_LANES, GraphedStepper
from sweeplaw_trainers.engine.layouts import lay_out
from sweeplaw_trainers.engine.lone import LoneStepper
from sweeplaw_trainers.engine.member import Member
from sweeplaw_trainers.engine.packed import PackedStepper

# A stack far beyond a CPU's cache is never the fastest, and trying it would cost time and memory.
_LARGEST_CPU_STACK_BYTES = 8 * 2**20
_MOST_GPU_BYTES_AT_ONCE = 8 * 2**30  # Steps that touch this much keep any GPU busy.
_LONGEST_STEP_TO_RECORD = 0.5  # A recording first holds every temporary, and would save such a step little.
_LONGEST_CONVOLVING_STEP_TO_STACK = 0.002  # A CPU's grouped convolutions are slower than separate ones.
_STEPS_TO_RECORD = 40  # A recording costs about what it saves in this many.
_STEPS_TO_TRY_AGAIN, _SECONDS_TO_TRY_AGAIN = 1000, 0.3  # Another stack would gain only a tenth or so.
_SHRINK_FACTOR = 3
_LEAST_GAIN_OF_A_STACK = 0.7
_CLEAR_GAIN = 0.9  # Small stacks lose more as members leave, so a near tie goes to the larger.


class Stepper(Protocol):
    @property
    def members(self) -> Sequence[Member]: ...

    def advance(self, batches: Tensor) -> None:
        """Update every member once for each row of (steps, members, batch) indices."""


@dataclass(frozen=True)
class Strategy:
    stack: int | None
    """How many runs are stacked. None is the plain, eager way."""
    channels_last: bool = False
    lanes: int = 1
    """How many stacks step side by side on a GPU."""

    def parts(self, members: Sequence[Member]) -> Iterator[Sequence[Member]]:
        size = (self.stack or 1) * self.lanes
        return (members[start : start + size] for start in range(0, len(members), size))

    def stepper(self, members: Sequence[Member], train: Batches) -> Stepper:
        """Raises where the step cannot be stacked or recorded."""
        if self.stack is None:
            lay_out(members, train, self.channels_last, inputs_first=False)
            return LoneStepper(members, train)
        if train.device.type == "cuda":
            return GraphedStepper(members, train, self.stack, self.channels_last)
        return PackedStepper(members, train, self.channels_last)


LONE = Strategy(None)
CHANNELS_LAST = Strategy(None, channels_last=True)


def fastest_on_a_cpu(members: Sequence[Member], seconds_per_step: Callable[[Strategy], float]) -> Strategy:
    """Of those that the pack has enough steps left to be worth timing."""
    state, steps = members[0].state, sum(member.steps_left for member in members)
    convolves = any(tensor.dim() == 4 for tensor in state)
    timings = {each: seconds_per_step(each) for each in ([LONE, CHANNELS_LAST] if convolves else [LONE])}
    if steps >= _STEPS_TO_RECORD and timings[LONE] < _LONGEST_STEP_TO_RECORD:
        single = Strategy(1, channels_last=convolves)
        if convolves:
            timings[single] = seconds_per_step(single)
        if not (convolves and min(timings.values()) > _LONGEST_CONVOLVING_STEP_TO_STACK):
            timings |= _timed_stacks(members, steps, seconds_per_step)
        # Where vmap refuses the model, one run can often still be recorded.
        if single not in timings and min(timings.values()) > timings[LONE] * _LEAST_GAIN_OF_A_STACK:
            timings[single] = seconds_per_step(single)
    return min(timings, key=timings.__getitem__)


def _timed_stacks(
    members: Sequence[Member], steps: int, seconds_per_step: Callable[[Strategy], float]
) -> dict[Strategy, float]:
    """The largest, and ever smaller ones for as long as they gain."""
    stack = max(1, min(len(members), _LARGEST_CPU_STACK_BYTES // members[0].state_bytes))
    timings, previous = {}, float("inf")
    while (seconds := seconds_per_step(Strategy(stack))) < previous * _CLEAR_GAIN:
        timings[Strategy(stack)] = previous = seconds
        if stack == 1 or steps < _STEPS_TO_TRY_AGAIN or steps * seconds < _SECONDS_TO_TRY_AGAIN:
            break
        stack = max(1, stack // _SHRINK_FACTOR)
    return timings


def fastest_on_a_gpu(
    members: Sequence[Member], seconds_per_step: Callable[[Strategy], float], room: int
) -> Strategy:
    """As many runs step at once as fit, with their activations, into `room` bytes."""
    torch.cuda.reset_peak_memory_stats()
    at_rest = torch.cuda.memory_allocated()
    timings = {LONE: seconds_per_step(LONE)}
    if sum(member.steps_left for member in members) < _STEPS_TO_RECORD:
        return LONE
    needed = torch.cuda.max_memory_allocated() - at_rest + 2 * members[0].state_bytes
    # A graph's memory is its own, beside that of the step that is run before the capture.
    at_once = max(1, min(len(members), min((room - at_rest) // 2, _MOST_GPU_BYTES_AT_ONCE) // needed))
    candidates = [Strategy(1, lanes=min(at_once, MOST_LANES)), Strategy(at_once)]
    timings |= {each: seconds_per_step(each) for each in dict.fromkeys(candidates)}
    return min(timings, key=timings.__getitem__)
