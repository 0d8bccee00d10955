"""A home in the user's own folder: nothing of theirs is lost, and others can read nothing of sweeplaw's."""

import os
import stat
import tempfile
from pathlib import Path

import numpy as np

from sweeplaw.catalog.snapshot import take_snapshot
from sweeplaw.catalog.storage import dataset_path, keep_dataset, remove_datasets_but
from sweeplaw.system.processes import Child
from sweeplaw.system.settings import Settings
from sweeplaw_trainers.datasets.assembling import assemble
from tests.support.harness import descendants, serve
from tests.support.sweeps import eventually, small_spec, wait_for

USERS_FILES = [
    *(
        "checkpoints/best.pt",
        "checkpoints/run-1/last.pt",
        f"checkpoints/{'a' * 24}",
        f"checkpoints/sweeplaw-{'0' * 64}",
    ),
    *("datasets/mine.npz", "datasets/raw/a.csv", f"datasets/{'b' * 32}.npz", f"datasets/{'c' * 16}"),
    *("reports/mine.html", "engine.log", "engine.log.1", "token"),
]


def is_private(path):
    return not stat.S_IMODE(path.stat().st_mode) & 0o077


def test_a_server_in_the_users_folder_keeps_their_files_and_hides_its_own(tmp_path):
    home = tmp_path / "project"
    for name in USERS_FILES:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(name)
        os.utime(home / name, (0, 0))
    theirs = {path: path.stat().st_mode for path in (home, *home.rglob("*"))}
    with serve(home, "--cpus", 1, "--checkpoint-seconds", 0.01, "--plugins", home) as server:
        assert wait_for(server.client, small_spec(dataset="two-digits")).state == "completed"
        server.client.submit(small_spec(steps=10**9))
        eventually(lambda: any(home.glob("checkpoints/sweeplaw-*/*")))
        ours = [path for path in home.rglob("*") if path not in theirs]
        assert {"sweeplaw.db", "sweeplaw.db-wal", "sweeplaw-token"} <= {path.name for path in ours}
        scratch = Path(descendants(server.process, "-m sweeplaw.scheduler")[0].cmdline()[-1])
        servers = Path(os.environ["XDG_STATE_HOME"]).rglob("*.json")
        assert [path for path in (*ours, scratch, *servers) if not is_private(path)] == []
        settings = Settings(home=home, plugins=home)
        assert settings.api_token().encode() not in take_snapshot(settings).archive
    assert {path: path.stat().st_mode for path in theirs} == theirs
    assert [(home / name).read_text() for name in USERS_FILES] == USERS_FILES


def test_of_old_datasets_only_sweeplaws_unclaimed_ones_are_removed(tmp_path):
    kept, dropped = (
        keep_dataset(tmp_path, assemble((np.eye(size), np.arange(size) % 2))) for size in (20, 30)
    )
    np.savez(mine := dataset_path(tmp_path, "d" * 32), x=np.eye(2))
    for path in mine.parent.iterdir():
        os.utime(path, (0, 0))
    remove_datasets_but(tmp_path, {kept.fingerprint})
    assert set(mine.parent.iterdir()) == {mine, dataset_path(tmp_path, kept.fingerprint)}
    assert not dataset_path(tmp_path, dropped.fingerprint).exists()


def test_a_folder_that_only_looks_like_abandoned_scratch_is_kept(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="") as folder:
        monkeypatch.setattr(tempfile, "tempdir", folder)
        for name, claim in {
            "sweeplaw-notes": "",
            "sweeplaw-left": "sweeplaw may remove sweeplaw-left",
        }.items():
            Path(folder, name).mkdir()
            Path(folder, name, "claim").write_text(claim)
        Child("site", "", {}, None).kill()
        assert [path.name for path in Path(folder).iterdir()] == ["sweeplaw-notes"]
