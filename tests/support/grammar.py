"""Plugins as users might write them: layers of `torch.nn` with drawn arguments, among Python habits."""

import random
import re
from pathlib import Path
from typing import NamedTuple

WIDTH = 8
HABITS_SOURCE = Path(__file__).with_name("habits.py").read_text()
HABITS = re.findall(r"(?m)^class ([A-Z]\w+)\(", HABITS_SOURCE)
"""Each is a layer from (batch, WIDTH) to the same."""

# `<a|b>` is a choice, and D the width.
UNITS = (
    "<nn.ReLU(<|True>)|nn.Tanh()|nn.Sigmoid()|nn.GELU(<|'tanh'>)|nn.SiLU()|nn.ELU(<1.0|0.5>)|nn.SELU()|nn.Mish()"
    "|nn.LeakyReLU(<0.01|0.3>)|nn.Softplus(<1|3>)|nn.Hardswish()|nn.Hardsigmoid()|nn.Hardtanh()|nn.ReLU6()"
    "|nn.Softsign()|nn.PReLU()|nn.CELU()|nn.RReLU()|nn.LogSigmoid()|nn.Tanhshrink()|nn.Softshrink(0.1)>"
)
ON_VECTORS = [
    "nn.Linear(D, D, bias=<True|False>)",
    "nn.LazyLinear(D)",
    "nn.Linear(D, 2 * D), nn.GLU()",
    "nn.BatchNorm1d(D, momentum=<0.1|0.5|None>, affine=<True|False>, track_running_stats=<True|True|False>)",
    "nn.LayerNorm(D, elementwise_affine=<True|False>)",
    "nn.RMSNorm(D)",
    "nn.GroupNorm(2, D)",
    "nn.Dropout(<0.0|0.1|0.5>)",
    "nn.AlphaDropout(0.1)",
    "nn.<Softmax|LogSoftmax>(-1)",
    "nn.utils.parametrizations.<weight_norm|spectral_norm|orthogonal>(nn.Linear(D, D))",
    "nn.utils.spectral_norm(nn.Linear(D, D))",
    "nn.Linear(D, D).requires_grad_(False)",
    "*[nn.Linear(D, D)] * 2",
]
ON_IMAGES = [
    "nn.Conv2d(4, 4, 3, padding=1, groups=<1|2|4>, bias=<True|False>)",
    "nn.Conv2d(4, 4, 3, padding='same', dilation=<1|2>)",
    "nn.Conv2d(4, 4, 3, padding=1, padding_mode='<reflect|replicate|circular>')",
    "nn.Conv2d(4, 4, <1|3>, stride=2, padding=1)",
    "nn.ConvTranspose2d(4, 4, 3, padding=1)",
    "nn.BatchNorm2d(4, affine=<True|False>)",
    "nn.InstanceNorm2d(4, affine=<True|False>, track_running_stats=<True|False>)",
    "nn.GroupNorm(<1|2>, 4)",
    "nn.LocalResponseNorm(2)",
    "nn.MaxPool2d(<2|3>, 1, 1, ceil_mode=<True|False>)",
    "nn.AvgPool2d(3, 1, 1, count_include_pad=<True|False>)",
    "nn.<Dropout|Dropout2d>(0.2)",
    "nn.ZeroPad2d(1)",
    "nn.Upsample(size=6, mode='<nearest|bilinear>')",
    "nn.ChannelShuffle(2)",
]
EMBEDDINGS = [
    "nn.Embedding(12, D)",
    "nn.Embedding(12, D)",
    "nn.Embedding(12, D, <padding_idx=0|padding_idx=3|max_norm=1.0|scale_grad_by_freq=True>)",
    "nn.Embedding.from_pretrained(torch.randn(12, D), freeze=<True|False>)",
]
ON_SEQUENCES = [
    "nn.TransformerEncoderLayer(D, 2, 16, <0.0|0.1>, batch_first=True, norm_first=<True|False>)",
    "first(nn.<LSTM|GRU|RNN>(D, D, batch_first=True))",
    "attention(D)",
    "turned(nn.Conv1d(D, D, 3, padding=1))",
    "nn.LayerNorm(D)",
    "nn.Linear(D, D)",
    "nn.Dropout(0.1)",
]
OPTIMIZERS = [
    {"optimizer": "sgd", "lr": 0.01, "momentum": 0.9},
    {"optimizer": "sgd", "lr": 0.05, "weight_decay": 0.01},
    {"optimizer": "adam", "lr": 0.003},
    {"optimizer": "adamw", "lr": 0.003, "weight_decay": 0.1},
]


class Plugin(NamedTuple):
    layers: str
    data: str
    optimizer: dict

    @property
    def source(self):
        return (
            f"{HABITS_SOURCE}\n\nfrom sweeplaw_trainers import model\n\n"
            f"def build():\n    return nn.Sequential({self.layers}, nn.Linear(D, 3))\n"
            "model('drawn')(build)\n"
        )


def chosen(template, rng):
    while match := re.search(r"<([^<>]*)>", template):
        template = template[: match.start()] + rng.choice(match[1].split("|")) + template[match.end() :]
    return template


def with_habit(habit, optimizer=OPTIMIZERS[2]):
    return Plugin(f"nn.Flatten(), nn.Linear(36, D), {habit}(), nn.Tanh()", "images", optimizer)


def draw(seed):
    rng = random.Random(seed)

    def some(kinds, most):
        return [
            each
            for _ in range(rng.randint(0, most))
            for each in (rng.choice(kinds), UNITS)[: rng.randint(1, 2)]
        ]

    match kind := rng.choice(["vectors", "vectors", "images", "tokens"]):
        case "vectors":
            layers = ["nn.Flatten()", "nn.Linear(36, D)"]
        case "images":
            pool = "nn.Adaptive<Avg|Avg|Max>Pool2d(2)"
            layers = [
                "nn.Conv2d(1, 4, 3, padding=1)",
                *some(ON_IMAGES, 2),
                pool,
                "nn.Flatten(), nn.Linear(16, D)",
            ]
        case _:
            layers = [rng.choice(EMBEDDINGS), *some(ON_SEQUENCES, 2), "nn.Flatten(), nn.Linear(5 * D, D)"]
    layers += some(ON_VECTORS, 2)
    layers += [f"{rng.choice(HABITS)}()" for _ in range(rng.choice([0, 0, 1, 2]))]
    # A layer that works in place needs an input that no other's gradient depends on.
    source = chosen(", ".join(layers), rng).replace("nn.ReLU(True)", "Doubling(), nn.ReLU(True)")
    return Plugin(source, "tokens" if kind == "tokens" else "images", rng.choice(OPTIMIZERS))
