"""A program resumes from a complete checkpoint, or else starts again from an empty directory."""

import os
import secrets
import signal

import pytest

from tests.support import checkpointing
from tests.support.harness import serve
from tests.support.programs import finished_runs, processes_with, program_spec, project
from tests.support.sweeps import eventually


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """The programs mostly sleep, so the server has more slots than the machine has cores."""
    options = "--cpus", 5, "--checkpoint-seconds", 0.05, "--grace-seconds", 13
    environment = os.environ | {"SLURM_NTASKS": "1", "SLURM_PROCID": "0", "SLURM_TMPDIR": "/scratch"}
    with serve(tmp_path_factory.mktemp("home"), *options, environment=environment) as server:
        server.wait_until_ready(5)
        yield server.client


def start_run(client, directory, source, **spec):
    """Return the sweep's id, its only run's id, and an argument by which its processes can be found."""
    tag = secrets.token_hex(8)
    sweep = client.submit(
        program_spec(f"python train.py {tag} {{x}}", **spec), code=project(directory, source)
    )
    [run] = client.iter_runs(sweep.id)
    return sweep.id, run.id, tag


def pause_and_resume(client, sweep_id, run_id, when="ready"):
    """Pause once the run has printed `when`, and return the run after it has been resumed and has ended."""
    eventually(lambda: when in client.output(run_id))
    client.pause(sweep_id)
    eventually(lambda: client.run(run_id).state == "queued")
    client.resume(sweep_id)
    eventually(lambda: client.sweep(sweep_id).finished)
    return client.run(run_id)


@pytest.mark.parametrize(("seed", "print_first"), [(0, True), (1, False)])
def test_randomly_interrupted_programs_end_with_the_uninterrupted_result(client, tmp_path, seed, print_first):
    tag = secrets.token_hex(8)
    spec = program_spec(
        f"python train.py {{style}} {print_first} {tag}", {"style": list(checkpointing.STYLES)}
    )
    sweep = client.submit(spec, code=project(tmp_path, checkpointing.PROGRAM))
    checkpointing.interrupt_at_random(client, sweep.id, tag, seed, interruption_count=5)
    for run in client.iter_runs(sweep.id):
        assert "resumed" in client.output(run.id)
        history = client.history(run.id)["loss"].to_dict()
        assert history == checkpointing.compute_expected_history(), (run.config, client.output(run.id))


def test_restored_files_keep_times_links_and_directories_and_resume_args_are_added(client, tmp_path):
    source = """
        import os, sys, time
        from pathlib import Path
        if sys.argv[3:] != ["--init_from=resume", "--x=1"]:
            Path("out/empty").mkdir(parents=True)
            for name in "cab":
                Path(f"out/{name}.pt").write_text(str("cab".index(name) + 1))
                time.sleep(0.02)
            Path("last.pt").symlink_to(Path("out/b.pt").absolute())
            print("ready")
            time.sleep(600)
        newest = max(Path("out").glob("*.pt"), key=os.path.getmtime)
        assert Path("out/empty").is_dir() and Path("last.pt").is_symlink()
        print(f"loss={newest.read_text()} last={Path('last.pt').read_text()}")
    """
    sweep_id, run_id, _ = start_run(client, tmp_path, source, resume_args=["--init_from=resume", "--x={x}"])
    run = pause_and_resume(client, sweep_id, run_id)
    assert (run.metrics, run.attempt_count) == ({"loss": 3, "last": 3}, 2)
    assert client.file(run_id, "last.pt") == b"3"
    assert "attempt 2 starts, because its sweep was paused" in client.output(run_id)


@pytest.mark.parametrize(
    "start",
    [
        "out.mkdir()",
        "sys.exit() if out.exists() else out.mkdir()",
        "sys.exit(print('step=2 loss=0.5')) if out.exists() else out.mkdir()",
    ],
)
def test_program_that_cannot_resume_reruns_from_an_empty_directory(client, tmp_path, start):
    source = f"""
        import sys, time
        from pathlib import Path
        out, paused = Path("out"), Path({str(tmp_path / "paused")!r})
        {start}
        for step in range(1, 5):
            print(f"step={{step}} loss={{1 / step}}")
            (out / "result").write_text(str(step))
            if step == 2 and not paused.exists():
                paused.touch(), print("ready"), time.sleep(600)
    """
    run = pause_and_resume(client, *start_run(client, tmp_path / "code", source)[:2])
    assert (run.state, client.file(run.id, "out/result")) == ("completed", b"4")
    assert client.history(run.id)["loss"].tolist() == [1, 1 / 2, 1 / 3, 1 / 4]
    assert "because it did not resume from its saved files" in client.output(run.id)


