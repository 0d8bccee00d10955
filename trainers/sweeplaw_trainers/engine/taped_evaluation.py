"""Evaluating runs of a built-in model on a CPU, by replaying one recorded forward pass."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from sweeplaw_trainers.catalog.packing import size_of
from sweeplaw_trainers.engine.evaluation import Evaluation, evaluate_each, evaluating, score
from sweeplaw_trainers.engine.member import Member
from sweeplaw_trainers.engine.substitutes import for_evaluating
from sweeplaw_trainers.engine.tape import record_step
from sweeplaw_trainers.tasks.base import Examples

_PIECES_TO_RECORD = 60  # A recording costs about what it saves in this many.
_MOST_ACTIVATIONS = 2**25  # A recording first holds them all.


def is_worth_taping(members: Sequence[Member], splits: Mapping[str, Examples]) -> bool:
    first, size = members[0], _piece_size(members[0], splits)
    evaluations = sum(max(map(len, each.evaluations_due.values())) for each in members)
    pieces = evaluations * sum(len(each.inputs) // size for each in splits.values())
    activations = size * size_of(first.run.config, first.task.shape).activations
    return splits["train"].inputs.is_cpu and pieces >= _PIECES_TO_RECORD and activations <= _MOST_ACTIVATIONS


def _piece_size(like: Member, splits: Mapping[str, Examples]) -> int:
    longest = max(len(each.inputs) for each in splits.values())
    return min(like.task.piece_size(splits["train"].inputs.device), longest)


class TapedEvaluation:
    """A built-in model treats each example apart, so a short piece can be filled up with anything."""

    @torch.no_grad()
    def __init__(self, like: Member, splits: Mapping[str, Examples]) -> None:
        self._splits = splits
        self._tensors = {name: each.detach().clone() for name, each in like.module_tensors.items()}
        example = splits["train"].inputs[:1]
        self._inputs = example.repeat_interleave(_piece_size(like, splits), 0)
        with evaluating(like.module):
            self._outputs = like.call_with(self._tensors, self._inputs).clone()
            self._tape = record_step(
                lambda: self._outputs.copy_(like.call_with(self._tensors, self._inputs)),
                [self._inputs, *self._tensors.values()],
            )

    @torch.inference_mode()
    @np.errstate(all="ignore")
    def __call__(self, member: Member, heartbeat: Callable[[], None]) -> Evaluation:
        def score_piece(inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
            heartbeat()
            self._inputs[: len(inputs)] = inputs
            self._tape.replay()
            with for_evaluating():
                loss, errors = score(member.task, self._outputs[: len(inputs)], targets)
            return loss[None], errors[None]

        torch._foreach_copy_(list(self._tensors.values()), list(member.module_tensors.values()))
        return evaluate_each(score_piece, member.task, self._splits)[0]
