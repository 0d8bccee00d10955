"""The contract of a search."""

import pytest

from sweeplaw.searches import SEARCHES
from sweeplaw.searches.rounds import Rounds
from tests.support.sweeps import finish, lawful_sweep, peak_at_160_lr, small_spec, submit

NEEDED = {"max_runs": 18, "population": 5, "generations": 3, "target": {"batch_size": 256}}
OTHERS = {"beyond_range": True, "precision": 1, "confirm": 1, "learn_from": "earlier", "perturb": "lr"}


def spec_for(name):
    spec = small_spec(lr=[0.05, 0.1, 0.2], batch_size=[2, 4, 8, 16, 32, 64, 128]) | {"search": name}
    return spec | {key: value for key, value in NEEDED.items() if key in SEARCHES[name].keys}


@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize("score", [peak_at_160_lr, lambda *_: float("nan"), lambda *_: "broken"])
def test_it_ends_within_its_budget_repeats_no_run_and_survives_being_rebuilt(
    api, database, settings, name, score
):
    sweep_id = submit(api, spec := spec_for(name))
    for _ in range(50):
        finish(database, sweep_id, score)
        Rounds(settings, database).advance_all()
    sweep, runs = (api.get(f"/sweeps/{sweep_id}{path}").json() for path in ("", "/runs"))
    assert sweep["finished_at"] and "failed" not in (sweep["search_ended"] or "")
    tried = [(str(run["config"]), run["seed"]) for run in runs["items"]]
    assert 0 < len(set(tried)) == len(tried) <= spec.get("max_runs", 21)


@pytest.mark.parametrize("name", SEARCHES)
def test_a_key_of_another_search_is_refused(api, database, name):
    lawful_sweep(api, database, "earlier")
    for key in {key for search in SEARCHES.values() for key in search.keys}.difference(SEARCHES[name].keys):
        response = api.post("/sweeps/preview", json=spec_for(name) | {key: (NEEDED | OTHERS)[key]})
        assert (response.status_code, response.json()["field"]) == (422, key)
