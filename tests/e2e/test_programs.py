import json
import os
import secrets
import subprocess
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from sweeplaw.core.errors import SweeplawError
from tests.support.harness import SWEEPLAW, running, serve, token_of
from tests.support.postgres import free_port
from tests.support.programs import finished_runs, processes_with, program_spec, project
from tests.support.sweeps import eventually, small_spec, wait_for

EXAMPLES = Path(__file__).parents[2] / "examples" / "programs"
# It goes on from its own file, and starts a child that leaves its session.
COUNTER = """
    import os, signal, subprocess, sys, time
    from pathlib import Path

    child = [sys.executable, "-c", "import time; time.sleep(600)", sys.argv[1]]
    subprocess.Popen(child, start_new_session=True)
    count = first = int(Path("count").read_text()) if Path("count").exists() else 0
    print("size=3")
    signal.signal(signal.SIGTERM, lambda *_: (Path("count").write_text(str(count)), os._exit(0)))
    while count < (first + 5 if first else 10**6):
        print(f"step={count + 1} loss={1 / (count + 1)} first={first}")
        count += 1
        time.sleep(0.05)
"""


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


@pytest.mark.parametrize(
    ("name", "runs", "points", "file"),
    [
        ("argparse", 2, 6, "out/model.pt"),
        ("hydra", 10, 100, "train.log"),
        ("wandb", 6, 20, ".wandb"),
        ("lightning", 3, 4, ".ckpt"),
        ("transformers", 3, 4, "model.safetensors"),
    ],
)
def test_the_examples_run_unmodified(server, name, runs, points, file):
    if name in ("lightning", "transformers") and not find_spec(name):
        pytest.skip("it takes the extra `examples`")
    client, before = server.client, listing(EXAMPLES / name)
    spec = (
        (EXAMPLES / name / "sweep.yaml")
        .read_text()
        .replace("[4, 16, 64]", "64")
        .replace("points: 6", "points: 2")
    )
    spec = spec.replace("max: 0.16", "max: 0.04")
    done = finished_runs(client, EXAMPLES / name, spec)
    assert [run.state for run in done] == ["completed"] * runs, done[0].error
    objective = client.sweeps()[0].objective.metric
    assert len({run.metrics[objective] for run in done}) == runs
    assert client.history(done[0].id)[objective].count() == points
    assert any(each.path.endswith(file) for each in client.files(done[0].id))
    assert listing(EXAMPLES / name) == before


def test_each_run_has_its_own_folder_and_its_files_come_back(server, tmp_path, page, logged_in):
    source = """
        import os, sys
        from pathlib import Path
        x = sys.argv[1]
        Path("out").mkdir()
        Path("out/ckpt.pt").write_text(x * 3_000_000 * 3)
        Path("out/<b>a page?.html").write_text("<script>alert(1)</script>")
        Path("data/made").write_text("")
        print("loss:", x, "size =", Path("data/big").stat().st_size, "ignored =", int(Path("junk").exists()))
    """
    folder = project(tmp_path / "code", source, **{".gitignore": "junk\n", "junk": "", "data__big": ""})
    for name in ("junk", "data/big"):
        os.truncate(folder / name, 200 * 2**20)
    spec = program_spec("python train.py {x}", {"x": [3, 1, 2]}, inputs=["data/"], keep={"runs": 2})
    client, before = server.client, listing(folder)
    worst, best, second = finished_runs(client, folder, spec)
    assert best.metrics == {"loss": 1, "size": 200 * 2**20, "ignored": 0}
    assert listing(folder) == before
    assert [each.path for each in client.files(worst.id)] == ["sweeplaw-output.log"]
    assert [each.path for each in client.files(best.id)] == [
        "data/made",
        "out/<b>a page?.html",
        "out/ckpt.pt",
        "sweeplaw-output.log",
    ]
    assert client.file(second.id, "out/ckpt.pt") == b"2" * 9_000_000

    fetch = [*SWEEPLAW, "files", best.id, "--output", tmp_path / "got", "--url", client.url]
    subprocess.run(fetch, check=True, capture_output=True)
    assert (tmp_path / "got/out/ckpt.pt").read_bytes() == b"1" * 9_000_000
    page.goto(f"{client.url}/runs/{best.id}")
    with page.expect_download() as download:
        page.get_by_text("out/<b>a page?.html").click()
    assert download.value.path().read_text() == "<script>alert(1)</script>"


