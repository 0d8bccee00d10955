"""A row for each result along the axis: a run's last, or each of its evaluations where the axis is time."""

import numpy as np
import pandas as pd

from sweeplaw.analysis.axes import is_numeric
from sweeplaw.analysis.results import Results
from sweeplaw_trainers.contract import predictions
from sweeplaw_trainers.contract.names import chosen_on, match_name

SIZES = ("width", "d_model", "train_size")
TIME = ("epochs", "steps")
_LEAST_VOTERS = 3


def reads_histories(results: Results, along: str) -> bool:
    return along in TIME and along not in results.swept and results.histories is not None


def observe(results: Results, along: str) -> pd.DataFrame:
    """Indexed by run: `value`, `metric`, `train_error`, `early_stopped` and `diverged`."""
    ended = results.state.index[results.state.isin(["completed", "diverged"])]
    final = pd.DataFrame(
        {"metric": results.metrics.get(results.metric), "diverged": results.state == "diverged"}
    )
    final = final.astype({"metric": float}).assign(train_error=training_error(results.metrics)).loc[ended]
    points = _points(results)
    if reads_histories(results, along):
        points = points[points.index.isin(ended)]
        own = results.parameters.loc[points.index]
        sized = along == "epochs" and {"batch_size", "train_size"} <= set(own)
        value = points["step"] * own["batch_size"] / own["train_size"] if sized else points["step"]
        table = points.assign(value=value, diverged=points["metric"].isna())
    else:
        by_run = points["early_stopped"].groupby(level=0)
        # A run that was evaluated once offers nowhere to stop.
        stopped = by_run.last().where(by_run.size() > 1)
        table = final.assign(
            value=results.parameters[along][ended].astype(float), early_stopped=stopped.reindex(ended)
        )
    table["metric"] = table["metric"].where(np.isfinite(table["metric"]) & ~table["diverged"])
    return table[np.isfinite(table["value"].astype(float)) & (table["metric"].notna() | table["diverged"])]


def _points(results: Results) -> pd.DataFrame:
    if results.histories is None or results.metric not in results.metrics:
        return pd.DataFrame(columns=["step", "metric", "train_error", "early_stopped"], dtype=float)
    chooser = chosen_on(results.metric, list(results.metrics))
    known = [name for name in ("train_error", "train_accuracy") if name in results.metrics]
    points = results.histories(list(dict.fromkeys([results.metric, chooser, *known]))).set_index("run")
    score = points[chooser] * (1 if results.goal == "max" else -1)
    best_yet = score > score.groupby(level=0).cummax().groupby(level=0).shift().fillna(-np.inf)
    stopped = points[results.metric].where(best_yet).groupby(level=0).ffill()
    return points[["step"]].assign(
        metric=points[results.metric], train_error=training_error(points), early_stopped=stopped
    )


def training_error(metrics: pd.DataFrame) -> pd.Series | float:
    """From 0 to 1. A column that only copies the test error is none."""
    for name in ("train_error", "train_accuracy"):
        if (found := match_name(name, list(metrics))) and is_numeric(metrics[found]):
            twin = match_name(name.replace("train", "test"), list(metrics))
            if twin and metrics[found].nunique() > 1 and metrics[twin].equals(metrics[found]):
                continue
            share = metrics[found] / (100 if metrics[found].max() > 1 else 1)
            return share if name == "train_error" else 1 - share
    return np.nan


def vote(encoded: list[bytes]) -> tuple[float, float] | tuple[None, None]:
    """The runs' mean test error, and that of their plurality vote, in which a tie is drawn by lot."""
    if len(encoded) < _LEAST_VOTERS or len({len(each) for each in map(predictions.decode, encoded)}) > 1:
        return None, None
    mistakes = np.array([predictions.decode(each) for each in encoded])  # [run, example]; 0 is right
    support = np.array([(mistakes == each).sum(axis=0) for each in mistakes])
    winners = support == support.max(axis=0)
    return float((mistakes > 0).mean()), float(
        ((mistakes > 0) * winners / winners.sum(axis=0)).sum(axis=0).mean()
    )
