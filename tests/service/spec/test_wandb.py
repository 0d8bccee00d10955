import math
from itertools import islice

import numpy as np
import pytest
from scipy import stats

from sweeplaw.catalog.inputs import SweepInputs
from sweeplaw.core.errors import InvalidInput
from sweeplaw.planning.plan import Planner
from sweeplaw.searches.dimensions import Dimensions
from sweeplaw.searches.rounds import first_round
from sweeplaw.spec.document import parse_document
from sweeplaw.spec.model import SweepSpec
from sweeplaw.system.settings import Settings
from sweeplaw_trainers.runners.command.arguments import arguments

FILE = {
    "program": "train.py",
    "method": "random",
    "metric": {"name": "loss"},
    "parameters": {"a": {"value": 1}},
}


def planner(**keys):
    return Planner(SweepSpec.read(FILE | keys), SweepInputs(Settings()))


def drawn(**form):
    dimensions = Dimensions(planner(parameters={"x": form, "other": {"min": 0.0, "max": 1.0}}))
    return [point["x"] for point in islice(dimensions.fresh(set(), sobol=True), 512)]


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ({"min": 2, "max": 5.0}, stats.uniform(2, 3)),
        ({"distribution": "uniform", "min": 0, "max": 10}, stats.uniform(0, 10)),
        ({"distribution": "log_uniform", "min": -9, "max": -2}, stats.loguniform(math.exp(-9), math.exp(-2))),
        ({"distribution": "log_uniform_values", "min": "1e-4", "max": 1}, stats.loguniform(1e-4, 1)),
        (
            {"distribution": "inv_log_uniform", "min": 1, "max": 3},
            stats.loguniform(math.exp(-3), math.exp(-1)),
        ),
        ({"distribution": "inv_log_uniform_values", "min": 1, "max": 30}, stats.loguniform(1, 30)),
        ({"distribution": "normal", "mu": 3, "sigma": 2}, stats.norm(3, 2)),
        ({"distribution": "log_normal", "mu": -1}, stats.lognorm(1, scale=math.exp(-1))),
        ({"distribution": "beta", "a": 2, "b": 5}, stats.beta(2, 5)),
    ],
)
def test_distributions(form, expected):
    assert stats.kstest(drawn(**form), expected.cdf).statistic < 0.01
    if not form.get("distribution", "inv").startswith("inv"):
        q = 1 / 32
        quantised = np.array(drawn(**form | {"distribution": f"q_{form['distribution']}", "q": q}))
        assert set(quantised % q) == {0}
        # The lowest multiple that a log range contains is `q`.
        lowest = q if "log" in form["distribution"] else -math.inf
        assert abs(quantised - np.clip(drawn(**form), lowest, None)).max() < 0.51 * q


def test_discrete_distributions():
    assert {(type(each), each) for each in drawn(min=0, max=1)} == {(int, 0), (int, 1)}
    assert {type(each) for each in drawn(distribution="q_uniform", min=8, max=64, q=8)} == {int}
    assert drawn(values=["a", "b"], probabilities=[0.75, 0.25]).count("a") == 384


def test_normal_gives_floats_and_warns_of_unused_keys():
    form = {"distribution": "normal", "min": 1, "max": 4}
    assert stats.kstest(drawn(**form), stats.norm.cdf).statistic < 0.01
    [note] = planner(run_cap=1, parameters={"x": form}).spec.notes
    assert "leaves `min` and `max` unused" in note
    assert set(drawn(distribution="q_normal", mu=2.3, sigma=0.01)) == {2}


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ({"distribution": "q_uniform", "min": 1, "max": 29, "q": 10}, {10, 20}),
        ({"distribution": "q_uniform", "min": -0.3, "max": -0.01, "q": 0.1}, {-0.3, -0.2, -0.1}),
        ({"distribution": "q_log_uniform_values", "min": 1, "max": 24, "q": 8}, {8, 16, 24}),
    ],
)
def test_rounded_values_stay_within_their_range(form, expected):
    assert set(drawn(**form)) == expected