def test_values_and_secrets(server, tmp_path):
    source = """
        import json, os, sys
        json.dump([sys.argv[1:], dict(os.environ)], open("seen.json", "w"))
        print("the key is", os.environ["API_KEY"], "loss=0.10245")
        print("." * 490 + os.environ["API_KEY"])
        sys.exit(os.environ["API_KEY"])
    """
    text, key = "$(touch x); `a` 'b' \"c\" {d} *", "hunter2-hunter2"
    spec = program_spec(parameters={"text": text}, env={"API_KEY": key, "MODE": "fast", "MAX_TOKEN": 1024})
    [run] = finished_runs(client := server.client, project(tmp_path, source), spec)
    arguments, environment = json.loads(client.file(run.id, "seen.json"))
    assert arguments == [f"--text={text}"]
    assert (environment["API_KEY"], environment["MODE"]) == (key, "fast")
    assert token_of(client.url) not in str(environment)
    sweep = client.sweeps()[0]
    assert sweep.spec["env"] == {"API_KEY": "<secret>", "MODE": "fast", "MAX_TOKEN": "1024"}
    assert "the key is <secret> loss=0.10245" in client.output(run.id)
    assert key[:7] not in f"{sweep} {run} {client.output(run.id)} {client.report(sweep.id)}"
    with pytest.raises(SweeplawError, match=r"env\.API_KEY.*give it again"):
        client.submit(sweep.spec)


def test_endings_are_told_apart(server, tmp_path):
    source = """
        import os, signal, sys
        print("last words")
        exec(sys.argv[1])
    """
    ways = {
        "sys.exit(3)": "exited with status 3",
        "os.kill(os.getpid(), signal.SIGSEGV)": "signal 'Segmentation fault'",
        "bytearray(2**60)": "ran out of memory",
        "print('accuracy=0.5')": "never reported loss. It did report:\n  accuracy, as in: accuracy=0.5",
        "import time; time.sleep(600)": "It hung",
    }
    spec = program_spec("python train.py {way}", {"way": list(ways)}, resources={"timeout": 2})
    for run in finished_runs(server.client, project(tmp_path, source), spec):
        assert ways[run.config["way"]] in run.error
        assert "last words" in run.error


def test_a_sweep_whose_first_runs_fail_alike_pauses_until_it_is_resumed(server, tmp_path):
    source = f"import sys, time; time.sleep(0.3); open({str(tmp_path / 'mended')!r}); print('loss=1')"
    client = server.client
    sweep = client.submit(program_spec(parameters={"x": list(range(16))}), code=project(tmp_path, source))
    with pytest.raises(SweeplawError, match=r"(?s)failed alike.*FileNotFoundError"):
        client.wait(sweep.id, progress=False)
    assert client.sweep(sweep.id).state == "paused"
    eventually(lambda: not client.cluster().busy)
    (tmp_path / "mended").touch()
    client.resume(sweep.id)
    assert client.wait(sweep.id, progress=False).counts["completed"] == 16


@pytest.mark.parametrize("stop", ["pause", "cancel", "limit"])
def test_nothing_outlives_a_stop_and_the_program_goes_on_in_its_folder(server, tmp_path, stop):
    client, word = server.client, secrets.token_hex(8)
    spec = program_spec(f"python train.py {word} {{x}}") | ({"max_seconds": 6} if stop == "limit" else {})
    sweep = client.submit(spec, code=project(tmp_path, COUNTER))
    [run] = client.iter_runs(sweep.id)
    eventually(lambda: client.run(run.id).step > 5 and len(processes_with(word)) == 2)
    if stop != "limit":
        getattr(client, stop)(sweep.id)
    eventually(lambda: "count" in [file.path for file in client.files(run.id)])
    eventually(lambda: not processes_with(word) and not client.cluster().busy)
    count = int(client.file(run.id, "count"))
    client.resume(sweep.id)
    assert client.wait(sweep.id, progress=False).state == "completed"
    history = client.history(run.id)
    assert (history.index[0], history.index[-1], history["first"].iloc[-1]) == (1, count + 5, count)
    assert not processes_with(word)


REPORTERS = {
    "printed": "report = lambda step, loss: "
    "print(f'\\x1b[32m{step}%|##|\\x1b[0m\\rstep {step} loss: {loss}')",
    # The objective is by epoch, and another series by batch.
    "tensorboard": "from tensorboardX import SummaryWriter\nwriter = SummaryWriter()\n"
    "def report(step, loss):\n"
    "    for batch in (500, 1000): writer.add_scalar('norm', 1, 1000 * (step - 1) + batch)\n"
    "    writer.add_scalar('loss', loss, step)",
    "wandb": "import wandb\nwandb.init()\nreport = lambda step, loss: wandb.log({'loss': loss}, step=step)",
}