def test_checkpoint_that_does_not_load_falls_back_to_the_previous_generation(client, tmp_path):
    source = f"""
        import os, signal, time
        from pathlib import Path
        saved = Path("state")
        start = int(saved.read_text()) if saved.exists() else 0
        signal.signal(signal.SIGTERM, lambda *_: (saved.write_text("corrupt"), os._exit(0)))
        for step in range(start + 1, 7):
            print(f"step={{step}} loss=1 start={{start}}")
            if step == 3:
                saved.write_text("3")
                while not Path({str(tmp_path / "stored")!r}).exists():
                    time.sleep(0.05)
                print("ready"), time.sleep(600)
    """
    sweep_id, run_id, _ = start_run(client, tmp_path / "code", source)
    eventually(lambda: "state" in [file.path for file in client.files(run_id)])
    (tmp_path / "stored").touch()
    run = pause_and_resume(client, sweep_id, run_id)
    assert (run.state, run.metrics["start"], run.attempt_count) == ("completed", 3, 3)


def test_program_gets_the_nodes_grace_period(client, tmp_path):
    source = """
        import os, signal, sys, time
        from pathlib import Path
        if Path("saved").exists():
            sys.exit(print("loss=1"))
        signal.signal(signal.SIGTERM, lambda *_: (time.sleep(10.5), Path("saved").touch(), os._exit(0)))
        print("ready"), time.sleep(600)
    """
    assert pause_and_resume(client, *start_run(client, tmp_path, source)[:2]).state == "completed"


def test_exit_with_zero_on_sigterm_from_outside_is_not_a_result(client, tmp_path):
    source = """
        import signal, sys, time
        from pathlib import Path
        is_resumed = Path("saved").exists()
        signal.signal(signal.SIGTERM, lambda *_: (Path("saved").touch(), sys.exit()))
        print("step=50 loss=1" if is_resumed else "step=3 loss=9")
        time.sleep(0 if is_resumed else 600)
    """
    sweep_id, run_id, tag = start_run(client, tmp_path, source)
    eventually(lambda: client.run(run_id).step == 3)
    processes_with(tag)[0].send_signal(signal.SIGTERM)
    eventually(lambda: client.sweep(sweep_id).finished)
    assert (client.run(run_id).state, client.run(run_id).step) == ("completed", 50)
    assert "because it received SIGTERM from outside" in client.output(run_id)


def test_limit_keeps_the_newest_checkpoint_whole_and_names_what_was_dropped(client, tmp_path):
    source = """
        import time
        from pathlib import Path
        for step in (9, 10):
            Path(f"checkpoint-{step}").mkdir()
            for name in ("model.safetensors", "optimizer.pt"):
                Path(f"checkpoint-{step}", name).write_text(str(step) * 2**20)
            time.sleep(0.02)
        print("loss=1")
    """
    [run] = finished_runs(client, project(tmp_path, source), program_spec(keep={"gb": 1 / 1024}))
    assert [file.path for file in client.files(run.id)] == [
        "checkpoint-10/model.safetensors",
        "checkpoint-10/optimizer.pt",
        "sweeplaw-output.log",
    ]
    assert "`keep.gb`" in run.warning and "checkpoint-9/optimizer.pt" in run.warning
    assert run.warning in client.sweeps()[0].warnings[-1]


COUNTING_INPUT = """
    import os
    with open("data/cache", "ab") as file:
        file.write(b"x")
    print("loss =", os.path.getsize("data/cache"))
"""


@pytest.mark.parametrize("size", [1, 40 * 2**20], ids=["sent", "copied on the node"])
def test_write_to_an_input_reaches_neither_other_runs_nor_the_original(client, tmp_path, size):
    directory = project(tmp_path, COUNTING_INPUT, data__cache="")
    os.truncate(directory / "data/cache", size)
    runs = finished_runs(client, directory, program_spec(parameters={"x": list(range(8))}, inputs=["data"]))
    assert {run.metrics["loss"] for run in runs} == {size + 1}
    assert (directory / "data/cache").stat().st_size == size


def test_change_to_a_shared_input_stores_no_result_and_pauses_the_sweep(client, tmp_path):
    source = """
        import os, sys
        if sys.argv[1] == "--x=1" and not os.path.exists("data/images/cache"):
            open("data/images/cache", "w")
        print("loss =", len(os.listdir("data/images")))
    """
    (directory := project(tmp_path, source) / "data/images").mkdir(parents=True)
    for index in range(10_001):
        (directory / str(index)).touch()
    spec = program_spec(parameters={"x": list(range(12))}, inputs=["data"], resources={"max_workers": 1})
    sweep_id = client.submit(spec, code=tmp_path).id
    assert "data/images changed" in eventually(lambda: client.sweep(sweep_id).paused_because)
    eventually(lambda: not client.cluster().busy)
    assert [run.metrics for run in client.iter_runs(sweep_id) if run.metrics] == [{"loss": 10_001}]
    client.resume(sweep_id)
    assert client.wait(sweep_id, progress=False).counts["completed"] == 12


def test_program_does_not_inherit_the_workers_slurm_job(client, tmp_path):
    source = "import os; print('loss=1', *sorted(name for name in os.environ if 'SLURM' in name))"
    [run] = finished_runs(client, project(tmp_path, source), program_spec(env={"SLURM_JOB_NAME": "mine"}))
    assert client.output(run.id) == "loss=1 SLURM_JOB_NAME SLURM_TMPDIR\n"
