"""What one run leaves in its process reaches no other, and what it prints takes bounded room."""

import textwrap

import psutil
import pytest
import torch

from sweeplaw_trainers.contract.runs import Run
from sweeplaw_workers.processes.pool import ProcessPool
from tests.support.sweeps import eventually, living
from tests.support.workers import Sweep, make_run

HEADER = "import os, sys, time\nimport torch\nfrom sweeplaw_trainers import model, trainer\n"


def loops(training, body, count=3, top="", files=None):
    source = (
        f"{HEADER}{top}\n@trainer\ndef own(config, report):\n{textwrap.indent(textwrap.dedent(body), '    ')}"
    )
    runs = [Run(str(seed), {"trainer": "own"}, seed) for seed in range(count)]
    return Sweep(training, source, runs, files=files)


def reported(sweep, name):
    assert {each.error for each in sweep.endings.values()} == {None}
    return [points[max(points)][name] for points in sweep.points.values()]


def test_runs_that_leave_nothing_behind_share_a_process(training):
    top = "import logging, pathlib\nfrom random import choice\n"
    top += "log, HERE = logging.getLogger(), pathlib.Path()"
    body = "log.info('%s', HERE / 'a'); report(pid=os.getpid(), drawn=choice([1]))"
    assert len(set(reported(loops(training, body, 20, top).finish(), "pid"))) == 1


@pytest.mark.parametrize(
    ("top", "count"),
    [
        ("KEPT = []", "KEPT.append(1) or len(KEPT)"),
        ("import helper", "helper.KEPT.append(1) or len(helper.KEPT)"),
        ("", "__import__('helper').KEPT.append(1) or len(sys.modules['helper'].KEPT)"),
        ("import itertools\nNUMBERS = itertools.count(1)", "next(NUMBERS)"),
        ("net = torch.zeros(())", "net.add_(1)"),
    ],
)
def test_each_run_finds_the_users_modules_as_they_were_imported(training, top, count):
    sweep = loops(training, f"report(count={count})", top=top, files={"helper.py": "KEPT = []"})
    assert reported(sweep.finish(), "count") == [1, 1, 1]


@pytest.mark.parametrize("leak", ["bytearray(b'x') * 100_000_000", "[open(os.devnull) for _ in range(20)]"])
def test_a_leak_into_a_library_does_not_build_up(training, leak):
    body = f"vars(torch).setdefault('leaked', []).append({leak})\n"
    body += "time.sleep(0.03); report(held=len(torch.leaked))"
    assert max(reported(loops(training, body, 8).finish(), "held")) == 3


def test_one_sweeps_settings_do_not_reach_another(training):
    loops(training, "torch.set_default_dtype(torch.float64); os.environ['LEFT'] = '1'", 1).finish()
    body = "report(clean=torch.ones(1).dtype is torch.float32 and 'LEFT' not in os.environ)"
    assert reported(loops(training, body, 1).finish(), "clean") == [1]


def test_only_the_end_of_a_flood_is_kept_and_it_goes_to_no_file(training):
    body = """
        import stat
        for _ in range(100): os.write(1, b"x" * 2**20)
        print("the end of", config["seed"])
        report(piped=stat.S_ISFIFO(os.fstat(1).st_mode) and stat.S_ISFIFO(os.fstat(2).st_mode))
    """
    sweep = loops(training, body, 2).finish()
    assert reported(sweep, "piped") == [1, 1]
    for run_id, text in sweep.printed.items():
        assert text.endswith(f"xthe end of {run_id}\n")
        assert len(text) < 10 * 2**20


def test_a_crash_keeps_its_last_words_and_its_children_die_with_it(training):
    body = "import subprocess; print(subprocess.Popen(['sleep', '999']).pid); os.abort()"
    (sweep := loops(training, body, 1)).train_a_pack()
    assert "Abort" in sweep.deaths[0]
    pid = int(sweep.printed["0"].split()[0])
    eventually(lambda: not (psutil.pid_exists(pid) and living([psutil.Process(pid)])))


def test_a_process_whose_gpu_is_dead_trains_nothing_more(training):
    """A stand-in: after the failure every wait for the device raises, as after a device-side assert."""
    top = """
        from sweeplaw_trainers.engine import pack
        sys.modules["__main__"].device_answers = lambda _: pack.device_answers("cuda")
        torch.cuda.synchronize = lambda _: None
        def dead(_): raise RuntimeError("device-side assert triggered")
    """
    body = (
        "if not config['seed']: torch.cuda.synchronize = dead\ntorch.cuda.synchronize('cuda'); report(loss=1)"
    )
    sweep = loops(training, body, top=textwrap.dedent(top)).finish()
    assert [each.state for each in sweep.endings.values()] == ["failed", "completed", "completed"]
    assert not sweep.deaths


def test_a_cpu_slot_sees_no_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    body = "report(hidden=os.environ['CUDA_VISIBLE_DEVICES'] == '')"
    assert reported(loops(ProcessPool("cpu", tmp_path), body, 1).finish(), "hidden") == [1]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_gpu_slot_that_torch_cannot_use_says_so(tmp_path):
    assert "cannot train on its GPU" in ProcessPool("gpu", tmp_path).probe_device().problem


def test_a_pause_saves_state_in_a_helper_module(training):
    source = HEADER + textwrap.dedent("""
        import helper, math
        class Net(torch.nn.Linear):
            def forward(self, x):
                helper.STEPS += self.training
                time.sleep(0.002)
                return super().forward(x.flatten(1)) * (2 + math.sin(helper.STEPS / 9))
        model("drawn")(lambda: Net(36, 3))
    """)
    whole, paused = (
        Sweep(
            training,
            source,
            [make_run("a", 0, "images", steps=600, evaluations=60)],
            "images",
            {"helper.py": "STEPS = 0"},
        )
        for _ in range(2)
    )
    paused.train_a_pack(stop_request="stop")
    assert 0 < paused.waiting["a"].saved.step < 600
    assert paused.finish().points == whole.finish().points
    assert not paused.restarted
