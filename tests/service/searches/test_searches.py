import math

import numpy as np
import pytest

from tests.support.sweeps import small_spec, submit

SPACE = {
    "lr": {"min": 1e-4, "max": 100, "log": True},
    "width": {"min": 2, "max": 64},
    "activation": ["relu", "tanh"],
}


def configs(api, sweep_id):
    return [run["config"] for run in api.get(f"/sweeps/{sweep_id}/runs?limit=1000").json()["items"]]


def cliff(config, seed):
    """Best just below where it diverges, which is a third of the space."""
    if config["lr"] > 1:
        return math.nan
    return (
        -abs(math.log10(config["lr"] / 0.1))
        - abs(config["width"] - 40) / 40
        - (config["activation"] == "tanh")
    )


@pytest.mark.parametrize("kind", ["random", "sobol"])
def test_sampling_is_seeded_and_fills_each_kind_of_range(api, kind):
    spec = small_spec(2, **SPACE) | {"search": kind, "max_runs": 257}
    assert api.post("/sweeps/preview", json=spec).json()["runs"] == 256
    drawn = configs(api, submit(api, spec))
    assert drawn == configs(api, submit(api, spec)) != configs(api, submit(api, spec | {"search_seed": 1}))
    assert np.mean([each["lr"] < 0.1 for each in drawn]) == pytest.approx(
        0.5, abs=0.02 if kind == "sobol" else 0.15
    )
    assert all(type(each["width"]) is int and 2 <= each["width"] <= 64 for each in drawn)


def test_tpe_beats_random_and_avoids_where_runs_diverge(api, search):
    def late_scores(kind, seed):
        spec = small_spec(**SPACE) | {"search": kind, "max_runs": 60, "search_seed": seed}
        return [cliff(config, 0) for config in configs(api, search(spec, cliff))[30:]]

    tpe, random = (np.array([late_scores(kind, seed) for seed in range(6)]) for kind in ("tpe", "random"))
    assert np.isnan(tpe).mean() < np.isnan(random).mean() / 2
    assert np.nanmedian(tpe) > np.nanmedian(random) + 1


def test_tpe_follows_the_mean_over_seeds(api, search):
    def score(config, seed):
        return (5 if seed else -9) if config["lr"] > 0.1 else 0.001 * config["width"]

    sweep_id = search(small_spec(2, **SPACE) | {"search": "tpe", "max_runs": 100}, score)
    assert np.mean([config["lr"] > 0.1 for config in configs(api, sweep_id)[50:]]) < 0.3


@pytest.mark.parametrize("kind", ["random", "sobol", "tpe", "gp", "cmaes"])
def test_a_small_space_ends_instead_of_repeating(api, search, kind):
    spec = small_spec(width={"min": 2, "max": 6}, optimizer=["sgd", "adam"], momentum=[0, 0.9])
    sweep = api.get(
        f"/sweeps/{search(spec | {'search': kind, 'max_runs': 500}, lambda c, _: c['width'])}"
    ).json()
    assert (sweep["runs"], sweep["search_ended"]) == (15, "it has tried every point")


def test_importances_find_the_parameter_that_matters(api, search):
    spec = small_spec(**SPACE) | {"search": "random", "max_runs": 120}
    for name, score in {"lr": lambda c, _: -abs(math.log(c["lr"])), "width": lambda c, _: c["width"]}.items():
        spec["parameters"]["data_seed"] = len(name)
        found = api.get(f"/sweeps/{search(spec, score)}/importances").json()["items"]
        assert found[name] > 0.7
        assert sum(found.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("changes", "runs"),
    [
        ({"parameters": {"optimizer": ["sgd", "adam"], "momentum": [0, 0.9]}}, 3),
        ({"parameters": {"depth": [0, 1], "width": {"values": [4, 8], "when": {"depth": 1}}}}, 3),
        ({"parameters": {"lr": [1, 1, 2], "width": [4, 8, 9]}, "together": [["lr", "width"]]}, 3),
        ({"parameters": {"lr": [1, 2, 3], "width": [4, 8]}, "exclude": [{"lr": [1, 2], "width": 8}]}, 4),
        ({"parameters": {"lr": [1, 2, 3], "width": [4, 8]}, "exclude": ["4 < lr * width <= 12"]}, 3),
        (
            {"parameters": {"depth": [0, 1], "width": {"values": [4, 8], "when": {"depth": 1}}}}
            | {"exclude": ["width > 4"]},
            2,
        ),
    ],
)
def test_preview_counts_what_runs(api, changes, runs):
    spec = changes | {"parameters": {"steps": 1} | changes["parameters"]}
    assert (
        api.post("/sweeps/preview", json=spec).json()["runs"] == len(configs(api, submit(api, spec))) == runs
    )


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (small_spec(**SPACE) | {"search": "tpe"}, "max_runs"),
        (small_spec(momentum={"min": 0, "max": 1}) | {"search": "tpe", "max_runs": 9}, "below 1"),
        (small_spec(optimizer="adam", momentum=0.9), "unknown parameter 'momentum'"),
        (small_spec(optimizer=["sgd"], momentum={"value": 0.9, "when": {"optimizer": "sdg"}}), "mean 'sgd'"),
        (small_spec(lr=[1, 2], width=[1, 2, 3]) | {"together": [["lr", "width"]]}, "equally many"),
        (small_spec(lr=[1, 2]) | {"exclude": [{"lr": [1, 2]}]}, "every one is excluded"),
        (small_spec(lr=[1, 2]) | {"exclude": ["lr - 1"]}, "must compare numbers"),
        (small_spec(lr=[1, 2]) | {"exclude": ["lr > (lr > 1)"]}, "not plain arithmetic"),
        (small_spec(lr=[1, 2]) | {"exclude": ["lrr > 1"]}, "did you mean 'lr'"),
        (small_spec(seed=[1, 2]), "set `seeds`"),
        (small_spec(dataset="../data/mine.npz"), "unknown dataset"),
    ],
)
def test_a_space_that_cannot_work_is_refused(api, spec, message):
    response = api.post("/sweeps", json=spec)
    assert (response.status_code, message in response.json()["detail"]) == (422, True), response.text
