"""How much each swept parameter matters for a config's rank, with 95% intervals."""

import numpy as np
import pandas as pd
from pydantic import Field

from sweeplaw.analysis.axes import group_numbers
from sweeplaw.analysis.estimate import TAIL, Answer, Range
from sweeplaw.analysis.results import Results
from sweeplaw.analysis.variance_decomposition import sample_variances

_MIN_CONFIG_COUNT = 6
_MAX_CONFIG_COUNT = 5_000
NEGLIGIBLE_SHARE = 0.02
"""A parameter is reported to matter only if its whole interval lies above this."""


class Importances(Answer):
    metric: str
    configs: int
    summary: str
    """Which parameters are known to matter, or why the runs cannot tell."""
    items: dict[str, float] = Field(default_factory=dict)
    """The largest first. They sum to 1, and are empty where there are too few results."""
    intervals: dict[str, Range] = Field(default_factory=dict)
    """A 95% interval for each of `items`."""


def importances(results: Results) -> Importances:
    """Return each parameter's share of the explained variance of the configs' ranks."""
    table, ranks = _rank_ended_configs(results)
    config_count = len(table)
    table = table.sample(min(config_count, _MAX_CONFIG_COUNT), random_state=0)
    table = table.loc[:, table.nunique(dropna=False) > 1]
    ranks = ranks[table.index]
    answer = Importances(metric=results.metric, configs=config_count, summary="")
    if config_count < _MIN_CONFIG_COUNT:
        answer.summary = (
            f"Importances need results for {_MIN_CONFIG_COUNT} configs; there are {config_count}."
        )
        return answer
    if ranks.nunique() == 1:
        answer.summary = f"The runs cannot tell which parameters matter: all tie in {results.metric}."
        return answer
    draws = sample_variances(table, ranks.to_numpy())
    variances = pd.DataFrame(draws.by_parameter, columns=table.columns)
    explained = variances.sum(axis="columns")
    shares = variances.div(explained, axis="index")
    highs = shares.quantile(1 - TAIL)
    # The unexplained variance may be due to the other parameters. Without it in the denominator, pure noise
    # would be divided into shares that all lie above 0.
    lows = variances.div(explained + draws.unexplained, axis="index").quantile(TAIL)
    answer.items = shares.mean().sort_values(ascending=False).to_dict()
    answer.intervals = {
        name: Range(low=min(lows[name], share), high=max(highs[name], share))
        for name, share in answer.items.items()
    }
    answer.summary = _format_summary(answer)
    return answer


def _rank_ended_configs(results: Results) -> tuple[pd.DataFrame, pd.Series]:
    """Return the swept parameters of each config with an ended run, and the rank of its mean score.

    A pruned run counts with its last value. A config with a diverged seed, or with no value, ranks last.
    """
    ended = results.state.isin(["completed", "diverged", "pruned"])
    table = results.parameters.loc[ended, results.swept]
    scores = results.scores[ended].mask(results.state[ended] == "diverged", -np.inf)
    configs = group_numbers(table, results.swept)
    return table.groupby(configs).first(), scores.groupby(configs).mean().fillna(-np.inf).rank()


def _format_summary(answer: Importances) -> str:
    relevant = [name for name, interval in answer.intervals.items() if interval.low > NEGLIGIBLE_SHARE]
    if not relevant:
        return f"The runs cannot tell which parameters matter for {answer.metric}."
    summary = f"{answer.metric} depends on {', '.join(relevant)}."
    if others := [name for name in answer.items if name not in relevant]:
        summary += f" The runs cannot tell the share of {', '.join(others)} from about 0."
    return summary
