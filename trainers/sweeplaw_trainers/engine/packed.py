"""The fast path on a CPU: the runs' tensors stacked, one step recorded, and the recording replayed."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from sweeplaw_trainers.engine.batches import Batches
from sweeplaw_trainers.engine.member import Member
from sweeplaw_trainers.engine.stacked_step import StackedStep
from sweeplaw_trainers.engine.tape import record_step


class PackedStepper:
    """Building one leaves the members' values as they were, whether or not it raises."""

    def __init__(self, members: Sequence[Member], train: Batches, channels_last: bool = False) -> None:
        self.members = members
        self._step = step = StackedStep(members, train, channels_last)
        self._generators = [torch.Generator() for _ in members] if members[1:] else [torch.default_generator]
        with step.undone():
            self._tape = record_step(step, step.inputs, self._generators)

    def advance(self, batches: Tensor) -> None:
        with torch.inference_mode(), np.errstate(all="ignore"):
            for ahead in self._step.loading(batches):
                if self._tape.is_random:
                    for generator, member in zip(self._generators, self.members, strict=True):
                        generator.manual_seed(member.noise_seed(ahead))
                self._tape.replay()
