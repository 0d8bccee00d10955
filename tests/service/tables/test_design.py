"""Roles that follow from a table's structure where its names mislead."""

import numpy as np
import pandas as pd
import pytest

from sweeplaw.core.errors import InvalidInput
from tests.support.tables import RATES, grid, read, sweep


def add_loss(table, name="val_loss"):
    return table.assign(**{name: 2 + np.random.default_rng(0).random(len(table))})


def make_shape_grid(logged_name):
    """Width by depth, with the learning rate that a plateau scheduler ended at."""
    table = grid(width=[32, 64, 128, 256], depth=[2, 4, 8])
    halvings = np.array([0, 2, 1, 1, 0, 0, 3, 0, 1, 0, 2, 0])
    return add_loss(table.assign(**{logged_name: 0.01 / 2**halvings}), "fit/val_loss")


def make_checkpoints(step_count=4):
    table = grid(params_total=[2e6, 8e6, 3e7], step=200 * np.arange(1, step_count + 1))
    table["name"] = "model-" + table["params_total"].astype(str)
    table["consumed_tokens"] = table["step"] * 2**20
    return table.assign(loss=2 + 90 / table["params_total"] ** 0.3 + 200 / table["consumed_tokens"] ** 0.3)


def test_a_budget_rounded_to_whole_batches_is_one_value():
    table = grid(tokens=[10**7, 10**8], lr=RATES, nseq=[24, 48, 96])
    batch_tokens = 512 * table["nseq"]
    table["tokens"] = np.ceil(table["tokens"] / batch_tokens) * batch_tokens
    imported = read(add_loss(table))
    assert imported.results.parameters.nunique().to_dict() == {"tokens": 2, "lr": 7, "nseq": 3}
    assert imported.warnings == ["Values of tokens within 2% of each other are taken as one."]


def test_steps_computed_from_an_unknown_column_do_not_hide_it():
    table = grid(N=[1000, 2000], lr=RATES, nseq=[24, 96])
    table["steps"] = 96 * table["N"] ** 1.5 // table["nseq"]
    assert read(add_loss(table)).results.swept == ["N", "lr", "nseq"]


@pytest.mark.parametrize(
    ("column", "expected"),
    [("GBS", "batch_size"), ("eff_bsz", "batch_size"), ("eval_batch_size", "eval_batch_size")],
)
def test_spellings_of_the_batch_size(column, expected):
    assert read(sweep(**{column: [8, 32]})).results.swept == [expected, "lr"]


@pytest.mark.parametrize(
    ("column", "values"), [("val_loss_samples", range(900, 907)), ("total_steps", 100 / np.array(RATES))]
)
def test_a_count_is_not_the_objective(column, values):
    table = sweep().rename(columns={"val_loss": "loss"}).assign(**{column: values})
    assert read(table).results.metric == "loss"


@pytest.mark.parametrize("column", ["val_acc_top1", "val_exact_match", "val_error_rate"])
def test_a_metric_in_whole_percent_is_no_count(column):
    table = sweep().rename(columns={"val_loss": "train_loss"}).assign(**{column: range(60, 67)})
    assert read(table).results.metric == column


@pytest.mark.parametrize("column", ["val_wobble", "value", "n_iters"])
def test_an_equally_plausible_objective_is_listed(column):
    table = sweep().rename(columns={"val_loss": "loss"}).assign(**{column: [5.5, 3, 8, 1, 9, 2, 7]})
    with pytest.raises(InvalidInput, match=rf"is the result \((loss, {column}|{column}, loss)\)"):
        read(table)


@pytest.mark.parametrize("column", ["fit/lr", "train/learning_rate", "last_lr"])
def test_a_logged_learning_rate_is_a_metric(column):
    assert read(make_shape_grid(column)).roles.of[column] == "metric"


def test_a_logged_learning_rate_that_is_a_factor_of_the_grid_is_a_parameter():
    assert read(sweep(depth=[2, 4]).rename(columns={"lr": "train/lr"})).results.swept == ["depth", "lr"]


def test_an_irregular_learning_rate_over_a_complete_grid_is_asked_about():
    table = make_shape_grid("lr")
    with pytest.raises(InvalidInput, match=r"'lr' was swept or measured.*width, depth"):
        read(table)
    assert "lr" in read(table, roles='{"lr": "parameter"}').results.swept
    assert "lr" in read(table.assign(lr=1 / (table["width"] + table["depth"]))).results.swept


def test_an_unknown_column_that_splits_repeats_unevenly_is_asked_about():
    table = sweep(copy=range(4)).drop(columns="copy")
    table["spikes"] = np.random.default_rng(0).choice([2, 5, 7], len(table))
    with pytest.raises(InvalidInput, match="'spikes' was swept or measured"):
        read(table)


def test_a_metric_that_starts_with_param_is_no_exporters_mark():
    imported = read(sweep().assign(param_norm=np.arange(7.5, 14)))
    assert (imported.results.swept, list(imported.results.metrics)) == (["lr"], ["val_loss", "param_norm"])


@pytest.mark.parametrize("ignore", [None, "name"])
def test_checkpoints_of_model_sizes_are_results(ignore):
    imported = read(make_checkpoints(), ignore=ignore)
    assert imported.results.parameters.nunique().to_dict() == {"params": 3, "tokens": 4}
    assert (len(imported.results.state), imported.fit) == (12, {"kind": "scaling-law"})


def test_a_learning_rate_for_each_size_does_not_displace_the_scaling_law():
    table = make_checkpoints()
    assert read(table.assign(lr=table["params_total"] ** -0.4)).fit == {"kind": "scaling-law"}


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (make_checkpoints(), {"step": "step"}),
        (make_checkpoints(step_count=60), {}),
        (make_checkpoints().assign(lr=lambda table: 1 / table["step"]), {}),
        (make_checkpoints().query("step <= params_total ** 0.5 / 5"), {}),
    ],
    ids=["step option", "training curves", "decaying learning rate", "budgets that differ"],
)
def test_other_rows_of_model_sizes_are_histories(table, options):
    assert len(read(table, **options).results.state) == 3


def test_two_counts_of_parameters_are_asked_about():
    table = make_checkpoints()
    table = pd.concat([table, (table["params_total"] // 4).rename("params_active")], axis="columns")
    with pytest.raises(InvalidInput, match=r"as 'params' \(params_total, params_active\)"):
        read(table)
    assert len(read(table, ignore="params_total").results.state) == 12
    assert len(read(table, parameters="params:params_active,tokens:consumed_tokens").results.state) == 12