@pytest.mark.parametrize("method", ["random", "bayes"])
@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ({"distribution": "q_uniform", "q": 8}, "no multiple of 8"),
        ({"distribution": "int_uniform"}, "no integer"),
    ],
)
def test_range_without_a_value_is_refused(method, form, expected):
    with pytest.raises(InvalidInput, match=f"parameters.x: {expected} lies between"):
        first_round(planner(method=method, parameters={"x": form | {"min": 1.2, "max": 1.8}}))


def test_only_sweep_files_are_read_as_yaml_1_1():
    text = "env: {MODE: on}\nparameters:\n  on: {values: [yes, Off, 'no', n, 010, 25e-5, 2030-01-02]}\n"
    document = parse_document(f"method: grid\n{text}".encode())
    assert (
        repr(document["parameters"]["on"]["values"]) == "[True, False, 'no', 'n', 8, 0.00025, '2030-01-02']"
    )
    assert document["env"] == {"MODE": "on"}
    assert parse_document(text.encode())["parameters"]["on"]["values"][:2] == ["yes", "Off"]


def test_macros_give_the_arguments_that_wandb_gives():
    from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

    values = {"sizes": "[8,16]", "path": "${data}/x", "betas": [0.9, 0.99], "amp": False, "lr": 2e-05}
    expected = create_sweep_command_args({"args": {name: {"value": value} for name, value in values.items()}})
    for macro in expected.keys() - {"args_dict", "args_json"}:
        command = SweepSpec.read(FILE | {"command": [f"${{{macro}}}"]}).command
        assert list(arguments(command, values, {}, {})) == expected[macro], macro


def test_only_bayes_judges_a_run_by_its_best_value():
    points = [SweepSpec.read(FILE | {"method": method}).objective.point for method in ("random", "bayes")]
    assert points == ["final", "best"]


def test_a_grid_with_nested_parameters_seeds_and_keys_without_an_equivalent():
    parameters = {
        "net": {"parameters": {"depth": {"min": 1, "max": 3}, "sizes": {"value": [1, 2]}}},
        "seed": {"values": [7, 8]},
    }
    ours = planner(
        method="grid", parameters=parameters, entity="lab", metric={"name": "f", "target": 1}, inputs="data"
    )
    _, plan = first_round(ours)
    assert [(run.config["net.depth"], run.config["net.sizes"], run.seed) for run in plan.runs] == [
        (depth, [1, 2], seed) for depth in (1, 2, 3) for seed in (7, 8)
    ]
    assert (ours.spec.objective.goal, ours.spec.inputs, ours.spec.nested) == ("min", ["data"], ["net"])
    assert [each.split("`")[1] for each in ours.warnings(plan)] == ["entity", "metric.target"]
    assert SweepSpec.read(ours.spec.stored).stored == ours.spec.stored


@pytest.mark.parametrize("method", ["grid", "random", "bayes"])
def test_run_cap(method):
    assert (
        len(first_round(planner(method=method, run_cap=3, parameters={"x": {"min": 1, "max": 50}}))[1].runs)
        == 3
    )


def test_commands_and_early_termination():
    words = [
        "${env}",
        "${interpreter}",
        "${program}",
        "--at",
        3,
        "dir=${now:%H}",
        "{x}",
        "${envvar:A}",
        "${args_no_hyphens}",
    ]
    spec = planner(
        command=words,
        early_terminate={"type": "hyperband", "min_iter": 3, "eta": 2},
        parameters={"epochs": {"value": 30}},
    ).spec
    assert spec.command == "python train.py --at 3 'dir=${now:%H}' '{{x}}' '{env:A}' '{args:plain}'"
    assert spec.early_stopping.model_dump() == {"rule": "halving", "grace": 0.1, "factor": 2}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"program": None}, "program: name the script"),
        ({"method": "best"}, "method: "),
        ({"command": ["python", "${argz}"]}, "macro"),
        ({"parameters": {"x": {"distribution": "loguniform", "min": 1, "max": 2}}}, "log_uniform"),
        (
            {"parameters": {"x": {"distribution": "log_uniform", "min": 16, "max": 1024}}},
            "log_uniform_values",
        ),
        ({"parameters": {"x": {"min": 1}}}, "parameters.x: it needs"),
        ({"method": "grid", "parameters": {"x": {"min": 0.1, "max": 1}}}, "a grid needs `values`"),
    ],
)
def test_refusals(keys, words):
    with pytest.raises(InvalidInput, match=words):
        planner(**keys)
