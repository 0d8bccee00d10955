from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from sweeplaw.fits.descent.figures import descent_figures
from sweeplaw.fits.descent.fit import fit_double_descent
from sweeplaw.fits.descent.observations import vote
from sweeplaw_trainers.contract.predictions import encode
from tests.support.descents import SHAPES, noisy, share_called
from tests.support.simulated_sweeps import as_results


def fit(table, metric="test_error", goal="min", **options):
    return fit_double_descent(as_results(table, metric, goal), **options)


@pytest.mark.parametrize(
    ("file", "name", "peak"),
    [("4k", "d_model", 24), ("18k", "d_model", 56), ("samples", "train_size", 18_000)],
)
def test_nakkirans_tables_give_their_peaks(api, tables, file, name, peak):
    body = (tables / f"nakkiran-iwslt-{file}.csv").read_bytes()
    sweep = api.post(f"/imports?objective=test_loss&parameters={name}:n", content=body).json()
    found = api.get(f"/sweeps/{sweep['id']}/fits/double-descent?along={name}").json()
    assert (found["double_descent"], found["peak"]["estimate"]) == (True, peak)
    assert [harm["train_size"]["high"] for harm in found["more_data_hurts"]] == [peak] * (file == "samples")
    assert (found["interpolation_threshold"] is None) == (file != "samples")


@pytest.mark.parametrize("design", [(10, 3), (20, 1)])
def test_curves_without_a_peak_are_seldom_given_one(design):
    assert np.mean([share_called(SHAPES[name], *design, 40) for name in ("flat", "levelling", "U")]) <= 0.05
    assert share_called(SHAPES["peak"], *design, 10) >= 0.7


def test_the_threshold_and_the_regimes_lie_about_the_peak():
    table = noisy(SHAPES["peak"], 21, 3, np.random.default_rng(0))
    results = as_results(table.assign(test_accuracy=1 - table.pop("test_error")), "test_accuracy")
    found = fit_double_descent(
        replace(
            results, metrics=results.metrics.assign(train_accuracy=1 - (2 / table["width"]).clip(upper=1))
        )
    )
    assert found.peak.covers(2**4.4)
    assert found.interpolation_threshold.estimate == pytest.approx(20, rel=0.03)
    under, critical, over = dict(found.regimes).values()
    assert (
        under.low < under.high == critical.low < found.peak.estimate < critical.high == over.low < over.high
    )


@pytest.mark.parametrize(
    ("curve", "shape"),
    [
        (lambda x: np.interp(x, [0, 0.3, 0.7, 1], [0.9, 0.5, 0.5, 0.2]), "plateau"),
        (SHAPES["levelling"], "neither"),
        (SHAPES["falling"], "neither"),
    ],
)
def test_a_plateau_is_a_pause_between_two_descents(curve, shape):
    assert fit(noisy(curve, 15, 5, np.random.default_rng(0))).shape == shape


def test_more_data_hurts_only_where_it_does():
    rng = np.random.default_rng(0)
    curves = {100: lambda x: 0.5 + 0 * x, 400: lambda x: np.where(abs(x - 0.5) < 0.01, 0.7, 0.3)}
    table = pd.concat(
        [noisy(curve, 11, 4, rng).assign(train_size=size) for size, curve in curves.items()],
        ignore_index=True,
    )
    [harm] = fit(table, along="width").more_data_hurts
    assert (harm.at, harm.train_size.low, harm.train_size.high) == ({"width": 32}, 100, 400)


def test_histories_give_the_epoch_wise_curve_and_the_early_stopped_one():
    table = pd.DataFrame({"seed": range(4), "batch_size": 10, "train_size": 100, "test_error": 0.2})
    errors = np.array([0.8, 0.3, 0.35, 0.5, 0.4, 0.2])
    rows = [
        (run, 10 * 2**at, error + run / 1000, at != 1) for run in range(4) for at, error in enumerate(errors)
    ]
    history = pd.DataFrame(rows, columns=["run", "step", "test_error", "val_error"]).astype(
        {"val_error": float}
    )
    results = as_results(table, "test_error", "min")
    results = replace(
        results,
        metrics=results.metrics.assign(val_error=1.0),
        histories=lambda names: history[["run", "step", *names]],
    )
    found = fit_double_descent(results, "epochs")
    assert found.peak.estimate == 8
    assert [point.early_stopped for point in found.curves[0].points] == pytest.approx([0.8015] + [0.3015] * 5)


def test_a_vote_is_by_plurality_with_ties_by_lot():
    mistakes = np.array([[0, 1, 0, 0], [0, 1, 1, 0], [2, 0, 2, 0]])
    assert vote(list(map(encode, mistakes))) == pytest.approx((5 / 12, (1 + 2 / 3) / 4))


def ridged(rng, decays=(0,)):
    """The peak lies at the threshold, where the capacity is 1, and weight decay flattens it."""
    cells = product(2 ** np.arange(2, 10), 2 ** np.arange(2, 10), decays, range(4))
    table = pd.DataFrame(cells, columns=["width", "epochs", "weight_decay", "seed"])
    capacity = np.log2(table.width * table.epochs / 2**11)
    error = 0.3 - 0.01 * capacity + 0.15 * np.exp(-(capacity**2)) * (table.weight_decay == 0)
    error += table.weight_decay / 20
    results = as_results(
        table.assign(test_error=error + rng.normal(0, 0.004, len(table))), "test_error", "min"
    )
    return replace(results, metrics=results.metrics.assign(train_error=0.2 / (1 + 2**capacity)))


def test_a_ridge_is_found_along_both_axes():
    found = fit_double_descent(ridged(np.random.default_rng(0)))
    assert (found.along, found.across, found.best_decay) == ("width", "epochs", None)
    assert (found.ridge.span.low, found.ridge.span.high) == (8, 256)
    assert list(dict(found.ridge.peak_over_threshold).values()) == pytest.approx([1, 1])
    assert found.ridge.clearest.peak.estimate * found.ridge.clearest.at["width"] == 2**11
    for curve in (each for each in found.curves if each.peak):
        beyond = np.log2(curve.at["epochs"] / 4)
        truth = 0.15 + 0.01 * beyond - 0.15 * np.exp(-(beyond**2))
        assert curve.second_descent.covers(truth) and curve.second_descent.low > truth / 2
    assert "the ridge runs from epochs = 8 to 256" in found.summary
    assert [each.id for each in descent_figures(found)] == ["map", "curves", "crosswise", "remedies"]


def test_the_best_weight_decay_is_chosen_on_validation_data():
    results = ridged(np.random.default_rng(0), decays=(0, 0.1, 1))
    best = (found := fit_double_descent(results, "width")).best_decay
    assert best.untuned.peak and not best.tuned.peak
    assert best.gain.covers(0.145) and best.gain.low > 0.12
    assert "removes the peak" in found.summary
    assert "best-decay" in [each.id for each in descent_figures(found)]
    misleading = results.metrics.assign(val_error=results.parameters["weight_decay"])
    misled = fit_double_descent(replace(results, metrics=misleading), "width").best_decay
    assert misled.tuned.peak and set(misled.weight_decay) == {0}


def test_seeds_that_stay_at_chance_hide_no_peak_beside_them():
    table = pd.DataFrame(product(range(1, 7), range(8)), columns=["weight_decay", "seed"])
    means = np.repeat([0.2, 0.21, 0.23, 0.24, 0.18, 0.15], 8)
    errors = means + np.random.default_rng(0).normal(0, 0.01, len(table))
    errors[-4:] = 0.9
    assert fit(table.assign(test_error=errors)).peak.estimate == 4
