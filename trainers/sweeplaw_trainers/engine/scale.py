"""A run's place on a scaling law: its parameters, tokens and FLOPs."""

from torch import nn

from sweeplaw_trainers.catalog.packing import size_of
from sweeplaw_trainers.contract.registry import registered
from sweeplaw_trainers.contract.timeline import examples_seen
from sweeplaw_trainers.engine.member import Member
from sweeplaw_trainers.engine.optimizing import TABLES, embeddings_and_head
from sweeplaw_trainers.tasks.base import SCALE_METRICS, counts_tokens

_FLOPS_PER_MULTIPLY_ADD = 6
"""Two in the forward pass, and four in the backward one."""


def scale_metrics(member: Member) -> dict[str, float]:
    config, shape, module = member.run.config, member.task.shape, member.module
    if not counts_tokens(config, member.task):
        return {}
    examples, length = examples_seen(config, member.step), config.get("tokens_per_example", shape.tokens)
    params = sum(each.numel() for each in module.parameters())
    of_ends = sum(each.numel() for each in embeddings_and_head(module, shape.outputs))
    if registered().models[str(config["model"])].size:
        multiply_adds = size_of(config, shape).multiply_adds
    else:
        multiply_adds = length * sum(map(_multiplied, module.modules()))
    values = params, params - of_ends, examples * length, _FLOPS_PER_MULTIPLY_ADD * multiply_adds * examples
    return dict(zip(SCALE_METRICS, map(float, values), strict=True))


def _multiplied(part: nn.Module) -> int:
    """A table is only looked up."""
    return 0 if isinstance(part, TABLES) else sum(each.numel() for each in part.parameters(recurse=False))
