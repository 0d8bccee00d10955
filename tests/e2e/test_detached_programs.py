"""Programs outlive the control plane, and a clean stop stores what they save."""

import json
import os
import re
import secrets
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from sweeplaw.client import Client
from sweeplaw.system.settings import Settings
from sweeplaw.web.server import running_service
from tests.support.harness import SWEEPLAW, descendants, running, serve
from tests.support.postgres import free_port
from tests.support.programs import processes_with, program_spec, project
from tests.support.sweeps import eventually, small_spec

# It saves only on SIGTERM, and counts until the file `finish` exists.
SOURCE = """
    import os, signal, sys, time
    from pathlib import Path

    saved, finish = Path("count"), Path(sys.argv[1])
    step = start = int(saved.read_text()) if saved.exists() else 0
    signal.signal(signal.SIGTERM, lambda *_: (saved.write_text(str(step)), os._exit(0)))
    while step < start + 3 or not finish.exists():
        os.write(1, f"step={step + 1} loss={step + 1} start={start}\\n".encode())
        step += 1
        time.sleep(0.05)
"""


class Program:
    def __init__(self, directory):
        self._finish_file = directory / secrets.token_hex(8)
        self.code = project(directory / "code", SOURCE)
        self.spec = program_spec(["python", "train.py", str(self._finish_file), "{x}"])

    def start(self, client):
        self.sweep_id = client.submit(self.spec, code=self.code).id
        [self.run] = client.iter_runs(self.sweep_id)
        eventually(lambda: client.run(self.run.id).step > 3)

    def find_processes(self):
        return processes_with(self._finish_file.name)

    def finish(self, client):
        """Return the completed run, whose history must have each step once."""
        self._finish_file.touch()
        run = eventually(lambda: (run := client.run(self.run.id)).state == "completed" and run)
        assert client.history(run.id)["loss"].tolist() == list(range(1, run.step + 1))
        return run


@pytest.fixture
def program(tmp_path):
    return Program(tmp_path)


def test_program_survives_a_killed_server_and_a_clean_stop_stores_its_save(tmp_path, program):
    (temporary := tmp_path / ("a-long-temporary-directory" * 2)).mkdir()
    arguments = {"environment": os.environ | {"TMPDIR": str(temporary)}}
    with serve(tmp_path / "home", "--cpus", 1, **arguments) as server:
        program.start(server.client)
        [process] = program.find_processes()
        assert Path(process.cwd()).is_relative_to(temporary)
        server.process.kill()
    with serve(tmp_path / "home", "--cpus", 1, **arguments) as server:
        step = server.client.run(program.run.id).step
        eventually(lambda: server.client.run(program.run.id).step > step)
        descendants(server.process, "ray::Pack")[0].kill()
        step = server.client.run(program.run.id).step
        eventually(lambda: server.client.run(program.run.id).step > step + 40)
        assert program.find_processes() == [process]
        assert server.client.run(program.run.id).attempt_count == 1
    assert program.find_processes() == list(temporary.glob("sweeplaw-runs-*/*")) == []
    with serve(tmp_path / "home", "--cpus", 1, **arguments) as server:
        saved_step = int(server.client.file(program.run.id, "count"))
        run = program.finish(server.client)
        assert (run.attempt_count, run.metrics["start"]) == (2, saved_step)


def test_remote_program_survives_a_clean_restart_and_keeps_its_files_when_unclaimed(tmp_path, program):
    home, address = tmp_path / "home", f"127.0.0.1:{free_port()}"
    options = "--cpus", 0, "--cluster", address
    with ExitStack() as stack:
        with serve(home, *options) as server:
            worker = "worker", "--address", address, "--home", home, "--cpus", 1
            first_worker = stack.enter_context(running(*worker))
            program.start(server.client)
            [process] = program.find_processes()
        with serve(home, *options) as server:
            step = server.client.run(program.run.id).step
            eventually(lambda: server.client.run(program.run.id).step > step)
            assert program.find_processes() == [process]
        # With no server, the files that it saves can only stay on the node.
        first_worker.terminate()
        first_worker.wait()
        assert program.find_processes() == []
        # The node rejoins only after the scheduler has given up on it.
        with serve(home, *options, environment=os.environ | {"SWEEPLAW_REATTACH_SECONDS": "1"}) as server:
            eventually(lambda: server.client.run(program.run.id).state == "queued")
            stack.enter_context(running(*worker))
            run = program.finish(server.client)
            assert run.attempt_count == 2 and run.metrics["start"] > step
            assert "because its node was asked to leave" in server.client.output(run.id)


def test_unclaimed_program_is_stopped_gracefully_and_resumes_later(tmp_path, program):
    with serve(
        tmp_path / "home", "--cpus", 1, environment=os.environ | {"SWEEPLAW_UNCLAIMED_SECONDS": "2"}
    ) as server:
        program.start(server.client)
        server.process.kill()
    eventually(lambda: not program.find_processes())
    with serve(tmp_path / "home", "--cpus", 1) as server:
        assert program.finish(server.client).metrics["start"] > 3
        assert "because no scheduler claimed it for 2 s" in server.client.output(program.run.id)


def test_interrupting_sweeplaw_run_stores_what_the_program_saves(tmp_path, program):
    (spec := program.code / "sweep.json").write_text(json.dumps(program.spec))
    command = [*SWEEPLAW, "run", spec, "--home", tmp_path / "home", "--cpus", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        url, sweep_id = re.search(r"(http://\S+)/sweeps/(\w+)", process.stdout.readline()).groups()
        with Client(url) as client:
            [run] = client.iter_runs(sweep_id)
            eventually(lambda: client.run(run.id).step > 3)
        process.send_signal(signal.SIGTERM)
    assert program.find_processes() == []
    with running_service(Settings(home=tmp_path / "home"), train=False) as url, Client(url) as client:
        assert int(client.file(run.id, "count")) in (client.run(run.id).step, client.run(run.id).step - 1)


def test_crashing_scheduler_is_reported_by_health_the_cli_and_every_page(tmp_path, page):
    (tmp_path / "ray.py").write_text("raise ImportError('a broken installation')")
    with serve(
        tmp_path / "home", "--cpus", 0, environment=os.environ | {"PYTHONPATH": str(tmp_path)}
    ) as server:
        client = server.client
        sweep_id = client.submit(small_spec()).id
        assert "has crashed" in eventually(lambda: client.health().problem)
        assert "has crashed" in client.sweep(sweep_id).waiting
        for command in ("health", "cluster", "status"):
            printed = subprocess.check_output(
                [*SWEEPLAW, command, "--url", client.url], stderr=subprocess.STDOUT
            )
            assert b"has crashed" in printed
        page.goto(server.login)
        [run] = client.iter_runs(sweep_id)
        for path in ("", "new", "nodes", "users", f"sweeps/{sweep_id}", f"runs/{run.id}"):
            page.goto(f"{client.url}/{path}")
            assert "has crashed" in page.locator("#scheduler-problem").inner_text()
