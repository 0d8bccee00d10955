import threading
from unittest.mock import Mock

import pytest

from sweeplaw.scheduler.collector import collect_files
from sweeplaw.scheduler.recording import Recorder
from sweeplaw.store import leases, run_files, run_logs
from sweeplaw.store.checkpoints import Checkpoints
from sweeplaw_trainers.contract.runs import (
    Checkpoint,
    Ended,
    Files,
    LogChunk,
    Point,
    Rewound,
    Saved,
    Started,
    StoredFile,
    Warned,
)
from sweeplaw_workers.file_store.backends import DirectoryStore
from tests.support.programs import program_spec
from tests.support.sweeps import eventually, lease_all, small_spec, submit


def test_a_slow_disk_holds_up_only_the_pack_that_saves(api, database, tmp_path):
    disk_answers, files = threading.Event(), DirectoryStore(tmp_path / "files")
    put = files.put
    files.put = lambda key, content: disk_answers.wait(60) and put(key, content)
    recorder = Recorder(database, checkpoints := Checkpoints(files, 2**20, "id"), lambda: None, lambda: None)
    saving, other = (submit(api, small_spec(lr=lr)) for lr in (1, 2))
    [run], [other_run] = (lease_all(database, each, each) for each in (saving, other))

    recorder.record(saving, [Checkpoint((run.id,), saved := Saved(5, {"model": b"a", "optimizer": b"b"}))])
    recorder.record(saving, [Ended(run.id, "failed", "after saving")])
    recorder.record(other, [Ended(other_run.id, "completed")])
    assert [api.get(f"/sweeps/{each}").json()["state"] for each in (saving, other)] == [
        "running",
        "completed",
    ]

    disk_answers.set()
    eventually(lambda: not recorder.is_behind(saving))
    assert api.post(f"/sweeps/{saving}/retry").json()["state"] == "queued"
    with database.write() as connection:
        leases.lease_runs(connection, "next", [run.id])
        assert checkpoints.rewind(connection, "next") == {run.id: saved}


def test_failed_checkpoint_write_is_logged_and_loses_no_result(api, database):
    full_disk = Mock(put=Mock(side_effect=OSError(28, "No space left on device")))
    recorder = Recorder(database, Checkpoints(full_disk, 0, "id"), lambda: None, lambda: None)
    [run] = lease_all(database, submit(api, small_spec()))
    recorder.record("lease", [Checkpoint((run.id,), Saved(5, {"model": b"a"})), Ended(run.id, "completed")])
    eventually(lambda: not recorder.is_behind("lease"))
    assert api.get(f"/runs/{run.id}").json()["state"] == "completed"
    assert "No space left" in api.get(f"/runs/{run.id}/output").text


def test_parser_exception_is_logged_and_the_ending_is_stored(api, database, monkeypatch, caplog):
    monkeypatch.setattr(run_logs, "parse_run", Mock(side_effect=IndexError("a parser bug")))
    recorder = Recorder(database, Checkpoints(None, 0, "id"), lambda: None, lambda: None)
    [run] = lease_all(database, submit(api, program_spec()))
    recorder.record("lease", [Ended(run.id, "failed", "its log was not parsed", request_digest="unparsed")])
    eventually(lambda: not recorder.is_behind("lease"))
    assert api.get(f"/runs/{run.id}").json()["error"] == "its log was not parsed"
    assert "a parser bug" in caplog.text


class Program:
    """Plays the supervisor of a program's one run."""

    def __init__(self, api, database, settings):
        self._database = database
        with database.read() as connection:
            self.store = run_files.open_store(connection, settings)
        self._recorder = Recorder(database, Checkpoints(None, 0, "id"), lambda: None, lambda: None)
        self.sweep_id = submit(api, program_spec())
        self.run_id = lease_all(database, self.sweep_id)[0].id

    def record(self, *events, pack="lease"):
        self._recorder.record(pack, events)
        collect_files(self._database, self.store)

    def save(self, content, pack="lease", **options):
        self.store.put(f"{pack}/{content}", content.encode())
        files = {"a/b.html": StoredFile(1, [f"{pack}/{content}"])}
        self.record(Files(self.run_id, 0, files, **{"replaces_latest": False} | options), pack=pack)

    def list_chunks(self, pack="lease"):
        return "".join(sorted(key[-1] for key in self.store.list_keys(pack)))

    def restart(self, *events):
        """Return the content that the next attempt restores."""
        self.record(*events)
        with self._database.write() as connection:
            leases.release_runs(connection, "lease", "its sweep was paused")
            leases.lease_runs(connection, "lease", [self.run_id])
            point = run_files.find_resume_points(connection, "lease")[self.run_id]
        return point.files[0]["a/b.html"].chunks[0][-1] if point.files else None


@pytest.fixture
def program(api, database, settings):
    return Program(api, database, settings)


