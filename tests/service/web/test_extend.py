import pytest

from tests.support.sweeps import finish, peak_at_160_lr, small_spec, submit


@pytest.fixture
def sweep(api):
    return submit(api, small_spec(2, lr=[0.1, 0.2], batch_size=[4, 8], steps={"expr": "round(2 / lr)"}))


def extend(api, sweep, body):
    response = api.post(f"/sweeps/{sweep}/extend", json=body)
    assert response.status_code == 200, response.text
    return response.json()


def distinct(api, sweep, *names):
    runs = api.get(f"/sweeps/{sweep}/runs?limit=1000").json()["items"]
    return {tuple(run["config"][name] for name in names) for run in runs}


def test_new_values_follow_expressions_and_new_seeds_cover_them_too(api, sweep):
    assert extend(api, sweep, {"parameters": {"lr": [0.2, 0.4]}})["runs"] == 12
    assert distinct(api, sweep, "lr", "steps") == {(0.1, 20), (0.2, 10), (0.4, 5)}
    assert extend(api, sweep, {"seeds": 3})["runs"] == 18
    assert extend(api, sweep, {"seeds": 3})["runs"] == 18


def test_longer_training_becomes_an_axis_and_is_never_pooled_with_the_shorter(api, database, sweep):
    assert extend(api, sweep, {"parameters": {"steps": {"expr": "round(6 / lr)"}}})["swept"][-1] == "steps"
    extend(api, sweep, {"parameters": {"lr": 0.5}})
    assert {steps for lr, steps in distinct(api, sweep, "lr", "steps") if lr == 0.5} == {4, 12}
    finish(database, sweep, peak_at_160_lr)
    optima = api.get(f"/sweeps/{sweep}/fits/optimal-batch-size").json()["optima"]
    assert {point["runs"] for optimum in optima for point in optimum["curve"]} == {2}


def test_a_bad_extension_changes_nothing(api, sweep):
    response = api.post(f"/sweeps/{sweep}/extend", json=[{"seeds": 9}, {"parameters": {"widht": 3}}])
    assert (response.status_code, response.json()["field"]) == (422, "parameters.widht")
    assert api.get(f"/sweeps/{sweep}").json()["runs"] == 8


def test_following_the_fits_suggestions_leads_to_the_law(api, database):
    sweep = submit(api, small_spec(3, lr=[0.05, 0.1, 0.4], batch_size=[2, 4, 8, 16]))
    laws = []
    for _ in range(4):
        finish(database, sweep, peak_at_160_lr)
        fit = api.get(f"/sweeps/{sweep}/fits/optimal-batch-size").json()
        laws.append(fit["law"])
        extend(api, sweep, fit["suggested"])
    assert laws[0] is None
    assert laws[-1]["exponents"]["lr"]["estimate"] == pytest.approx(1, abs=0.1)
