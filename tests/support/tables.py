"""Tables with known answers, and the way that `sweeplaw fit FILE` answers them."""

import itertools

import numpy as np
import pandas as pd

from sweeplaw.fits import choose_fit, run_fit
from sweeplaw.spec.options import ImportOptions
from sweeplaw.tables.table import read_results

RATES = [0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.064]
BEST = 0.007


def grid(**axes):
    return pd.DataFrame(itertools.product(*axes.values()), columns=list(axes))


def bowl(values, best=BEST, noise=0.002):
    return 1 + 0.05 * np.log(values / best) ** 2 + np.random.default_rng(0).normal(0, noise, len(values))


def sweep(**axes):
    table = grid(**axes, lr=RATES)
    return table.assign(val_loss=bowl(table["lr"]))


def read(table, **options):
    body = table.to_csv(index=False) if isinstance(table, pd.DataFrame) else table
    return read_results(body if isinstance(body, bytes) else body.encode(), ImportOptions(**options))


def fit(imported, **asked):
    return run_fit(*choose_fit(imported.fit, asked), imported.results)


def best_lr(imported):
    [optimum] = fit(imported).optima
    assert optimum.status == "interior"
    return optimum["lr"].estimate
