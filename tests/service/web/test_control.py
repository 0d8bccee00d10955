from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from sweeplaw.store import leases
from sweeplaw.store.schema import points, runs
from tests.support.sweeps import finish, lease_all, small_spec, submit


def act(api, sweep_id, action):
    response = api.post(f"/sweeps/{sweep_id}/{action}")
    assert response.status_code == 200, response.text
    return response.json()


def offered(database):
    with database.read() as connection:
        return list(leases.sweeps_with_work(connection))


def rows(database, table):
    with database.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


@pytest.mark.parametrize(("action", "state"), [("pause", "paused"), ("cancel", "cancelled")])
def test_a_stopped_sweep_is_not_trained_until_it_is_resumed(api, database, action, state):
    sweep_id = submit(api, small_spec(2))
    assert act(api, sweep_id, action)["state"] == act(api, sweep_id, action)["state"] == state
    assert offered(database) == []
    assert act(api, sweep_id, "resume")["counts"]["queued"] == 2
    assert offered(database) == [sweep_id]


def test_a_finished_sweep_cannot_be_paused(api, database):
    finish(database, sweep_id := submit(api, small_spec()), lambda *_: 0.5)
    assert api.post(f"/sweeps/{sweep_id}/pause").status_code == 409


def test_retry_queues_the_failed_runs_alone(api, database):
    sweep_id = submit(api, small_spec(3))
    finish(database, sweep_id, lambda _, seed: [0.5, float("nan"), "broken \0 \ud800"][seed])
    assert "broken" in api.get(f"/sweeps/{sweep_id}").json()["error"]
    counts = act(api, sweep_id, "retry")["counts"]
    assert (counts["completed"], counts["diverged"], counts["queued"], counts["failed"]) == (1, 1, 1, 0)


def test_delete_keeps_the_runs_that_another_sweep_has(api, database):
    first, second = submit(api, small_spec(3)), submit(api, small_spec(1))
    finish(database, first, lambda *_: 0.5)
    assert api.delete(f"/sweeps/{first}").status_code == 204
    assert api.get(f"/sweeps/{first}").status_code == api.delete(f"/sweeps/{first}").status_code == 404
    assert api.get(f"/sweeps/{second}").json()["counts"]["completed"] == 1
    assert (rows(database, runs), rows(database, points)) == (1, 1)


def test_delete_leaves_no_run_that_nobody_waits_for(api, database):
    first, second = submit(api, small_spec()), submit(api, small_spec())
    lease_all(database, first)
    assert act(api, second, "cancel")["counts"]["running"] == 1
    api.delete(f"/sweeps/{first}")
    assert api.get(f"/sweeps/{second}").json()["counts"]["cancelled"] == 1


@pytest.mark.parametrize(
    ("path", "body", "other"),
    [
        ("/sweeps", "parameters: {steps: 5}", "parameters: {steps: 6}"),
        ("/imports", "lr,loss\n0.1,2\n0.2,1", "lr,loss\n0.1,2\n0.2,3"),
    ],
)
def test_one_idempotency_key_makes_one_sweep(api, path, body, other):
    def post(body):
        return api.post(path, content=body, headers={"Idempotency-Key": "once"})

    with ThreadPoolExecutor(6) as threads:
        assert len({response.json()["id"] for response in threads.map(post, [body] * 6)}) == 1
    assert (post(other).status_code, post(other).json()["field"]) == (422, "Idempotency-Key")
    assert len(api.get("/sweeps").json()["items"]) == 1


def test_a_model_too_large_for_any_machine_is_refused(api):
    response = api.post("/sweeps", json=small_spec(width=100_000, depth=50))
    assert response.status_code == 422
    assert "GiB of memory" in response.json()["detail"]
