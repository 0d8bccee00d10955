from itertools import product

import numpy as np
import pandas as pd
import pytest

from sweeplaw.analysis.power_law import Measurement
from sweeplaw.core.errors import InvalidInput
from sweeplaw.fits import run_fit
from sweeplaw.fits.optimum.bends import fit_bending_law
from sweeplaw.fits.optimum.figures import optimum_figures
from sweeplaw.fits.optimum.fit import fit_optimum
from sweeplaw.fits.optimum.question import Question
from tests.support import step_law
from tests.support.simulated_sweeps import FAMILIES, NOISE_FAMILIES, as_results, score, simulate

SIZES = 2.0 ** np.arange(1, 10)
RATES = [0.025, 0.05, 0.1, 0.2]


def grid(best=lambda t: 240 * t.lr, of="batch_size", seeds=3, **axes):
    """A lopsided peak at `best`, with seeded noise."""
    axes = {"lr": RATES, "batch_size": SIZES} | axes | {"seed": range(seeds)}
    return scored(pd.MultiIndex.from_product(axes.values(), names=axes).to_frame(index=False), best, of)


def scored(table, best, of="batch_size"):
    u = np.log(np.maximum(table[of], 1e-9) / best(table))
    noise = np.random.default_rng(0).normal(0, 0.001, len(table))
    return table.assign(accuracy=0.9 - 0.8 * np.tanh((np.expm1(-2 * u) / 2 + u) / 50) + noise)


def fit(table, *args, derived=(), **options):
    return fit_optimum(as_results(table, "accuracy", derived=derived), *args, **options)


def assert_near(estimate, truth, tolerance):
    assert estimate.low < estimate.estimate < estimate.high
    assert estimate.estimate == pytest.approx(truth, abs=tolerance)


def test_a_law_in_several_inputs_has_each_exponent_beside_the_theory():
    table = grid(
        lambda t: 0.03 * t.lr * t.train_size / (1 - t.momentum),
        lr=[0.05, 0.1],
        train_size=[500, 1000, 2000],
        momentum=[0.8, 0.9],
    ).assign(steps=100)
    found = fit(table, predict={"lr": 0.1, "train_size": 8000, "momentum": 0.9})
    for name, theory in {"lr": 1, "train_size": 1, "momentum": -1}.items():
        assert found.law.exponents[name].theory == theory
        assert_near(found.law.exponents[name], theory, 0.05)
    assert_near(found.prediction["batch_size"], 240, 40)
    assert found.prediction["batch_size"].covers(240)
    assert (found.prediction.extrapolated, found.budget, found.law.scaling) == (True, "steps", "linear")
    assert found.law.held_out_error < 0.1
    for optimum in found.optima:
        assert optimum.nearly_as_good.low < optimum["batch_size"].estimate < optimum.nearly_as_good.high
        assert optimum.noise_scale == pytest.approx(1 / 0.03, rel=0.2)


def test_square_root_scaling_and_the_budget_are_named():
    table = grid(lambda t: 4000 * t.lr**2, lr=[0.05, 0.07, 0.1, 0.14]).assign(
        steps=lambda t: round(100 / t.lr)
    )
    found = fit(table, derived=["steps"], predict={"lr": 0.08})
    assert (found.law.scaling, found.budget, found.prediction.extrapolated) == (
        "square_root",
        "lr × steps",
        False,
    )


def test_any_parameter_has_an_optimum_and_zero_has_a_place():
    decays = [0, *np.geomspace(1e-5, 1e-1, 9)]
    table = grid(lambda t: 0.01 * t.lr, "weight_decay", batch_size=[8], weight_decay=decays)
    found = fit(table, "weight_decay")
    assert_near(found.law.exponents["lr"], 1, 0.1)
    assert found.model_dump()["optima"][0]["weight_decay"]["estimate"] == pytest.approx(2.5e-4, rel=0.3)
    assert found.optima[0].curve[0].value == 0
    table.loc[table.weight_decay == 0, "accuracy"] = 0.95
    assert {optimum.status for optimum in fit(table, "weight_decay").optima} == {"below_range"}