def test_chunks_are_deleted_once_no_row_names_them(api, program):
    program.save("a", score=2, replaces_latest=True)
    program.save("b", score=1, replaces_latest=True)
    program.save("c", pack="stale")
    assert (program.list_chunks(), program.list_chunks("stale")) == ("a", "")
    reply = api.get(f"/runs/{program.run_id}/files/a/b.html")
    assert (reply.content, reply.headers["content-type"]) == (b"a", "application/octet-stream")
    assert reply.headers["content-disposition"].startswith("attachment")
    assert api.get(f"/runs/{program.run_id}/files/a").status_code == 404
    api.delete(f"/sweeps/{program.sweep_id}")
    program.record()
    assert program.list_chunks() == ""


def test_chunks_unknown_to_a_restored_backup_are_kept(api, program):
    newer_keys = ["newer/a", f"sweeplaw-{'0' * 64}"]
    for key in newer_keys:
        program.store.put(key, b"of a newer run")
    program.save("b")
    api.delete(f"/sweeps/{program.sweep_id}")
    program.record()
    assert list(map(program.store.get, newer_keys)) == [b"of a newer run"] * 2


def test_released_format_chunk_is_kept_while_another_run_shares_it(api, database, program):
    program.store.put(key := f"sweeplaw-{'0' * 64}", b"x")
    [other_run] = lease_all(database, other_sweep := submit(api, program_spec()), "other")
    for pack, run_id in (("lease", program.run_id), ("other", other_run.id)):
        program.record(Files(run_id, 0, {"shared": StoredFile(1, [key])}), pack=pack)
    for sweep_id, expected in ((program.sweep_id, b"x"), (other_sweep, None)):
        api.delete(f"/sweeps/{sweep_id}")
        program.record()
        assert program.store.get(key) == expected


def test_resume_falls_back_to_previous_generation_then_empty_directory_and_deletes_neither(program):
    for content in "abc":
        program.save(content)
    not_resumed = Ended(program.run_id, "not_resumed", "it did not resume")
    assert [program.restart(), program.restart(not_resumed), program.restart(not_resumed)] == ["c", "b", None]
    assert program.list_chunks() == "bc"


def test_generation_that_failed_to_resume_is_replaced_and_the_good_one_is_kept(program):
    for content in "ab":
        program.save(content)
    assert program.restart(Ended(program.run_id, "not_resumed", "it did not resume")) == "a"
    program.save("c")
    assert (program.list_chunks(), program.restart()) == ("ac", "c")


def test_incomplete_generation_is_never_restored_or_retained(program):
    program.save("a")
    program.save("b", is_complete=False)
    assert program.restart() == "a"
    program.save("c")
    assert program.list_chunks() == "ac"


def test_each_restart_is_counted_and_logged_with_its_cause(api, program):
    program.save("a")
    program.restart(Started(program.run_id))
    program.restart()  # A pack that gives the run back unstarted is no attempt.
    program.record(Started(program.run_id), Ended(program.run_id, "failed", "a bug"))
    api.post(f"/sweeps/{program.sweep_id}/retry")
    program.restart()
    program.record(Started(program.run_id))
    assert api.get(f"/runs/{program.run_id}").json()["attempt_count"] == 3
    assert api.get(f"/runs/{program.run_id}/output").text.splitlines() == [
        "sweeplaw: attempt 2 starts, because its sweep was paused",
        "sweeplaw: attempt 3 starts, because it failed and was retried",
    ]


def test_dropped_files_are_named_on_the_run_and_the_sweep(api, program):
    program.record(Warned(program.run_id, "'old.pt' was not stored"))
    assert api.get(f"/runs/{program.run_id}").json()["warning"] == "'old.pt' was not stored"
    assert "'old.pt'" in api.get(f"/sweeps/{program.sweep_id}").json()["warnings"][-1]


def test_a_rewind_voids_later_points_whether_stored_or_on_their_way(api, program):
    run_id = program.run_id
    program.record(*(Point(run_id, step, {"loss": step}) for step in (1, 2, 3)))
    program.record(Point(run_id, 4, {"loss": 4}), Rewound(run_id, 2), Point(run_id, 2, {"loss": 9}))
    items = api.get(f"/runs/{run_id}/history").json()["items"]
    assert [(each["step"], each["metrics"]["loss"]) for each in items] == [(1, 1), (2, 9)]
    assert api.get(f"/runs/{run_id}").json()["step"] == 2


def test_fractional_steps_and_the_log_are_stored_until_the_sweep_is_deleted(api, program):
    program.store.put("lease/a", b"loss=1\n")
    chunk = LogChunk(program.run_id, 0, "attempt", False, "output", "lease/a", 7)
    program.record(*(Point(program.run_id, step, {"loss": 1}) for step in (0.5, 1, 1.25)), chunk)
    history = api.get(f"runs/{program.run_id}/history").json()["items"]
    assert repr([point["step"] for point in history]) == "[0.5, 1, 1.25]"
    assert api.get(f"runs/{program.run_id}").json()["step"] == 1.25
    assert api.get(f"runs/{program.run_id}/files/sweeplaw-output.log").content == b"loss=1\n"
    api.delete(f"sweeps/{program.sweep_id}")
    program.record()
    assert program.list_chunks() == ""
