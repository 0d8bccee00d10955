"""Of the kernels that have a call's effect, the one that measures fastest on this chip."""

import math
from collections.abc import Callable, Hashable, Mapping
from time import perf_counter

import numpy as np
import torch

from sweeplaw_trainers.engine.tape.elementwise import elementwise_kernels
from sweeplaw_trainers.engine.tape.products import product_kernels
from sweeplaw_trainers.engine.tape.recording import Call, Kernel, tensors_in

USUAL = "usual"
_CLEAR_GAIN = 0.95
_LEAST_ROUNDS, _MOST_ROUNDS, _SECONDS_TO_MEASURE = 3, 6, 0.003
_MOST_REMEMBERED = 4096

_winners: dict[Hashable, str] = {}


def alternatives(call: Call) -> Mapping[str, Callable[[], Kernel]]:
    """A function that builds each. They are all for float32 on a CPU."""
    tensors = list(tensors_in([call.args, call.result]))
    if not all(tensor.is_cpu and tensor.dtype is torch.float32 and tensor.numel() for tensor in tensors):
        return {}
    return product_kernels(call) or elementwise_kernels(call)


def fastest_kernel(call: Call, usual: Kernel) -> Kernel:
    """Timing runs the call, so its target changes."""
    if not (builders := alternatives(call)):
        return usual
    # The count of stacked runs changes often and matters little, so only its magnitude is in the key.
    layouts = (
        (sum(each.shape[:1]).bit_length() // 2, each.shape[1:], each.stride()[1:])
        for each in tensors_in(call.args)
    )
    builders = {USUAL: lambda: usual, **builders}
    key = (call.op, *builders, *layouts)
    return builders[fastest(key, lambda: {name: build() for name, build in builders.items()})]()


def fastest(key: Hashable, kernels: Callable[[], Mapping[str, Kernel]]) -> str:
    """The name of the winner, which is measured once for each key."""
    if key not in _winners:
        if len(_winners) >= _MOST_REMEMBERED:
            _winners.clear()
        seconds = _least_seconds(kernels())
        seconds[USUAL] *= _CLEAR_GAIN
        _winners[key] = min(seconds, key=seconds.__getitem__)
    return _winners[key]


def _least_seconds(kernels: Mapping[str, Kernel]) -> dict[str, float]:
    """They take turns, so that a busy moment does not fall on one alone."""
    least, spent = dict.fromkeys(kernels, math.inf), 0.0
    with torch.inference_mode(), np.errstate(all="ignore"):
        for done in range(_MOST_ROUNDS):
            if done >= _LEAST_ROUNDS and spent > _SECONDS_TO_MEASURE:
                break
            for name, kernel in kernels.items():
                started = perf_counter()
                kernel()
                spent += (seconds := perf_counter() - started)
                least[name] = min(least[name], seconds)
    return least
