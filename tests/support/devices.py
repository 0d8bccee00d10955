"""For runs on any device: random data of the usual shapes, a decoder, and a channel."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sweeplaw_trainers import model
from sweeplaw_trainers.catalog import catalog_of
from sweeplaw_trainers.contract.data import DataShape, RawData, Split
from sweeplaw_trainers.contract.registry import registered
from sweeplaw_trainers.contract.runs import Ended, Event, Point, Routed, Run

_TOKENS, _VOCABULARY = 64, 500
SHAPES = {
    "digits": DataShape((1, 14, 14), 10),
    "photos": DataShape((3, 32, 32), 10),
    "text": DataShape((2, _TOKENS), _VOCABULARY, "translation"),
}


@cache
def random_data(kind: str, size: int = 1000) -> RawData:
    rng, shape = np.random.default_rng(0), SHAPES[kind]

    def split() -> Split:
        if kind == "text":
            tokens = rng.integers(1, _VOCABULARY, (size, *shape.inputs))
            return Split(tokens, np.roll(tokens[:, 1], -1, 1))
        return Split(rng.integers(0, 256, (size, *shape.inputs), np.uint8), rng.integers(0, 10, size))

    return RawData(split(), split(), split(), shape)


class _Block(nn.Module):
    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.query_key_value = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 3 * size))
        self.out = nn.Sequential(nn.Linear(size, size), nn.Dropout(dropout))
        widening = nn.LayerNorm(size), nn.Linear(size, 4 * size), nn.GELU()
        self.dense = nn.Sequential(*widening, nn.Linear(4 * size, size), nn.Dropout(dropout))
        self.dropout = dropout

    def forward(self, states: Tensor) -> Tensor:
        # (3, batch, heads, tokens, size / heads)
        projections = self.query_key_value(states).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        dropout = self.dropout if self.training else 0.0
        mixed = functional.scaled_dot_product_attention(*projections, dropout_p=dropout, is_causal=True)
        states = states + self.out(mixed.transpose(1, 2).flatten(2))
        return states + self.dense(states)


class _Decoder(nn.Module):
    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.tokens = nn.Embedding(_VOCABULARY, size)
        self.positions = nn.Parameter(0.02 * torch.randn(_TOKENS, size))
        blocks = (_Block(size, dropout) for _ in range(4))
        self.rest = nn.Sequential(*blocks, nn.LayerNorm(size), nn.Linear(size, _VOCABULARY))

    def forward(self, pairs: Tensor) -> Tensor:
        return self.rest(self.tokens(pairs[:, 1]) + self.positions)


@model("small-gpt")
def small_gpt(d_model: int = 128, dropout: float = 0.1) -> nn.Module:
    """A decoder as a user would write it, with fused attention, so that it has to be proven."""
    return _Decoder(d_model, dropout)


def make_run(data: RawData, seed: int, **parameters: object) -> Run:
    config = catalog_of(registered()).resolve(parameters, lambda *_: _described(data))
    return Run(f"{seed}{parameters}", config, seed)


_described = cache(RawData.describe)


class Collector:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self.routes: dict[str, Routed] = {}

    def emit(self, event: Event) -> None:
        self.events.append(event)
        if isinstance(event, Ended) and event.error:
            raise SystemError(event.error)
        if isinstance(event, Routed):
            self.routes |= dict.fromkeys(event.run_ids, event)

    def keep_going(self, resumable: bool = True) -> bool:
        return True

    def history(self, run: Run) -> dict[int, dict[str, float]]:
        points = (each for each in self.events if isinstance(each, Point) and each.run_id == run.id)
        return {point.step: point.metrics for point in points}
