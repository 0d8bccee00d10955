import csv
import io
import math

import pytest

from sweeplaw.store.reports import record_events
from sweeplaw_trainers.contract.runs import Ended, Point
from tests.support.sweeps import lease_all, small_spec, submit

CURVES = {0.1: [0.5, 7.5e-05, 0.9], 0.2: [0.4, 0.3, 0.2], 0.3: [-math.inf, math.nan, 0.6]}


def played(api, database, objective):
    sweep_id, events = submit(api, small_spec(lr=list(CURVES)) | {"objective": objective}), []
    for run in lease_all(database, sweep_id):
        for step, loss in enumerate(CURVES[run.config["lr"]], start=1):
            events.append(Point(run.id, step, {"val_loss": loss, "test_loss": 3.0 - step}))
        events.append(Ended(run.id, "completed"))
    with database.write() as connection:
        record_events(connection, "lease", events)
    return sweep_id


@pytest.mark.parametrize(
    ("point", "query", "losses"),
    [
        ("final", "", [0.9, 0.2, 0.6]),
        ("best", "", [7.5e-05, 0.2, 0.6]),
        ("final", "point=best", [7.5e-05, 0.2, 0.6]),
    ],
)
def test_every_interface_reads_the_same_point(api, database, point, query, losses):
    sweep = f"/sweeps/{played(api, database, {'metric': 'val_loss', 'point': point})}"
    assert [run["metrics"]["val_loss"] for run in api.get(f"{sweep}/runs?{query}").json()["items"]] == losses
    exported = csv.DictReader(io.StringIO(api.get(f"{sweep}/runs.csv?{query}").text))
    assert [float(row["val_loss"]) for row in exported] == losses
    assert [item["mean"] for item in api.get(f"{sweep}/best?{query}").json()["items"]] == sorted(losses)
    curve = api.get(f"{sweep}/fits/optimum?parameter=lr&{query}").json()["optima"][0]["curve"]
    assert [each["mean"] for each in curve] == losses


def test_a_test_metric_is_read_where_validation_was_best(api, database):
    best = api.get(f"/sweeps/{played(api, database, 'val_loss')}/best?point=best&metric=test_loss").json()
    assert {item["config"]["lr"]: item["mean"] for item in best["items"]} == {0.1: 1.0, 0.2: 0.0, 0.3: 0.0}


def test_a_pruned_run_is_trained_whole_for_a_sweep_that_prunes_nothing(api, database):
    pruning = small_spec() | {"early_stopping": "median"}
    [run] = lease_all(database, submit(api, pruning))
    with database.write() as connection:
        record_events(connection, "lease", [Ended(run.id, "pruned")])
    assert api.post("/sweeps", json=pruning).json()["counts"]["pruned"] == 1
    assert api.post("/sweeps", json=small_spec()).json()["counts"]["queued"] == 1
