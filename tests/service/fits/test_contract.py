"""The contract of a fit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pydantic_core import to_json

from sweeplaw.analysis.results import Results
from sweeplaw.core.errors import InvalidInput
from sweeplaw.fits import FITS, choose_fit, run_fit
from sweeplaw.fits.base import Outline
from tests.support.tables import grid

each_fit = pytest.mark.parametrize("kind", FITS)
WIDTHS = [2, 4, 8, 16, 32, 64, 128, 256]
AXES = {
    "critical-batch-size": {"batch_size": WIDTHS, "width": [8, 16, 32]},
    "trainability": {"depth": [4, 16, 64, 256], "weight_variance": [0.5, 1.0, 2.0]},
    "double-descent": {"width": WIDTHS},
    "scaling-law": {"params": WIDTHS, "tokens": [100, 300, 900]},
}
NEEDED = {"settings-at-scale": {"target": "lr:0.8"}}


def results_for(kind):
    """A bowl along the first axis, with all the columns that any fit reads."""
    axes = AXES.get(kind, {"batch_size": WIDTHS, "lr": [0.1, 0.2, 0.4]})
    table = grid(**axes, seed=range(3)).assign(activation="tanh", bias_variance=0.0)
    loss = (
        1
        + np.log(table[next(iter(axes))] / 20) ** 2 / 9
        + np.random.default_rng(0).normal(0, 0.01, len(table))
    )
    metrics = pd.DataFrame(
        {"val_loss": loss, "train_loss": loss / 2, "sharpness": loss**2, "steps": 99 * loss}
    )
    objective = "steps" if kind == "critical-batch-size" else "val_loss"
    state = pd.Series("completed", table.index)
    return Results(table.drop(columns="seed"), metrics, state, table["seed"], objective, "min")


def assert_can_be_shown(kind, fit, results):
    definition = FITS[kind]
    assert type(fit) is definition.answer
    assert definition.answer.model_validate_json(fit.model_dump_json()) == fit
    assert definition.sentences(fit)[0] == fit.summary != ""
    assert f"Minimising {results.metric}" in fit.reading
    for table in definition.tables(fit):
        assert all(len(row) == len(table.headers) for row in table.rows)
    figures = list(definition.figures(fit, results))
    assert len({figure.id for figure in figures}) == len(figures)
    assert all(to_json(figure.data, inf_nan_mode="null") for figure in figures)
    return figures


@each_fit
def test_the_same_table_gives_the_same_answer_and_is_left_as_it_was(kind):
    results, untouched = results_for(kind), results_for(kind)
    fit = run_fit(kind, NEEDED.get(kind, {}), results)
    assert assert_can_be_shown(kind, fit, results)
    assert run_fit(kind, NEEDED.get(kind, {}), results) == fit
    assert results.parameters.equals(untouched.parameters) and results.metrics.equals(untouched.metrics)


@each_fit
@pytest.mark.parametrize("state", ["queued", "diverged", "failed"])
@pytest.mark.parametrize("kept", [0, 1, 4])
def test_poor_data_get_an_answer(kind, state, kept):
    results = results_for(kind)
    lost = results.state.index >= kept
    results = replace(
        results, metrics=results.metrics.mask(pd.Series(lost), axis=0), state=results.state.mask(lost, state)
    )
    assert_can_be_shown(kind, run_fit(kind, NEEDED.get(kind, {}), results), results)


@each_fit
def test_a_request_that_cannot_be_meant_is_refused(kind):
    for options in ({"wher": "lr:1"}, {"metric": "none"}, {"where": "none:1"}):
        with pytest.raises(InvalidInput):
            run_fit(kind, NEEDED.get(kind, {}) | options, results_for(kind))


@each_fit
def test_the_options_that_it_suggests_are_its_own(kind):
    levels = dict.fromkeys(AXES.get(kind, ["batch_size", "lr"]), 8)
    outline = Outline(results_for(kind).metric, levels, {"measures": ["sharpness"], "target": {"lr": 1}})
    options = FITS[kind].suits(outline)
    assert choose_fit(None, {"kind": kind, **options})[0] == kind
    assert FITS[kind].__doc__