def test_a_tuned_parameter_is_optimised_out_and_predicted():
    table = grid(lambda t: 2 * t.N**0.5, N=[100, 200, 400, 800], lr=np.geomspace(1e-3, 1, 7))
    table["accuracy"] -= 0.01 * np.log(table.lr / (10 / table.N)) ** 2
    found = fit(table, tuned=["lr"], predict={"N": 400})
    assert (found.over, len(found.optima)) == (["N"], 4)
    assert_near(found.law.exponents["N"], 0.5, 0.1)
    assert_near(found.prediction["lr"], 0.025, 0.005)


def test_an_optimum_at_the_edge_is_a_bound_and_stays_out_of_the_law():
    found = fit(grid(lr=[0.002, *RATES, 8]))
    first, *middle, last = found.optima
    assert (first.status, first["batch_size"].estimate, first["batch_size"].low) == (
        "below_range",
        None,
        None,
    )
    assert (last.status, last["batch_size"].high) == ("above_range", None)
    assert {optimum.status for optimum in middle} == {"interior"}
    assert_near(found.law.exponents["lr"], 1, 0.05)
    # The law puts that optimum at 1,920, so the suggestion goes one octave past it.
    assert {"lr": [8], "batch_size": [1024, 2048, 4096]} in [each.parameters for each in found.suggested]


def test_a_plateau_is_flat_and_makes_no_law():
    table = grid()
    table["accuracy"] = 0.9 + np.random.default_rng(0).normal(0, 0.001, len(table))
    found = fit(table)
    assert ({optimum.status for optimum in found.optima}, found.law) == ({"flat"}, None)
    assert "next, run" in found.summary


def test_diverged_runs_are_bad_and_failed_or_pruned_ones_are_missing():
    table = grid(lambda t: 1 + 0 * t.lr, lr=[0.1]).assign(state="completed")
    small = table.batch_size <= 4
    for state, status in {"diverged": "interior", "failed": "below_range", "pruned": "below_range"}.items():
        [optimum] = fit(table.assign(state=table.state.mask(small, state))).optima
        assert optimum.status == status


def test_one_seed_a_ragged_grid_and_unfinished_runs_still_give_the_law():
    table = grid(seeds=1).assign(state="completed")
    table.loc[[0, 8, 17, 27], "state"] = "queued"
    found = fit(table.drop([7, 9, 26]))
    assert_near(found.law.exponents["lr"], 1, 0.1)
    assert found.suggested == []
    assert "Left out: 4 queued runs." in found.notes


def test_a_random_search_gives_the_law():
    rng = np.random.default_rng(0)
    logs = {"lr": rng.uniform(-3.7, -1.6, 200), "batch_size": rng.uniform(0.7, 6, 200)}
    assert_near(fit(scored(np.exp(pd.DataFrame(logs)), lambda t: 240 * t.lr)).law.exponents["lr"], 1, 0.15)


def test_inputs_that_move_together_get_a_reason():
    found = fit(grid().assign(width=lambda t: t.lr * 1000))
    assert len(found.law.exponents) == 1
    assert "their effects cannot be told apart" in " ".join(found.notes)


def test_the_same_runs_in_any_order_give_the_same_answer():
    table = grid()
    assert fit(table) == fit(table.sample(frac=1, random_state=1))


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"over": "lrr"}, "over"),
        ({"over": "lr", "tuned": "lr"}, "over"),
        ({"predict": "lr:0"}, "predict"),
        ({"predict": "lr"}, "predict"),
        ({"parameter": "nope"}, "parameter"),
        ({"metric": "nope"}, "metric"),
    ],
)
def test_a_bad_request_names_its_field(options, field):
    with pytest.raises(InvalidInput) as error:
        run_fit("optimum", options, as_results(grid(), "accuracy"))
    assert error.value.field == field


@pytest.mark.parametrize("family", ["cliff", "symmetric", "changing"])
def test_intervals_cover_the_truth_and_the_fit_beats_akima(family):
    rng = np.random.default_rng(0)
    means = pd.DataFrame([score(simulate(FAMILIES[family], rng)) for _ in range(15)], dtype=float).mean()
    assert means["exponent"] >= 0.85
    assert means["rmse"] < means["akima"] * (1 if family == "changing" else 0.25)


