import numpy as np
import pandas as pd
import pytest

from sweeplaw.core.errors import InvalidInput
from sweeplaw.fits import FITS, choose_fit
from tests.support.scaling import on_the_largest_runs, public_tables
from tests.support.tables import fit, grid, read

SIZES, TOKENS = np.geomspace(2e7, 6.4e8, 6).round(), np.geomspace(4e8, 2.56e10, 7).round()
FAR = "params:3e9,tokens:6e10"


def truth(params, tokens):
    return 1.8 + 480 / params**0.35 + 2080 / tokens**0.37


def best_size(compute):
    return (0.35 * 480 / (0.37 * 2080)) ** (1 / 0.72) * (compute / 6) ** (0.37 / 0.72)


def with_loss(table, seed=0):
    noise = np.random.default_rng(seed).normal(1, 0.002, len(table))
    return table.assign(loss=truth(table["params"], table["tokens"]) * noise)


def law_of(table, **asked):
    return fit(read(table), kind="scaling-law", **asked)


def holds(interval, value):
    return interval.low <= value <= interval.high


@pytest.mark.parametrize("seed", range(5))
def test_a_known_law_is_predicted_and_its_compute_is_spent_well(seed):
    law = law_of(with_loss(grid(params=SIZES, tokens=TOKENS), seed), predict=FAR, compute=1e21)
    loss, best = law.prediction.loss, law.optimal
    assert holds(loss, truth(3e9, 6e10)) and loss.high / loss.low < 1.12 and law.prediction.extrapolated
    assert loss.estimate == pytest.approx(truth(3e9, 6e10), rel=0.005)
    assert [law.exponents.size.estimate, law.exponents.data.estimate] == pytest.approx([0.35, 0.37], abs=0.02)
    assert holds(law.exponents.size, 0.35) and holds(law.exponents.data, 0.37) and holds(law.floor, 1.8)
    assert holds(law.allocation.size_exponent, 0.514) and holds(best.size, best_size(1e21))
    assert best.size.estimate == pytest.approx(best_size(1e21), rel=0.3)
    assert 6 * best.size.estimate * best.data.estimate == pytest.approx(1e21)
    assert 0 < law.held_out_error < 0.025


def evaluate_formula(formula, **columns):
    return pd.eval(formula.replace("^", "**"), local_dict=columns)


def test_the_formula_gives_the_losses():
    law = law_of(table := with_loss(grid(params=SIZES, tokens=TOKENS)))
    for formula in (law.formula, law.standard_fit.formula):
        assert evaluate_formula(formula, **table).tolist() == pytest.approx(table["loss"].tolist(), rel=0.01)


@pytest.mark.parametrize(
    "table",
    [grid(params=SIZES, tokens=TOKENS), pd.DataFrame({"params": SIZES, "tokens": 20 * SIZES})],
    ids=["two axes", "one axis"],
)
def test_predictions_follow_the_formula_where_the_standard_fit_differs(table):
    # Kaplan's form has no floor and is not additive. The ripple is a residual that no form fits.
    loss = ((6e13 / table["params"]) ** 0.8 + 2e13 / table["tokens"]) ** 0.1
    table = table.assign(loss=loss * (1 + 0.01 * np.sin(2 * np.log(table["params"]))))
    law = law_of(table, predict="params:1e8,tokens:2e9")

    def evaluate_at(formula, params, tokens):
        return evaluate_formula(formula, params=params, tokens=tokens, compute=6 * params * tokens)

    near = law.prediction
    assert abs(near.correction) > 0.001
    expected = evaluate_at(law.formula, 1e8, 2e9) * (1 + near.correction)
    assert near.loss.estimate == pytest.approx(expected, rel=1e-3)
    assert f"corrected by {near.correction:+.1%}" in FITS["scaling-law"].sentences(law)[1]

    far = law_of(table, predict="params:1e14,tokens:2e15").prediction.loss.estimate
    assert far == pytest.approx(evaluate_at(law.formula, 1e14, 2e15), rel=1e-3)
    assert far != pytest.approx(evaluate_at(law.standard_fit.formula, 1e14, 2e15), rel=0.02)
    assert law.floor.estimate == pytest.approx(evaluate_at(law.formula, 1e90, 1e90), rel=1e-3)
    assert law.floor.estimate < min(far, *law.frontier.estimates)
    assert law.formula in law.summary
    assert any("standard fit" in note and law.standard_fit.formula in note for note in law.notes)


def test_a_few_bad_runs_are_marked_and_change_little():
    table = with_loss(grid(params=SIZES, tokens=TOKENS))
    clean = law_of(table, predict=FAR).prediction.loss.estimate
    table.loc[[3, 20, 33], "loss"] *= [1.5, 3, 1.25]
    law = law_of(table, predict=FAR)
    assert law.prediction.loss.estimate == pytest.approx(clean, rel=0.005)
    assert sorted(each.loss for each in law.points if each.is_outlier) == pytest.approx(
        sorted(table["loss"][[3, 20, 33]])
    )


