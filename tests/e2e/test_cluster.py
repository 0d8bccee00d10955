import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from sweeplaw.client import Client
from sweeplaw.core.errors import SweeplawError
from sweeplaw_workers.ray.environment import ray_environment
from tests.support.faults import survive
from tests.support.harness import SWEEPLAW, descendants, running, serve
from tests.support.postgres import free_port
from tests.support.sweeps import eventually, living, small_spec, wait_for

COMPOSE = Path(__file__).parents[2] / "docker-compose.yml"
SECRETS = {"POSTGRES_PASSWORD": "a", "SWEEPLAW_TOKEN": "for-clients", "SWEEPLAW_CLUSTER_TOKEN": "for-workers"}


@pytest.fixture(autouse=True)
def cpus_as_gpus(monkeypatch):
    monkeypatch.setenv("SWEEPLAW_CPU_STANDS_IN_FOR_GPU", "1")


def histories(client, sweep_id):
    runs = client.iter_runs(sweep_id)
    return {
        run.id: {point.step: point.metrics["val_loss"] for point in client.points(run.id)} for run in runs
    }


def test_losing_a_node_changes_no_result(postgres, tmp_path, server):
    address, url = f"127.0.0.1:{free_port()}", postgres.new_database()
    spec = small_spec(3, depth=0, batch_size=4, lr=[0.01, 0.02], momentum=0.5, steps=20_000, evaluations=20)
    options = "--cpus", 0, "--cluster", address, "--database-url", url, "--checkpoint-seconds", 0.1
    with ExitStack() as stack:
        ours = stack.enter_context(serve(tmp_path, *options))
        client = ours.client
        joining = "worker", "--address", address, "--home", tmp_path, "--gpus", 1
        doomed, _ = (stack.enter_context(running(*joining)) for _ in range(2))
        standby = stack.enter_context(serve(tmp_path / "second", "--database-url", url))
        # A node that came first would take all the runs.
        ours.wait_until_ready(slots=2)
        sweep_id = client.submit(spec | {"resources": {"gpu": True}}).id

        def has_each_node_trained():
            # Each node has the seeds of one lr. It may train them one after another, if that is faster.
            started_lrs = {run.config["lr"] for run in client.iter_runs(sweep_id) if run.step}
            return client.cluster().busy == 2 and len(started_lrs) == 2

        eventually(has_each_node_trained)
        assert sorted(node.device for node in client.cluster().nodes) == ["cpu", "gpu", "gpu"]

        lost = descendants(doomed)
        doomed.kill()
        assert not client.sweep(sweep_id).finished
        eventually(lambda: not living(lost) and client.cluster().slots == 1)
        eventually(lambda: client.sweep(sweep_id).state == "completed", seconds=300)
        assert descendants(standby.process, "raylet") == []
        disturbed = histories(standby.client, sweep_id)

        wrong = subprocess.run(
            [*SWEEPLAW, "worker", "--address", address, "--cluster-token", "wrong"],
            capture_output=True,
            text=True,
        )
        assert (wrong.returncode, "another token" in wrong.stderr) == (1, True)

    undisturbed = histories(server.client, wait_for(server.client, spec).id)
    assert disturbed.keys() == undisturbed.keys()
    for run_id, history in undisturbed.items():
        assert disturbed[run_id] == pytest.approx(history, rel=1e-4)


def test_every_kind_of_fault_is_survived(postgres):
    survive(faults=7, seed=1)


def test_a_server_can_use_an_existing_cluster_whose_autoscaler_sees_the_demand(tmp_path):
    address, environment = f"127.0.0.1:{free_port()}", os.environ | {"SWEEPLAW_CLUSTER_TOKEN": "shared"}
    head = (
        "import sys, pathlib; from sweeplaw_workers.ray import addresses, start;"
        "start.start_head(pathlib.Path(sys.argv[1]), 1, 0, addresses.Address.parse(sys.argv[2]))\n"
        "from ray.autoscaler.v2.sdk import get_cluster_status\n"
        "for _ in sys.stdin:\n"
        "    asked = get_cluster_status(sys.argv[2]).resource_demands.cluster_constraint_demand\n"
        "    print([(it.bundle, it.count) for each in asked for it in each.bundles_by_count], flush=True)"
    )
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as scratch,
        subprocess.Popen(
            [sys.executable, "-c", head, scratch, address],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | ray_environment("shared") | {"RAY_enable_autoscaler_v2": "1"},
        ) as cluster,
    ):
        with serve(tmp_path, "--ray-address", address, environment=environment) as ours:
            assert wait_for(ours.client, small_spec(2)).counts["completed"] == 2
            assert descendants(ours.process, "ray::Pack") == []

            def requested():
                print(file=cluster.stdin, flush=True)
                return cluster.stdout.readline().strip()

            waiting = ours.client.submit(small_spec(5, steps=10**9) | {"resources": {"gpu": True}}).id
            eventually(lambda: requested() == "[({'GPU': 1.0}, 5)]")
            ours.client.cancel(waiting)
            eventually(lambda: requested() == "[]")
        cluster.communicate()


def compose_config(environment):
    program = shutil.which("docker-compose")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no docker-compose on PATH")
    command = [program, "--file", COMPOSE, "--profile", "gpu", "config"]
    return subprocess.run(
        command, env={"PATH": os.environ["PATH"], **environment}, capture_output=True, text=True
    )


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_secret(missing):
    done = compose_config({name: value for name, value in SECRETS.items() if name != missing})
    assert done.returncode != 0
    assert missing in done.stderr


def test_composes_own_commands_and_variables_train_a_sweep(postgres, tmp_path):
    services = YAML(typ="safe").load(
        compose_config(SECRETS | {"POSTGRES_PASSWORD": postgres.password}).stdout
    )["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["server"]
    assert "127.0.0.1" in json.dumps(services["server"]["ports"])
    port, database = free_port(), postgres.new_database().rpartition("@")[2]
    places = {
        "head:6379": f"127.0.0.1:{free_port()}",
        "database:5432/sweeplaw": database,
        "0.0.0.0": "127.0.0.1",
        "8000": str(port),
    }

    def here(text):
        return re.sub("|".join(map(re.escape, places)), lambda match: places[match[0]], text)

    def start(name, **more):
        variables = {key: here(value) for key, value in services[name]["environment"].items()}
        environment = os.environ | variables | {"SWEEPLAW_HOME": str(tmp_path / name), **more}
        return running(*services[name]["command"], environment=environment)

    def healthy(name):
        _, _, *arguments = map(here, services[name]["healthcheck"]["test"])
        return subprocess.run([sys.executable, *arguments], stderr=subprocess.DEVNULL).returncode == 0

    assert not healthy("server")
    with start("server"), start("cpu-worker", SWEEPLAW_CPUS="1"), start("gpu-worker", SWEEPLAW_GPUS="1"):
        eventually(lambda: healthy("server"))
        with Client(f"127.0.0.1:{port}", "a-guess") as stranger, pytest.raises(SweeplawError, match="token"):
            stranger.sweeps()
        with Client(f"127.0.0.1:{port}", SECRETS["SWEEPLAW_TOKEN"]) as client:
            eventually(lambda: client.cluster().slots == 2)
            assert wait_for(client, small_spec(4)).counts["completed"] == 4
        assert healthy("cpu-worker")
