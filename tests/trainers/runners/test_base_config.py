"""A copy of `base_config` has the run's values, and means what the original does in all else."""

import json
import tomllib

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from sweeplaw_trainers.runners.command.base_config import BaseConfig

YAML_READERS = [yaml.safe_load, lambda text: YAML(typ="safe", pure=True).load(text)]
"""Of YAML 1.1 and 1.2."""
SCALARS = (
    st.booleans()
    | st.integers(-(2**62), 2**62)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.sampled_from([2e-05, 1e22, "2e-05", "no", "0o17", "null", "", "a: b # c", "größe", 'say "3e5"'])
)


def render(name, text, values):
    return BaseConfig(name, text.encode()).render(values)


@pytest.mark.parametrize(
    ("name", "text", "readers"),
    [
        ("a.yaml", "optimizer: {lr: 1, name: sgd}", YAML_READERS),
        ("a.json", '{"optimizer": {"lr": 1, "name": "sgd"}}', [json.loads, *YAML_READERS]),
        ("a.toml", '[optimizer]\nlr = 1\nname = "sgd"', [tomllib.loads]),
    ],
)
@settings(max_examples=40, deadline=None)
@given(value=SCALARS | st.lists(SCALARS, max_size=2) | st.fixed_dictionaries({"on": SCALARS}))
def test_readers_get_each_value_with_its_type(name, text, readers, value):
    rendered = render(name, text, {"optimizer.lr": value, "new.rate": 2e-05})
    expected = {"optimizer": {"lr": value, "name": "sgd"}, "new": {"rate": 2e-05}}
    for read in readers:
        assert json.dumps(read(rendered), sort_keys=True) == json.dumps(expected, sort_keys=True)


@pytest.mark.parametrize("read", YAML_READERS)
@pytest.mark.filterwarnings("ignore::ruamel.yaml.error.MantissaNoDotYAML1_1Warning")
@pytest.mark.parametrize("header", ["", "%YAML 1.1\n---\n"])
def test_other_yaml_values_keep_their_meaning(read, header):
    text = header + (
        "lr: 1\nplain: [1.0e-5, 3e-4, no, on, 010, 1_000, 2030-01-02, ~, 'no', '3e-4', !!str 3e-4]\n"
        "time: 1:30\nempty:\nreference: ${lr}\nprompt: |\n  two\n   lines é\n7: seven\n"
    )
    assert read(render("a.yml", text, {"lr": 0.5})) == read(text) | {"lr": 0.5}


def test_custom_tags_are_kept():
    text = "model: !new:nets.Net\n  depth: 2\n  data: !include data.yaml\n"
    [(_, model)] = yaml.compose(render("a.yaml", text, {"model.depth": 3})).value
    assert model.tag == "!new:nets.Net"
    assert [(node.tag.rpartition(":")[2], node.value) for _, node in model.value] == [
        ("int", "3"),
        ("!include", "data.yaml"),
    ]


@pytest.mark.parametrize("read", YAML_READERS)
def test_value_is_set_only_at_its_own_path_despite_aliases(read):
    text = "base: &base {adam: {lr: 1, eps: 2}, size: 3}\nactor: *base\ncritic: {<<: *base, size: 4}\n"
    assert read(render("a.yaml", text, {"actor.size": 5, "critic.adam.lr": 6})) == {
        "base": {"adam": {"lr": 1, "eps": 2}, "size": 3},
        "actor": {"adam": {"lr": 1, "eps": 2}, "size": 5},
        "critic": {"adam": {"lr": 6, "eps": 2}, "size": 4},
    }


@pytest.mark.parametrize("name", ["a.yaml", "a.json"])
def test_names_reach_list_items_dotted_keys_and_empty_sections(name):
    text = json.dumps({"hooks": [{"wait": 1}, {"wait": 2}], "trainer.epochs": 3, "data": None})
    rendered = render(name, text, {"hooks.1.wait": 7, "trainer.epochs": 8, "data.size": None})
    expected = {"hooks": [{"wait": 1}, {"wait": 7}], "trainer.epochs": 8, "data": {"size": None}}
    assert yaml.safe_load(rendered) == expected