@pytest.mark.parametrize("way", REPORTERS)
def test_early_stopping_works_on_every_way_of_reporting(server, tmp_path, way):
    # The worst run would never end by itself, so it must be judged while it lives.
    source = f"""import sys, time\n{REPORTERS[way]}\nx = int(sys.argv[1])
for step in range(1, 11):
    report(step, x + 1 / step)
    time.sleep(600 if x == 9 and step == 5 else 0)
time.sleep(1.6)
"""
    parameters = {"x": [3, 2, 1, 0, 9], "steps": 10}
    spec = program_spec(
        "python train.py {x} {steps}", parameters, early_stopping="halving", resources={"max_workers": 1}
    )
    runs = finished_runs(server.client, project(tmp_path, source), spec)
    assert [run.state for run in runs] == ["completed"] * 4 + ["pruned"]
    losses = server.client.history(runs[3].id)["loss"].dropna().to_dict()
    assert losses == pytest.approx({step: 1 / step for step in range(1, 11)})


def test_resources_are_given_or_their_lack_is_named(server, tmp_path):
    client, folder = (
        server.client,
        project(tmp_path, "import os; print('loss', os.environ['OMP_NUM_THREADS'], sep='=')"),
    )
    assert finished_runs(client, folder, program_spec(resources={"cpu": 2}))[0].metrics == {"loss": 2}
    for asked, words in (
        ({"cpu": 3}, "needs 3 core(s) on one node"),
        ({"nodes": 2}, "each of 2 nodes"),
        ({"gpu": 2}, "no GPU"),
    ):
        sweep = client.submit(program_spec(resources=asked), code=folder)
        assert words in eventually(lambda sweep=sweep: client.sweep(sweep.id).waiting)
        assert finished_runs(client, folder, program_spec())[0].metrics == {"loss": 1}
        client.delete(sweep.id)


@pytest.mark.parametrize("which", ["final", "best"])
def test_a_built_in_run_keeps_weights_that_plain_torch_loads(server, tmp_path, which):
    from sweeplaw.system.settings import Settings
    from sweeplaw_trainers.datasets import load_dataset

    spec = small_spec(
        depth=0, image_size=28, train_size=20, batch_size=4, lr=[1, 8], steps=400, evaluations=10
    )
    client = server.client
    sweep = wait_for(client, spec | {"keep": {"weights": which}, "objective": "val_loss"})
    held_out = load_dataset("mnist-5k", Settings().data).splits["val"]
    for run in client.iter_runs(sweep.id):
        [path] = client.download(run.id, tmp_path / run.id)
        weight, bias = torch.load(path).values()
        inputs = torch.tensor(held_out.inputs).flatten(1) / 255
        loss = torch.nn.functional.cross_entropy(inputs @ weight.T + bias, torch.tensor(held_out.targets))
        losses = client.history(run.id)["val_loss"]
        assert loss.item() == pytest.approx(losses.min() if which == "best" else losses.iloc[-1], rel=1e-3)


def test_torchrun_on_two_nodes_and_several_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEPLAW_CPU_STANDS_IN_FOR_GPU", "1")
    address, home = f"127.0.0.1:{free_port()}", tmp_path / "home"
    with ExitStack() as stack:
        server = stack.enter_context(serve(home, "--cpus", 1, "--cluster", address))
        client = server.client
        # This client shares no folder with the server, and has only its address and its token.
        elsewhere = os.environ | {name: str(tmp_path / "laptop") for name in ("HOME", "XDG_STATE_HOME")}
        elsewhere |= {"SWEEPLAW_URL": client.url, "SWEEPLAW_TOKEN": token_of(client.url)}

        def from_the_laptop(*arguments):
            return subprocess.run(
                [*SWEEPLAW, *arguments], env=elsewhere, check=True, capture_output=True
            ).stdout

        eventually(lambda: (home / "cluster-token").exists())
        stack.enter_context(running("worker", "--address", address, "--home", home, "--gpus", 2))
        sweep = json.loads(from_the_laptop("submit", EXAMPLES / "torchrun/sweep.yaml", "--wait", "--json"))
        [run] = client.iter_runs(sweep["id"])
        assert (run.state, run.metrics["processes"], run.attempt_count) == ("completed", 2, 1), run.error
        from_the_laptop("files", run.id, "--output", tmp_path / "fetched")
        assert torch.load(tmp_path / "fetched/weights.pt")["weight"].item() == pytest.approx(2, abs=1e-3)

        source = """
            import os, sys, time
            print("loss", len(os.environ["CUDA_VISIBLE_DEVICES"].split(",")), sep="=")
            if os.environ["PET_NODE_RANK"] == "1":
                sys.exit(7)
            time.sleep(600 if os.environ["PET_NNODES"] == "2" else 0)
        """
        folder = project(tmp_path / "code", source)
        assert finished_runs(client, folder, program_spec(resources={"gpu": 2}))[0].metrics == {"loss": 2}
        assert "status 7" in finished_runs(client, folder, program_spec(resources={"nodes": 2}))[0].error

        # Each waits for all the others, so they end only if two share each GPU.
        (meeting := tmp_path / "meeting").mkdir()
        source = f"""
            import os, sys, time
            open("{meeting}/" + sys.argv[1], "w")
            while len(os.listdir("{meeting}")) < 4:
                time.sleep(0.1)
            print("loss", os.environ["CUDA_VISIBLE_DEVICES"], sep="=")
        """
        spec = program_spec(parameters={"x": [1, 2, 3, 4]}, resources={"gpu": 0.5})
        runs = finished_runs(client, project(folder, source), spec)
        assert sorted(run.metrics["loss"] for run in runs) == [0, 0, 1, 1]


