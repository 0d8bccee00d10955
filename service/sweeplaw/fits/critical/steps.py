"""How many steps each run took to reach a target."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sweeplaw.analysis.axes import group_numbers
from sweeplaw.analysis.results import Results

TOO_SOON = 0.0
"""The steps of a run that had reached the target by its first evaluation."""


def read_scores(results: Results) -> pd.DataFrame:
    """`run`, `step` and `score`, which is higher where the metric is better, of the runs that have ended."""
    assert results.histories is not None
    points = results.histories([results.metric])
    ended = results.state.index[results.state.isin(["completed", "diverged"])]
    points = points[points["run"].isin(ended)]
    return points.assign(score=points[results.metric] * (1 if results.goal == "max" else -1))


def usual_target(results: Results, scores: pd.DataFrame, slicing: Sequence[str]) -> float:
    """A score that most of every slice's batch sizes reach, and reach well before they level off."""
    late = scores[scores["step"] <= scores.groupby("run")["step"].transform("max") / 2]
    reached = (late if len(late) else scores).groupby("run")["score"].max().reindex(results.state.index)
    slices = group_numbers(results.parameters, slicing)
    best = reached.groupby([slices, results.parameters["batch_size"].to_numpy()]).max()
    return float(f"{best.groupby(level=0).quantile(0.25).min():.3g}")


def steps_to_reach(scores: pd.DataFrame, target: float) -> pd.Series:
    """By run, interpolated between evaluations. Infinite where the target was never reached."""
    scores = scores.dropna(subset="score")
    before = scores.groupby("run")[["step", "score"]].shift()
    share = (target - before["score"]) / (scores["score"] - before["score"])
    crossing = (before["step"] + share * (scores["step"] - before["step"])).fillna(TOO_SOON)
    first = crossing[scores["score"] >= target].groupby(scores["run"]).first()
    return first.reindex(scores["run"].unique(), fill_value=np.inf)
