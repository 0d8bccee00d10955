"""`base_config` and `working_directory` at submission, and a run's `resolved_command`."""

import pytest

from sweeplaw.cli.output import show_run
from sweeplaw.client.code import folder_files, packed
from sweeplaw.records import Run
from sweeplaw.store.reports import record_events
from sweeplaw_trainers.contract.redaction import Redactor
from sweeplaw_trainers.contract.runs import Launched
from tests.support.programs import program_spec, project
from tests.support.sweeps import lease_all, submit

FILES = {
    ".gitignore": "*.yaml\n",
    "base.yaml": "adam: {learning_rate: 1}\nsizes: [1]\nparameters: 5\n",
    "broken.yaml": "a: 1\nb: [\n",
    "list.json": "[1]",
    "vision__base.toml": "x = 1",
    "text__main.py": "",
}


@pytest.fixture
def database_url():
    return None


@pytest.fixture
def post_spec(api, tmp_path):
    def post(files=FILES, **changes):
        spec = program_spec("python train.py {config}", base_config="base.yaml") | changes
        archive = packed(folder_files(project(tmp_path / "code", **files), spec, ()))
        return api.post("/sweeps", json=spec | {"code": api.post("/code", content=archive).json()["id"]})

    return post


def test_mistakes_are_refused_at_submission(post_spec):
    for changes, expected in [
        ({"base_config": "absent.yaml"}, "has no file absent.yaml"),
        ({"base_config": "base.toml", "working_directory": "vision"}, "as in vision/base.toml"),
        ({"base_config": "../base.yaml"}, "within the code that is sent"),
        ({"base_config": "train.py"}, "must end in .yaml"),
        ({"base_config": "broken.yaml"}, "broken.yaml is not valid YAML: line 3"),
        ({"base_config": "list.json"}, "must hold a mapping"),
        ({"base_config": None}, "which the spec does not set"),
        ({"command": "python train.py {args}"}, "add {config}"),
        ({"command": None, "objective": "val_loss"}, "only a `command` takes this"),
        ({"parameters": {"config": 1}}, "use another name"),
        ({"parameters": {"adam.learning_rate.start": 1}}, "the parent of 'start' is a scalar"),
        ({"parameters": {"sizes.1": 1}}, "not an index of a list of length 1"),
        ({"base_config": "vision/base.toml", "parameters": {"x": [1, None]}}, "TOML has no null"),
        ({"working_directory": "audio"}, "no file under audio/"),
        ({"working_directory": "train.py"}, "is a file"),
        ({"working_directory": "/tmp"}, "within the code that is sent"),
    ]:
        response = post_spec(**changes)
        assert response.status_code == 422 and expected in response.text, (changes, response.text)


def test_key_that_the_file_lacks_gets_a_warning(post_spec):
    parameters = {"adam.lerning_rate": 1, "sizes.0": 2, "workers": 3}
    [warning] = post_spec(parameters=parameters, command="train {config} -j {workers}").json()["warnings"]
    assert "'adam.lerning_rate'; did you mean 'adam.learning_rate'?" in warning


def test_runs_are_shared_only_for_an_equal_file_and_directory(post_spec):
    variants = [
        {},
        {"working_directory": "./"},
        {"working_directory": "vision"},
        {"working_directory": "text"},
        # A file with a top-level `parameters` looks like a spec, which the code's identity ignores.
        {"files": FILES | {"base.yaml": "parameters: 6\n"}},
    ]
    assert [post_spec(reuse=True, **changes).json()["reused"] for changes in variants] == [0, 1, 0, 0, 0]


def test_resolved_command_is_shown_as_text_without_secrets(api, database, capsys):
    sweep_id = submit(api, program_spec())
    [run] = lease_all(database, sweep_id)
    event = Redactor(["hunter22"]).redact_event(Launched(run.id, "train '<b>' --password=hunter22"))
    with database.write() as connection:
        record_events(connection, "lease", [event])
    expected = "train '<b>' --password=<secret>"
    record = api.get(f"/runs/{run.id}").json()
    assert record["resolved_command"] == expected
    assert api.get(f"/sweeps/{sweep_id}/runs").json()["items"] == [record]
    page = api.get(str(api.base_url.join(f"/runs/{run.id}"))).text
    assert "train &#39;&lt;b&gt;&#39; --password=&lt;secret&gt;" in page
    show_run(Run(**record), [], "")
    assert expected in capsys.readouterr().out
