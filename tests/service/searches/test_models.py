"""`gp` and `cmaes`."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from sweeplaw.analysis.best import rank_configs
from sweeplaw.analysis.objectives import pareto_front
from sweeplaw.searches import make_search
from sweeplaw.searches.gp.process import Process
from tests.support.searching import planner_for, play
from tests.support.sweeps import small_spec, submit

UNIT = {"min": 0.0, "max": 1.0}
SPACE = {"lr": {"min": 1e-4, "max": 100, "log": True}, "x": UNIT, "y": UNIT}


def bowl(config, _=0):
    return math.log10(config["lr"] / 0.5) ** 2 / 4 + (config["x"] - 0.8) ** 2 + (config["y"] - 0.3) ** 2


def losses(search, runs, train, seed=0, workers=1, **more):
    spec = {"parameters": SPACE, "search": search, "max_runs": runs, "search_seed": seed}
    return play(spec | more, train, workers).metrics["loss"]


def test_a_spec_with_a_range_and_a_budget_gets_gp(api):
    def search_of(spec):
        return api.get(f"/sweeps/{submit(api, spec)}").json()["spec"]["search"]

    assert search_of(small_spec(lr=SPACE["lr"]) | {"max_runs": 9}) == "gp"
    assert search_of(small_spec(lr=SPACE["lr"] | {"points": 3}) | {"max_seconds": 9}) == "grid"


def test_the_likelihoods_gradient_is_its_slope():
    rng = np.random.default_rng(0)
    process, logs = Process(rng.random((12, 3)), rng.normal(size=12)), rng.normal(-1, 0.3, 5)
    assert process._loss(logs)[1] == pytest.approx(
        approx_fprime(logs, lambda at: process._loss(at)[0]), abs=1e-3
    )


@pytest.mark.parametrize(("search", "runs", "workers"), [("gp", 25, 1), ("gp", 33, 4), ("cmaes", 120, 1)])
def test_it_gets_far_closer_than_random_draws(search, runs, workers):
    ours, random = (
        np.median([losses(each, runs, bowl, seed, workers).min() for seed in range(3)])
        for each in (search, "random")
    )
    assert ours < random / 10


@pytest.mark.parametrize("beyond", [math.nan, 1e30])
def test_a_cliff_is_avoided_and_the_valley_beside_it_is_found(beyond):
    def train(config, _):
        return beyond if config["lr"] > 1 else bowl(config)

    found = [losses("gp", 35, train, seed) for seed in range(3)]
    assert np.mean([~(each[10:] < 100) for each in found]) < 1 / 4  # A third of the space diverges.
    assert np.median([each.min() for each in found]) < 0.005


def test_a_parameter_that_applies_under_one_choice_is_tuned_there():
    space = {"kind": ["a", "b", "c"], "x": UNIT | {"when": {"kind": "b"}}, "y": UNIT}

    def train(config, _):
        return (config["y"] - 0.3) ** 2 + (4 * (config["x"] - 0.8) ** 2 if config["kind"] == "b" else 0.5)

    assert np.median([losses("gp", 30, train, seed, parameters=space).min() for seed in range(3)]) < 0.005


def test_a_new_point_keeps_away_from_those_that_are_running():
    spec = {"parameters": {"x": UNIT}, "search": "gp", "max_runs": 5}
    ended = play(spec, lambda config, _: (config["x"] - 0.8) ** 2)
    search = make_search(planner_for(spec | {"max_runs": 9}))
    [first] = search.go_on(ended).trials
    running = replace(
        ended,
        parameters=ended.parameters.reindex(range(6)).fillna(first.point | {"command": "true {args}"}),
        metrics=ended.metrics.reindex(range(6)),
        state=ended.state.reindex(range(6), fill_value="running"),
        seed=ended.seed.reindex(range(6), fill_value=0),
        configs=[*ended.configs, ended.configs[0] | first.point],
    )
    [second] = search.go_on(running).trials
    assert abs(second.point["x"] - first.point["x"]) > 0.01


@pytest.mark.parametrize(("search", "runs"), [("gp", 30), ("tpe", 100), ("cmaes", 150)])
def test_a_constraint_is_kept_at_its_edge(search, runs):
    spec = {"parameters": {"x": UNIT, "y": UNIT}, "search": search, "max_runs": runs}
    results = play(
        spec | {"constraints": {"latency": {"max": 5}}},
        lambda config, _: {"loss": 1 - config["x"] + (config["y"] - 0.3) ** 2, "latency": 10 * config["x"]},
    )
    [best] = rank_configs(results, 1).items
    assert not best.breaks and 0.5 <= best.mean < 0.53


@pytest.mark.parametrize(("search", "runs"), [("gp", 40), ("tpe", 80)])
def test_several_objectives_fill_the_front(search, runs):
    def train(config, _):
        off = 4 * (config["y"] - 0.3) ** 2
        return {"loss": config["x"] ** 2 + off, "speed": -((1 - config["x"]) ** 2) - off}

    objectives = ["loss", {"metric": "speed", "goal": "max"}]
    spec = {"parameters": {"x": UNIT, "y": UNIT}, "search": search, "max_runs": runs, "objective": objectives}
    front = [item.config for item in pareto_front(play(spec, train)).items]
    assert len(front) >= 12 and np.median([abs(each["y"] - 0.3) for each in front]) < 0.08
    assert np.diff([0, *(each["x"] for each in front), 1]).max() < 0.3


def test_cmaes_draws_the_same_after_each_restart(api, search):
    spec = small_spec(lr=SPACE["lr"], momentum={"min": 0, "max": 0.9}) | {"search": "cmaes", "max_runs": 30}
    stored = api.get(f"/sweeps/{search(spec, lambda config, _: -abs(math.log(config['lr'])))}/runs").json()
    space = {name: spec["parameters"][name] for name in ("lr", "momentum")}
    unbroken = play(
        {"parameters": space, "search": "cmaes", "max_runs": 30}, lambda c, _: abs(math.log(c["lr"]))
    )
    assert [run["config"]["lr"] for run in stored["items"]] == unbroken.parameters["lr"].tolist()
