"""Small specs, and ways to play the scheduler's part against the real store."""

import contextlib
import math
import time

import psutil

from sweeplaw.searches.rounds import Rounds
from sweeplaw.store import leases
from sweeplaw.store.reports import record_events
from sweeplaw_trainers.contract.runs import Ended, Point

SMALL = {"image_size": 7, "train_size": 200, "width": 8, "steps": 20, "evaluations": 2}


def small_spec(seeds=1, name="small", **parameters):
    return {"name": name, "seeds": seeds, "parameters": SMALL | parameters}


def submit(api, spec):
    response = api.post("/sweeps", json=spec)
    assert response.status_code == 201, response.text
    return response.json()["id"]


def lease_all(database, sweep_id, lease="lease"):
    with database.write() as connection:
        return leases.lease_runs(
            connection, lease, [run.id for run in leases.queued_runs(connection, sweep_id)]
        )


def finish(database, sweep_id, score):
    """End each queued run with `score(config, seed)` as its val_accuracy. NaN diverges; text fails."""
    events = []
    for run in lease_all(database, sweep_id):
        value = score(run.config, run.seed)
        if isinstance(value, str):
            events.append(Ended(run.id, "failed", value))
            continue
        events.append(Point(run.id, run.config["steps"], {"val_accuracy": value, "val_loss": 1 - value}))
        events.append(Ended(run.id, "completed" if math.isfinite(value) else "diverged"))
    with database.write() as connection:
        record_events(connection, "lease", events)


def search_to_the_end(api, database, settings, spec, score):
    sweep_id = submit(api, spec)
    while api.get(f"/sweeps/{sweep_id}").json()["state"] != "completed":
        finish(database, sweep_id, score)
        # A new one each round, as after a restart.
        Rounds(settings, database).advance_all()
    return sweep_id


def peak_at_160_lr(config, seed):
    """An accuracy that is best where batch_size = 160 × lr."""
    distance = math.log(config["batch_size"] / (160 * config["lr"]))
    return 0.9 - 0.02 * distance**2 + 0.001 * math.sin(seed + config["batch_size"] * 7 + config["lr"] * 900)


def lawful_sweep(api, database, name="lawful"):
    spec = small_spec(3, name, lr=[0.05, 0.1, 0.2], batch_size=[2, 4, 8, 16, 32, 64, 128])
    sweep_id = submit(api, spec)
    finish(database, sweep_id, peak_at_160_lr)
    return sweep_id


def eventually(condition, seconds=120):
    """The first true value of `condition()`. The deadline only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)
    return value


def wait_for(client, spec):
    sweep_id = client.submit(spec).id
    return eventually(lambda: (sweep := client.sweep(sweep_id)).finished and sweep, seconds=300)


def living(processes):
    """A zombie is dead, and only waits for init to notice."""

    def lives(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    return list(filter(lives, processes))
