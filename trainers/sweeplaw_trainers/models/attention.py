"""The Transformer of Vaswani et al., in operations that vmap can stack. Importing this imports torch."""

import math

import torch
from torch import Tensor, nn

from sweeplaw_trainers.contract.data import PADDING

_HIDDEN = -1e9


class _Attention(nn.Module):
    def __init__(self, size: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key_value, self.out = (
            nn.Linear(size, size),
            nn.Linear(size, 2 * size),
            nn.Linear(size, size),
        )
        self.dropout, self.norm = nn.Dropout(dropout), nn.LayerNorm(size)

    def forward(self, states: Tensor, context: Tensor, bias: Tensor) -> Tensor:
        projections = self.query(states), *self.key_value(context).chunk(2, -1)
        # (batch, heads, tokens, size / heads)
        query, key, value = (each.unflatten(-1, (self.heads, -1)).transpose(1, 2) for each in projections)
        weights = (query / math.sqrt(query.shape[-1]) @ key.mT + bias).softmax(-1)
        return self.norm(states + self.dropout(self.out((weights @ value).transpose(1, 2).flatten(2))))


class _Layer(nn.Module):
    def __init__(self, size: int, heads: int, dropout: float, *, decodes: bool) -> None:
        super().__init__()
        self.own = _Attention(size, heads, dropout)
        self.across = _Attention(size, heads, dropout) if decodes else None
        self.dense = nn.Sequential(
            nn.Linear(size, 4 * size), nn.ReLU(), nn.Linear(4 * size, size), nn.Dropout(dropout)
        )
        self.norm = nn.LayerNorm(size)

    def forward(self, states: Tensor, bias: Tensor, *source: Tensor) -> Tensor:
        states = self.own(states, states, bias)
        if self.across:
            states = self.across(states, *source)
        return self.norm(states + self.dense(states))


class Translator(nn.Module):
    positions: Tensor
    future: Tensor

    def __init__(
        self, vocabulary: int, tokens: int, size: int, depth: int, heads: int, dropout: float
    ) -> None:
        super().__init__()
        self.source, self.target = nn.Embedding(vocabulary, size), nn.Embedding(vocabulary, size)
        self.encoder = nn.ModuleList(_Layer(size, heads, dropout, decodes=False) for _ in range(depth))
        self.decoder = nn.ModuleList(_Layer(size, heads, dropout, decodes=True) for _ in range(depth))
        self.head = nn.Linear(size, vocabulary)
        dimensions = torch.arange(size)
        angles = torch.arange(tokens)[:, None] / 10_000 ** (dimensions // 2 * 2 / size)
        self.register_buffer("positions", torch.sin(angles + dimensions % 2 * math.pi / 2))
        self.register_buffer("future", torch.full((tokens, tokens), _HIDDEN).triu(1))

    def forward(self, pairs: Tensor) -> Tensor:
        """From (batch, 2, tokens), the source and the translation so far, to each next token's logits."""
        source, target = pairs.unbind(1)
        padding = (source == PADDING)[:, None, None] * _HIDDEN
        memory, states = self.source(source) + self.positions, self.target(target) + self.positions
        for layer in self.encoder:
            memory = layer(memory, padding)
        for layer in self.decoder:
            states = layer(states, self.future, memory, padding)
        return self.head(states)