def test_pure_noise_seldom_makes_a_law():
    rng = np.random.default_rng(0)
    assert sum(score(simulate(NOISE_FAMILIES["noise"], rng))["law"] for _ in range(20)) <= 1


def test_the_pilot_tables_optima_lie_beside_its_best_cells(tables):
    found = fit(pd.read_csv(tables / "mnist-batch-by-lr.csv"))
    assert [each["batch_size"].estimate for each in found.optima] == pytest.approx([4, 8, 16, 45], rel=0.2)


def test_step_laws_left_out_groups_are_predicted_well(tables):
    assert step_law.held_out_regrets(step_law.read_table(tables.parent)).mean() <= 0.082


SET_SIZES = [500, 1000, 2000, 4000, 8000, 16000]


def bent(**predict):
    table = grid(lambda t: 0.04 * t.lr * np.maximum(t.train_size, 2000), lr=[0.1, 0.2], train_size=SET_SIZES)
    return fit(table, predict=predict)


def test_a_law_that_bends_says_where_it_holds_and_predicts_from_that_part():
    found = bent(lr=0.1, train_size=64_000)
    assert (found.law.holds.input, found.law.holds.low, found.law.holds.high) == ("train_size", 2000, None)
    assert "for train_size from 2,000 up" in found.summary
    assert_near(found.law.exponents["train_size"], 1, 0.05)
    assert_near(found.law.holds.exponent_beyond, 0, 0.08)
    optima = {each.at["train_size"]: each["batch_size"] for each in found.optima if each.at["lr"] == 0.1}
    far, near = found.prediction["batch_size"], bent(lr=0.1, train_size=700).prediction["batch_size"]
    assert far.estimate == pytest.approx(4 * optima[16_000].estimate, rel=0.05)
    assert near.estimate == pytest.approx(optima[500].estimate, rel=0.05)
    names = [[trace.get("name") for trace in each.data] for each in optimum_figures(found)]
    assert sum("beyond the bend" in each for each in names) == 1


def test_a_law_that_levels_off_at_its_end_holds_below_that():
    found = fit(grid(lambda t: 0.01 * np.minimum(t.train_size, 8000), lr=[0.1], train_size=SET_SIZES))
    assert (found.law.holds.low, found.law.holds.high) == (None, 8000)
    assert_near(found.law.exponents["train_size"], 1, 0.05)


@pytest.mark.parametrize("scatter", [0, 0.15])
def test_a_straight_law_is_seldom_said_to_bend(scatter):
    rng, places = np.random.default_rng(0), [{"lr": lr, "n": n} for lr in (1, 2) for n in SET_SIZES]
    logs, bends = np.log([each["lr"] * each["n"] for each in places]), 0
    for _ in range(200):
        noise = rng.normal(0, np.hypot(0.1, scatter), len(logs))
        measured = Measurement(logs + noise, np.full(len(logs), 0.01), np.zeros((len(logs), 0)))
        bends += bool(fit_bending_law(Question("b", ("lr", "n"), (), ()), places, [measured], logs).bend)
    assert bends <= 10


def overfitting(rng, sizes=(1000, 4000, 16_000, 64_000)):
    """Errors of 40% to 2.5%, which climb smoothly to several times that, with noise in proportion."""
    table = pd.DataFrame(
        product(sizes, 2 ** np.arange(-2, 4.1, 0.25), range(4)), columns=["train_size", "ratio", "seed"]
    )
    ratio = table.pop("ratio")
    error = 40 / table.train_size ** (2 / 3) * (1 + 0.3 * np.log(ratio) ** 2)
    noisy = error * np.exp(rng.normal(0, 0.03, len(table)))
    return table.assign(batch_size=ratio * table.train_size / 100, error=noisy)


@pytest.mark.parametrize("seed", range(3))
def test_noise_in_proportion_and_a_steady_climb_hide_no_optimum(seed):
    table = overfitting(np.random.default_rng(seed))
    found = fit_optimum(as_results(table, "error", "min"))
    assert [each.status for each in found.optima] == ["interior"] * 4
    assert not any(point.diverged for each in found.optima for point in each.curve)
    assert_near(found.law.exponents["train_size"], 1, 0.04)
    widths = [np.log(each["batch_size"].high / each["batch_size"].low) for each in found.optima]
    assert max(widths) < 2 * min(widths)
