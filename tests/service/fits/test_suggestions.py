"""The default fit of a grid, and the runs that a fit suggests."""

from dataclasses import replace

import numpy as np
import pytest

from sweeplaw.fits import run_fit, usual_fit
from sweeplaw.fits.base import Outline
from tests.support.simulated_sweeps import as_results
from tests.support.tables import bowl, fit, grid, read


def build_lr_table(batch_sizes):
    """The best lr grows as the square root of the batch size, and smaller batches are always better."""
    table = grid(lr=0.005 * 2.0 ** np.arange(6), batch_size=batch_sizes)
    loss = bowl(table["lr"], 0.007 * table["batch_size"] ** 0.5)
    return table.assign(val_loss=loss + 0.3 * np.log(table["batch_size"]))


def test_the_default_fit_is_of_a_parameter_with_enough_values():
    imported = read(build_lr_table([4, 16, 64]))
    assert fit(imported).law.exponents["batch_size"].estimate == pytest.approx(0.5, abs=0.05)
    assert fit(imported, predict="lr:0.02").parameter == "batch_size"
    searched = Outline("loss", {"batch_size": 4, "lr": 6}, {"search": "law"})
    assert usual_fit(searched) == {"kind": "optimal-batch-size"}


def test_a_fit_without_a_law_states_the_reverse_law():
    found = fit(read(build_lr_table([4, 8, 16, 32, 64])))
    assert (found.parameter, found.law) == ("batch_size", None)
    assert found.summary.startswith("The optimal lr = ")
    assert float(found.summary.split("^")[1].split(";")[0]) == pytest.approx(0.5, abs=0.05)
    assert "The best batch_size has no law yet" in found.summary


def build_batch_results(best, **axes):
    table = grid(**{"lr": [0.1, 0.4], "batch_size": [4, 8, 16, 32, 64]} | axes)
    return as_results(table.assign(loss=bowl(table["batch_size"], best(table))), "loss", "min")


def get_suggested(results, **options):
    return [suggestion.parameters for suggestion in run_fit("optimum", options, results).suggested]


def test_suggestions_keep_to_the_where_filter():
    results = build_batch_results(lambda table: 200 * table["lr"], optimizer=["sgd", "adam"])
    suggested = get_suggested(results, where="optimizer:adam")
    assert suggested
    assert all(parameters["optimizer"] == ["adam"] for parameters in suggested)
    suggested = get_suggested(results, where="lr:0.4")
    assert suggested
    assert all(parameters["lr"] == [0.4] for parameters in suggested)


@pytest.mark.parametrize("state", ["failed", "pruned", "cancelled"])
def test_suggestions_leave_out_runs_that_exist_without_a_result(state):
    results = build_batch_results(lambda table: 500, lr=[0.1], batch_size=[4, 8, 16, 32, 64, 128])
    results = replace(results, state=results.state.mask(results.parameters["batch_size"] == 128, state))
    assert get_suggested(results) == [{"batch_size": [256]}]


def test_a_new_slice_gets_the_range_that_its_neighbours_lack():
    suggested = get_suggested(build_batch_results(lambda table: 1600 * table["lr"] ** 2))
    assert {"lr": [0.2], "batch_size": [4, 8, 16, 32, 64, 128, 256]} in suggested


def test_a_range_that_ends_on_a_plateau_is_extended_and_not_repeated():
    table = grid(batch_size=2 ** np.arange(2, 10), seed=range(3))
    noise = 0.01 * (table["seed"] - 1) * np.resize([1, 1, 1, -1, -1, -1], len(table))
    table["loss"] = 1 + np.maximum(np.log(32 / table["batch_size"]), 0) + noise
    found = run_fit("optimum", {}, as_results(table, "loss", "min"))
    assert found.optima[0].status == "flat"
    assert [suggestion.parameters for suggestion in found.suggested] == [{"batch_size": [1024, 2048]}]
