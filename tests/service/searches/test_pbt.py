"""Population-based training, with the workers played by hand. `tests/e2e` has it train."""

import math

import pytest

from tests.support.sweeps import small_spec

LR = {"min": 0.001, "max": 1, "log": True}


def test_the_worst_go_on_from_the_best_and_follow_a_moving_optimum(api, search):
    def score(config, _):
        stages = [*config["earlier_stages"], config]
        return -sum(math.log(each["lr"] * each["steps"] / 10) ** 2 for each in stages) + 9 * len(stages)

    spec = small_spec(lr=LR, width=[4, 8], steps=600) | {"search": "pbt", "generations": 12, "population": 12}
    sweep_id = search(spec, score)
    configs = [run["config"] for run in api.get(f"/sweeps/{sweep_id}/runs?limit=999").json()["items"]]
    assert len(configs) == 144
    for config in configs[12:]:
        *before, last = config["earlier_stages"]
        assert config | last | {"earlier_stages": before} in configs
    schedule = api.get(f"/sweeps/{sweep_id}/best").json()["schedule"]
    assert [stage["steps"] for stage in schedule] == list(range(50, 601, 50))
    assert schedule[-1]["lr"] == pytest.approx(1 / 60, rel=0.5) and schedule[0]["lr"] > 3 * schedule[-1]["lr"]


@pytest.mark.parametrize(
    ("parameters", "changes", "field"),
    [
        ({"lr": 0.1, "width": [4, 8]}, {}, "perturb"),
        ({"width": [4, 8]}, {"perturb": "width"}, "perturb"),
        ({"steps": [10, 20]}, {}, "parameters"),
        ({}, {"generations": 21}, "generations"),
        ({"schedule": "cosine"}, {}, "parameters.schedule"),
        ({"warmup_steps": {"expr": "steps // 10"}}, {}, "parameters.warmup_steps"),
        ({}, {"command": "true {args}", "objective": "loss"}, "command"),
    ],
)
def test_what_cannot_go_on_in_stages_is_refused(api, parameters, changes, field):
    spec = small_spec(**{"lr": LR} | parameters) | {"search": "pbt"} | changes
    assert api.post("/sweeps", json=spec).json()["field"] == field
