import pytest

from sweeplaw.catalog.identity import code_identity
from tests.support.sweeps import finish, small_spec, submit

PLUGIN = """

from sweeplaw_trainers import model, trainer
trainer("own")(lambda config, report: None)
@model
def net(width: int = 3, kind: OnlyForTypeCheckers = "a") -> nn.Module: ...
"""


@pytest.fixture
def more_settings(tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "own.py").write_text(PLUGIN)
    return {"plugins": tmp_path / "plugins"}


def reused(api, spec):
    return api.post("/sweeps/preview", json=spec).json()["reused"]


@pytest.mark.parametrize(
    ("spec", "by_default"),
    [(small_spec(), 1), (small_spec(model="net"), 0), (small_spec() | {"trainer": "own"}, 0)],
)
def test_by_default_only_runs_of_built_in_code_are_reused(api, database, spec, by_default):
    finish(database, submit(api, spec), lambda *_: 0.5)
    assert [reused(api, spec | more) for more in ({}, {"reuse": True}, {"reuse": False})] == [
        by_default,
        1,
        0,
    ]


def test_a_forced_run_leaves_the_old_result_and_is_the_one_reused_afterwards(api, database):
    def accuracies(sweep_id):
        return [run["metrics"]["val_accuracy"] for run in api.get(f"/sweeps/{sweep_id}/runs").json()["items"]]

    finish(database, first := submit(api, small_spec()), lambda *_: 0.5)
    finish(database, forced := submit(api, small_spec() | {"reuse": False}), lambda *_: 0.7)
    assert [accuracies(each) for each in (first, forced, submit(api, small_spec()))] == [[0.5], [0.7], [0.7]]


def test_only_an_unfinished_sweep_of_the_same_code_is_resumed(api, database, settings):
    def resumed():
        return api.post("/sweeps?resume=true", json=small_spec(model="net")).json()["id"]

    api.post(f"/sweeps/{(first := resumed())}/cancel")
    assert resumed() == first
    assert api.get(f"/sweeps/{first}").json()["state"] == "queued"
    (settings.plugins / "own.py").write_text(PLUGIN + "# edited")
    second = resumed()
    assert second != first
    finish(database, second, lambda *_: 0.5)
    assert resumed() not in (first, second)


@pytest.mark.parametrize(
    ("name", "content", "code", "counts"),
    [
        ("README.md", b"a", b"# see README.md\nopen('x.md')", False),
        ("docs/notes.rst", b"a", b"", False),
        ("LICENSE", b"a", b"", False),
        ("sweep.yaml", b"name: a\nparameters:\n", b"", False),
        ("README.md", b"a", b"corpus = read('README.md')", True),
        ("prompts/a.md", b"a", b'glob("*.md")', True),
        ("config.yaml", b"width: 3", b"", True),
        ("params.yaml", b"parameters:\n", b"load('params.yaml')", True),
        ("corpus.txt", b"a", b"", True),
        ("license.py", b"a", b"", True),
    ],
)
def test_a_file_counts_unless_it_is_prose_or_a_spec_that_the_code_does_not_name(name, content, code, counts):
    before, after = (code_identity({"a.py": code, name: content + edit}) for edit in (b"", b"  edited"))
    assert (before != after) == counts
