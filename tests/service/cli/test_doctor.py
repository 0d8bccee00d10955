import socket
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest
from typer.testing import CliRunner

from sweeplaw.cli import checks
from sweeplaw.cli.main import app
from sweeplaw.core.errors import SweeplawError
from sweeplaw.store.database import Database
from sweeplaw.system.settings import Settings
from sweeplaw.web.server import running_service
from tests.support.postgres import free_port


@pytest.fixture
def doctor(tmp_path, monkeypatch):
    """Each check's line, on a machine whose only programs are the test's."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def doctor(*options):
        usual = "--port", free_port(), "--home", tmp_path / "home", "--data", tmp_path
        done = CliRunner().invoke(app, ["doctor", *map(str, (*usual, *options))])
        assert bool(done.exit_code) == ("FAILED" in done.output), done.exception
        return {line[9:].partition(":")[0]: line for line in done.output.splitlines()}

    return doctor


def failures(found):
    return {name: line for name, line in found.items() if line.startswith("FAILED")}


def test_a_sound_machine_passes_and_is_left_as_it_was(doctor, tmp_path):
    assert failures(found := doctor()) == {} and len(found) == 8
    assert list(tmp_path.iterdir()) == []


def test_a_server_and_its_database_are_checked(doctor, tmp_path, postgres):
    url = postgres.new_database()
    with running_service(Settings(home=tmp_path / "own"), train=False) as server:
        found = doctor("--url", server, "--port", server.rpartition(":")[2], "--database-url", url)
    assert failures(found) == {} and "PostgreSQL 1" in found["Database"] and "your server" in found["Port"]
    wrong = failures(doctor("--url", server, "--database-url", url.replace(postgres.password, "guessed")))
    assert wrong.keys() == {"Server", "Database"} and "guessed" not in wrong["Database"]


def test_ports_and_folders_that_will_not_work_are_named(doctor, tmp_path):
    (tmp_path / "file").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        found = failures(doctor("--port", taken.getsockname()[1], "--data", tmp_path / "file" / "data"))
    assert found.keys() == {"Port", "Data folder"} and "already in use" in found["Port"]
    assert failures(doctor("--address", f"127.0.0.1:{free_port()}")).keys() == {"Cluster"}


@pytest.mark.parametrize(
    ("script", "message"),
    [("echo Driver/library version mismatch; exit 18", "version mismatch"), ("echo A100, 470.1", "470.1")],
)
def test_a_driver_that_torch_cannot_use_is_named(doctor, tmp_path, monkeypatch, script, message):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert message in failures(doctor())["GPUs"]


def test_old_versions_are_named(doctor, monkeypatch, tmp_path):
    version = checks.metadata.version
    monkeypatch.setattr(checks.metadata, "version", lambda name: "2.9" if name == "ray" else version(name))
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    found = failures(doctor())
    assert "ray is 2.9" in found["Versions"] and "3.35" in found["Database"]
    with pytest.raises(SweeplawError, match=r"3\.35"):
        Database(Settings(home=tmp_path))


def test_a_database_on_a_network_file_system_leaves_wal(doctor, tmp_path, monkeypatch):
    def journal():
        with closing(Database(Settings(home=tmp_path / "home"))) as database:
            database.migrate()
            with database.read() as connection:
                return connection.exec_driver_sql("PRAGMA journal_mode").scalar()

    assert journal() == "wal"
    mounts = [SimpleNamespace(mountpoint=at, fstype=kind) for at, kind in (("/", "ext4"), (tmp_path, "nfs4"))]
    monkeypatch.setattr(psutil, "disk_partitions", lambda **_: mounts)
    assert journal() == "delete"
    assert doctor()["Database"].startswith("warning  Database: SQLite is on nfs4")
