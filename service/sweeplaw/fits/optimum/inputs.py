"""Which of the other parameters can be a law's inputs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sweeplaw.analysis import axes

_LEAST_INDEPENDENCE = 0.03
"""The share of an input's spread that the inputs before it must leave unexplained."""
_LEAST_SCATTERED = 16
_RUNS_PER_BAND, _BANDS = 16, 3


def is_scattered(table: pd.DataFrame, name: str) -> bool:
    """Whether nearly every setting has a value of its own, as in a random search."""
    column = table[name].dropna()
    settings = len(table.drop_duplicates())
    return axes.is_numeric(column) and column.nunique() > max(_LEAST_SCATTERED, settings / 2)


def fill_bands(runs: int, scattered: int) -> bool:
    """Whether so many runs are enough for a law in so many scattered inputs."""
    return runs >= _RUNS_PER_BAND * _BANDS**scattered


def inseparable(table: pd.DataFrame, names: Sequence[str]) -> dict[str, str]:
    """The inputs that can have no exponent of their own, each with the reason."""
    logs = pd.DataFrame({name: axes.to_log(name, table[name]) for name in names}).dropna().drop_duplicates()
    kept: list[str] = []
    reasons = {}
    for name in names if len(logs) > 1 else ():
        own = logs[name].to_numpy()
        if axes.barely_varies(np.exp(own)) and np.ptp(own):
            reasons[name] = (
                f"{name} varies by only {np.expm1(np.ptp(own)):.1%}, so it is no input of the law."
            )
            continue
        others = np.column_stack([np.ones(len(logs)), logs[kept]])
        slopes = np.linalg.lstsq(others, own)[0]
        if kept and np.ptp(own) and (own - others @ slopes).std() < _LEAST_INDEPENDENCE * own.std():
            shares = np.abs(slopes[1:]) * logs[kept].std().to_numpy() / own.std()
            mates = " and ".join(other for other, share in zip(kept, shares, strict=True) if share > 0.05)
            reasons[name] = (
                f"{name} moves with {mates}, so their effects cannot be told apart: "
                f"the law in {mates} includes both."
            )
        else:
            kept.append(name)
    return reasons
