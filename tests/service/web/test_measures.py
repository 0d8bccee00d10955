import numpy as np
import pytest

from sweeplaw_trainers.theory.mean_field import Ensemble, fixed_point
from tests.support.sweeps import finish, small_spec, submit


@pytest.fixture
def database_url():
    return None


@pytest.mark.parametrize(
    ("parameters", "measure", "reason"),
    [
        ({}, "spectrl", "did you mean 'spectral'"),
        ({"model": "resnet18"}, "l2", "skip connection"),
        ({}, "evidence", "weight_decay above 0"),
    ],
)
def test_an_undefined_measure_is_refused_at_submit(api, parameters, measure, reason):
    response = api.post("/sweeps", json=small_spec(**parameters) | {"measures": [measure]})
    assert (response.status_code, reason in response.json()["detail"]) == (422, True), response.text


def test_measures_are_ranked_overall_and_one_parameter_at_a_time(api):
    rng, rows = np.random.default_rng(0), ["lr,width,seed,train_loss,val_loss,true,by_lr,noise"]
    for lr, width, seed in np.ndindex(5, 5, 2):
        gap = lr + width / 10
        rows.append(f"{lr + 1},{width + 1},{seed},1,{1 + gap},{np.exp(gap)},{lr - width / 10},{rng.normal()}")
    sweep = api.post("/imports?parameters=lr,width&objective=val_loss", content="\n".join(rows)).json()
    true, by_lr, noise = api.get(f"/sweeps/{sweep['id']}/fits/generalization").json()["measures"]
    assert [each["measure"] for each in (true, by_lr, noise)] == ["true", "by_lr", "noise"]
    assert 0.9 < true["tau"]["low"] < true["tau"]["estimate"] == pytest.approx(1)
    assert {name: each["estimate"] for name, each in by_lr["by_parameter"].items()} == pytest.approx(
        {"lr": 1, "width": -1}
    )
    assert noise["tau"]["low"] < 0 < noise["tau"]["high"]


def test_preview_flags_and_the_map_finds_what_cannot_train(api, database):
    spec = small_spec(
        model="deep_mlp", weight_variance=[0.5, 0.8, "critical", 4], depth=[4, 16, 64], lr=[0.1, 9]
    )
    assert api.post("/sweeps/preview", json=spec).json()["warnings"][0].startswith("4 run(s) may not train")

    def accuracy(config, _):
        limit = fixed_point(Ensemble("tanh", config["weight_variance"], 2e-5)).trainable_depth
        return np.nan if config["lr"] == 9 else 0.9 if config["depth"] < limit else 0.1

    finish(database, sweep_id := submit(api, spec), accuracy)
    fit = api.get(f"/sweeps/{sweep_id}/fits/trainability").json()
    assert fit["agreement"] == 1
    assert [each["depth"]["estimate"] for each in fit["maps"][0]["boundary"]] == [8, 32, None, 32]


def test_the_theory_endpoint(api):
    theory = api.get("/theory/mean-field?activation=tanh&bias_variance=2e-5").json()
    assert theory["critical_weight_variance"] == pytest.approx(1.04991, abs=1e-5)
    assert (theory["phase"], theory["trainable_depth"], theory["modes"][1]["depth_scale"] < 5) == (
        "critical",
        None,
        True,
    )
    assert api.get("/theory/mean-field?weight_variance=0").status_code == 422


@pytest.mark.parametrize("kind", ["double-descent", "generalization", "trainability"])
def test_a_sweep_with_no_result_gets_an_answer(api, kind):
    sweep_id = submit(api, small_spec(model="deep_mlp", width=[4, 8], depth=[2, 4], weight_variance=[1, 2]))
    assert " yet" in api.get(f"/sweeps/{sweep_id}/fits/{kind}").json()["summary"]