NOTEBOOK = """
import sys, httpx, numpy as np, sweeplaw, helper
from sweeplaw_trainers import model
offset = 3

def train(config, report):
    for step in range(3):
        report(loss=helper.distance(config["lr"]) + offset, cpu=report.device == "cpu", cores=report.cores)

@model("from-a-cell")
def build(shape, width=4):
    import torch
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.LazyLinear(10))

with sweeplaw.embedded(home=sys.argv[1], port=int(sys.argv[2]), data=".", cpus=2) as client:
    spec = {"trainer": train, "parameters": {"lr": [0.01, 0.03, 0.1, 0.3, 1]}, "objective": "loss"}
    sweep = client.wait(client.submit(spec | {"resources": {"cpu": 2}}).id, progress=False)
    fit = client.fit(sweep.id, "optimum", parameter="lr")
    history = client.history(client.best(sweep.id).items[0].run_ids[0])
    assert history.to_dict("list") == {"loss": [3] * 3, "cpu": [1] * 3, "cores": [2] * 3}, history
    assert httpx.get(f"http://127.0.0.1:{sys.argv[2]}/login").status_code == 200
    sweep = client.wait(client.submit({"parameters": {"model": "from-a-cell", "steps": 2}}).id)
    assert sweep.state == "completed", sweep.error
    inputs = np.random.default_rng(0).normal(size=(300, 3))
    np.savez("mine.npz", x=inputs, y=inputs[:, 0] > 0)
    spec = {"parameters": {"dataset": "mine", "lr": np.array([0.1, 0.3]), "steps": np.int64(200)}}
    assert client.runs(client.wait(client.submit(spec).id).id)["val_accuracy"].min() > 0.9
assert any(0.1 in (each.x or ()) for each in fit.plot().data)
"""


def test_a_notebook_sweeps_its_own_functions_and_files(tmp_path):
    (tmp_path / "helper.py").write_text("import math\ndistance = lambda lr: math.log(lr / 0.1) ** 2\n")
    command = [sys.executable, "-c", NOTEBOOK, tmp_path / "home", str(free_port())]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "/?login=" in done.stdout


def test_plugins_travel_with_their_spec(server):
    spec = EXAMPLES.parent / "own-loop.yaml"
    done = subprocess.run(
        [*SWEEPLAW, "submit", spec, "--url", server.client.url, "--wait", "--json"], capture_output=True
    )
    assert json.loads(done.stdout)["state"] == "completed", done.stderr


CALLBACKS = {
    "lightning": """
    import lightning
    from train import Regressor, loader
    quiet = {"logger": False, "enable_checkpointing": False}
    lightning.Trainer(max_epochs=3, callbacks=[SweeplawCallback(report)], **quiet).fit(
        Regressor(config["lr"]), loader(64), loader(32)
    )
""",
    "transformers": """
    import tempfile, train
    model = train.GPT2LMHeadModel(train.GPT2Config(vocab_size=32, n_embd=8, n_layer=1, n_head=1))
    args = train.TrainingArguments(tempfile.mkdtemp(), max_steps=6, eval_strategy="steps", eval_steps=2)
    data = train.sequences(16)
    callbacks = [SweeplawCallback(report)]
    train.Trainer(model, args, train_dataset=data, eval_dataset=data, callbacks=callbacks).train()
""",
}


@pytest.mark.parametrize(("name", "metric"), [("lightning", "val_loss"), ("transformers", "eval_loss")])
def test_callbacks(server, tmp_path, name, metric):
    if not find_spec(name):
        pytest.skip("it takes the extra `examples`")
    head = "from sweeplaw_trainers import trainer\n"
    head += f"from sweeplaw_trainers.callbacks.{name} import SweeplawCallback\n"
    plugin = f"{head}@trainer\ndef loop(config, report):{CALLBACKS[name]}"
    folder = project(tmp_path, (EXAMPLES / name / "train.py").read_text(), **{"plugin.py": plugin})
    [run] = finished_runs(
        server.client, folder, {"trainer": "loop", "parameters": {"lr": 0.01}, "objective": metric}
    )
    assert run.state == "completed", run.error
    assert server.client.history(run.id)[metric].dropna().index.tolist() == [2, 4, 6]
