"""Simulated sweeps whose loss depends on `lr` and `dropout`, and not on UNUSED_PARAMETERS."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from sweeplaw_trainers.contract.allowance import Stopping
from sweeplaw_trainers.contract.runs import Point
from tests.support.searching import play

UNUSED_PARAMETERS = {
    "decay": {"min": 1e-6, "max": 0.1, "log": True},
    "warmup": {"min": 0, "max": 500},
    "norm": ["layer", "rms", "none"],
}
_USED_PARAMETERS = {"lr": {"min": 1e-5, "max": 1.0, "log": True}, "dropout": {"min": 0.0, "max": 0.6}}
_STEP_COUNT = 10


def simulate_sweep(search, run_count, seed, prune=False):
    """Return the results of the real `search`, and with `prune` of the real successive halving."""
    rng = np.random.default_rng(seed)
    best_log_lr = rng.uniform(-4, -2)
    stopping = Stopping("halving", "loss", "min", grace=0.1, factor=3)
    states = []

    def train(config, _):
        if config["lr"] > 0.3:
            states.append("diverged")
            return math.nan
        final_loss = 1 + 0.2 * (math.log10(config["lr"]) - best_log_lr) ** 2 + 0.5 * config["dropout"]
        run_id = str(len(states))
        stopping.budgets = {run_id: _STEP_COUNT}
        for step in range(1, _STEP_COUNT + 1):
            loss = final_loss + 1 / step + rng.normal(0, 0.02)
            if prune and stopping.losers([Point(run_id, step, {"loss": loss})]):
                break
        states.append("completed" if step == _STEP_COUNT else "pruned")
        return loss

    parameters = _USED_PARAMETERS | UNUSED_PARAMETERS
    spec = {"search": search, "max_runs": run_count, "search_seed": seed, "parameters": parameters}
    results = play(spec, train, workers=4)
    return replace(results, state=pd.Series(states))
