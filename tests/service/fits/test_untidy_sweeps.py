"""The optimum on data as people have it."""

import numpy as np
import pytest

from sweeplaw.core.errors import InvalidInput
from tests.support.tables import BEST, RATES, best_lr, bowl, fit, grid, read, sweep

WIDE = 2.0 ** np.arange(-12, -2)


def test_five_runs_of_one_seed_have_an_optimum_and_a_best_value():
    imported = read(sweep()[1:6])
    assert best_lr(imported) == pytest.approx(BEST, rel=0.3)
    assert fit(imported).optima[0].best_tried == 0.008


def test_a_flat_slice_still_names_the_best_value_tried():
    [optimum] = fit(read(sweep().assign(val_loss=[1.01, 1, 1.02, 0.99, 1.02, 1, 1.01]))).optima
    assert (optimum.status, optimum.best_tried) == ("flat", 0.008)


@pytest.mark.parametrize("blown", [[9, 400], [1e4, 12], [1e30, 1e30]])
def test_runs_that_blow_up_are_no_measure_of_noise(blown):
    table = sweep()
    table.loc[5:, "val_loss"] = blown
    assert best_lr(read(table)) == pytest.approx(BEST, rel=0.3)


def test_no_higher_rate_is_advised_after_one_diverged():
    found = fit(read(sweep().assign(val_loss=[1.5, 1.4, 1.3, 1.2, 1.1, 1.0, "NaN"])))
    assert found.optima[0].best_tried == 0.032
    assert found.optima[0]["lr"].estimate < 0.064
    assert all(lr < 0.064 for each in found.suggested for lr in each.parameters.get("lr", []))


def grouped(exponents):
    table = grid(arch=list(exponents), width=[32, 64, 128, 256], lr=WIDE)
    return read(
        table.assign(val_loss=bowl(table["lr"], BEST * (table["width"] / 64) ** table["arch"].map(exponents)))
    )


def test_groups_with_different_laws_are_not_pooled():
    imported = grouped({"plain": -1, "scaled": 0})
    found = fit(imported, predict="width:1024,arch:plain")
    assert found.law is None
    exponents = {law.at["arch"]: law.exponents["width"].estimate for law in found.laws}
    assert exponents == pytest.approx({"plain": -1, "scaled": 0}, abs=0.06)
    assert found.prediction["lr"].estimate == pytest.approx(BEST / 16, rel=0.2)
    assert fit(imported, where="arch:scaled").law.exponents["width"].covers(0)
    with pytest.raises(InvalidInput, match="no run has"):
        fit(imported, where="arch:other")


def test_groups_that_agree_share_their_law():
    assert fit(grouped({"one": -0.5, "other": -0.5})).law.exponents["width"].covers(-0.5)


@pytest.mark.parametrize(
    ("depths", "note"),
    [([1000, 1001, 1003, 1002], "varies by only 0.3%"), ([2, 4, 8, 16], "cannot be told apart")],
)
def test_an_input_that_cannot_be_told_apart_is_named_and_the_rest_fitted(depths, note):
    table = grid(width=[32, 64, 128, 256], lr=WIDE)
    table["depth"] = np.repeat(depths, len(WIDE))
    found = fit(read(table.assign(val_loss=bowl(table["lr"], BEST * 64 / table["width"]))))
    assert (list(found.law.exponents), found.law.exponents["width"].covers(-1)) == (["width"], True)
    assert note in " ".join(found.notes)


def batches(**constants):
    table = grid(lr=RATES[:4], batch_size=2 ** np.arange(1, 10)).assign(**constants)
    return read(table.assign(val_loss=bowl(table["batch_size"], 10_000 * table["lr"])))


@pytest.mark.parametrize(("optimizer", "theory"), [("sgd", 1), ("adamw", None)])
def test_theory_is_quoted_only_where_it_applies(optimizer, theory):
    assert fit(batches(optimizer=optimizer)).law.exponents["lr"].theory == theory


@pytest.mark.parametrize(
    ("lr", "expected", "impossible"), [(1e-6, 1, True), (0.01, 100, False), (5, 2000, True)]
)
def test_an_impossible_batch_size_is_flagged_and_replaced(lr, expected, impossible):
    found = fit(batches(train_size=2000), predict=f"lr:{lr}")
    assert bool(found.prediction.impossible) == impossible
    assert found.prediction["batch_size"].estimate == pytest.approx(expected, rel=0.05)
    for value in (found.prediction["batch_size"], *(optimum["batch_size"] for optimum in found.optima)):
        assert all(number.is_integer() and 1 <= number <= 2000 for _, number in value)


def test_a_predicted_dropout_stays_below_one():
    table = grid(width=[32, 64, 128], dropout=[0.02, 0.04, 0.08, 0.16, 0.32, 0.64])
    imported = read(table.assign(val_loss=bowl(table["dropout"], table["width"] / 600)))
    prediction = fit(imported, predict="width:4096").prediction
    assert prediction["dropout"].estimate == 0.64
    assert "below 1" in prediction.impossible


@pytest.mark.parametrize("cliff_height", [0.8, 1.5])
def test_a_cliff_two_steps_away_does_not_move_the_optimum(cliff_height):
    table = grid(lr=[0.001, 0.003, 0.009, 0.027, 0.081])
    table["val_loss"] = 3 + 0.05 * np.log(table["lr"] / 0.009) ** 2 + cliff_height * (table["lr"] > 0.05)
    assert best_lr(read(table)) == pytest.approx(0.009, rel=0.25)


def test_nearly_as_good_contains_the_best_value_tried():
    table = grid(lr=[0.001, 0.004, 0.016, 0.064, 0.256], seed=range(4))
    [optimum] = fit(read(table.assign(val_loss=bowl(table["lr"], 0.01, noise=1e-4)))).optima
    assert optimum.best_tried == 0.016
    # The curve is symmetric, so the values as good as 0.016 reach down to 0.01² / 0.016.
    assert 0.004 < optimum.nearly_as_good.low < 0.008
    assert 0.016 <= optimum.nearly_as_good.high < 0.02


def test_a_sweep_of_widths_and_rates_opens_on_the_best_rate():
    assert read(sweep(width=[16, 32, 64])).fit == {"kind": "optimum", "parameter": "lr"}


def test_an_interval_ends_before_the_values_that_blew_up():
    table = grid(lr=RATES[:6]).assign(val_loss=[1.9, 1.84, 1.87, 1.99, 55, 4000])
    assert fit(read(table)).optima[0]["lr"].high <= RATES[3] * (1 + 1e-9)
