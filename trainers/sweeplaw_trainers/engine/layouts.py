"""The order in which weights lie in memory. It changes no value, only which kernels run."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from sweeplaw_trainers.engine.batches import Batches
from sweeplaw_trainers.engine.member import Member
from sweeplaw_trainers.engine.tape.recording import EagerDispatchMode, is_random, tensors_in

_WIDEST_VECTOR = 16


class _CheckingLayouts(EagerDispatchMode):
    """Raises at an operator that would go wrong on images with their channels last."""

    def __torch_dispatch__(
        self, op: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result = op(*args, **(kwargs or {}))
        # Random numbers fill a tensor in the order of its memory, so another layout would give another mask.
        if is_random(op) and any(each.dim() == 4 and not each.is_contiguous() for each in tensors_in(result)):
            raise RuntimeError(f"{op} draws for an image in another layout")
        if op is torch.ops.aten.convolution.default and _overruns_onednn(*args[:4]):
            raise RuntimeError("a narrow 1×1 convolution has a stride")
        return result


def _overruns_onednn(images: Tensor, weight: Tensor, _bias: object, stride: Sequence[int]) -> bool:
    """With fewer channels than a vector holds, this gradient writes past its buffer (oneDNN's issue 6035)."""
    is_narrow = weight.shape[2:] == (1, 1) and weight.shape[1] < _WIDEST_VECTOR
    return images.is_cpu and is_narrow and max(stride) > 1


def lay_out(members: Sequence[Member], train: Batches, channels_last: bool, inputs_first: bool) -> None:
    """The members are all of one model.

    A convolution's outputs take its kernel's layout, and the layers after it follow. A linear layer with
    its `inputs_first` is multiplied without a transposition, and its gradient arrives in the same order.
    """
    module = members[0].module
    linear = {id(part.weight) for part in module.modules() if type(part) is nn.Linear}
    moved = False
    for name, example in members[0].module_tensors.items():
        if example.dim() == 4:
            layout = torch.channels_last if channels_last else torch.contiguous_format
            strides = torch.empty(example.shape, device="meta", memory_format=layout).stride()
        elif id(example) in linear:
            strides = (1, len(example)) if inputs_first else (example.shape[1], 1)
        else:
            continue
        for member in members:
            for tensor in (member.module_tensors[name], *member.slots.get(name, ())):
                if tensor.stride() != strides:
                    tensor.data = tensor.new_empty_strided(tensor.shape, strides).copy_(tensor.detach())
                    moved = True
    if moved and (channels_last or inputs_first):
        try:
            # As in a step, which is all that is proven, but leaving the buffers as they are.
            buffers = {name: buffer.clone() for name, buffer in module.named_buffers()}
            batch = torch.zeros(members[0].stage.batch_size, dtype=torch.int64, device=train.device)
            with torch.no_grad(), _CheckingLayouts():  # type: ignore[no-untyped-call]
                members[0].recipe.call(partial(members[0].call_with, buffers), *train.gather(batch))
        except RuntimeError:
            lay_out(members, train, False, False)
