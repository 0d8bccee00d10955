import csv
import io
import math
import subprocess
import sys

import pytest

from sweeplaw.studies import bundled_studies
from tests.support.sweeps import finish, lawful_sweep, lease_all, small_spec, submit


def test_yaml_is_accepted_whatever_curl_calls_it(api):
    headers = {"content-type": "application/x-www-form-urlencoded"}
    response = api.post("/sweeps", content=bundled_studies()["optimal-batch"], headers=headers)
    sweep = response.json()
    assert response.status_code == 201
    assert response.headers["location"] == f"/api/v1/sweeps/{sweep['id']}"
    assert (sweep["name"], sweep["state"], sweep["counts"]["queued"]) == ("optimal-batch", "queued", 96)


def test_a_refused_or_previewed_spec_stores_nothing(api):
    refused = api.post("/sweeps", json=small_spec(widht=3))
    assert refused.status_code == 422
    assert refused.headers["content-type"] == "application/problem+json"
    assert refused.json()["field"] == "parameters.widht"
    preview = api.post("/sweeps/preview", json=small_spec(2, batch_size=[4, 8, 400])).json()
    assert (preview["runs"], preview["reused"], preview["skipped"]) == (4, 0, 2)
    assert api.get("/sweeps").json() == {"items": [], "next": None}


def test_overlapping_sweeps_share_their_runs(api, database):
    finish(database, submit(api, small_spec(lr=[0.1, 0.2])), lambda *_: 0.5)
    wider = small_spec(lr=[0.1, 0.2, 0.4])
    assert api.post("/sweeps/preview", json=wider).json()["reused"] == 2
    sweep = api.post("/sweeps", json=wider).json()
    assert (sweep["reused"], sweep["counts"]["completed"], sweep["counts"]["queued"]) == (2, 2, 1)
    again = api.post("/sweeps", json=small_spec(lr=[0.2, 0.1])).json()
    assert (again["state"], again["reused"], again["progress"]) == ("completed", 2, 1)


def test_a_failed_run_is_no_result_and_is_tried_again(api, database):
    traceback = 'Traceback (most recent call last):\n  File "a.py", line 1\n    f()\nValueError: no luck\n'
    first = submit(api, small_spec())
    finish(database, first, lambda *_: traceback)
    sweep = api.get(f"/sweeps/{first}").json()
    assert (sweep["state"], sweep["error"]) == ("failed", "ValueError: no luck")
    again = api.post("/sweeps", json=small_spec()).json()
    assert (again["state"], again["reused"]) == ("queued", 0)


def test_a_sweep_runs_while_any_of_its_runs_does(api, database):
    sweep_id = submit(api, small_spec())
    lease_all(database, sweep_id)
    sweep = api.get(f"/sweeps/{sweep_id}").json()
    assert (sweep["state"], sweep["finished_at"]) == ("running", None)


def pages(api, path):
    page = api.get(path, params={"limit": 2}).json()
    yield page["items"]
    while page["next"]:
        page = api.get(path, params={"limit": 2, "cursor": page["next"]}).json()
        yield page["items"]


def test_paging_visits_everything_once(api):
    ids = [submit(api, small_spec(seeds)) for seeds in (1, 2, 4)]
    assert [[sweep["id"] for sweep in page] for page in pages(api, "/sweeps")] == [[ids[2], ids[1]], [ids[0]]]
    assert [[run["seed"] for run in page] for page in pages(api, f"/sweeps/{ids[2]}/runs")] == [
        [0, 1],
        [2, 3],
    ]


def test_best_is_the_mean_over_seeds_and_a_diverged_seed_counts_against(api, database):
    scores = {0.1: [0.80, 0.82], 0.2: [0.90, 0.60], 0.4: [0.99, math.nan], 0.8: [math.nan, math.inf]}
    sweep_id = submit(api, small_spec(2, lr=list(scores)))
    assert api.get(f"/sweeps/{sweep_id}/best").json()["items"] == []
    finish(database, sweep_id, lambda config, seed: scores[config["lr"]][seed])
    for query in ({}, {"metric": "val_loss"}):
        ranked = api.get(f"/sweeps/{sweep_id}/best", params=query).json()["items"]
        assert [(item["config"]["lr"], item["diverged"]) for item in ranked] == [(0.1, 0), (0.2, 0), (0.4, 1)]
    best = api.get(f"/sweeps/{sweep_id}/best").json()["items"][0]
    assert (best["mean"], best["std"], best["seeds"]) == pytest.approx((0.81, 0.02 / math.sqrt(2), 2))
    assert type(best["config"]["width"]) is int


