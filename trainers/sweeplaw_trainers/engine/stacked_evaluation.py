"""Evaluating many runs of a built-in model in one pass, which spares a GPU a launch for each."""

from collections.abc import Callable, Mapping, Sequence
from itertools import batched

import torch
from torch import Tensor
from torch.func import vmap

from sweeplaw_trainers.catalog.packing import size_of
from sweeplaw_trainers.engine.evaluation import Evaluation, evaluate_each, evaluating, score
from sweeplaw_trainers.engine.member import Member
from sweeplaw_trainers.tasks.base import Examples

_MOST_ACTIVATIONS = 2**28


@torch.no_grad()
def evaluate_stacked(
    members: Sequence[Member], splits: Mapping[str, Examples], heartbeat: Callable[[], None]
) -> list[Evaluation]:
    first, inputs = members[0], splits["train"].inputs
    examples = min(first.task.piece_size(inputs.device), max(len(each.inputs) for each in splits.values()))
    activations = examples * size_of(first.run.config, first.task.shape).activations
    with evaluating(first.module):
        stacks = batched(members, max(1, _MOST_ACTIVATIONS // max(activations, 1)))
        return [each for stack in stacks for each in _evaluate(first, stack, splits, heartbeat)]


def _evaluate(
    like: Member, stack: Sequence[Member], splits: Mapping[str, Examples], heartbeat: Callable[[], None]
) -> list[Evaluation]:
    tensors = {
        name: torch.stack([each.module_tensors[name] for each in stack]) for name in like.module_tensors
    }

    def score_piece(inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        heartbeat()
        return vmap(lambda own: score(like.task, like.call_with(own, inputs), targets))(tensors)

    return evaluate_each(score_piece, like.task, splits)
