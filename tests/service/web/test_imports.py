import os
import subprocess

import pytest

from tests.support.harness import SWEEPLAW
from tests.support.sweeps import lawful_sweep
from tests.support.tables import RATES, bowl, grid, sweep


def test_our_own_export_imports_to_the_same_fit(api, database):
    trained = lawful_sweep(api, database)
    response = api.post("/imports?name=again", content=api.get(f"/sweeps/{trained}/runs.csv").content)
    imported = response.json()
    assert (response.status_code, imported["state"], imported["runs"]) == (201, "completed", 63)
    fits = [api.get(f"/sweeps/{id}/fits/optimal-batch-size").json() for id in (trained, imported["id"])]
    assert fits[0] == fits[1]
    assert fits[0]["law"]["exponents"]["lr"]["estimate"] == pytest.approx(1, abs=0.05)
    assert api.post(f"/sweeps/{imported['id']}/extend", json={"seeds": 5}).status_code == 409


def test_columns_are_renamed_and_any_column_can_be_an_input(api, tables):
    options = {"objective": "smooth loss", "goal": "min", "parameters": "batch_size:bs,lr,D"}
    made = api.post("/imports", params=options, content=(tables / "steplaw-dense.csv").read_bytes()).json()
    fit = api.get(
        f"/sweeps/{made['id']}/fits/optimal-batch-size?over=N,D&tuned=lr&predict=N:1e9,D:1e11"
    ).json()
    assert (made["runs"], len(fit["optima"])) == (1911, 17)
    assert 0.4 < fit["law"]["exponents"]["D"]["estimate"] < 0.8
    assert fit["prediction"].keys() == {"at", "extrapolated", "batch_size", "lr"}


def test_a_refused_table_stores_nothing(api):
    response = api.post("/imports", content="lr,loss\n1,2\n1,2,3\n")
    assert (response.status_code, response.json()["field"]) == (422, "csv")
    assert api.get("/sweeps").json()["items"] == []


def test_the_cli_fits_a_file_with_no_server_and_no_ray(api, database, tmp_path):
    path = tmp_path / "results.csv"
    path.write_bytes(api.get(f"/sweeps/{lawful_sweep(api, database)}/runs.csv").content)
    command = [SWEEPLAW[0], "-X", "importtime", *SWEEPLAW[1:], "fit", path, "--predict", "lr:0.4"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "At lr = 0.4, which extrapolates: batch_size 6" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pandas" in imported
    assert not imported & {"ray", "torch", "sqlalchemy", "fastapi"}


def test_a_preview_gives_each_columns_role_and_stores_nothing(api):
    preview = api.post(
        "/imports/preview", content=sweep(repeat=[0, 1]).assign(note="x").to_csv(index=False)
    ).json()
    assert {each["name"]: each["role"] for each in preview["columns"]} == {
        "repeat": "seed",
        "lr": "parameter",
        "val_loss": "objective",
        "note": "ignored",
    }
    assert (preview["goal"], preview["runs"], api.get("/sweeps").json()["items"]) == ("min", 14, [])


def test_imported_histories_are_stored_and_the_answer_says_what_it_read(api):
    table = sweep(step=[10, 20, 30])
    made = api.post("/imports", content=table.to_csv(index=False)).json()
    run = api.get(f"/sweeps/{made['id']}/runs").json()["items"][0]
    assert (made["runs"], run["step"]) == (7, 30)
    found = api.get(f"/sweeps/{made['id']}/fits/optimum?parameter=lr").json()
    assert made["warnings"] == ["Minimising val_loss. Parameters: lr. Seeds: none. Steps: step."]
    assert found["reading"].startswith("Minimising val_loss. Parameters: lr.")


def test_the_cli_prints_under_an_ascii_locale(tmp_path):
    table = grid(width=[32, 64, 128], lr=RATES)
    table.assign(val_loss=bowl(table["lr"], 0.5 / table["width"])).to_csv(tmp_path / "t.csv", index=False)
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    done = subprocess.run(
        [*SWEEPLAW, "fit", tmp_path / "t.csv"], capture_output=True, env=ascii_only, check=True
    )
    assert "× width^" in done.stdout.decode()
