"""Whether a winner is real, and the front of several objectives."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeplaw.analysis.best import rank_configs
from sweeplaw.analysis.objectives import undominated
from sweeplaw.store.schema import runs
from tests.support.simulated_sweeps import as_results
from tests.support.sweeps import small_spec

LR = {"min": 0.001, "max": 1, "log": True}


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), max_size=12))
def test_the_front_is_what_nothing_dominates(rows):
    costs = np.reshape(rows, (-1, 3)).astype(float)
    expected = [not any((other <= own).all() and (other < own).any() for other in costs) for own in costs]
    assert undominated(costs).tolist() == expected


def test_the_true_best_is_nearly_always_among_the_tied_and_a_poor_config_is_not():
    rng, truths, found = np.random.default_rng(0), np.r_[0, np.full(18, 0.3), 9], []
    for _ in range(60):
        table = pd.DataFrame({"lr": np.repeat(range(20), 3), "seed": np.tile(range(3), 20)})
        best = rank_configs(as_results(table.assign(loss=rng.normal(truths[table.lr])), "loss", "min"), 20)
        found.append({item.config["lr"] for item in best.items if item.tied})
        assert best.ties == len(found[-1]) - 1
    assert np.mean([0 in each for each in found]) >= 0.93
    assert not any(19 in each for each in found)


def test_with_one_seed_nothing_is_said_of_ties():
    best = rank_configs(as_results(pd.DataFrame({"lr": [1, 2], "loss": [1.0, 2]}), "loss", "min"), 2)
    assert (best.ties, [item.tied for item in best.items]) == (None, [None, None])


@pytest.mark.parametrize("kind", ["grid", "random", "gp"])
def test_fresh_seeds_unmask_a_lucky_winner(api, database, search, kind):
    def score(config, seed):
        return 0.5 + config["width"] / 100 + (0.1 if (config["width"], seed) == (6, 0) else seed % 3 / 1000)

    spec = small_spec(width=[4, 5, 6, 7]) | {
        "search": kind,
        "confirm": {"leaders": 2},
        "early_stopping": "median",
    }
    sweep_id = search(spec | ({} if kind == "grid" else {"max_runs": 14}), score)
    sweep, best = (api.get(f"/sweeps/{sweep_id}{path}").json() for path in ("", "/best"))
    assert (sweep["runs"], sweep["search_ended"]) == (14, "its 2 best ran again on 5 fresh seeds")
    assert [item["config"]["width"] for item in best["items"]] == [7, 6, 5, 4]
    assert [bool(item["fresh"]) for item in best["items"]] == [True, True, False, False]
    assert best["items"][1]["fresh"]["estimate"] == pytest.approx(0.561, abs=0.001)
    with database.read() as connection:
        assert sum(row.pruner is None for row in connection.execute(runs.select())) == 10


def test_the_front_and_the_ranking_keep_the_constraints(api, search):
    objectives = ["val_accuracy", {"metric": "width", "goal": "min"}]
    spec = small_spec(width=[2, 4, 6, 8]) | {
        "objective": objectives,
        "constraints": {"val_loss": {"min": 0.15}},
    }
    sweep_id = search(spec, lambda config, _: {2: 0.5, 4: 0.4, 6: 0.8, 8: 0.9}[config["width"]])
    front = api.get(f"/sweeps/{sweep_id}/pareto").json()
    assert [item["config"]["width"] for item in front["items"]] == [6, 2]
    ranked = api.get(f"/sweeps/{sweep_id}/best").json()["items"]
    assert [(item["config"]["width"], item["breaks"]) for item in ranked[::3]] == [(6, []), (8, ["val_loss"])]
    assert "2 configs trade off" in api.get(f"http://127.0.0.1/sweeps/{sweep_id}").text
    assert (
        api.post("/sweeps/preview", json=api.get(f"/sweeps/{sweep_id}").json()["spec"]).json()["reused"] == 4
    )


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"objective": ["val_loss", "val_loss"]}, "objective"),
        ({"objective": ["val_loss", "val_acuracy_loss"]}, "objective"),
        ({"objective": ["val_loss", "train_loss"], "early_stopping": "median"}, "early_stopping"),
        ({"constraints": {"latency": {"max": 1}}}, "constraints"),
        ({"constraints": {"val_loss": {}}}, "constraints.val_loss"),
        ({"confirm": True, "max_runs": 15}, "confirm"),
        ({"confirm": True, "max_runs": None, "max_seconds": 9}, "confirm"),
        ({"max_gpu_hours": 1}, "max_gpu_hours"),
    ],
)
def test_a_wish_that_cannot_be_met_is_refused(api, changes, field):
    assert api.post("/sweeps", json=small_spec(lr=LR) | {"max_runs": 20} | changes).json()["field"] == field
