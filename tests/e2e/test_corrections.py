"""A wrong objective or pattern costs no training."""

import subprocess

import pytest

from sweeplaw.core.errors import SweeplawError
from tests.support.harness import SWEEPLAW
from tests.support.programs import program_spec, project
from tests.support.sweeps import eventually

SOURCE = """
    import sys, time
    from pathlib import Path
    x = int(sys.argv[1])
    print("filler\\n" * 20_000)
    for epoch in (1, 2):
        print(f"Epoch {epoch}: train loss {x / epoch}, validation loss {10 * x / epoch} ~{x}~")
    while x == 1 and not Path(sys.argv[2]).exists():
        time.sleep(0.05)
"""


def test_objective_and_patterns_are_corrected_from_stored_logs(server, tmp_path):
    client, release = server.client, tmp_path / "release"
    server.wait_until_ready(2)
    spec = program_spec(f"python train.py {{x}} {release}", {"x": [1, 2, 3, 4, 5, 6, 7, 8]})
    sweep_id = client.submit(spec, code=project(tmp_path / "code", SOURCE)).id
    eventually(lambda: client.sweep(sweep_id).state == "paused")
    assert "validation_loss, as in: Epoch 1: train loss" in client.sweep(sweep_id).paused_because
    slow = next(client.iter_runs(sweep_id))
    assert "matches 2 series" in eventually(lambda: client.run(slow.id).warning)
    with pytest.raises(SweeplawError, match=r"(?s)never reported accuracy.*train_loss"):
        client.change(sweep_id, objective="accuracy")

    subprocess.run(
        [*SWEEPLAW, "edit", sweep_id, "--objective", "val_loss", "--url", client.url],
        check=True,
        capture_output=True,
    )
    release.touch()
    assert client.wait(sweep_id, progress=False).counts["completed"] == 8
    runs = list(client.iter_runs(sweep_id))
    assert [(run.metrics["val_loss"], run.attempt_count) for run in runs] == [(5 * x, 1) for x in range(1, 9)]
    assert client.history(slow.id)["val_loss"].to_dict() == {1: 10, 2: 5}
    assert client.file(slow.id, "sweeplaw-output.log").count(b"filler") == 20_000

    client.change(sweep_id, objective={"metric": "mark", "goal": "max"}, metrics={"mark": r"~(\d+)~"})
    assert client.best(sweep_id).items[0].config["x"] == 8
    assert client.extend(sweep_id, {"parameters": {"x": [8, 9]}}).runs == 9
    assert client.wait(sweep_id, progress=False).counts["completed"] == 9


def test_preview_lists_a_logs_series(server, tmp_path):
    (log := tmp_path / "train.log").write_text("step 5 loss=1,500.5 acc=nan\nstep 10 loss=2 acc=0.5\n")
    loss, accuracy = server.client.preview_metrics(log.read_bytes()).items
    assert (loss.name, loss.first_step, loss.first_value, loss.last_step, loss.last_value) == (
        "loss",
        5,
        1500.5,
        10,
        2,
    )
    assert (accuracy.line, accuracy.first_value) == ("step 5 loss=1,500.5 acc=nan", None)
    printed = subprocess.check_output([*SWEEPLAW, "parse-log", log, "--objective", "accuracy"], text=True)
    assert printed.startswith("acc: 2 values, from not finite at step 5 to 0.5 at 10")
