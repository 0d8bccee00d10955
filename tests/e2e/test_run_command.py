import json
import os
import re
import signal
import subprocess
from functools import partial

import psutil

from sweeplaw.client import Client
from tests.support.harness import SWEEPLAW
from tests.support.sweeps import eventually, living, small_spec


def command(tmp_path, spec):
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    return [*SWEEPLAW, "run", tmp_path / "spec.json", "--home", tmp_path / "home", "--cpus", "1"]


def states(tmp_path):
    listed = subprocess.check_output([*SWEEPLAW, "status", "--home", tmp_path / "home", "--json"])
    return [sweep["state"] for sweep in json.loads(listed)]


def test_run_prints_the_answer_and_writes_a_report_that_needs_no_server(tmp_path, page):
    printed = subprocess.check_output(command(tmp_path, small_spec(2, batch_size=[1, 4, 16, 64])), text=True)
    assert "Best batch_size" in printed
    page.goto(f"file://{re.search('Report: (.*)', printed)[1]}")
    page.wait_for_selector("#figure-curves .scatterlayer .point")
    assert states(tmp_path) == ["completed"]


def test_a_sweep_that_only_diverges_ends_with_a_message(tmp_path):
    spec = small_spec(lr=[1e20, 1e22, 1e24], loss="squared")
    done = subprocess.run(command(tmp_path, spec), capture_output=True, text=True, check=False)
    assert "diverged" in done.stdout
    assert "Report: " in done.stdout
    assert "Traceback" not in done.stderr


def test_ctrl_c_cancels_the_sweep_and_leaves_no_process(tmp_path):
    endless = command(tmp_path, small_spec(steps=10**9))
    # Tests that run as a background job would hand down an ignored SIGINT.
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        endless, stdout=subprocess.PIPE, text=True, start_new_session=True, preexec_fn=heed_ctrl_c
    ) as process:
        process.stdout.readline()
        url, sweep_id = re.search(r"(http://\S+)/sweeps/(\w+)", process.stdout.readline()).groups()
        with Client(url) as client:
            eventually(lambda: client.sweep(sweep_id).state == "running")
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == 130
    assert len(children) > 3
    assert living(children) == []
    assert states(tmp_path) == ["cancelled"]


def test_an_interrupted_run_of_own_code_goes_on_and_a_finished_one_is_run_again(tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "noting.py").write_text(
        "import pathlib, time\nfrom sweeplaw_trainers import trainer\n"
        "@trainer\ndef noting(config, report):\n"
        f"    here = pathlib.Path({str(tmp_path)!r})\n"
        "    with (here / 'begun').open('a') as file: file.write(str(config['x']))\n"
        "    while config['x'] == 2 and not (here / 'go').exists(): report(loss=1); time.sleep(0.1)\n"
        "    report(loss=1)\n"
    )
    spec = {"trainer": "noting", "parameters": {"x": [1, 2]}, "objective": "loss"}
    run, begun = [*command(tmp_path, spec), "--plugins", tmp_path / "plugins"], tmp_path / "begun"
    with subprocess.Popen(run) as process:
        eventually(lambda: begun.exists() and begun.read_text() == "12")
        process.terminate()
    (tmp_path / "go").touch()
    assert "goes on where it stopped" in subprocess.check_output(run, text=True)
    assert begun.read_text() == "122"
    subprocess.run(run, check=True)
    assert begun.read_text() == "12212"


def test_ray_starts_when_its_agents_take_longer_than_its_fixed_timeout(tmp_path):
    delay = "import sys, time\nif any('/agent' in word for word in sys.orig_argv[:3]): time.sleep(17)"
    (tmp_path / "sitecustomize.py").write_text(delay)
    subprocess.run(
        command(tmp_path, small_spec()), env=os.environ | {"PYTHONPATH": str(tmp_path)}, check=True
    )
