"""`settings-at-scale` on tables whose laws are known."""

import math

import numpy as np
import pandas as pd
import pytest

from sweeplaw.analysis.filtering import subset
from sweeplaw.fits import FITS, run_fit
from sweeplaw.fits.transfer.fit import fit_transfer
from tests.support.simulated_scales import (
    PARAMS,
    SHAPES,
    TARGET,
    TOKENS,
    draw_law,
    render_results,
    score_table,
)
from tests.support.simulated_sweeps import as_results
from tests.support.tables import grid

TARGET_TEXT = ",".join(f"{name}:{value}" for name, value in TARGET.items())


def render_parabola(layout):
    rng = np.random.default_rng(0)
    law = draw_law("parabola", layout, rng)
    return law, render_results(law, layout, rng)


def test_predictions_are_right_or_refused_for_every_shape_and_layout():
    """A sample of `benchmarks.settings_calibration`, which measures the coverage to within a few percent."""
    layouts = ("moving grid", "shared phase", "fixed grid", "random")
    cases = [(shape, layout) for shape in SHAPES for layout in layouts]
    scores = pd.DataFrame(row for index, case in enumerate(cases) for row in score_table(*case, [0, index]))
    answered = scores[scores["answered"]]
    assert scores.loc[scores["layout"] != "fixed grid", "answered"].all()
    # At a true coverage of 95%, fewer than 85% of 35 intervals cover with a probability of 1%.
    assert answered["covered"].mean() >= 0.85
    assert answered["half_width"].median() < math.log(1.7)
    assert (answered["error"].abs() - answered["half_width"]).max() < math.log(1.5)


@pytest.mark.parametrize("layout", ["moving grid", "random"])
def test_both_endpoints_predict_the_same_settings(layout):
    _, results = render_parabola(layout)
    transfer = run_fit("settings-at-scale", {"target": TARGET_TEXT}, results)
    optimum = run_fit("optimal-batch-size", {"tuned": "lr", "predict": TARGET_TEXT}, results)
    for name, value in transfer.settings.items():
        assert dict(optimum.prediction[name]) == pytest.approx(dict(value), rel=1e-3)
    assert transfer.settings["batch_size"].estimate.is_integer()
    assert sum(size.runs for size in transfer.sizes) == len(results.state)
    assert 0 < transfer.regret < 0.005


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        (f"tokens == {TOKENS[0]}", "only one value of tokens"),
        ("tokens == 50 * params", "tokens moves with params"),
    ],
)
def test_a_target_that_the_sizes_tried_do_not_determine_is_refused(query, reason):
    law, results = render_parabola("random")
    results = subset(results, results.parameters.eval(query))
    refused = fit_transfer(results, {"params": 4 * PARAMS[-1], "tokens": TOKENS[1]})
    assert refused.settings == {}
    assert reason in refused.summary
    assert list(FITS["settings-at-scale"].tables(refused))
    on_line = {"params": 4 * PARAMS[-1], "tokens": TOKENS[0] if "one" in reason else 4 * TOKENS[-1]}
    assert fit_transfer(results, on_line).settings["lr"].covers(law.get_optimum(**on_line)[0])


def test_a_setting_whose_optimum_is_out_of_range_has_no_interval():
    table = grid(width=[64, 128, 256], lr=2.0 ** np.arange(-9, -2), weight_decay=[0.01, 0.03, 0.1])
    table["loss"] = 1 + 0.03 * np.log(table["lr"] * table["width"] / 2) ** 2 + table["weight_decay"]
    fit = fit_transfer(as_results(table, "loss", "min"), {"width": 1024})
    assert fit.settings["lr"].estimate == pytest.approx(2 / 1024, rel=0.1)
    assert dict(fit.settings["weight_decay"]) == {"estimate": 0.01, "low": None, "high": None}
    assert "weight_decay has no law" in fit.summary
    assert fit.regret is None


def test_a_setting_with_negative_values_moves_linearly_between_two_sizes():
    table = grid(width=[64, 256], bias=np.arange(-4.0, 4))
    table["loss"] = 1 + 0.02 * (table["bias"] + np.log2(table["width"] / 128)) ** 2
    fit = fit_transfer(as_results(table, "loss", "min"), {"width": 1024})
    assert fit.settings["bias"].estimate == pytest.approx(-3, abs=0.3)
    assert fit.exponents == {}
    assert "nothing checks" in " ".join(fit.notes)


def test_a_batch_size_below_one_is_raised_to_one():
    table = grid(width=[64, 128, 256], batch_size=2 ** np.arange(8))
    table["loss"] = 1 + 0.03 * np.log(table["batch_size"] * table["width"] / 1500) ** 2
    fit = fit_transfer(as_results(table, "loss", "min"), {"width": 40_000})
    assert dict(fit.settings["batch_size"]) == {"estimate": 1, "low": 1, "high": 1}
    assert "batch_size must be at least 1" in " ".join(fit.notes)
