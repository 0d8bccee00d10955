"""Predicting each group of Step Law's table from the others."""

from pathlib import Path

import numpy as np
import pandas as pd

from sweeplaw.fits.optimum.answer import OptimumFit
from sweeplaw.fits.optimum.fit import fit_optimum
from tests.support.simulated_sweeps import as_results

LOSS = "smooth loss"


def read_table(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / "tables" / "steplaw-dense.csv")[["N", "D", "bs", "lr", LOSS]]


def fit_table(table: pd.DataFrame, predict: dict[str, float] | None = None) -> OptimumFit:
    return fit_optimum(as_results(table, LOSS, "min"), "bs", over=["N", "D"], tuned=["lr"], predict=predict)


def held_out_regrets(table: pd.DataFrame) -> pd.Series:
    """For each group, how many percent above its best loss the run nearest the prediction is."""
    regrets = {}
    for (size, tokens), group in table.groupby(["N", "D"]):
        prediction = fit_table(table.drop(group.index), {"N": size, "D": tokens}).model_dump()["prediction"]
        distance = sum(np.log(group[name] / prediction[name]["estimate"]) ** 2 for name in ("bs", "lr"))
        regrets[size, tokens] = 100 * (group[LOSS][distance.idxmin()] / group[LOSS].min() - 1)
    return pd.Series(regrets).rename_axis(["N", "D"])
