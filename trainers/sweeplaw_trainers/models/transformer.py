"""The encoder-decoder Transformer, and the decoder alone."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from sweeplaw_trainers.contract.data import DataShape
from sweeplaw_trainers.contract.parameters import ConfigError, ImpossiblePoint
from sweeplaw_trainers.contract.registry import Size, model
from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.models.common import Dropout

if TYPE_CHECKING:
    from torch import nn


def _size(shape: DataShape, d_model: int, depth: int, heads: int, **_: Any) -> Size:
    if shape.task != "translation":
        raise ConfigError("model", "transformer needs a dataset of parallel text")
    if d_model % heads:
        raise ImpossiblePoint("d_model", f"d_model {d_model} is no multiple of heads {heads}")
    tokens, layers, table = shape.inputs[1], 28 * depth * d_model**2, shape.outputs * d_model
    activations = tokens * (depth * (50 * d_model + 6 * heads * tokens) + 2 * shape.outputs)
    return Size(layers + 3 * table, tokens * (layers + table), activations, 20 * depth)


@model("transformer", size=_size)
def transformer(
    shape: DataShape,
    d_model: Annotated[int, Field(ge=1, le=16_384, description="Embedding size; d_ff is four times it")] = 64,
    depth: Annotated[int, Field(ge=1, le=100, description="Layers in the encoder, and in the decoder")] = 6,
    heads: Annotated[int, Field(ge=1, description="Attention heads")] = 8,
    dropout: Dropout = 0.0,
) -> "nn.Module":
    """An encoder-decoder Transformer for parallel text."""
    from sweeplaw_trainers.models.attention import Translator

    return Translator(shape.outputs, shape.inputs[1], d_model, depth, heads, dropout)


def _decoder_size(shape: DataShape, width: int, depth: int, heads: int, **_: Any) -> Size:
    if shape.task != "tokens" or len(shape.inputs) != 1:
        raise ConfigError(
            "model", "decoder needs a dataset of text or tokens; parallel text is that with a `context`"
        )
    if width % heads:
        raise ImpossiblePoint("width", f"width {width} is no multiple of heads {heads}")
    [tokens], layers, table = shape.inputs, 12 * depth * width**2, shape.outputs * width
    activations = tokens * (depth * (20 * width + 3 * heads * tokens) + 2 * shape.outputs)
    return Size(
        layers + 2 * table + tokens * width,
        tokens * (layers + table + 2 * depth * tokens * width),
        activations,
        6 * depth + 3,
    )


def _mup_groups(module: Any, config: Config) -> list[dict[str, Any]]:
    """A hidden matrix's step must shrink as it widens. Muon's is already smaller than Adam's by a root."""
    if not config["mup"]:
        return [{"params": module.parameters()}]
    factor = (config["base_width"] / config["width"]) ** (0.5 if config["optimizer"] == "muon" else 1)
    hidden = {each for each in module.layers.parameters() if each.dim() == 2}
    return [{"params": hidden, "lr": config["lr"] * factor}, {"params": set(module.parameters()) - hidden}]


@model("decoder", size=_decoder_size, groups=_mup_groups)
def decoder(
    shape: DataShape,
    width: Annotated[int, Field(ge=1, le=65_536, description="Embedding size; d_ff is four times it")] = 64,
    depth: Annotated[int, Field(ge=1, le=200, description="Layers")] = 2,
    heads: Annotated[int, Field(ge=1, description="Attention heads")] = 4,
    dropout: Dropout = 0.0,
    mup: Annotated[bool, Field(description="μP, under which the best lr should not move with width")] = False,
    base_width: Annotated[int, Field(ge=1, description="At this width μP changes nothing")] = 32,
) -> "nn.Module":
    """A decoder-only Transformer language model."""
    from sweeplaw_trainers.models.language import LanguageModel

    return LanguageModel(
        shape.outputs, shape.inputs[0], width, depth, heads, dropout, base_width if mup else width
    )