@pytest.mark.parametrize(
    ("table", "span", "params", "tokens"),
    [
        (grid(params=SIZES, tokens=[1e10]), "size", 2e9, 1e10),
        (grid(params=[1e8], tokens=TOKENS), "data", 1e8, 8e10),
        (pd.DataFrame({"params": SIZES, "tokens": 20 * SIZES}), "compute", 2e9, 4e10),
    ],
)
def test_runs_along_one_line_predict_on_that_line_alone(table, span, params, tokens):
    law = law_of(table := with_loss(table), predict=f"params:{params},tokens:{tokens}", compute=1e21)
    assert law.span == span and holds(law.prediction.loss, truth(params, tokens))
    assert law.prediction.loss.estimate == pytest.approx(truth(params, tokens), rel=0.03)
    assert law.optimal is law.allocation is None
    assert law_of(table, predict=f"params:{params * 9},tokens:{tokens / 9}").prediction is None


def slices(*budgets):
    table = grid(flops=budgets, offset=np.geomspace(0.15, 4, 7))
    params = (table["offset"] * best_size(table["flops"])).round()
    return with_loss(table.assign(params=params, tokens=table["flops"] / 6 / params))[
        ["flops", "params", "loss"]
    ]


def test_isoflop_slices_need_no_column_of_tokens():
    law = law_of(slices(1e18, 3e18, 1e19, 3e19), compute=1e21)
    assert [each.compute for each in law.isoflops] == pytest.approx([1e18, 3e18, 1e19, 3e19])
    assert holds(law.optimal.size, best_size(1e21))
    assert [each.id for each in FITS["scaling-law"].figures(law, None)] == [
        "frontier",
        "isoflops-0",
        "residuals",
    ]


def test_one_slice_gives_its_best_size_and_no_law():
    law = law_of(slices(1e19))
    assert law.optimal.size.estimate == pytest.approx(best_size(1e19), rel=0.2)
    assert law.allocation is law.formula is law_of(slices(1e19), compute=1e21).optimal is None


def test_two_models_of_nearly_one_size_are_no_isoflop_slice():
    table = with_loss(grid(params=[1e8, 1.07e8], tokens=TOKENS))
    assert law_of(table).span == "data"
    assert "too close together" in law_of(table[table["tokens"] <= TOKENS[1]]).summary


def test_other_numbers_are_tuned_and_predicted():
    table = with_loss(grid(params=SIZES[:4], tokens=TOKENS[:4], lr=np.geomspace(2e-4, 0.0256, 8)))
    table["loss"] *= 1 + 0.02 * np.log(table["lr"] / (20 * table["params"] ** -0.5)) ** 2
    law = law_of(table, predict="params:4e8,tokens:8e9", compute=2e19)
    assert law.tuned == ["lr"] and len(law.points) == 16
    assert law.prediction.lr.estimate == pytest.approx(1e-3, rel=0.15)
    assert law.optimal.lr.estimate == pytest.approx(20 * law.optimal.size.estimate**-0.5, rel=0.15)


def test_each_category_has_its_own_law():
    table = with_loss(grid(corpus=["web", "code"], params=SIZES, tokens=TOKENS))
    table["loss"] *= np.where(table["corpus"] == "code", 0.5, 1)
    both = law_of(table, predict=FAR)
    assert both.prediction is None
    losses = {law.at["corpus"]: law.prediction.loss.estimate for law in both.laws}
    assert losses["code"] / losses["web"] == pytest.approx(0.5, rel=0.02)
    assert law_of(table, predict=f"{FAR},corpus:code").prediction.loss.estimate == losses["code"]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"predict": "params:3e9"}, "give both"),
        ({"predict": "params:0,tokens:1"}, "above 0"),
        ({"size": "parms"}, "params"),
        ({"size": "tokens", "data": "tokens"}, "another column"),
        ({"compute": -1}, "greater than 0"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(asked, message):
    with pytest.raises(InvalidInput, match=message):
        law_of(with_loss(grid(params=SIZES, tokens=TOKENS)), **asked)


def test_public_tables_are_predicted_better_than_by_the_standard_fit(tables):
    mean = pd.DataFrame(map(on_the_largest_runs, public_tables(tables).values())).mean()
    assert mean["error"] < 0.65 * mean["standard_error"]
    assert mean["coverage"] > 0.85 and mean["reach"] < 0.035


def test_chinchillas_table_opens_on_a_law_that_holds_the_refits_allocation(tables):
    imported = read((tables / "chinchilla.csv").read_bytes())
    assert choose_fit(imported.fit, {})[0] == "scaling-law"
    law = fit(imported)
    assert holds(law.allocation.size_exponent, 0.51)
    assert holds(law.exponents.size, 0.35) and holds(law.exponents.data, 0.37) and holds(law.floor, 1.82)
