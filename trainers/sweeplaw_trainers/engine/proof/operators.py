"""The operators, with their arguments, whose stacked and replayed forms are tested against the plain ones."""

from collections.abc import Mapping
from typing import Any

_WITH_BACKWARD = (
    "_adaptive_avg_pool2d avg_pool2d convolution elu gelu hardsigmoid hardswish hardtanh leaky_relu "
    "max_pool2d_with_indices mish native_batch_norm native_group_norm native_layer_norm select sigmoid silu "
    "slice softplus tanh mse_loss smooth_l1_loss huber_loss"
)
_OTHERS = (
    "_log_softmax _log_softmax_backward_data _safe_softmax _softmax _softmax_backward_data _to_copy "
    "_unsafe_view abs add "
    "add_ addmm amax arange bernoulli_ bmm cat clamp clamp_min clone constant_pad_nd copy_ cos detach div "
    "div_ embedding embedding_dense_backward empty empty_like eq erf exp expand fill_ flip full ge gt "
    "index_add index_select le lift_fresh linalg_vector_norm log logical_and logical_and_ lt masked_fill "
    "masked_fill_ mean mm mul mul_ ne neg new_empty new_empty_strided new_zeros ones ones_like permute pow "
    "rand rand_like randn randn_like reciprocal relu relu_ roll rsqrt rsub scalar_tensor sgn sin split "
    "split_with_sizes sqrt squeeze squeeze_ stack sub sum t threshold_backward transpose tril triu unbind "
    "unsqueeze var view where zeros zeros_like"
)
_OF_LOSSES = (
    "binary_cross_entropy_with_logits bitwise_not gather nll_loss_backward nll_loss_forward scatter_add"
)
_IN_PLACE = "clamp_min_ elu_ hardsigmoid_ hardswish_ hardtanh_ leaky_relu_ sigmoid_ silu_ sub_ tanh_"
_ON_A_CPU = "_scaled_dot_product_flash_attention_for_cpu"
_ON_A_GPU = "_scaled_dot_product_efficient_attention cudnn_batch_norm native_dropout"


def _with_backward(names: str) -> set[str]:
    return {name + end for name in names.split() for end in ("", "_backward")}


GPU_ONLY = frozenset(_with_backward(_ON_A_GPU))
TESTED = frozenset(
    {*_OTHERS.split(), *_OF_LOSSES.split(), *_IN_PLACE.split(), *GPU_ONLY}
    | _with_backward(f"{_WITH_BACKWARD} {_ON_A_CPU}")
)

_ONLY_WITH: Mapping[str, Mapping[str, object]] = {
    # Stacked, an embedding's runs share one table, in which only the first run's padding row is spared.
    "embedding": {"padding_idx": -1, "scale_grad_by_freq": False, "sparse": False},
    "convolution": {"transposed": False},
}


def untested(op: Any, given: Mapping[str, object]) -> str | None:
    """The call in a few words, unless it is tested. `given` are its arguments by name."""
    name = op.overloadpacket.__name__
    if op.namespace != "aten" or name not in TESTED:
        return name
    for argument, value in {"generator": None, **_ONLY_WITH.get(name, {})}.items():
        if given.get(argument, value) != value:
            return f"{name} with {argument}"
    return None
