"""Picking runs by their parameters."""

import json
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from sweeplaw.analysis.axes import is_numeric
from sweeplaw.analysis.estimate import Value
from sweeplaw.analysis.results import Results
from sweeplaw.core.errors import InvalidInput
from sweeplaw.spec.options import pairs
from sweeplaw_trainers.contract.names import match_name, unknown_name


def matching(results: Results, where: str | None) -> pd.Series:
    """`lr:0.1,optimizer:adam`. A name that comes twice may have either value."""
    wanted: dict[str, set[str]] = {}
    for name, text in pairs(where):
        if not (found := match_name(name, list(results.parameters))):
            raise InvalidInput("where", unknown_name("parameter", name, results.parameters))
        wanted.setdefault(found, set()).add(_unquoted(text))
    kept = pd.Series(True, results.state.index)
    for name, texts in wanted.items():
        column, numbers = results.parameters[name], pd.to_numeric(list(texts), errors="coerce")
        own = (
            column.isin(numbers[np.isfinite(numbers)])
            if is_numeric(column)
            else pd.Series(False, column.index)
        )
        kept &= own | column.astype(str).str.casefold().isin({text.casefold() for text in texts})
    return kept


def _unquoted(text: str) -> str:
    try:
        return json.loads(text) if text.startswith('"') else text
    except ValueError:
        raise InvalidInput("where", f"{text:.80} does not end with its closing quote") from None


def filtered(results: Results, where: str | None) -> Results:
    if not where:
        return results
    if not (kept := matching(results, where)).any():
        raise InvalidInput("where", f"no run has {where!r:.80}")
    return subset(results, kept)


def having(results: Results, values: Mapping[str, Value]) -> Results:
    kept = pd.Series(True, results.state.index)
    for name, value in values.items():
        column = results.parameters[name]
        kept &= column.isna() if value is None else column == value
    return subset(results, kept)


def subset(results: Results, kept: pd.Series) -> Results:
    histories, ids = results.histories, kept.index[kept]
    return replace(
        results,
        parameters=results.parameters[kept].infer_objects(),
        metrics=results.metrics[kept],
        state=results.state[kept],
        seed=results.seed[kept],
        configs=[config for config, is_kept in zip(results.configs, kept, strict=False) if is_kept],
        histories=histories and (lambda metrics: (points := histories(metrics))[points["run"].isin(ids)]),
    )
