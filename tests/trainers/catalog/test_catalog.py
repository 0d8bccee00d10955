import math
import subprocess
import sys
from typing import Annotated, Literal

import pytest
from pydantic import Field

from sweeplaw_trainers.catalog import Catalog, builtin_catalog, catalog_of
from sweeplaw_trainers.catalog.packing import pack_key, work
from sweeplaw_trainers.contract.parameters import ConfigError, ImpossiblePoint
from sweeplaw_trainers.contract.registry import registered
from sweeplaw_trainers.contract.timeline import evaluation_steps, planned_steps


def resolve(**parameters):
    return builtin_catalog().resolve(parameters if "epochs" in parameters else {"steps": 100} | parameters)


def test_configs_that_mean_the_same_are_written_the_same():
    loose = resolve(train_size=3e3, batch_size=64.0, lr=1, momentum=-0.0)
    assert repr(loose) == repr(resolve(batch_size=64, lr=1.0, image_size=28))
    assert repr(builtin_catalog().resolve(loose)) == repr(loose)


def test_zero_is_a_value():
    config = resolve(lr=0, depth=0)
    assert (config["lr"], config["depth"]) == (0, 0)


@pytest.mark.parametrize(
    ("name", "value", "mend"),
    [
        ("batch_size", 64.5, "whole number"),
        ("batch_size", 0, "at least 1"),
        ("batch_size", 10**400, "too large"),
        ("width", True, "a number"),
        ("lr", "fast", "a number"),
        ("lr", math.nan, "finite"),
        ("steps", math.inf, "finite"),
        ("momentum", 1, "below 1"),
        ("train_size", 3001, "at most 3000 on mnist-5k"),
        ("image_size", 29, "at most 28"),
        ("widht", 3, "did you mean 'width'"),
        ("model", "mpl", "did you mean 'mlp'"),
        ("dataset", 5, "choose from"),
    ],
)
def test_a_bad_value_is_refused_with_its_mend(name, value, mend):
    with pytest.raises(ConfigError, match=mend) as refusal:
        resolve(**{name: value})
    assert refusal.value.parameter == name
    assert not isinstance(refusal.value, ImpossiblePoint)


@pytest.mark.parametrize("duration", [{}, {"steps": 1, "epochs": 1}])
def test_exactly_one_of_steps_and_epochs_is_given(duration):
    with pytest.raises(ConfigError, match=r"steps(,| and) epochs"):
        builtin_catalog().resolve(duration)


def test_a_batch_beyond_the_training_set_is_an_impossible_point():
    resolve(train_size=10, batch_size=10)
    with pytest.raises(ImpossiblePoint):
        resolve(train_size=10, batch_size=11)


def test_a_signature_declares_parameters_that_survive_json(register_model):
    @register_model
    def custom(
        shape, gain: Annotated[float, Field(gt=0)], kind: Literal["wide", "deep"] = "wide", bias: bool = True
    ):
        raise AssertionError("a catalog builds no model")

    catalog = Catalog.model_validate_json(catalog_of(registered()).model_dump_json())
    base = {"model": "custom", "steps": 1}
    assert catalog.resolve(base | {"gain": 2}).items() >= {"gain": 2.0, "kind": "wide", "bias": True}.items()
    for bad, mend in (
        ({}, "gain has no default"),
        ({"gain": 0}, "above 0"),
        ({"gain": 1, "kind": "dep"}, "did you mean 'deep'"),
        ({"gain": 1, "bias": 1}, "true or false"),
        ({"gain": 1, "width": 3}, "unknown parameter"),
    ):
        with pytest.raises(ConfigError, match=mend):
            catalog.resolve(base | bad)


def test_only_duration_and_coefficients_may_differ_in_a_pack():
    key = pack_key(resolve())
    assert pack_key(resolve(epochs=3, lr=1, momentum=0.5, weight_decay=0.1, evaluations=2)) == key
    for name in ("batch_size", "width", "depth", "train_size", "image_size", "data_seed"):
        assert pack_key(resolve(**{name: 27 if name == "image_size" else 40})) != key


def test_epochs_round_up_to_whole_steps_and_the_last_step_is_evaluated():
    config = resolve(epochs=2, train_size=100, batch_size=64)
    assert planned_steps(config) == 4
    assert evaluation_steps(config) == [1, 2, 3, 4]
    assert evaluation_steps(resolve(evaluations=3)) == [33, 66, 100]


@pytest.mark.parametrize("name", ["steps", "batch_size", "width", "evaluations"])
def test_work_grows_with_size(name):
    info = builtin_catalog().data_info(resolve())
    assert work(resolve(**{name: 200}), info) > work(resolve(), info) > 0


def test_checking_and_loading_import_nothing_heavy():
    script = """
import pathlib, sys
from sweeplaw_trainers import catalog, datasets
from sweeplaw_trainers.catalog import packing
config = catalog.builtin_catalog().resolve({"steps": 1})
packing.work(config, catalog.builtin_catalog().data_info(config))
datasets.load_dataset("mnist-5k", pathlib.Path())
print(*{"torch", "pooch", "mlxtend"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
