"""Turn a table of runs into one curve of cost against the parameter's logarithm for each slice."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sweeplaw.analysis import axes
from sweeplaw.analysis.axes import group_numbers
from sweeplaw.analysis.estimate import Floats, Value
from sweeplaw.fits.optimum.answer import CurvePoint
from sweeplaw.fits.optimum.noise import Noise, measure_noise, seed_offsets
from sweeplaw.fits.optimum.question import Question
from sweeplaw.fits.optimum.runs import Runs


@dataclass(frozen=True)
class Slice:
    """The cells that share the law's inputs, in order of `x`. A cell is one value's runs."""

    at: dict[str, Value]
    x: Floats
    cost: Floats
    """The mean of the runs' costs. Infinite where the cell is lost to divergence."""
    counts: Floats
    variance: Floats
    """Between the cell's seeds."""
    curve: list[CurvePoint]
    best_tried: Value
    best_tuned: dict[str, Value]
    off_axis_is_best: bool
    """A value with no logarithm, such as 0, beats every other."""

    @property
    def lost(self) -> NDArray[np.bool_]:
        return np.isinf(self.cost)

    @property
    def best(self) -> int:
        return int(self.cost.argmin())

    @property
    def excess(self) -> Floats:
        return self.cost - self.cost[self.best]


def cut_slices(runs: Runs, question: Question) -> tuple[list[Slice], Noise | None]:
    """The slices, and the seed noise where there are seeds to measure it."""
    cell = group_numbers(runs.settings, [*question.slicing, question.parameter, *question.tuned])
    cells = _summarise(runs, question, cell)
    noise = _noise_of(cells)
    if noise is not None:
        cells, noise = _without_seed_luck(runs, cell, cells, noise)
    winners = cells.sort_values("cost", kind="stable").drop_duplicates(["slice", "value"])
    winners = winners.sort_values(["slice", "x", "value"], kind="stable")
    columns = {name: winners[name].to_numpy() for name in winners}
    settings = {name: runs.settings[name].to_numpy() for name in runs.settings}
    rows = np.split(np.arange(len(winners)), np.flatnonzero(np.diff(columns["slice"])) + 1)
    return [_slice({k: v[own] for k, v in columns.items()}, settings, question) for own in rows], noise


def _summarise(runs: Runs, question: Question, cell: NDArray[np.intp]) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "slice": group_numbers(runs.settings, question.slicing),
            "value": runs.settings[question.parameter].to_numpy(),
            "row": np.arange(len(cell)),
            "x": runs.x,
            "tried": runs.tried,
            "metric": runs.metric,
            "cost": runs.cost,
        }
    )
    grouped = table.groupby(cell)
    cells = grouped[["slice", "value", "row"]].first().join(grouped[["x", "metric", "cost"]].mean())
    cells = cells.assign(runs=grouped.size(), counts=grouped["cost"].count(), std=grouped["metric"].std())
    cells["tried"] = table.sort_values("cost", kind="stable").groupby(pd.Series(cell))["tried"].first()
    # One diverged seed condemns its cell: nobody wants a setting that fails one time in three.
    cells["cost"] = cells["cost"].where(cells["counts"] == cells["runs"], np.inf)
    return cells.assign(variance=grouped["cost"].var().fillna(0.0))


def _excess(cells: pd.DataFrame) -> Floats:
    return np.asarray(cells["cost"] - cells.groupby("slice")["cost"].transform("min"), dtype=float)


def _noise_of(cells: pd.DataFrame) -> Noise | None:
    kept = cells[np.isfinite(cells["cost"])]
    return measure_noise(kept["variance"].to_numpy(), kept["counts"].to_numpy(float), _excess(kept))


def _without_seed_luck(
    runs: Runs, cell: NDArray[np.intp], cells: pd.DataFrame, noise: Noise
) -> tuple[pd.DataFrame, Noise]:
    kept = np.isfinite(cells["cost"].to_numpy())[cell]
    cost, own = runs.cost[kept], cell[kept]
    weight = 1 / np.maximum(noise.variance(_excess(cells)[own]), cells["variance"].to_numpy()[own] / 9)
    offsets = seed_offsets(cost, own, runs.seed[kept], weight)
    grouped = pd.Series(cost - offsets).groupby(own)
    freedom = len(cost) - grouped.ngroups
    spent = min(len(np.unique(offsets)) - 1, freedom - 1)
    adjusted = cells.copy()
    adjusted.loc[np.unique(own), "cost"] = grouped.mean()
    adjusted.loc[np.unique(own), "variance"] = grouped.var().fillna(0.0) * freedom / (freedom - spent)
    return adjusted, _noise_of(adjusted) or noise


def _slice(cells: dict[str, Floats], settings: dict[str, Floats], question: Question) -> Slice:
    winner = int(cells["cost"].argmin())
    row = int(cells["row"][winner])
    on_axis = np.isfinite(cells["x"])
    return Slice(
        at={name: axes.plain(settings[name][row]) for name in question.slicing},
        x=cells["x"][on_axis],
        cost=cells["cost"][on_axis],
        counts=cells["runs"][on_axis].astype(float),
        variance=cells["variance"][on_axis],
        curve=[_curve_point(cells, index) for index in np.argsort(cells["value"])],
        best_tried=axes.plain(cells["tried"][winner]) if np.isfinite(cells["cost"][winner]) else None,
        best_tuned={name: axes.plain(settings[name][row]) for name in question.tuned},
        off_axis_is_best=not on_axis[winner],
    )


def _curve_point(cells: dict[str, Floats], index: int) -> CurvePoint:
    value, mean, std = (axes.plain(cells[name][index]) for name in ("value", "metric", "std"))
    runs = int(cells["runs"][index])
    diverged = runs - int(cells["counts"][index])
    return CurvePoint.model_validate(
        {"value": value, "mean": mean, "std": std, "runs": runs, "diverged": diverged}
    )
