"""Users' own code, on real workers."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import sweeplaw
from tests.support.harness import SWEEPLAW, descendants, serve
from tests.support.sweeps import eventually, small_spec, wait_for

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("own")
    shutil.copytree(EXAMPLES / "plugins", root / "plugins")
    (root / "site").mkdir()
    return root


@pytest.fixture(scope="module")
def own_server(root):
    environment = os.environ | {"PYTHONPATH": str(root / "site")}
    options = "--plugins", root / "plugins", "--cpus", 2, "--checkpoint-seconds", 0.01
    with serve(root / "home", *options, environment=environment) as server:
        yield server


@pytest.fixture
def client(own_server):
    return own_server.client


@pytest.fixture
def write(root):
    """Writes a plugin for one test."""
    written = []

    def write(name, source, header="from sweeplaw_trainers import *\nimport os, time\n"):
        written.append(root / "plugins" / name)
        written[-1].write_text(header + textwrap.dedent(source))

    yield write
    for path in written:
        path.unlink(missing_ok=True)


def loop_spec(name, **parameters):
    return {"trainer": name, "parameters": parameters, "objective": "loss"}


def test_the_plain_script_works_and_its_plugin_gives_a_law(client):
    assert float(subprocess.check_output([sys.executable, EXAMPLES / "script.py"]).split()[1]) > 0.85
    spec = (EXAMPLES / "own-model.yaml").read_text().replace("seeds: 4", "seeds: 2")
    sweep = client.wait(client.submit(spec).id)
    assert client.best(sweep.id).items[0].mean > 0.9
    assert client.fit(sweep.id).law.exponents["batch_size"].estimate > 0.3


def test_an_own_regression_dataset_is_learned_down_to_its_noise(client):
    runs = client.runs(wait_for(client, (EXAMPLES / "own-dataset.yaml").read_text()).id)
    assert len(runs) == 6
    assert runs.groupby("noise")["val_loss"].min().tolist() == pytest.approx([0.01, 0.09], abs=0.03)


def test_an_own_loop_is_searched_and_pruned_and_its_output_kept(client):
    sweep = wait_for(client, (EXAMPLES / "own-loop.yaml").read_text())
    assert (sweep.runs, sweep.counts["failed"], sweep.counts["pruned"] > 10) == (60, 0, True)
    best = client.best(sweep.id).items[0]
    assert best.mean < 1.3
    assert client.output(best.run_ids[0]).count("The weights' norm") == 1


def test_an_edit_gives_fresh_runs_while_a_sweep_keeps_its_snapshot(client, write):
    write("helper.py", "VALUE = 7.5e-05", header="")
    write("edited.py", "import helper\ntrainer('edited')(lambda config, report: report(loss=helper.VALUE))")
    first = wait_for(client, loop_spec("edited", x=1))
    write("README.md", "About it", header="")
    assert client.submit(loop_spec("edited", x=1) | {"reuse": True}).reused == 1
    write("helper.py", "VALUE = 0.0", header="")
    second = wait_for(client, loop_spec("edited", x=1) | {"reuse": True})
    client.wait(client.extend(first.id, {"parameters": {"x": 2}}).id, progress=False)
    assert client.runs(first.id)["loss"].tolist() == [7.5e-05] * 2
    assert client.runs(second.id)["loss"].tolist() == [0.0]


def test_a_new_sweep_sees_what_has_changed_outside_the_folder(client, root, write):
    write(
        "reading.py",
        f"""
        import pathlib, sys
        sys.path.append({str(root / "elsewhere")!r})
        import outside
        AT_IMPORT = int(pathlib.Path({str(root / "number")!r}).read_text())

        @trainer
        def reading(config, report, default: int = outside.VALUE):
            report(loss=outside.VALUE + AT_IMPORT + default)
        """,
    )
    (root / "elsewhere").mkdir()
    losses = []
    for value, number in ((1, 10), (1, 20), (300, 20)):
        (root / "elsewhere" / "outside.py").write_text(f"VALUE = {value}")
        (root / "number").write_text(str(number))
        losses += client.runs(wait_for(client, loop_spec("reading")).id)["loss"].tolist()
    assert losses == [12, 22, 620]


def test_augmentation_in_a_dataset_is_drawn_anew_for_every_batch(client, write):
    write(
        "augmented.py",
        """
        import torch

        class Noisy(torch.utils.data.Dataset):
            def __len__(self):
                return 20

            def __getitem__(self, index):
                return torch.randn(60) + index % 2 * torch.eye(60)[0] * 4, index % 2

        @dataset
        def noisy():
            return {"train": Noisy(), "val": torch.utils.data.ConcatDataset([Noisy()] * 20)}
        """,
    )
    spec = {"parameters": {"dataset": "noisy", "model": "linear", "batch_size": 10, "steps": 600, "lr": 0.05}}
    [run] = client.iter_runs(wait_for(client, spec).id)
    # On one frozen draw of 20 examples in 60 dimensions, it would fit the noise and stay below 0.9.
    assert run.metrics["val_accuracy"] > 0.95
    assert (run.path, "dataset" in run.path_reason) == ("plain", True)


def test_a_run_shows_its_path_and_a_spec_can_turn_packing_off(client):
    spec = {
        "parameters": {"dataset": "digits", "model": "digit-net", "steps": 1000},
        "seeds": 6,
        "reuse": True,
    }
    fast, plain = (
        list(client.iter_runs(wait_for(client, spec | {"packing": on}).id)) for on in (True, False)
    )
    assert "fast" in {run.path for run in fast}
    assert {(run.path, run.path_reason) for run in plain} == {("plain", "its spec turns packing off")}
    assert [run.metrics["val_loss"] for run in fast] == pytest.approx(
        [run.metrics["val_loss"] for run in plain], 1e-3
    )
    shown = subprocess.check_output([*SWEEPLAW, "history", plain[0].id, "--url", client.url], text=True)
    assert "It took the plain path: its spec turns packing off." in shown


def test_a_model_with_state_in_python_is_paused_killed_and_continued(client, write, own_server):
    write(
        "ageing.py",
        """
        import math, torch

        class Ageing(torch.nn.Linear):
            age = 0

            def forward(self, images):
                self.age += self.training
                time.sleep(0.002 * self.training)
                return super().forward(images.flatten(1)) * (2 + math.sin(self.age / 50))

        model("ageing")(lambda: Ageing(49, 10))
        """,
    )

    def spec(steps):
        own = {"model": "ageing", "image_size": 7, "train_size": 200, "steps": steps, "evaluations": 20}
        return {"parameters": own, "objective": {"metric": "val_loss", "point": "best"}}

    whole, disturbed = (client.submit(spec(steps)).id for steps in (2400, 1200))
    [run] = client.iter_runs(disturbed)
    eventually(lambda: client.run(run.id).step > 100)
    client.pause(disturbed)
    step = eventually(lambda: (paused := client.run(run.id)).state == "queued" and paused.step)
    client.resume(disturbed)
    eventually(lambda: client.run(run.id).step > step + 100)
    for process in descendants(own_server.process, "processes.child"):
        if "processes.child" in " ".join(process.parent().cmdline()):
            process.kill()
    client.wait(disturbed, progress=False)
    client.wait(client.extend(disturbed, {"parameters": {"steps": 2400}}).id, progress=False)
    [expected], [_, continued] = (
        client.iter_runs(client.wait(each, False).id) for each in (whole, disturbed)
    )
    assert client.points(continued.id) == client.points(expected.id)
    assert (continued.step, continued.metrics) == (expected.step, expected.metrics)


def test_a_broken_plugin_gives_its_traceback_and_breaks_nothing_else(client, write):
    write("broken.py", "1 / 0")
    write("crashing.py", "os._exit(3)")
    write("unguarded_script.py", "raise SystemExit", header="")
    catalog = client.catalog()
    assert catalog.problems.keys() == {"broken", "crashing"}
    assert catalog.models["digit-net"].parameters["hidden"].default == 64
    with pytest.raises(sweeplaw.SweeplawError, match=r'(?s)File "broken.py", line 3.*ZeroDivisionError'):
        client.submit(loop_spec("in-the-broken-file"))
    with pytest.raises(sweeplaw.SweeplawError, match="did you mean 'hidden'"):
        client.submit({"parameters": {"model": "digit-net", "hiden": 3, "steps": 1}})
    assert wait_for(client, {"trainer": "least-squares", "parameters": {"epochs": 1}}).state == "completed"


def test_a_run_that_raises_kills_or_hangs_fails_alone(client, write):
    write(
        "unruly.py",
        """
        @trainer
        def unruly(config, report):
            print("fate", config["fate"])
            fates = {"raise": lambda: 1 / 0, "kill": lambda: os._exit(1), "hang": lambda: time.sleep(999)}
            fates.get(config["fate"], int)()
            report(loss=float("nan") if config["fate"] == "nan" else 1)
        """,
    )
    spec = loop_spec("unruly", fate=["a", "b", "raise", "kill", "c", "hang", "nan"])
    runs = (
        client.runs(wait_for(client, spec | {"resources": {"timeout": 2}}).id).reset_index().set_index("fate")
    )
    assert runs["state"][["a", "b", "c", "nan"]].tolist() == ["completed"] * 3 + ["diverged"]
    for fate, error in {"raise": "ZeroDivisionError", "kill": "kept dying", "hang": "It hung"}.items():
        assert error in runs["error"][fate]
    assert client.output(runs["id"]["raise"]) == "fate raise\n"


def test_a_run_is_tried_again_after_its_worker_dies_and_after_a_retry(client, write, tmp_path):
    write(
        "flaky.py",
        f"""
        @trainer
        def flaky(config, report):
            with open({str(tmp_path / "tries")!r}, "a+") as tries:
                tries.write("x")
                count = tries.tell()
            if count == 1:
                os._exit(1)
            report(loss=1 / (count - 2))
        """,
    )
    sweep = wait_for(client, loop_spec("flaky"))
    assert (sweep.state, "ZeroDivisionError" in sweep.error) == ("failed", True)
    subprocess.run([*SWEEPLAW, "retry", sweep.id, "--url", client.url], check=True)
    assert client.wait(sweep.id, progress=False).state == "completed"
    assert (tmp_path / "tries").read_text() == "xxx"


def test_a_loop_is_paused_and_goes_on_from_what_it_saved(client, write):
    write(
        "counting.py",
        """
        @trainer
        def counting(config, report):
            start = report.restored or 0
            for step in range(start + 1, 10**9):
                report(step=step, loss=1 / step, start=start)
                report.save(step)
                time.sleep(0.02)
        """,
    )
    sweep = client.submit(loop_spec("counting"))
    [run] = client.iter_runs(sweep.id)
    eventually(lambda: client.run(run.id).step)
    client.pause(sweep.id)
    eventually(lambda: client.run(run.id).state == "queued")
    client.resume(sweep.id)
    eventually(lambda: client.run(run.id).metrics["start"])
    client.cancel(sweep.id)
    steps = [point.step for point in client.points(run.id)]
    assert steps == list(range(1, len(steps) + 1))


def test_a_search_ends_when_its_wall_time_is_up(client):
    spec = small_spec(lr={"min": 0.01, "max": 1, "log": True}) | {"search": "sobol", "max_seconds": 2}
    sweep = wait_for(client, spec)
    assert (sweep.state, sweep.search_ended) == ("completed", "it has spent its max_seconds")
    assert sweep.counts["completed"] > 0


def test_an_installed_package_is_found_by_its_entry_point(client, root):
    (root / "site" / "mine.py").write_text(
        "from sweeplaw_trainers import trainer\ntrainer('installed')(lambda config, report: {'loss': 2})"
    )
    (info := root / "site" / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[sweeplaw.plugins]\nmine = mine\n")
    assert client.best(wait_for(client, loop_spec("installed")).id).items[0].mean == 2


def test_the_cli_covers_the_endpoints(client):
    sweep = wait_for(client, small_spec(lr=[0.01, 0.1, 0.3], width=[4, 8]))
    run = next(client.iter_runs(sweep.id))
    for command, expected in {
        ("catalog",): "digit-net",
        ("runs", sweep.id): "completed",
        ("history", run.id): run.id,
        ("importances", sweep.id): "lr",
        ("cluster",): "cpu",
        ("health",): "ready",
    }.items():
        assert expected in subprocess.check_output([*SWEEPLAW, *command, "--url", client.url], text=True)


def test_a_budget_in_epochs_is_not_taken_for_the_steps_that_a_loop_reports(client, write):
    write(
        "updates.py",
        """
        @trainer
        def updates(config, report):
            for step in range(1, 50 * config["num_epochs"] + 1):
                time.sleep(0.003)
                report(step=step, loss=config["badness"] + 1 / step)
        """,
    )
    spec = loop_spec("updates", num_epochs=2, badness=[each * 7 % 24 for each in range(24)])
    runs = client.runs(wait_for(client, spec | {"early_stopping": "median"}).id)
    pruned = runs.query("state == 'pruned'")
    assert len(pruned) > 2
    assert pruned["step"].min() == 10


def test_values_reach_a_loop_as_they_were_typed(client, write):
    values = ["001", 1.0, True, None, [2, 3], {"kind": "flat"}]
    write(
        "typed.py",
        f"""
        @trainer
        def typed(config, report):
            return {list(map(repr, values))}.index(repr(config["x"]))
        """,
    )
    sweep = wait_for(client, loop_spec("typed", x=values))
    assert repr([each.config["x"] for each in client.best(sweep.id).items]) == repr(values)


def test_a_recipe_of_ones_own_on_a_stream_gives_a_scaling_law(client, write):
    write(
        "recipe.py",
        """
        import torch
        from torch import nn

        def counting():
            while True:
                tokens = (torch.randint(16, ()) + torch.arange(9)) % 16
                yield {"input_ids": tokens[:-1], "labels": tokens[1:]}

        dataset("counting", outputs=16)(lambda: {"train": counting, "val": counting})
        optimizer("radam")(lambda module, lr=0.01: torch.optim.RAdam(module.parameters(), lr))

        class Bigrams(nn.Sequential):
            def forward(self, input_ids, labels):
                logits = super().forward(input_ids)
                return {"loss": nn.functional.cross_entropy(logits.mT, labels), "logits": logits}

        @model(returns_loss=True, metrics={"top": lambda outputs, targets: outputs.max()})
        def bigrams(hidden: int = 4):
            return Bigrams(nn.Embedding(16, hidden), nn.Linear(hidden, 16))
        """,
    )
    parameters = {
        "dataset": "counting",
        "model": "bigrams",
        "optimizer": "radam",
        "lr": 0.05,
        "batch_size": 4,
    }
    parameters |= {"schedule": "wsd", "hidden": [2, 4, 8], "tokens": [640, 1280, 2560], "evaluations": 1}
    sweep = wait_for(client, {"parameters": parameters, "objective": "val_loss"})
    runs = client.runs(sweep.id)
    assert (runs["params"] == 32 * runs["hidden"] + 16).all() and (runs["val_top"] > 0).all()
    law = client.fit(sweep.id, predict="params:144,tokens:1280")
    [own] = runs.query("hidden == 4 and tokens == 1280")["val_loss"]
    assert len(law.points) == 9 and law.prediction.loss.low < own < law.prediction.loss.high
