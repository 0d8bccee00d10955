"""What the dashboard's pages are made of, without a browser."""

import html
import json
import re
import shlex

import pytest

from sweeplaw.figures import display
from sweeplaw.fits import FITS
from tests.support.programs import archive
from tests.support.sweeps import finish, lawful_sweep, small_spec, submit


@pytest.fixture
def database_url():
    return None


def page(api, path, **options):
    response = api.get(api.base_url.join(path), **options)
    assert response.status_code == 200, path
    return html.unescape(response.text)


def test_every_option_of_every_fit_has_a_control_beside_which_its_error_stays(api, database):
    path = f"/sweeps/{lawful_sweep(api, database)}"
    for kind, definition in FITS.items():
        for name in definition.options.model_fields:
            shown = page(api, f"{path}?kind={kind}&{name}=no such:thing")
            assert f'data-option="{name}"' in shown and "Best configs" in shown and 'role="alert">' in shown
    for query in (
        "kind=x",
        "metric=x",
        "where=lr:9",
        "tab=explore&x=y",
        "tab=explore&group=y",
        "tab=compare&with=y",
    ):
        name = query.rpartition("&")[2].partition("=")[0]
        assert re.search(
            rf'data-option="{name}"((?!data-option).)*role="alert"', page(api, f"{path}?{query}"), re.S
        )
        page(api, f"{path}/report.html?{query}")


def test_a_page_that_has_not_changed_is_not_made_again(api, database):
    path = f"/sweeps/{lawful_sweep(api, database)}"
    headers = {"X-Stamp": re.search(r'data-stamp="(\w+)"', page(api, path))[1]}
    assert api.get(api.base_url.join(path), headers=headers).status_code == 204
    page(api, f"{path}?tab=runs", headers=headers)
    api.patch(path, json={"note": "new"})
    page(api, path, headers=headers)


PROGRAM = {"command": "python train.py {args}", "objective": "loss"}


@pytest.mark.parametrize(
    "spec",
    [
        small_spec(2, name="it's $HOME", lr=[0.1, 0.2], optimizer="adamw"),
        {
            "parameters": {"image_size": 7, "epochs": 2},
            "keep": {"weights": "best"},
            "measures": ["spectral"],
        },
        PROGRAM | {"parameters": {"a.b": [[1, 2], None], "text": "it's"}, "nested": ["a"]},
        PROGRAM | {"parameters": {"x": 1}, "seeds": 2, "env": {"A": "b"}},
        PROGRAM | {"parameters": {"seed": [3, 4]}, "search": "random", "max_runs": 2},
    ],
)
def test_the_command_on_a_runs_page_repeats_exactly_that_run(api, database, spec):
    if "command" in spec:
        spec = spec | {"code": api.post("/code", content=archive(("train.py", b""))).json()["id"]}
    run = api.get(f"/sweeps/{submit(api, spec)}/runs").json()["items"][-1]
    command = shlex.split(re.search(r'id="repeat".*?>(.*?)</pre>', page(api, f"/runs/{run['id']}"))[1])
    [again] = api.get(f"/sweeps/{submit(api, json.loads(command[2]))}/runs").json()["items"]
    with database.read() as connection:
        identities = dict(connection.exec_driver_sql("SELECT id, identity FROM runs").all())
    assert again["id"] != run["id"] and identities[again["id"]] == identities[run["id"]]


def test_a_sweeps_spec_makes_its_runs_again_with_its_extensions(api):
    sweep_id = submit(api, small_spec(lr=[0.1, 0.2]))
    for more in ([{"parameters": {"lr": [0.4]}}, {"parameters": {"width": [9]}}], {"seeds": 2}):
        before, preview = (
            api.get(f"/sweeps/{sweep_id}").json(),
            api.post(f"/sweeps/{sweep_id}/extend/preview", json=more),
        )
        sweep = api.post(f"/sweeps/{sweep_id}/extend", json=more).json()
        assert preview.json()["runs"] == sweep["runs"] - before["runs"]
    copy = api.post("/sweeps", json=sweep["spec"]).json()
    assert (copy["runs"], copy["reused"], copy["swept"], copy["spec"]) == (
        10,
        10,
        sweep["swept"],
        sweep["spec"],
    )
    assert (
        api.post("/sweeps", json=small_spec() | {"extensions": [{"parameters": {"x": 1}}]}).status_code == 422
    )
    assert len(api.get("/sweeps").json()["items"]) == 2


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("parameters:\n  steps: 1\n  lr: {min: 2, max: x}", 3),
        ("parameters:\n  steps: 1\n\nresources:\n  gpu: true\n  timeot: 1", 6),
        ("parameters: {steps: 1}\nsedes: 3", 2),
        ("name: a\nparameters: [\nseeds: 2", 2),
        ('{"parameters": {\n"steps": 1,\n"width": -1}}', 3),
        ("name: a", ""),
    ],
)
def test_an_error_names_its_line(api, text, line):
    assert f'data-line="{line}"' in api.post("http://127.0.0.1/new/preview", content=text).text


@pytest.mark.parametrize(
    ("settings", "legends"),
    [
        ([{"lr": 0.1, "width": 8}, {"lr": 0.2, "width": 8}], ["lr 0.1", "lr 0.2"]),
        ([{"lr": 0.10001}, {"lr": 0.10002}], ["lr 0.10001", "lr 0.10002"]),
        ([{"model": "mlp", "mup": False}, {"model": "mlp", "mup": True}], ["mup False", "mup True"]),
        ([{"optimizer": "sgd", "momentum": 0}, {"optimizer": "adam"}], ["sgd, momentum 0", "adam"]),
        ([{"lr": 0.1}], ["lr 0.1"]),
    ],
)
def test_legends_tell_curves_apart(settings, legends):
    assert display.legends(settings) == legends


def test_metrics_count_each_users_runs(api, database):
    from prometheus_client.parser import text_string_to_metric_families

    finish(database, submit(api, small_spec(3)), lambda _, seed: 0.5 if seed else "broken")
    families = {each.name: each for each in text_string_to_metric_families(page(api, "/metrics"))}
    runs = {each.labels["state"]: each.value for each in families["sweeplaw_runs"].samples}
    assert (runs["completed"], runs["failed"], runs["queued"]) == (2, 1, 0)
    assert families["sweeplaw_scheduler_up"].samples[0].value == 0
