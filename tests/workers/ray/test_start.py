import inspect

import pytest


def test_ray_still_starts_its_dashboard_through_the_function_that_we_replace():
    import ray._private.node

    assert "ray._private.services.start_api_server(" in inspect.getsource(
        ray._private.node.Node.start_api_server
    )


def test_tunes_actors_still_take_their_options_where_we_set_them():
    from ray.tune.execution import tune_controller

    from sweeplaw_workers.ray import driver

    driver._let_calls_pass_a_step()
    assert "self._class_cache.get(" in inspect.getsource(tune_controller)
    actor_class = tune_controller._ActorClassCache().get(driver.PackTrainable)
    assert actor_class._default_options["max_concurrency"] == 2
    assert "self._default_options" in inspect.getsource(type(actor_class).options)


def test_ray_is_not_started_where_it_would_listen_beyond_loopback(tmp_path, monkeypatch):
    from sweeplaw_workers.ray import start

    monkeypatch.setattr(start.ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr(start.ray, "init", lambda **_: pytest.fail("Ray was started"))
    with pytest.raises(RuntimeError, match="beyond loopback"):
        start.start_head(tmp_path, cpus=1, gpus=0)


def test_tune_releases_each_resolved_report(monkeypatch):
    from ray.air.execution._internal.actor_manager import RayActorManager
    from ray.air.execution._internal.tracked_actor_task import TrackedActorTask

    from sweeplaw_workers.ray import driver

    monkeypatch.setattr(RayActorManager, "_actor_task_resolved", RayActorManager._actor_task_resolved)
    driver.release_resolved_reports()
    assert "_tracked_actors_to_task_futures[tracked_actor].add(future)" in inspect.getsource(RayActorManager)
    manager = RayActorManager(resource_manager=None)
    manager._tracked_actors_to_task_futures["actor"] = {"resolved", "pending"}
    manager._actor_task_events.track_future("pending")
    manager._actor_task_resolved(TrackedActorTask("actor"), None)
    assert manager._tracked_actors_to_task_futures["actor"] == {"pending"}
