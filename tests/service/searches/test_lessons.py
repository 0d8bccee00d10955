"""`learn_from`."""

import math
import sqlite3
from contextlib import closing

import numpy as np
import optuna
import pytest

from sweeplaw.searches.lessons import lesson_from
from tests.support.searching import planner_for, play
from tests.support.sweeps import small_spec, submit

LR = {"min": 1e-4, "max": 1, "log": True}
SPACE = {name: {"min": 0.0, "max": 1.0} for name in "abcd"}


def bowl_at(*best):
    return lambda config, _: (
        1 + math.log1p(30 * sum((config[name] - at) ** 2 for name, at in zip("abcd", best, strict=True)))
    )


def trials_needed(earlier, seed):
    spec = {"parameters": SPACE, "search": "gp", "max_runs": 30, "search_seed": seed}
    sources = [play(spec | {"search_seed": 9 + seed}, earlier)] if earlier else []
    lessons = [lesson_from("earlier", each, planner_for(spec)) for each in sources]
    losses = play(spec, bowl_at(0.8, 0.2, 0.7, 0.1), lessons=lessons).metrics["loss"]
    return np.argmax([*(losses < 1.15), True]) + 1


def test_a_related_sweep_saves_trials_and_an_unrelated_one_costs_few():
    alone, related, unrelated = (
        np.median([trials_needed(earlier, seed) for seed in range(3)])
        for earlier in (None, bowl_at(0.72, 0.25, 0.78, 0.15), bowl_at(0.1, 0.9, 0.3, 0.6))
    )
    assert related <= 0.6 * alone and unrelated <= 1.2 * alone


def first_rates(api, sweep_id):
    return [run["config"]["lr"] for run in api.get(f"/sweeps/{sweep_id}/runs").json()["items"]]


def test_an_import_at_other_sizes_is_moved_along_its_law_and_may_then_be_deleted(api, search):
    rows = [
        f"{width},{lr},{3 / width**0.2 + 0.02 * math.log(lr * width / 0.8) ** 2}"
        for width in (8, 16, 32)
        for lr in np.geomspace(0.003, 1, 12)
    ]
    source = api.post(
        "/imports?name=small", content="\n".join(["width,learning_rate,val_loss", *rows])
    ).json()
    spec = small_spec(width=400, lr=LR) | {"learn_from": "small", "max_runs": 8}
    sweep_id = submit(api, spec)
    assert first_rates(api, sweep_id)[0] == pytest.approx(0.002, rel=0.35)
    api.delete(f"/sweeps/{sweep_id}")

    def score(config, _):
        api.delete(f"/sweeps/{source['id']}")
        return -(math.log(config["lr"] / 0.002) ** 2)

    sweep = api.get(f"/sweeps/{search(spec, score)}").json()
    assert (sweep["runs"], sweep["search_ended"]) == (8, "it has spent its 8 runs")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"learn_from": ["none"]}, "no sweep has"),
        ({"learn_from": "widths"}, "varies none"),
        ({"learn_from": "untrained"}, "fewer than two"),
        ({"learn_from": "rates", "search": "tpe"}, "choose gp"),
    ],
)
def test_a_source_that_can_teach_nothing_is_refused(api, changes, message):
    api.post("/imports?name=widths", content="width,loss\n1,3\n2,2\n4,1")
    api.post("/imports?name=rates", content="lr,loss\n1,3\n2,2\n4,1")
    submit(api, small_spec(name="untrained", lr=[0.1, 0.2]))
    response = api.post("/sweeps", json=small_spec(lr=LR) | {"max_runs": 9} | changes)
    assert (response.status_code, response.json()["field"]) == (422, "learn_from")
    assert message in response.json()["detail"]


@pytest.fixture
def studies(tmp_path):
    """A database that Optuna itself wrote."""

    def objective(trial):
        lr, width = trial.suggest_float("lr", 1e-4, 1, log=True), trial.suggest_int("width", 4, 16, step=4)
        trial.suggest_int("steps", 5, 9), trial.suggest_categorical("activation", ["relu", "tanh"])
        trial.set_user_attr("seconds", width / 2), trial.report(9, 1), trial.report(8, 2)
        if trial.number == 3:
            raise optuna.TrialPruned
        return {4: math.nan, 5: math.inf}.get(trial.number, math.log(lr / 0.03) ** 2)

    storage = f"sqlite:///{tmp_path}/optuna.db"
    study = optuna.create_study(
        storage=storage, study_name="first", sampler=optuna.samplers.TPESampler(seed=0)
    )
    study.optimize(objective, 20)
    other = optuna.create_study(storage=storage, study_name="two goals", directions=["maximize", "minimize"])
    other.optimize(lambda trial: (trial.suggest_float("x", 0, 1),) * 2, 4)
    return study, (tmp_path / "optuna.db").read_bytes()


def test_an_optuna_study_is_imported_whole_and_continued(api, studies):
    study, body = studies
    assert "first, two goals" in api.post("/imports", content=body).json()["detail"]
    sweep = api.post("/imports?sheet=first&objective=val_loss", content=body).json()
    assert {state: count for state, count in sweep["counts"].items() if count} == {
        "completed": 17,
        "pruned": 1,
        "failed": 1,
        "diverged": 1,
    }
    [best] = api.get(f"/sweeps/{sweep['id']}/best?limit=1").json()["items"]
    assert (best["config"], best["mean"]) == (study.best_params, study.best_value)
    run = api.get(f"/runs/{best['run_ids'][0]}").json()
    assert run["metrics"]["seconds"] == study.best_params["width"] / 2
    history = api.get(f"/runs/{run['id']}/history").json()["items"]
    assert [(point["step"], point["metrics"]["val_loss"]) for point in history] == [(1, 9), (2, 8)]

    continued = submit(api, {"learn_from": sweep["id"], "objective": "val_loss", "max_runs": 9})
    assert api.get(f"/sweeps/{continued}").json()["swept"] == ["activation", "lr", "steps", "width"]
    assert first_rates(api, continued)[0] == pytest.approx(0.03, rel=0.6)

    other = api.post("/imports?sheet=two goals", content=body).json()
    front = api.get(f"/sweeps/{other['id']}/pareto").json()
    assert (front["objectives"], len(front["items"])) == ({"value_0": "max", "value_1": "min"}, 4)


@pytest.mark.parametrize(
    "script",
    [
        "CREATE TABLE runs (x)",
        "CREATE VIEW studies AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
        "SELECT i AS study_id, i AS study_name FROM n WHERE i < 0",
    ],
)
def test_another_sqlite_file_is_refused(api, script):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(script)
        whole = database.serialize()
    for body in (whole, whole[:50], whole[:16]):
        response = api.post("/imports", content=body)
        assert (response.status_code, "Optuna" in response.json()["detail"]) == (422, True)
