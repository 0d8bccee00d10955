from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sweeplaw.core.errors import InvalidInput
from sweeplaw.fits import run_fit
from sweeplaw.spec.options import ImportOptions
from sweeplaw.tables.table import read_results
from tests.support.simulated_sweeps import as_results

SIZES = 2.0 ** np.arange(2, 11)


def critical(results, **options):
    return run_fit("critical-batch-size", options, results)


def steps_table(knee, rng, noise=0.05):
    steps = 100 * (1 + knee / SIZES) * np.exp(rng.normal(0, noise, len(SIZES)))
    return as_results(pd.DataFrame({"batch_size": SIZES, "steps_to_target": steps}), "steps_to_target", "min")


def test_zhangs_table_gives_its_known_ratios(tables):
    results = read_results((tables / "zhang-steps-to-target.csv").read_bytes(), ImportOptions()).results
    found = critical(results, predict="model_size_millions:302")
    knees = [each.critical_batch_size.estimate for each in found.slices]
    assert knees == pytest.approx([2191, 3240, 5433, 7907, 11131], rel=0.001)
    assert found.prediction["critical_batch_size"].covers(5433)
    optimal = run_fit("optimal-batch-size", {}, results)
    assert optimal.law is None
    assert any("see the critical batch size" in note for note in optimal.notes)


def test_intervals_cover_the_knee():
    rng = np.random.default_rng(0)
    covered = [critical(steps_table(64, rng)).slices[0].critical_batch_size.covers(64) for _ in range(100)]
    assert 88 <= sum(covered) <= 99


@pytest.mark.parametrize(("knee", "status"), [(1e5, "above_range"), (0.01, "below_range")])
def test_a_knee_outside_the_range_is_a_bound(knee, status):
    [only] = critical(steps_table(knee, np.random.default_rng(0))).slices
    assert (only.status, only.critical_batch_size.estimate) == (status, None)
    assert only.critical_batch_size.covers(knee)


def test_steps_are_read_from_histories_with_lr_tuned():
    table = pd.MultiIndex.from_product([SIZES, [0.1, 1, 10]], names=["batch_size", "lr"]).to_frame(
        index=False
    )
    # The loss falls to 1 in 100 × (1 + 64 / batch_size) steps at lr 1, and never at lr 10.
    needed = 100 * (1 + 64 / table.batch_size) * table.lr.map({0.1: 3, 1: 1, 10: 1e6})
    history = pd.DataFrame(
        [(run, step, 2 - step / needed[run]) for run in table.index for step in range(50, 3000, 50)],
        columns=["run", "step", "loss"],
    )
    results = replace(as_results(table.assign(loss=0.0), "loss", "min"), histories=lambda _: history)
    found = critical(results, target=1)
    assert (found.tuned, found.target) == (["lr"], 1)
    assert found.slices[0].critical_batch_size.estimate == pytest.approx(64, rel=1e-4)
    assert found.slices[0].least_steps == pytest.approx(100, rel=1e-4)
    assert critical(results).slices[0].critical_batch_size.estimate == pytest.approx(64, rel=1e-4)
    assert any("first evaluated" in note for note in critical(results, target=1.7).notes)


def test_an_import_without_a_column_of_steps_is_told_so():
    with pytest.raises(InvalidInput, match="name the column"):
        critical(as_results(pd.DataFrame({"batch_size": SIZES, "loss": 1.0}), "loss", "min"))
