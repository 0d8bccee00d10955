import math

import numpy as np
import pytest

from sweeplaw.fits.optimum.fit import fit_optimum
from sweeplaw.searches.rounds import Rounds
from tests.support.simulated_sweeps import as_results, search
from tests.support.sweeps import finish, peak_at_160_lr, small_spec, submit

RANGE = {"min": 2, "max": 128, "log": True}


def law_spec(batch_size=RANGE, **more):
    steps = {"expr": "round(100 / lr)"}
    spec = small_spec(
        3, lr=[0.025, 0.05, 0.1, 0.2], batch_size=batch_size, steps=steps, width=100, image_size=14
    )
    return spec | {"search": "law"} | more


def accuracy(best=lambda lr: 160 * lr, noise=0.002):
    rng = np.random.default_rng(0)
    return lambda lr, size, seed: 0.9 - 0.02 * math.log(size / best(lr)) ** 2 + rng.normal(0, noise)


def exponent(table):
    return fit_optimum(as_results(table, "accuracy")).law.exponents["lr"]


@pytest.mark.parametrize("power", [1, 0.5, -0.5])
def test_it_starts_cheap_and_stops_at_the_precision_whatever_theory_expects(power):
    table, reason = search(law_spec(precision=0.08), accuracy(lambda lr: 16 * (lr / 0.1) ** power))
    found = exponent(table)
    assert table.lr[0] == 0.2
    assert found.high - found.low <= 0.16
    assert found.estimate == pytest.approx(power, abs=0.08)
    assert "known to" in reason


def test_it_stops_at_max_runs():
    table, reason = search(law_spec(precision=1e-4, max_runs=70), accuracy())
    assert (len(table), "max_runs" in reason) == (69, True)


def test_it_leaves_the_range_only_if_allowed():
    narrow = {"min": 2, "max": 8, "log": True}
    table, reason = search(law_spec(narrow), accuracy())
    assert (table.batch_size.max(), "no law" in reason) == (8, True)
    table, _ = search(law_spec(narrow, beyond_range=True, max_runs=150), accuracy())
    assert 32 < table.batch_size.max() <= 200
    assert exponent(table).estimate == pytest.approx(1, abs=0.1)


def test_a_list_is_all_that_it_may_try():
    table, _ = search(law_spec([2, 3, 6, 12, 24, 48, 96], precision=1e-4), accuracy())
    assert set(table.batch_size) <= {2, 3, 6, 12, 24, 48, 96}
    assert table.seed.max() > 2


def test_it_ends_on_pure_noise():
    rng = np.random.default_rng(0)
    assert "no law" in search(law_spec(), lambda *_: rng.normal())[1]


def test_a_search_rebuilt_at_every_round_asks_for_the_same_runs(api, database, settings):
    def complete(rounds):
        sweep = submit(api, law_spec())
        while api.get(f"/sweeps/{sweep}").json()["state"] != "completed":
            finish(database, sweep, peak_at_160_lr)
            assert rounds().advance_all()
        return api.get(f"/sweeps/{sweep}").json()

    lasting = Rounds(settings, database)
    first, second = complete(lambda: lasting), complete(lambda: Rounds(settings, database))
    assert first["runs"] == second["runs"] == second["reused"]
    assert "known to" in second["search_ended"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (law_spec(8), "sweep it"),
        (small_spec(batch_size=RANGE) | {"search": "law"}, "three or more values"),
        (law_spec({"min": 0, "max": 8}), "above 0"),
        (law_spec(max_runs=2), "max_runs"),
        (small_spec() | {"precision": 0.1}, "choose law"),
    ],
)
def test_a_spec_that_does_not_suit_it_is_refused(api, spec, message):
    response = api.post("/sweeps", json=spec)
    assert response.status_code == 422
    assert message in response.json()["detail"]
