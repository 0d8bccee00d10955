"""Secret variables are encrypted, distinguish runs, and are not shown to other users."""

import io
import tarfile

import pytest
import sqlalchemy as sa

from sweeplaw.client.code import folder_files, packed
from sweeplaw.store import run_files
from sweeplaw.store.schema import sweeps
from sweeplaw.system.encryption import SecretCipher, WrongKeyError
from sweeplaw.system.settings import Settings
from sweeplaw_trainers.contract.runs import Files, StoredFile
from tests.support.programs import program_spec, project
from tests.support.sweeps import lease_all, submit

TOKEN = "hf_QmFzZTY0IGlzIG5vdCBlbmNyeXB0aW9uIQ"


def test_secret_is_stored_encrypted_and_leaves_no_trace_when_deleted(api, database, settings, tmp_path):
    sweep_id = submit(api, program_spec(env={"HF_TOKEN": TOKEN}))
    with database.read() as connection:
        stored = connection.scalar(sa.select(sweeps.c.secrets))
    assert TOKEN not in str(stored)
    assert SecretCipher(settings).decrypt(stored) == {"HF_TOKEN": TOKEN}
    with pytest.raises(WrongKeyError, match="SWEEPLAW_SECRET_KEY"):
        SecretCipher(Settings(home=tmp_path / "another home")).decrypt(stored)
    api.delete(f"/sweeps/{sweep_id}")
    assert not any(stored["HF_TOKEN"].encode() in path.read_bytes() for path in settings.home.glob("*.db*"))


def test_runs_are_reused_only_for_equal_secret_values(api):
    def count_reused(commit):
        spec = program_spec(env={"COMMIT": commit}, reuse=True)
        return api.get(f"/sweeps/{submit(api, spec)}").json()["reused"]

    assert [count_reused(commit * 40) for commit in "aba"] == [0, 0, 1]


def test_only_the_owner_gets_the_files_of_a_sweep_with_secrets(api, database):
    other_user = {"Authorization": f"Bearer {api.post('/users', json={'name': 'other'}).json()['token']}"}
    for variables, expected_status in (({"MODE": "fast"}, 200), ({"HF_TOKEN": TOKEN}, 403)):
        [run] = lease_all(database, submit(api, program_spec(env=variables)))
        with database.write() as connection:
            files = {"env.json": StoredFile(0, []), f"{TOKEN}.txt": StoredFile(0, [])}
            run_files.register(connection, "lease", [Files(run.id, 0, files)])
            connection.execute(sa.text("UPDATE runs SET lease = NULL"))
        for path in ("files", "files/env.json"):
            assert api.get(f"/runs/{run.id}/{path}", headers=other_user).status_code == expected_status
    assert [file["path"] for file in api.get(f"/runs/{run.id}/files").json()["items"]] == [
        "env.json",
        "<secret>.txt",
    ]
    page = api.get(f"http://127.0.0.1/runs/{run.id}", headers=other_user).text
    assert "only its owner" in page and "env.json" not in page


def test_spec_file_is_uploaded_without_its_secrets(tmp_path):
    files = {
        "sweep.yaml": f"parameters: {{x: 1}}\nenv: {{HF_TOKEN: {TOKEN}}}\n",
        "config.yaml": f"token: {TOKEN}",
    }
    archive = packed(folder_files(project(tmp_path, **files), program_spec(env={"HF_TOKEN": TOKEN}), ()))
    with tarfile.open(fileobj=io.BytesIO(archive)) as sent:
        contents = [sent.extractfile(name).read().decode() for name in files]
    assert contents == [files["sweep.yaml"].replace(TOKEN, "<secret>"), files["config.yaml"]]
