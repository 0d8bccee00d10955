"""Public tables of language models, the standard fit, and a trial of both fits on the largest runs."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.special import logsumexp

from sweeplaw.fits.scaling.surface import Surface

COLUMNS = ["params", "tokens", "loss"]


class Trial(NamedTuple):
    standard_error: float
    error: float
    coverage: float
    reach: float


def public_tables(folder):
    tables = {
        name: pd.read_csv(folder / f"{name}.csv") for name in ("chinchilla", "marin-dclm", "llama3-isoflops")
    }
    tables |= {f"gadre-{name}": rows for name, rows in pd.read_csv(folder / "gadre.csv").groupby("dataset")}
    tuned = pd.read_csv(folder / "steplaw-dense.csv").groupby(["N", "D"])["smooth loss"].min()
    tables["steplaw-dense"] = tuned.reset_index().set_axis(COLUMNS, axis=1)
    return {name: table[COLUMNS].astype(float) for name, table in tables.items()}


def standard_fit(size, data, loss):
    """Hoffmann et al.'s third approach, on logarithms. It returns the law as a function."""

    def law(terms, at_size, at_data):
        a, b, floor, alpha, beta = terms
        x, y = at_size - size.mean(), at_data - data.mean()
        return loss.mean() + logsumexp([a - alpha * x, b - beta * y, np.full_like(x, floor)], axis=0)

    fits = (
        least_squares(
            lambda terms: law(terms, size, data) - loss,
            [-1.5, -1.5, *start],
            loss="huber",
            f_scale=1e-3,
            max_nfev=400,
        )
        for start in product((-0.4, -1.5), (0.15, 0.5), (0.15, 0.5))
    )
    best = min(fits, key=lambda each: each.cost)
    return lambda at_size, at_data: law(best.x, at_size, at_data)


def on_the_largest_runs(table):
    """Fitted on runs with at most a tenth of the largest compute, and judged on those with over a third."""
    compute, logs = table["params"] * table["tokens"], np.log(table[COLUMNS])
    fitted = logs[compute <= compute.max() / 10].to_numpy().T
    *place, loss = logs[compute > compute.max() / 3].to_numpy().T
    surface = Surface(*fitted)
    errors, reach = np.abs(surface.predict(*place) - loss), surface.reach(*place)
    return Trial(
        np.abs(standard_fit(*fitted)(*place) - loss).mean(),
        errors.mean(),
        (errors <= reach).mean(),
        reach.mean(),
    )
