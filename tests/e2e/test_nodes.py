"""Nodes that come and go, on a real cluster whose server trains nothing."""

import os
import signal
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from sweeplaw.store.database import Database
from sweeplaw.store.schema import runs
from sweeplaw.system.settings import Settings
from tests.support import slurm
from tests.support.harness import descendants, running, serve
from tests.support.postgres import free_port
from tests.support.programs import program_spec, project
from tests.support.sweeps import eventually, small_spec

SCRIPT = Path(__file__).parents[2] / "deploy" / "worker.sbatch"
SECRETS = {"SWEEPLAW_TOKEN": "secret-of-clients", "SWEEPLAW_CLUSTER_TOKEN": "secret-of-workers"}
# On SIGTERM it saves and exits with 0, which looks like a finished run.
SAVER = """
    import os, signal, time
    from pathlib import Path

    count = first = int(Path("count").read_text()) if Path("count").exists() else 0
    signal.signal(signal.SIGTERM, lambda *_: (Path("count").write_text(str(count)), os._exit(0)))
    while count < (first + 3 if first else 10**6):
        os.write(1, f"step={count + 1} loss={1 / (count + 1)} first={first}\\n".encode())
        count += 1
        time.sleep(0.1)
"""
ENDLESS = small_spec(steps=10**9, evaluations=60, evaluation_spacing="log") | {"reuse": False}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """No run is saved by the clock, so only a farewell can keep its work."""
    home, address = tmp_path_factory.mktemp("lab"), f"127.0.0.1:{free_port()}"
    options = "--cpus", 0, "--cluster", address, "--checkpoint-seconds", 9999, "--idle-seconds", 3
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (SECRETS | {"PGPASSWORD": "secret-of-the-database"}).items():
            patch.setenv(name, value)
        with serve(home, *options) as server, closing(Database(Settings(home=home))) as database:
            yield SimpleNamespace(
                client=server.client, login=server.login, address=address, database=database
            )


def worker(lab, name, cpus=1):
    return running("worker", "--address", lab.address, "--cpus", cpus, "--node-name", name)


def node(lab, name):
    return next((each for each in lab.client.cluster().nodes if each.name == name), None)


def only_run(lab, sweep_id):
    [run] = lab.client.iter_runs(sweep_id)
    return run


def assert_nothing_is_lost(lab, tmp_path, come, go):
    """`come` starts a worker of two slots, and `go` tells it to leave."""
    client = lab.client
    sweeps = [client.submit(ENDLESS).id, client.submit(program_spec(), code=project(tmp_path, SAVER)).id]
    come()
    eventually(lambda: all(only_run(lab, each).step > 3 for each in sweeps))
    reached = [only_run(lab, each).step for each in sweeps]
    go()
    eventually(lambda: not client.cluster().slots and not client.cluster().busy)
    assert [only_run(lab, each).state for each in sweeps] == ["queued", "queued"]
    assert "no worker" in eventually(lambda: client.sweep(sweeps[0]).waiting)
    with lab.database.read() as connection:
        assert set(connection.scalars(sa.select(runs.c.failures))) == {0}
        assert connection.exec_driver_sql("SELECT max(step) FROM checkpoints").scalar() >= reached[0]
    come()
    assert (
        eventually(lambda: (run := only_run(lab, sweeps[1])).state == "completed" and run).metrics["first"]
        >= 3
    )
    steps = [point.step for point in client.points(only_run(lab, sweeps[1]).id)]
    assert steps == list(range(1, len(steps) + 1)) and len(steps) > reached[1]
    for each in sweeps:
        client.delete(each)
    go()
    eventually(lambda: not client.cluster().slots)


def test_sigterm_hands_back_a_workers_runs(lab, tmp_path):
    workers = []

    def come():
        workers.append((manager := worker(lab, "leaver", 2), manager.__enter__()))

    def go():
        manager, process = workers.pop()
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
        manager.__exit__(None, None, None)

    assert_nothing_is_lost(lab, tmp_path, come, go)


def test_scancel_loses_nothing_under_a_real_slurm(lab, tmp_path):
    if not slurm.is_installed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Slurm is not installed")
    with slurm.slurm() as run:

        def go():
            assert node(lab, "node1").slots == 2
            run("scancel", "--name=sweeplaw")
            eventually(lambda: not run("squeue", "--noheader"))

        assert_nothing_is_lost(
            lab, tmp_path, lambda: run("sbatch", "--cpus-per-task=2", SCRIPT, lab.address), go
        )


def test_a_drained_node_gives_up_its_runs_and_an_idle_one_its_slots(lab, page):
    client = lab.client
    with worker(lab, "first") as first, worker(lab, "second"):
        eventually(lambda: client.cluster().resting == client.cluster().slots == 2)
        eventually(lambda: not descendants(first, "ray::Pack"))
        eventually(lambda: len(descendants(first, "processes.child")) == 1)
        assert (node(lab, "first").state, client.health().ready) == ("resting", True)

        sweep_id = client.submit(ENDLESS).id
        eventually(lambda: only_run(lab, sweep_id).step)
        [busy] = eventually(lambda: [each for each in client.cluster().nodes if each.work])
        assert (busy.state, busy.work[0].sweep, busy.work[0].owner) == ("training", sweep_id, "administrator")
        page.goto(lab.login)
        page.get_by_role("link", name="Nodes", exact=True).click()
        page.locator("tr", has_text="small").get_by_role("button", name="Drain").click()
        other = "first" if busy.name == "second" else "second"
        eventually(lambda: (node(lab, busy.name).state, node(lab, other).state) == ("drained", "training"))

        client.drain(other)
        assert "no worker" in eventually(lambda: client.sweep(sweep_id).waiting)
        page.locator("tr", has_text=busy.name).get_by_role("button", name="Undrain").click()
        eventually(lambda: node(lab, busy.name).state == "training")
        client.delete(sweep_id)


def test_no_kind_of_users_code_sees_the_servers_secrets(lab, tmp_path):
    telling = "import os; seen = str(os.environ) + open('/proc/self/environ').read(); assert 'PATH' in seen"
    plugin = f"""
{telling}
assert "secret-of" not in seen
from sweeplaw_trainers import trainer

@trainer("telling")
def telling(config, report):
    report(loss=seen.count("secret-of"))
"""
    (tmp_path / "loop").mkdir()
    (tmp_path / "loop" / "plugin.py").write_text(plugin)
    program = project(tmp_path / "program", f"{telling}; print('loss=', seen.count('secret-of'), sep='')")
    loop = {"trainer": "telling", "objective": "loss", "parameters": {"x": 1}}
    with worker(lab, "third"):
        for spec, code in ((loop, tmp_path / "loop"), (program_spec(), program)):
            sweep_id = lab.client.wait(lab.client.submit(spec, code=code).id, progress=False).id
            assert only_run(lab, sweep_id).metrics["loss"] == 0