def test_nan_is_null_in_json_and_numbers_survive_the_export(api, database):
    sweep_id = submit(api, small_spec(weight_decay=[0, 7.5e-05]))
    finish(database, sweep_id, lambda config, _: math.nan if config["weight_decay"] else 0.1 + 0.2)
    diverged = api.get(f"/sweeps/{sweep_id}/runs", params={"state": "diverged"}).json()["items"]
    assert [run["metrics"]["val_accuracy"] for run in diverged] == [None]
    assert api.get(f"/runs/{diverged[0]['id']}/history").json()["items"][0]["metrics"]["val_loss"] is None
    rows = csv.DictReader(io.StringIO(api.get(f"/sweeps/{sweep_id}/runs.csv").text))
    assert [(row["state"], row["weight_decay"], row["val_accuracy"]) for row in rows] == [
        ("completed", "0.0", "0.30000000000000004"),
        ("diverged", "7.5e-05", ""),
    ]


def test_the_fit_finds_a_planted_law(api, database):
    path = f"/sweeps/{lawful_sweep(api, database)}/fits/optimal-batch-size"
    fit = api.get(path, params={"predict": "lr:0.4"}).json()
    assert [optimum["batch_size"]["estimate"] for optimum in fit["optima"]] == pytest.approx(
        [8, 16, 32], rel=0.1
    )
    assert fit["law"]["exponents"]["lr"]["estimate"] == pytest.approx(1, abs=0.1)
    assert fit["prediction"]["batch_size"]["estimate"] == pytest.approx(64, rel=0.15)
    assert fit["prediction"]["extrapolated"]


def test_a_sweep_with_no_result_yet_has_no_law(api):
    sweep_id = submit(api, small_spec(lr=[0.1, 0.2], batch_size=[2, 4, 8]))
    assert api.get(f"/sweeps/{sweep_id}/fits/optimal-batch-size").json()["law"] is None


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/sweeps/nothing", 404, "no sweep"),
        ("/sweeps/a%00b/runs", 404, "no sweep"),
        ("/runs/nothing/history", 404, "no run"),
        ("/nowhere", 404, "Not Found"),
        ("/sweeps?limit=0", 422, "limit"),
        ("/sweeps/{id}/best?metric=val_acuracy", 422, "did you mean 'val_accuracy'"),
        ("/sweeps/{id}/fits/optimal-batch-size?predict=lr", 422, "like lr:0.4"),
        ("/sweeps/{id}/fits/optimal-batch-size?over=lrr", 422, "did you mean 'lr'"),
    ],
)
def test_errors_are_problem_documents(api, database, path, status, words):
    response = api.get(path.format(id=lawful_sweep(api, database)))
    assert response.headers["content-type"] == "application/problem+json"
    assert response.status_code == response.json()["status"] == status
    assert words in response.json()["detail"]


def test_health_is_not_ready_without_an_engine(api):
    assert api.get("/health").json()["ready"] is False


def test_openapi_describes_the_spec(api):
    document = api.get("http://127.0.0.1/openapi.json").json()
    body = document["paths"]["/api/v1/sweeps"]["post"]["requestBody"]["content"]["application/json"]
    name = body["schema"]["$ref"].rpartition("/")[2]
    assert "parameters" in document["components"]["schemas"][name]["properties"]


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import sweeplaw.cli.main", ["torch", "ray", "numpy", "pydantic", "sqlalchemy", "httpx"]),
        (
            "import sweeplaw.web.app, sweeplaw_trainers.catalog as c; c.builtin_catalog()",
            ["torch", "ray"],
        ),
        ("import sweeplaw.client", ["numpy", "pandas", "sqlalchemy"]),
        ("import sweeplaw.scheduler.__main__", ["torch", "pandas"]),
    ],
)
def test_heavy_libraries_stay_out_of_the_api_and_the_cli(code, unwanted):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert set(modules) & set(unwanted) == set()


def test_a_preview_points_out_a_goal_against_the_metrics_name(api):
    preview = api.post(
        "/sweeps/preview", json=small_spec() | {"objective": {"metric": "val_loss", "goal": "max"}}
    )
    assert preview.json()["warnings"] == [
        "The objective's goal is max, though val_loss is usually minimised."
    ]
