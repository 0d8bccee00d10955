import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeplaw.catalog.inputs import SweepInputs
from sweeplaw.core.errors import InvalidInput
from sweeplaw.planning.plan import Planner
from sweeplaw.searches.rounds import first_round
from sweeplaw.spec.document import parse_document
from sweeplaw.spec.model import SweepSpec
from sweeplaw.spec.parameters import Range
from sweeplaw.studies import bundled_studies
from sweeplaw.system.settings import Settings


def planner(text):
    return Planner(SweepSpec.read(parse_document(text.encode())), SweepInputs(Settings()))


def plan(text):
    return first_round(planner(text))[1]


def values(name, parameters):
    return [run.config[name] for run in plan(f"parameters: {{steps: 10, {parameters}}}").runs]


def test_the_optimal_batch_study_has_its_96_runs():
    runs = plan(bundled_studies()["optimal-batch"]).runs
    assert len({run.id for run in runs}) == 96
    assert {run.config["batch_size"] for run in runs} == {2, 4, 8, 16, 32, 64, 128, 256}
    assert {(run.config["lr"], run.config["steps"]) for run in runs} == {
        (0.025, 4000),
        (0.05, 2000),
        (0.1, 1000),
        (0.2, 500),
    }


@pytest.mark.parametrize("name", bundled_studies())
def test_every_bundled_study_is_valid_and_named_after_its_file(name, real_data, monkeypatch, tmp_path):
    monkeypatch.setenv("SWEEPLAW_HOME", str(tmp_path))
    # The test data holds a tenth of CIFAR-10 and no IWSLT, so others of the same kind stand in.
    assert plan(bundled_studies()[name].replace("cifar10", "mnist").replace("iwslt14", "multi30k")).runs
    assert parse_document(bundled_studies()[name].encode())["name"] == name


@pytest.mark.parametrize(
    ("name", "parameters", "expected"),
    [
        ("lr", "lr: 1e-3", [0.001]),
        ("lr", "lr: '1e-3'", [0.001]),
        ("lr", "lr: {value: 7.5e-05}", [7.5e-05]),
        ("train_size", "train_size: 1_000", [1000]),
        ("train_size", "train_size: 1e3", [1000]),
        ("width", "width: [64, 64.0]", [64]),
        ("width", "width: {values: [3, 1]}", [3, 1]),
        ("momentum", "momentum: [0, 0.0, 0.9]", [0.0, 0.9]),
        ("momentum", "momentum: {min: 0, max: 0.9, points: 4}", [0.0, 0.3, 0.6, 0.9]),
        ("momentum", "momentum: {min: 0, max: 0.3, step: 0.1}", [0.0, 0.1, 0.2, 0.3]),
        ("lr", "lr: {min: 1e-4, max: 1e-1, points: 4, log: true}", [1e-4, 1e-3, 1e-2, 1e-1]),
        ("width", "width: {min: 1, max: 4, points: 9, log: true}", [1, 2, 3, 4]),
        ("lr", "lr: {expr: width / 10}, width: {expr: 'depth * 3'}, depth: [1, 2]", [0.3, 0.6]),
        ("lr", "lr: {expr: '0.1 * 3'}", [0.3]),
    ],
)
def test_values(name, parameters, expected):
    found = values(name, parameters)
    assert found == expected
    assert [type(value) for value in found] == [type(value) for value in expected]


