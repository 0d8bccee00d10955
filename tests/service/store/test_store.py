import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from sweeplaw.core.errors import SweeplawError
from sweeplaw.records import Cluster, RunState
from sweeplaw.store import leader, leases, runs
from sweeplaw.store.checkpoints import Checkpoints
from sweeplaw.store.reports import record_events
from sweeplaw.store.schema import metadata
from sweeplaw.store.schema import runs as runs_table
from sweeplaw.store.states import move_runs
from sweeplaw_trainers.contract.runs import Ended, Point
from sweeplaw_workers.file_store.backends import DirectoryStore
from sweeplaw_workers.protocol import WorkerFailure
from tests.support.sweeps import finish, lease_all, small_spec, submit


def test_the_migrations_build_the_schema_and_can_be_applied_again(database):
    database.migrate()
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_database_of_a_newer_release_is_refused(database):
    with database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(SweeplawError, match="newer sweeplaw"):
        database.migrate()


def test_a_run_is_leased_once(api, database):
    [run] = lease_all(database, submit(api, small_spec()))
    with database.write() as connection:
        assert leases.lease_runs(connection, "another", [run.id]) == []


@pytest.mark.parametrize("to", RunState)
def test_a_result_is_final(api, database, to):
    finish(database, submit(api, small_spec()), lambda *_: 0.5)
    with database.write() as connection:
        assert move_runs(connection, runs_table.c.seed == 0, to) == []


def test_a_stale_pack_cannot_write_and_a_new_attempt_doubles_no_point(api, database, settings):
    sweep_id = submit(api, small_spec())
    [run] = lease_all(database, sweep_id, "first")
    with database.write() as connection:
        record_events(connection, "first", [Point(run.id, 10, {"a": 1.0})])
        leases.release_runs(connection, "first")
    lease_all(database, sweep_id, "second")
    with database.write() as connection:
        Checkpoints(DirectoryStore(settings.home), 0, "id").rewind(connection, "second")
        record_events(connection, "first", [Point(run.id, 20, {"a": 9.0}), Ended(run.id, "failed", "late")])
        record_events(connection, "second", [Point(run.id, 10, {"a": 2.0}), Ended(run.id, "completed")])
        assert runs.get_run(connection, run.id).state == "completed"
        assert [(point.step, point.metrics) for point in runs.get_history(connection, run.id).items] == [
            (10, {"a": 2.0})
        ]


def test_a_run_whose_worker_keeps_dying_fails_in_the_end(api, database):
    sweep_id = submit(api, small_spec())
    for _ in range(3):
        assert lease_all(database, sweep_id)
        with database.write() as connection:
            leases.count_failure(connection, "lease", WorkerFailure("out of memory"), alone=True)
            leases.release_runs(connection, "lease")
    sweep = api.get(f"/sweeps/{sweep_id}").json()
    assert sweep["state"] == "failed"
    assert "out of memory" in sweep["error"]


def test_a_second_scheduler_gets_the_lock_only_when_the_first_is_silent(api, database, monkeypatch):
    with database.write() as connection:
        assert leader.take_lock(connection, "first")
        assert not leader.take_lock(connection, "second")
    [run] = lease_all(database, submit(api, small_spec()))
    monkeypatch.setattr(leader, "TIMEOUT_SECONDS", 0)
    with database.write() as connection:
        assert leader.take_lock(connection, "second")
        assert not leader.renew_lock(connection, "first", Cluster())
        assert runs.get_run(connection, run.id).state == "queued"
