import pytest

from sweeplaw.store import leases, runs
from sweeplaw.store.checkpoints import Checkpoints
from sweeplaw.store.reports import record_events
from sweeplaw_trainers.contract.runs import Checkpoint, Ended, Point, Routed, Saved
from sweeplaw_workers.file_store.backends import DirectoryStore
from tests.support.sweeps import lease_all, small_spec, submit


@pytest.fixture
def store(settings, database):
    return Checkpoints(
        DirectoryStore(settings.home / "checkpoints"), settings.kept_checkpoints_gb * 2**30, "id"
    )


def saved(step):
    return Saved(step, {"model": b"weights at %d" % step})


def train(database, store, sweep_id, steps, saved_at, *, complete=False):
    [run] = lease_all(database, sweep_id)
    written = store.write(Checkpoint((run.id,), saved(saved_at)))
    with database.write() as connection:
        store.register(connection, "lease", [written])
        points = [Point(run.id, step, {"a": step}) for step in steps]
        record_events(connection, "lease", points + [Ended(run.id, "completed")] * complete)
        leases.release_runs(connection, "lease")


def start_again(database, store, sweep_id):
    [run] = lease_all(database, sweep_id, "next")
    with database.write() as connection:
        found = store.rewind(connection, "next").get(run.id)
        return found, [point.step for point in runs.get_history(connection, run.id).items]


def test_a_run_goes_on_from_its_checkpoint_and_forgets_what_came_after(api, database, store):
    train(database, store, sweep_id := submit(api, small_spec()), [5, 10, 15], saved_at=10)
    assert start_again(database, store, sweep_id) == (saved(10), [5])


def test_a_run_whose_checkpoint_is_gone_starts_afresh(api, database, store, settings):
    train(database, store, sweep_id := submit(api, small_spec()), [5, 10], saved_at=10)
    next(settings.home.glob("checkpoints/*/*")).unlink()
    assert start_again(database, store, sweep_id) == (None, [])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        # It has only the points that it would have made, or its best one could be another.
        ({"steps": 40, "evaluations": 4}, (saved(20), [10])),
        ({"steps": 60, "evaluations": 4}, (saved(20), [15])),
        ({"steps": 28, "evaluations": 4}, (None, [])),
        ({"steps": 40, "evaluations": 4, "reuse": False}, (None, [])),
        ({"steps": 10}, (None, [])),
        ({"steps": 40, "lr": 1}, (None, [])),
    ],
)
def test_only_a_longer_run_of_the_same_training_goes_on_from_another(api, database, store, changes, expected):
    shorter = submit(api, small_spec(evaluations=4))
    train(database, store, shorter, [5, 10, 15, 20], saved_at=20, complete=True)
    spec = {"reuse": changes.get("reuse", True)} | small_spec(**{"evaluations": 4} | changes)
    spec["parameters"].pop("reuse", None)
    assert start_again(database, store, submit(api, spec)) == expected


def test_a_run_that_starts_again_loses_its_points_and_its_checkpoint(api, database, store):
    train(database, store, sweep_id := submit(api, small_spec()), [5, 10], saved_at=10)
    [run] = lease_all(database, sweep_id)
    with database.write() as connection:
        store.void(connection, "lease", [run.id])
        record_events(connection, "lease", [Routed((run.id,), "plain", "it differed", for_good=True)])
        leases.release_runs(connection, "lease")
        assert runs.get_run(connection, run.id).step == 0
    assert start_again(database, store, sweep_id) == (None, [])
    with database.write() as connection:
        leases.release_runs(connection, "next")
    assert lease_all(database, sweep_id)[0].plain == "it differed"


@pytest.mark.parametrize(("more_settings", "kept"), [({"kept_checkpoints_gb": 0}, 1), ({}, 2)])
def test_tidying_keeps_what_unfinished_runs_need_and_what_there_is_room_for(
    api, database, store, settings, kept
):
    unfinished = submit(api, small_spec(lr=1))
    train(database, store, unfinished, [], saved_at=5)
    train(database, store, unfinished, [], saved_at=10)
    train(database, store, submit(api, small_spec()), [20], saved_at=20, complete=True)
    with database.write() as connection:
        store.tidy(connection)
    store.collect_garbage(database)
    assert len(list(settings.home.glob("checkpoints/*/*"))) == kept
    assert start_again(database, store, unfinished)[0].step == 10


def test_a_loop_may_report_its_last_saved_step_again(api, database, store):
    train(database, store, sweep_id := submit(api, small_spec()), [1, 2], saved_at=3)
    [run] = lease_all(database, sweep_id, "next")
    with database.write() as connection:
        store.rewind(connection, "next")
        record_events(connection, "next", [Point(run.id, step, {"a": 0}) for step in (2, 3, 3, 4)])
        assert [point.step for point in runs.get_history(connection, run.id).items] == [1, 2, 3, 4]


@pytest.mark.parametrize(("saved_at", "expected"), [(20, None), (16, saved(16))])
def test_a_longer_run_never_goes_on_from_weights_that_have_cooled_down(
    api, database, store, saved_at, expected
):
    shorter = submit(api, small_spec(schedule="wsd", evaluations=1))
    train(database, store, shorter, [20], saved_at=saved_at, complete=True)
    longer = submit(api, small_spec(schedule="wsd", evaluations=1, steps=40))
    assert start_again(database, store, longer) == (expected, [])


def test_two_databases_in_one_home_keep_each_others_equal_checkpoints(api, database, store, settings):
    other = Checkpoints(files := DirectoryStore(settings.home / "checkpoints"), 0, "other")
    [other_key] = other.write(Checkpoint(("run",), saved(10))).keys.values()
    train(database, store, sweep_id := submit(api, small_spec()), [5], saved_at=10)
    api.delete(f"/sweeps/{sweep_id}")
    store.collect_garbage(database)
    assert [path.parent.name for path in settings.home.glob("checkpoints/*/*")] == ["sweeplaw-other"]
    assert files.get(other_key) == saved(10).parts["model"]
