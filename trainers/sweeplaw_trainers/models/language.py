"""A pre-norm decoder in operations that vmap can stack. Importing this imports torch."""

import math

import torch
from torch import Tensor, nn

_HIDDEN = -1e9


class _Layer(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float, scale: float) -> None:
        super().__init__()
        self.heads, self.scale = heads, scale
        self.norm, self.dropout = nn.LayerNorm(width), nn.Dropout(dropout)
        self.projections, self.out = nn.Linear(width, 3 * width, False), nn.Linear(width, width, False)
        self.dense = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width, False),
            nn.GELU(),
            nn.Linear(4 * width, width, False),
        )

    def forward(self, states: Tensor, future: Tensor) -> Tensor:
        # Each is (batch, heads, tokens, width / heads).
        query, key, value = (
            self.projections(self.norm(states)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        weights = (query * self.scale @ key.mT + future).softmax(-1)
        states = states + self.dropout(self.out((weights @ value).transpose(1, 2).flatten(2)))
        return states + self.dropout(self.dense(states))


class LanguageModel(nn.Module):
    """Under μP, attention and the output shrink with `base_width / width`. Without it the two are equal."""

    future: Tensor

    def __init__(
        self,
        vocabulary: int,
        tokens: int,
        width: int,
        depth: int,
        heads: int,
        dropout: float,
        base_width: int,
    ) -> None:
        super().__init__()
        self.output_scale, attention_scale = base_width / width, math.sqrt(base_width * heads) / width
        self.embedding, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(tokens, width)
        self.layers = nn.ModuleList(_Layer(width, heads, dropout, attention_scale) for _ in range(depth))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, vocabulary, False)
        for table in (self.embedding, self.positions):
            nn.init.normal_(table.weight, std=0.1)
        nn.init.uniform_(self.head.weight, -(base_width**-0.5), base_width**-0.5)
        self.register_buffer("future", torch.full((tokens, tokens), _HIDDEN).triu(1), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        states = self.embedding(tokens) + self.positions.weight
        for layer in self.layers:
            states = layer(states, self.future)
        return self.head(self.norm(states) * self.output_scale)
