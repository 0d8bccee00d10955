"""Values arrive as they were typed, and a slip is blamed on its own line."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeplaw.core.errors import InvalidInput
from sweeplaw.spec.document import parse_document
from sweeplaw.spec.model import SweepSpec
from sweeplaw.spec.space import Space
from tests.service.planning.test_plan import plan


def typed(form):
    spec = SweepSpec.read(parse_document(f"parameters:\n  x: {form}".encode()))
    return Space(spec.parameters, lambda _: None).values("x")


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ('["001", "1.10", "7"]', ["001", "1.10", "7"]),
        ("[1.0, 2]", [1.0, 2]),
        ("[true, 1, false, 0]", [True, 1, False, 0]),
        ("[null, 3]", [None, 3]),
        ("[[64, 64], [128]]", [[64, 64], [128]]),
        ("{value: [0.9, 0.99]}", [[0.9, 0.99]]),
        (
            "[{kind: cosine, floor: 1e-5}, {kind: flat}]",
            [{"kind": "cosine", "floor": 1e-5}, {"kind": "flat"}],
        ),
        ("{min: 1, max: 8, points: 3, log: true}", [1, 3, 8]),
        ("{min: 1.0, max: 3.0, points: 3}", [1.0, 2.0, 3.0]),
        ("{min: 0, max: 1, points: 3}", [0.0, 0.5, 1.0]),
    ],
)
def test_values_keep_their_types(form, expected):
    assert repr(typed(form)) == repr(expected)


LEAVES = (
    st.none()
    | st.booleans()
    | st.integers(-99, 99)
    | st.floats(-9, 9)
    | st.text("0123456789.-ab", max_size=5)
)


@given(
    st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.text("ab"), inner), max_leaves=6)
)
def test_any_json_value_is_passed_on_unchanged(value):
    assert repr(typed(json.dumps({"value": value}))) == repr([value])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("parameters:\n  lr: [0.1, 0.2\n  steps: 5\n", "line 2: a bracket that opens here is not closed"),
        ("parameters:\n\tlr: 0.1\n", "line 2: YAML is indented with spaces"),
        ("parameters:\n  steps: 5\n  lr:0.1\n  width: 8\n", "line 3: put a space after the colon"),
        ("name: 'open\nparameters: {}\n", "line 1: a quotation mark"),
        ("parameters:\n  steps: 5\n    lr: 0.1\n", "line 3: it is not indented as its neighbours"),
        ("name:\xa0a\nparameters: {}\n", "line 1: it has a no-break space"),
        ("parameters: {lrr: 0.1}", "'lrr'; did you mean 'lr'"),
        ("parameters: {lrr: 0.1, steps: {expr: 10 / lr}}", "'lrr'; did you mean 'lr'"),
        ("parameters: {steps: 5}\nobjective: wobble", "'wobble' should be min or max"),
    ],
)
def test_a_slip_is_named(text, message):
    with pytest.raises(InvalidInput, match=message):
        plan(text)


def test_a_spec_may_be_pasted_from_markdown_with_any_name():
    pasted = "```yaml\nname: 👩\u200d🔬 first\xa0try\nparameters: {steps: 5}\n```\n"
    assert SweepSpec.read(parse_document(pasted.encode())).name == "👩\u200d🔬 first\xa0try"


def test_a_keyword_may_be_in_any_case():
    spec = SweepSpec.read({"parameters": {}, "search": "TPE", "objective": {"metric": "F", "goal": "Max"}})
    assert (spec.search, spec.objective.metric, spec.objective.goal) == ("tpe", "F", "max")
