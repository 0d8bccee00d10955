"""Paces, estimates and GPU-hours, with the real source of packs and workers that only pretend."""

from types import SimpleNamespace

import pytest

from sweeplaw.scheduler.heartbeat import Heartbeat
from sweeplaw.scheduler.searching import Searcher
from sweeplaw.scheduler.source import SqlPackSource
from sweeplaw.scheduler.status import describe_cluster
from sweeplaw.searches.rounds import Rounds
from sweeplaw.store import leader
from sweeplaw.store.reports import record_events
from sweeplaw_trainers.contract.runs import Ended, Point
from sweeplaw_workers.protocol import Capacity, Node, Worker
from tests.support.sweeps import eventually, lease_all, small_spec, submit

PROGRAM = {"command": "true {args}", "objective": "loss", "parameters": {"lr": [1, 2, 3, 4], "epochs": 10}}


@pytest.fixture
def cluster(settings, database):
    """Two slots of a device, on a clock that the test moves."""

    def cluster(device):
        workers = [
            Worker("node", device, 2**36, 2**35, id=str(at), gpu=str(at) * (device == "gpu"))
            for at in range(2)
        ]
        capacity = Capacity([Node("node", "", device, 2, 2, 2**36)], workers, [])
        heartbeat = Heartbeat(database, "scheduler")
        heartbeat.wait_for_lock([])
        with database.write() as connection:
            leader.renew_lock(connection, "scheduler", describe_cluster(capacity, [], {}, ()))
        source = SqlPackSource(settings, database, heartbeat, Searcher(settings, database))

        def begin():
            source.refresh(capacity)
            return source.next_pack(workers[0], lambda: workers)

        def wait(seconds):
            for lease in source._leases.values():
                lease.started, lease.charged_at = lease.started - seconds, lease.charged_at - seconds
            source.refresh(capacity)

        def end(pack):
            for run in pack.runs:
                source.record(pack, [Point(run.id, 1, {"loss": 1}), Ended(run.id, "completed")])
            source.release(pack, None)

        return SimpleNamespace(begin=lambda: eventually(begin)[0].pack, wait=wait, end=end)

    return cluster


def preview(api, spec):
    return api.post("/sweeps/preview", json=spec).json()


def test_a_program_is_unknown_until_its_first_run_ends(api, cluster):
    assert "no worker" in preview(api, PROGRAM)["seconds_unknown"]
    workers = cluster("cpu")
    assert "nothing is known of this program" in preview(api, PROGRAM)["seconds_unknown"]
    sweep_id, pack = submit(api, PROGRAM), workers.begin()
    assert api.get(f"/sweeps/{sweep_id}").json()["seconds_left"] is None
    workers.wait(100), workers.end(pack)
    longer = PROGRAM | {"parameters": {"lr": [5, 6, 7, 8], "epochs": 30}}
    # The first sweep still has half of the workers.
    assert preview(api, longer)["seconds"]["estimate"] == pytest.approx(1200, rel=0.1)
    api.post(f"/sweeps/{sweep_id}/cancel"), workers.wait(0)
    for changes, seconds in (({}, 600), ({"max_seconds": 50}, 50)):
        assert preview(api, longer | changes)["seconds"]["estimate"] == pytest.approx(seconds, rel=0.1)
    assert preview(api, longer | {"command": "false {args}"})["seconds"] is None


def test_a_built_in_models_estimate_follows_its_work_and_then_its_measured_pace(api, cluster):
    def seconds(**parameters):
        return preview(api, small_spec(8, **{"steps": 100_000} | parameters))["seconds"]["estimate"]

    workers, spec = cluster("cpu"), small_spec(steps=500_000, lr=0.5)
    before = seconds()
    assert seconds(steps=400_000) == pytest.approx(4 * before, rel=0.1)
    assert seconds(width=2000) > 10 * before
    submit(api, spec)
    pack = workers.begin()
    workers.wait(5 * pack.work), workers.end(pack), workers.wait(0)
    assert 3.5 * before < seconds() < 5 * before
    assert preview(api, spec)["seconds"]["estimate"] == 0


def test_preview_counts_the_remaining_work_of_unfinished_shared_runs(api, cluster, database):
    def estimate_seconds():
        return preview(api, spec)["seconds"]["estimate"]

    def record(events):
        with database.write() as connection:
            record_events(connection, "lease", events)

    cluster("cpu")
    spec = small_spec(8, steps=1_000_000)
    unshared_seconds = estimate_seconds()
    sweep_id = submit(api, spec)
    assert preview(api, spec)["reused"] == 8
    assert estimate_seconds() == unshared_seconds > 100

    api.post(f"/sweeps/{sweep_id}/pause")
    assert estimate_seconds() == unshared_seconds
    api.post(f"/sweeps/{sweep_id}/resume")

    runs = lease_all(database, sweep_id)
    record([Point(run.id, 750_000, {"val_loss": 1}) for run in runs])
    assert estimate_seconds() == pytest.approx(unshared_seconds / 4, abs=1)
    record([Ended(run.id, "completed") for run in runs[:4]])
    assert estimate_seconds() == pytest.approx(unshared_seconds / 8, abs=1)

    api.post(f"/sweeps/{sweep_id}/extend", json={"seeds": 9})
    assert estimate_seconds() == pytest.approx(unshared_seconds / 4, abs=1)
    record([Ended(run.id, "completed") for run in runs[4:]])
    assert estimate_seconds() == 0


def test_a_budget_in_gpu_hours_ends_a_sweep_and_is_given_again_on_resuming(api, cluster, settings, database):
    workers = cluster("gpu")
    assert "on a GPU" in preview(api, small_spec())["seconds_unknown"]
    sweep_id = submit(api, PROGRAM | {"resources": {"gpu": 2}, "max_gpu_hours": 3})
    workers.begin()
    for hours_left, state in ((1, "running"), (0, "cancelled")):
        workers.wait(3600), Rounds(settings, database).advance_all()
        sweep = api.get(f"/sweeps/{sweep_id}").json()
        assert (sweep["gpu_hours_left"], sweep["state"]) == (pytest.approx(hours_left, abs=0.01), state)
    assert sweep["search_ended"] == "it has spent its max_gpu_hours"
    assert api.post(f"/sweeps/{sweep_id}/resume").json()["gpu_hours_left"] == 3
