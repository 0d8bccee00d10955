"""Storing results that were trained elsewhere."""

import secrets
import time
from collections.abc import Sequence
from typing import Any

import pandas as pd
import sqlalchemy as sa

from sweeplaw.analysis.axes import plain
from sweeplaw.analysis.objectives import goals_of
from sweeplaw.spec.model import SweepSpec
from sweeplaw.store.database import as_json, in_batches, insert_many
from sweeplaw.store.schema import points, runs, sweeps
from sweeplaw.store.submission import append_to_sweep, create_sweep
from sweeplaw.tables.table import Imported


def import_sweep(connection: sa.Connection, owner: str, name: str, imported: Imported) -> str:
    """Its runs are its own: nothing says that two rows with equal values came from the same code and data."""
    results = imported.results
    objectives = [{"metric": metric, "goal": goal} for metric, goal in goals_of(results).items()]
    search = "tpe" if imported.space else "grid"
    spec = SweepSpec.read(
        {
            "name": name,
            "parameters": imported.space,
            "objective": objectives,
            "constraints": {metric: bounds.model_dump() for metric, bounds in results.constraints.items()},
            "search": search,
        }
    )
    # Not validated, since the fit names parameters that the spec does not have.
    spec = spec.model_copy(update={"fit": imported.fit})
    sweep_id = create_sweep(connection, owner, spec, results.swept, [imported.reading, *imported.warnings])
    changes = {"imported": True, "derived": sorted(results.derived)}
    connection.execute(sweeps.update().filter_by(id=sweep_id).values(changes))
    prefix = secrets.token_hex(9)
    run_ids = [f"{prefix}{row:06x}" for row in range(len(results.state))]
    history = (results.histories or _no_history)(list(results.metrics))
    constant = {
        "pack_key": "",
        "lineage": "",
        "dataset": "",
        "code": "",
        "memory": 0,
        "work": 0,
        "planned_steps": 1,
        "failures": 0,
        "ended_at": time.time(),
    }
    columns = {
        "id": run_ids,
        "config": [{key: plain(value) for key, value in row.items()} for row in _rows(results.parameters)],
        "metrics": _rows(results.metrics),
        "step": history.groupby("run")["step"].max().reindex(results.state.index, fill_value=0).tolist(),
        "state": results.state.tolist(),
        "seed": results.seed.tolist(),
    }
    rows = (dict(zip(columns, row, strict=True)) | constant for row in zip(*columns.values(), strict=True))
    for batch in in_batches(rows):
        connection.execute(runs.insert(), batch)
    owners = history["run"].map(dict(zip(results.state.index, run_ids, strict=True)))
    metrics = map(as_json, _rows(history.drop(columns=["run", "step"])))
    insert_many(connection, points, list(zip(owners, history["step"].tolist(), metrics, strict=True)))
    append_to_sweep(connection, sweep_id, run_ids)
    return sweep_id


def _no_history(_: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame({"run": [], "step": []}, dtype=int)


def _rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Without the missing values."""
    names = list(table)
    return [
        {name: value for name, value in zip(names, row, strict=True) if value is not None and value == value}
        for row in table.to_numpy(dtype=object).tolist()
    ]
