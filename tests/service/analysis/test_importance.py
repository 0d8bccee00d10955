from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sweeplaw.analysis.importance import importances
from sweeplaw.analysis.results import Results
from sweeplaw.cli.output import show_importances
from sweeplaw.figures.exploring import importance_figure
from tests.support.importances import UNUSED_PARAMETERS, simulate_sweep
from tests.support.tables import grid


def build_results(parameters, loss):
    metrics = pd.DataFrame({"loss": loss}, parameters.index, dtype=float)
    state = pd.Series("completed", parameters.index)
    return Results(parameters, metrics, state, pd.Series(0, parameters.index), "loss", "min")


def draw_uniform_parameters(row_count, names):
    return pd.DataFrame(np.random.default_rng(0).random((row_count, len(names))), columns=list(names))


@pytest.mark.parametrize(("search", "prune"), [("gp", False), ("tpe", True), ("random", True)])
def test_only_used_parameters_are_found_in_adaptive_and_pruned_sweeps(search, prune):
    results = simulate_sweep(search, 40, seed=0, prune=prune)
    assert (results.state == "pruned").any() == prune
    answer = importances(results)
    assert answer.intervals["lr"].low > 0.2
    assert max(answer.intervals[name].low for name in UNUSED_PARAMETERS) < 0.02
    assert answer.summary.startswith("loss depends on lr")
    assert sum(answer.items.values()) == pytest.approx(1)


def test_pruned_runs_do_not_tie():
    parameters = draw_uniform_parameters(60, "abcde")
    results = build_results(parameters, parameters["c"])
    state = results.state.where(parameters["c"].rank() <= 2, "pruned")
    assert importances(replace(results, state=state)).intervals["c"].low > 0.9


def test_noise_is_attributed_to_no_parameter():
    results = build_results(draw_uniform_parameters(150, "abc"), np.random.default_rng(1).normal(size=150))
    answer = importances(results)
    assert answer.summary == "The runs cannot tell which parameters matter for loss."
    assert all(interval.low < 0.01 and interval.high > 0.4 for interval in answer.intervals.values())


def test_shares_of_a_known_decomposition_are_reported_and_displayed(capsys):
    # With 2 levels each the ranks are 4a + 2b + c, so the variances are as 16 : 4 : 1.
    parameters = grid(a=[0, 1], b=[0, 1], c=[0, 1], unused=range(10))
    answer = importances(build_results(parameters, np.exp(parameters.eval("4 * a + 2 * b + c"))))
    expected = {"a": 16 / 21, "b": 4 / 21, "c": 1 / 21, "unused": 0}
    assert answer.items == pytest.approx(expected, abs=0.01)
    assert all(answer.intervals[name].low < expected[name] < answer.intervals[name].high for name in "abc")

    interval = answer.intervals["a"]
    show_importances(answer)
    assert f"{interval.low:.0%} to {interval.high:.0%}" in capsys.readouterr().out
    [bars] = importance_figure(answer).data
    assert bars["x"][-1] + bars["error_x"]["array"][-1] == pytest.approx(interval.high)


def test_interaction_is_split_between_its_parameters():
    parameters = draw_uniform_parameters(80, "abc")
    answer = importances(build_results(parameters, parameters.eval("(a - 0.5) * (b - 0.5)")))
    assert answer.items == pytest.approx({"a": 0.5, "b": 0.5, "c": 0}, abs=0.05)


def test_missing_values_count_for_the_parent_of_a_conditional_parameter():
    parameters = draw_uniform_parameters(60, ["momentum", "lr"])
    is_sgd = parameters.index % 2 == 0
    parameters["momentum"] = parameters["momentum"].where(is_sgd)
    results = build_results(parameters, is_sgd + 0.1 * parameters["lr"])
    assert importances(results).intervals["momentum"].low > 0.5
    with_parent = replace(results, parameters=parameters.assign(optimizer=np.where(is_sgd, "sgd", "adam")))
    answer = importances(with_parent)
    assert answer.intervals["optimizer"].low > 0.5
    assert answer.intervals["momentum"].high < 0.05


@pytest.mark.parametrize(
    ("loss", "reason"), [([], "there are 0"), ([1, 2, 3], "there are 3"), ([1] * 8, "all tie")]
)
def test_uninformative_results_give_a_reason_and_no_shares(loss, reason):
    answer = importances(build_results(draw_uniform_parameters(len(loss), "ab"), loss))
    assert answer.items == answer.intervals == {}
    assert reason in answer.summary
