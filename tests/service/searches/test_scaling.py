"""`search: scaling`, and the fit that answers it."""

import math

import numpy as np
import pytest

from sweeplaw.fits.transfer.fit import fit_transfer
from tests.support.searching import play
from tests.support.sweeps import small_spec

SPEC = {
    "parameters": {
        "width": [16, 32, 64, 128, 1024],
        "lr": {"min": 1e-5, "max": 1, "log": True},
        "dropout": {"min": 0.0, "max": 0.8},
        "norm": ["batch", "layer"],
    },
    "search": "scaling",
    "target": {"width": 1024},
    "max_runs": 80,
}


def searched(seed):
    """A kinked valley that is not of the fit's family, with a cliff beside it."""
    rng = np.random.default_rng(seed)

    def train(config, _):
        gap = math.log(config["lr"] * config["width"] ** 0.8 / 0.3)
        rise = 0.03 * gap**2 if gap > 0 else 0.02 * math.log(math.cosh(1.5 * gap))
        rise += 0.3 * (config["dropout"] - 0.3) ** 2 + 0.1 * (config["norm"] == "batch")
        return math.nan if gap > 2.5 else 4 / config["width"] ** 0.1 * (1 + rise + rng.normal(0, 0.002))

    return play(SPEC | {"search_seed": seed}, train)


def test_it_finds_the_targets_settings_with_little_of_its_compute():
    results = [searched(seed) for seed in range(4)]
    fits = [fit_transfer(each, {"width": 1024}) for each in results]
    truth = 0.3 / 1024**0.8
    assert sum(each.settings["lr"].covers(truth) for each in fits) >= 3
    assert np.median([abs(math.log(each.settings["lr"].estimate / truth)) for each in fits]) < 0.3
    assert np.median([each.exponents["lr"]["width"].estimate for each in fits]) == pytest.approx(
        -0.8, abs=0.1
    )
    assert np.median([each.settings["dropout"].estimate for each in fits]) == pytest.approx(0.3, abs=0.08)
    assert all(each.choices == {"norm": "layer"} for each in fits)
    assert np.median([each.parameters["width"].sum() / 1024 for each in results]) < 6


def test_its_answer_is_the_sweeps_own_fit(api, search):
    spec = small_spec(width=[4, 8, 16], lr=SPEC["parameters"]["lr"]) | {"search": "scaling", "max_runs": 40}

    def score(config, _):
        return 0.9 - 0.1 / config["width"] - 0.005 * math.log(config["lr"] * config["width"]) ** 2

    sweep = api.get(f"/sweeps/{search(spec | {'target': {'width': 64}}, score)}").json()
    assert sweep["fit"] == {"kind": "settings-at-scale", "target": "width:64.0"}
    assert "expected to lose" in sweep["search_ended"]
    fit = api.get(f"/sweeps/{sweep['id']}/fits/settings-at-scale?target=width:64").json()
    assert fit["settings"]["lr"]["low"] < 1 / 64 < fit["settings"]["lr"]["high"] < 1 / 32


@pytest.mark.parametrize(
    ("changes", "field"),
    [({}, "target"), ({"target": {"widht": 9}}, "target"), ({"target": {"lr": 9}}, "parameters.lr")],
)
def test_a_target_that_cannot_be_meant_is_refused(api, changes, field):
    spec = small_spec(width=[4, 8], lr=SPEC["parameters"]["lr"]) | {"search": "scaling", "max_runs": 9}
    assert api.post("/sweeps", json=spec | changes).json()["field"] == field
