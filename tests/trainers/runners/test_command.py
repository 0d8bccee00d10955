import argparse
import json
from unittest.mock import Mock

from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st

from sweeplaw_trainers.runners.command.arguments import arguments, declared_options, nested
from tests.support.programs import project, run_program

TEXT = st.text(st.characters(categories=["L", "N", "P", "S"], include_characters=" '\\\""), max_size=8)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT
PARSER = """
parser.add_argument("--batch-size", type=int)
parser.add_argument("--amp", action="store_true")
parser.add_argument("--no-cuda", dest="cuda", action="store_false")
parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True)
parser.add_argument("--bias", type=bool, default=True)
parser.add_argument("--sizes", type=int, nargs="+")
parser.add_argument("--tag", action="append")
parser.add_argument("--shift", type=float)
parser.add_argument("--text")
"""


@given(SCALARS | st.lists(SCALARS, max_size=3))
def test_hydra_reads_each_value_back(value):
    [word] = arguments("{args:hydra}", {"a.b": value}, {}, {})
    assert json.dumps(OverridesParser.create().parse_override(word).value()) == json.dumps(value)


@given(
    st.fixed_dictionaries(
        {name: st.booleans() for name in ("amp", "cuda", "compile", "bias")}
        | {"batch_size": st.integers() | st.none(), "shift": st.floats(allow_nan=False), "text": TEXT}
        | {"sizes": st.lists(st.integers(), min_size=1), "tag": st.lists(TEXT, min_size=1)}
    )
)
def test_argparse_reads_each_value_back(tmp_path_factory, values):
    (script := tmp_path_factory.getbasetemp() / "parser.py").write_text(PARSER)
    exec(PARSER, {"parser": (parser := argparse.ArgumentParser()), "argparse": argparse})
    options = declared_options(script.parent, "python parser.py")
    assert vars(parser.parse_args(list(arguments("{args}", values, {}, options)))) == values


def test_placeholders():
    command = """run --a={a} 'x {a}' --absent={b} {{a}} '{"json": 1}' ${HOME}"""
    assert list(arguments(command, {}, {"a": "1 2"}, {})) == [
        "run",
        "--a=1 2",
        "x 1 2",
        "{a}",
        '{"json": 1}',
        "${HOME}",
    ]
    assert nested({"a.b": 1, "a.c.d": 2, "e": 3, "e.f": 4}) == {
        "a": {"b": 1, "c": {"d": 2}},
        "e": 3,
        "e.f": 4,
    }


def test_checkpoint_that_does_not_fit_the_store_stays_on_the_node(tmp_path):
    code = project(tmp_path / "code", "open('model.pt', 'w').write('weights'); print('loss=1')")
    *_, dropped, ending = run_program(code, Mock(get_free_bytes=lambda: 3))
    [model] = tmp_path.glob("unsaved/*/model.pt")
    assert (ending.state, model.read_text()) == ("completed", "weights")
    assert "the file store is full: 'model.pt'" in dropped.message and str(model.parent) in dropped.message


def test_final_save_is_retried_until_the_store_is_available(tmp_path):
    code = project(tmp_path / "code", "open('model.pt', 'w').write('weights'); print('loss=1')")
    store = Mock(get_free_bytes=lambda: 99, put=Mock(side_effect=[OSError(), None, OSError(), None]))
    *_, files, ending = run_program(code, store)
    assert (ending.state, store.put.call_args.args) == (
        "completed",
        (*files.files["model.pt"].chunks, b"weights"),
    )
