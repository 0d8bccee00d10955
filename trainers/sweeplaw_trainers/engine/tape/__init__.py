"""Record a step's kernels once, then replay them on the same memory without Python's layers above them.

Because every tensor stays where it is, views cost nothing on replay and nothing is allocated. Recording
takes milliseconds, so a pack can afford a new tape whenever a member leaves.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Generator, Tensor

from sweeplaw_trainers.engine.tape.choosing import USUAL, fastest
from sweeplaw_trainers.engine.tape.decompositions import decomposition
from sweeplaw_trainers.engine.tape.recording import Kernel, described, is_random, record, tensors_in
from sweeplaw_trainers.engine.tape.replaying import replayer
from sweeplaw_trainers.engine.tape.rewriting import rewrite, streamlined


class Tape(NamedTuple):
    replay: Kernel
    is_random: bool


def record_step(
    step: Callable[[], None], inputs: Sequence[Tensor], generators: Sequence[Generator] = ()
) -> Tape:
    """Run `step`, which works by changing tensors in place, and return a fast way to run it again.

    `inputs` are the tensors that the caller changes between replays. Whatever `step` changes is left
    with no meaningful value, since kernels are timed on it: the caller restores it. A dropout mask is
    drawn in slices along its first dimension, each from its own of the `generators`. Where the only one
    is torch's default, `step` may draw any random numbers.
    """
    calls = rewrite(record(step, len(generators), _faster_decomposition), inputs)
    return Tape(replayer(calls, generators), any(is_random(call.op) for call in calls))


def _faster_decomposition(op: Any, args: Sequence[Any]) -> Callable[[], Any] | None:
    if not (function := decomposition(op, args)):
        return None

    def kernels() -> dict[str, Kernel]:
        results = []
        usual = record(lambda: results.append(op(*args)))
        other = record(lambda: results.append(function()), 0, _faster_decomposition)
        # What follows may rely on a result's layout, as a view or a dropout mask does.
        ways = {"decomposed": other} if described(results[0]) == described(results[1]) else {}
        return {name: replayer(streamlined(calls), ()) for name, calls in {USUAL: usual, **ways}.items()}

    # Even the stride of a single channel decides a result's layout.
    key = op, described(args), *(each.stride() for each in tensors_in(args))
    return None if fastest(key, kernels) == USUAL else function
