"""Tables of lr and batch size at several sizes of model and data, whose true laws are known."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweeplaw.analysis.estimate import Floats
from sweeplaw.analysis.results import Results
from sweeplaw.fits.transfer.fit import fit_transfer
from tests.support.searching import play
from tests.support.simulated_sweeps import as_results

PARAMS, TOKENS = [2e7, 8e7, 3.2e8], [1e9, 4e9, 1.6e10]
TARGET = {"params": 1.28e9, "tokens": 6.4e10}
SETTINGS = ("lr", "batch_size")
LAYOUTS = ("moving grid", "shared phase", "fixed grid", "random", "search")

SHAPES: dict[str, Callable[[float], float]] = {
    "parabola": lambda u: u**2,
    "cliff": lambda u: (math.expm1(min(2.5 * u, 20)) / 2.5 - u) * 0.8,
    "divergence": lambda u: u**2 if u < 1.2 else math.nan,
    "kink": lambda u: 1.8 * u if u > 0 else -0.6 * u,
    "plateau": lambda u: -3 * math.expm1(-(u**2) / 3),
}
"""The excess loss at a log distance from the best lr, in units of the depth. 0 is the minimum of each."""


@dataclass(frozen=True)
class TrueLaw:
    shape: str
    origin: Floats
    """The logs of the best settings at the smallest size."""
    exponents: Floats  # [setting, size]
    depths: Floats  # [setting]
    coupling: float
    """The exponent with which the best lr follows the batch size within one size."""
    noise: float

    def get_optimum(self, params: float, tokens: float) -> Floats:
        return np.exp(self.origin + self.exponents @ np.log([params / PARAMS[0], tokens / TOKENS[0]]))

    def compute_loss(self, config: dict[str, float], rng: np.random.Generator) -> float:
        params, tokens = config["params"], config["tokens"]
        lr, batch = np.log([config[name] for name in SETTINGS] / self.get_optimum(params, tokens))
        excess = self.depths @ [SHAPES[self.shape](lr - self.coupling * batch), batch**2]
        floor = 1.8 + 400 / params**0.34 + 400 / tokens**0.28
        return float(floor * (1 + 2 * np.tanh(excess / 2) + rng.normal(0, self.noise)))


def draw_law(shape: str, layout: str, rng: np.random.Generator) -> TrueLaw:
    exponents = rng.uniform([[-0.7, -0.1], [-0.2, 0.2]], [[-0.2, 0.3], [0.1, 0.7]])
    if layout == "shared phase":
        # Sizes are a factor of 4 apart, so every optimum moves by whole steps of the factor-2 grid.
        exponents = np.array([[-0.5, 0], [0, 0.5]])
    origin = np.log([2e-3, 48]) + rng.uniform(-0.7, 0.7, 2)
    depths = rng.uniform([0.004, 0.002], [0.015, 0.008])
    return TrueLaw(shape, origin, exponents, depths, rng.uniform(0, 0.5), rng.uniform(2e-4, 1e-3))


def render_results(law: TrueLaw, layout: str, rng: np.random.Generator) -> Results:
    if layout == "search":
        parameters = {
            "params": PARAMS,
            "tokens": TOKENS,
            "lr": {"min": 1e-5, "max": 0.1, "log": True},
            "batch_size": {"min": 2, "max": 4096, "log": True},
        }
        spec = {"parameters": parameters, "search": "scaling", "target": TARGET, "max_runs": 80}
        return play(
            spec | {"search_seed": int(rng.integers(1000))}, lambda run, _: law.compute_loss(run, rng)
        )
    configs = [
        {"params": params, "tokens": tokens, "lr": lr, "batch_size": round(batch_size)}
        for params, tokens in itertools.product(PARAMS, TOKENS)
        for lr, batch_size in _generate_settings(law, layout, law.get_optimum(params, tokens), rng)
    ]
    table = pd.DataFrame(configs).assign(loss=[law.compute_loss(config, rng) for config in configs])
    return as_results(table, "loss", "min")


def _generate_settings(
    law: TrueLaw, layout: str, optimum: Floats, rng: np.random.Generator
) -> Iterator[Floats]:
    """The range follows the optimum with an error, except in a fixed grid, which the optimum can leave."""
    centre = np.exp(law.origin) if layout == "fixed grid" else optimum * np.exp(rng.normal(0, 0.4, 2))
    if layout == "random":
        yield from centre * np.exp(rng.uniform(-1.7, 1.7, (14, 2)))
        return
    for steps in itertools.product(range(-2, 3), repeat=2):
        yield 2.0 ** (np.log2(centre).round() + steps)


def score_table(shape: str, layout: str, seed: list[int]) -> list[dict[str, float | str]]:
    """Return a row for each setting. One that the fit refuses has no `covered` and no `error`."""
    rng = np.random.default_rng(seed)
    law = draw_law(shape, layout, rng)
    results = render_results(law, layout, rng)
    settings = fit_transfer(results, TARGET).settings
    compute = results.parameters[list(TARGET)].astype(float).prod(axis="columns").sum() / math.prod(
        TARGET.values()
    )
    rows = []
    for name, truth in zip(SETTINGS, law.get_optimum(**TARGET), strict=True):
        value = settings.get(name)
        row = {"shape": shape, "layout": layout, "setting": name, "compute": compute}
        row["answered"] = value is not None and value.low is not None
        if row["answered"]:
            row["covered"] = value.covers(truth)
            row["error"] = math.log(value.estimate / truth)
            row["half_width"] = math.log(value.high / value.low) / 2
        rows.append(row)
    return rows
