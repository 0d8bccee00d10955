"""A large finished sweep, written straight into a store."""

from contextlib import closing
from itertools import batched

import numpy as np

from sweeplaw.actions.base import Context
from sweeplaw.actions.submitting import submit
from sweeplaw.records import ADMINISTRATOR
from sweeplaw.spec.model import SweepSpec
from sweeplaw.store import leases
from sweeplaw.store.database import Database
from sweeplaw.store.reports import record_events
from sweeplaw.system.settings import Settings
from sweeplaw_trainers.contract.runs import Ended, Point
from tests.support.simulated_sweeps import cliff

WIDTHS = {"width": [16, 32, 64, 128]}
DEPTHS = {"model": "deep_mlp", "depth": [2, 4], "weight_variance": [1.0, 1.5]}


def store_sweep(settings: Settings, runs: int, points: int, models: dict = WIDTHS) -> str:
    """10 learning rates × 10 batch sizes × 4 models × seeds, with a law and with losses that fall."""
    parameters = {
        "lr": {"min": 0.025, "max": 0.2, "points": 10, "log": True},
        "batch_size": {"min": 2, "max": 1024, "points": 10, "log": True},
        "steps": 1000,
        **models,
    }
    drop, rng = cliff(np.random.default_rng(0)), np.random.default_rng(1)
    with closing(Database(settings)) as database:
        database.migrate()
        spec = SweepSpec.read({"parameters": parameters, "seeds": runs // 400})
        sweep_id = submit(Context(settings, database, ADMINISTRATOR), spec).id
        with database.write() as connection:
            for batch in batched(
                [row.id for row in leases.queued_runs(connection, sweep_id)], 1000, strict=False
            ):
                events = []
                for run in leases.lease_runs(connection, "lease", batch):
                    final = 0.92 - float(drop(np.log(run.config["batch_size"] / run.config["lr"] / 200), 0))
                    for at, noise in enumerate(rng.normal(0, 0.003, points).tolist(), start=1):
                        value = final * (1 - 0.5 ** (1 + 8 * at / points)) + noise
                        metrics = {
                            "val_accuracy": value,
                            "train_accuracy": value + 0.05,
                            "val_loss": 1 - value,
                        }
                        events.append(Point(run.id, 1000 * at // points, metrics))
                    events.append(Ended(run.id, "completed"))
                record_events(connection, "lease", events)
    return sweep_id