@pytest.mark.parametrize(
    ("text", "field", "words"),
    [
        ("parameters: {steps: 1, batchsize: 4}", "parameters.batchsize", "did you mean 'batch_size'"),
        ("parameters: {steps: 1, model: MLP}", "parameters.model", "did you mean 'mlp'"),
        ("parameters: {steps: 1}\nseed: 3", "spec", "did you mean 'seeds'"),
        ("parameters: {steps: 1}\nobjective: val_acc", "objective.metric", "did you mean 'val_accuracy'"),
        ("parameters: {steps: 1, lr: {min: 0, max: 1, points: 3, log: true}}", "parameters.lr", "above 0"),
        ("parameters: {steps: 1, lr: {min: 2, max: 1, points: 3}}", "parameters.lr", "swap"),
        ("parameters: {steps: 1, lr: {min: 1, max: 2}}", "parameters.lr", "`points`"),
        ("parameters: {steps: 1, lr: {mn: 1, max: 2}}", "parameters.lr", "did you mean 'min'"),
        ("parameters: {steps: 1, lr: []}", "parameters.lr", "cannot be empty"),
        ("parameters: {steps: 1, lr: {values: []}}", "parameters.lr.values", "cannot be empty"),
        ("parameters: {steps: 1, lr: }", "parameters.lr", "it is empty"),
        ("parameters: {steps: 1, lr: [.nan]}", "parameters.lr.0", "finite"),
        ("parameters: {steps: 1, width: [1, true]}", "parameters.width", "True"),
        ("parameters:\n  lr: 1\n  lr: 2", "spec", 'line 3: found duplicate key "lr"'),
        ('{"parameters": {"lr": 1, "lr": 2}}', "spec", "duplicate key 'lr'"),
        ("parameters: {steps: {expr: width}, width: {expr: steps}}", "parameters.steps", "circular"),
        ("parameters: {steps: {expr: 'lr.real'}, lr: 1}", "parameters.steps", "not plain arithmetic"),
        ("parameters: {steps: {expr: 'open(1)'}}", "parameters.steps", "not plain arithmetic"),
        ("parameters: {steps: {expr: '1 +'}}", "parameters.steps", "cannot be read"),
        ("parameters: {steps: {expr: '1 / lrr'}, lr: 1}", "parameters.steps", "did you mean 'lr'"),
        ("parameters: {steps: {expr: '1 / momentum'}, momentum: 0}", "parameters.steps", "at momentum = 0"),
        ("parameters: {steps: {expr: '9 ** 9 ** 9 ** 9'}}", "parameters.steps", "has no value"),
        ("parameters: {steps: {expr: 'model * 2'}, model: mlp}", "parameters.steps", "not a number"),
        ("parameters: {steps: {expr: '10 / 3'}}", "parameters.steps", "whole number"),
        ("parameters: {steps: 1, batch_size: 64, train_size: 10}", "parameters.batch_size", "exceeds"),
        ("parameters: {steps: 1}\nseeds: 0", "seeds", "greater than or equal to 1"),
        ("parameters: {steps: 1}\nseeds: true", "seeds", "must be a number"),
        ('parameters: {steps: 1}\nname: "a\\0b"', "name", "printable"),
        ("- 1", "spec", "must be a mapping"),
        ("", "spec", "must be a mapping"),
        ("parameters: !!python/object/apply:os.getcwd []", "spec", "could not determine a constructor"),
    ],
)
def test_a_bad_spec_names_the_field_and_the_mend(text, field, words):
    with pytest.raises(InvalidInput) as caught:
        plan(text)
    assert caught.value.field == field
    assert words in caught.value.message


def test_a_point_with_more_batch_than_data_is_left_out_with_a_warning():
    result = plan("parameters: {steps: 1, batch_size: [8, 64], train_size: [32, 64]}\nseeds: 2")
    assert (len(result.runs), result.left_out.total()) == (6, 2)
    assert "batch_size 64 exceeds train_size 32" in planner("parameters: {}").warnings(result)[0]


def test_a_run_is_identified_by_its_meaning_not_its_spelling():
    [short] = plan("parameters: {steps: 1000, lr: 1}").runs
    [long] = plan("name: b\nparameters: {lr: {value: 1.0}, model: mlp, steps: [1e3]}\nseeds: [0]").runs
    [other_seed] = plan("parameters: {steps: 1000, lr: 1}\nseeds: [1]").runs
    assert short.id == long.id != other_seed.id


def test_changed_code_or_data_gives_new_runs(monkeypatch, tmp_path):
    def run_id(first_input):
        np.savez(tmp_path / "mine.npz", x=[first_input, *range(99)], y=np.arange(100) % 2)
        return plan("parameters: {steps: 1, dataset: mine}").runs[0].id

    monkeypatch.setenv("SWEEPLAW_DATA", str(tmp_path))
    monkeypatch.setenv("SWEEPLAW_HOME", str(tmp_path / "home"))
    before = run_id(0)
    assert run_id(1) != before == run_id(0)
    monkeypatch.setattr("sweeplaw_trainers.runners.versions._digests", lambda: {"training": "changed"})
    assert run_id(0) != before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_and_json_read_alike_as_editors_save_them(encoding):
    spec = {"name": "2027-01-02", "parameters": {"lr": [0.001, 1]}}
    as_yaml = "name: 2027-01-02\r\nparameters:\r\n  lr: [1e-3, 1]  # é\r\n"
    assert parse_document(as_yaml.encode(encoding)) == spec
    assert parse_document(json.dumps(spec, indent="\t").encode(encoding)) == spec


@given(st.floats(1e-9, 1e3), st.floats(1.01, 1e6), st.integers(2, 40), st.booleans())
def test_a_range_rises_evenly_from_min_to_max(low, ratio, points, log):
    grid = Range(min=low, max=low * ratio, points=points, log=log).grid(whole=False)
    scaled = [math.log(value) if log else value for value in grid]
    gap = (scaled[-1] - scaled[0]) / (points - 1)
    assert (grid[0], grid[-1]) == pytest.approx((low, low * ratio))
    assert scaled == pytest.approx([scaled[0] + gap * index for index in range(points)], abs=gap * 1e-4)


def test_a_stored_spec_reads_back_the_same():
    spec = SweepSpec.read(parse_document(bundled_studies()["optimal-batch"].encode()))
    assert SweepSpec.read(spec.model_dump(mode="json", exclude_none=True)) == spec
