"""A run's precision, and a training step's forward pass in it."""

from typing import Any

import torch
from torch import Tensor

from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.engine.member import Member
from sweeplaw_trainers.engine.recipe import Forward, logits_of
from sweeplaw_trainers.engine.sparsity import with_penalty


def set_gpu_precision(config: Config) -> None:
    """Left to itself, torch rounds a GPU's float32 convolutions to TF32, and not its matrix products."""
    allowed = config.get("precision") == "tf32"
    # torch has two sets of switches, and code that reads either raises unless they agree.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed
    cudnn: Any = torch.backends.cudnn
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "tf32" if allowed else "ieee"


def forward_pass(like: Member, model: Forward, inputs: Tensor, targets: Tensor) -> tuple[Tensor, ...]:
    """The outputs, or the loss where that is the user's own, and then any penalty."""
    config = like.run.config

    def forward() -> Tensor:
        outputs, loss = like.recipe.call(model, inputs, targets)
        return logits_of(outputs) if loss is None else loss

    if config.get("precision") != "bf16":
        return with_penalty(like.module, forward, config)
    # The cache would hide a weight's conversion from a recording.
    with torch.autocast(inputs.device.type, torch.bfloat16, cache_enabled=False):
        return tuple(each.float() for each in with_penalty(like.module, forward, config))
