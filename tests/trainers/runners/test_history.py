from unittest.mock import Mock

import pytest

from sweeplaw_trainers.contract.allowance import Stopping
from sweeplaw_trainers.contract.runs import Point, Rewound, Run, Summary, Warned
from sweeplaw_trainers.logs.run_log import MetricRequest, RunLog
from sweeplaw_trainers.runners.command.history import History
from tests.support.logs import read_log, render_log
from tests.support.programs import project, run_program


def replay_lines(lines, objective="loss", run=None, stored=None):
    """Update a History after each line. Return it, the points that are then stored, and its warnings."""
    log = RunLog(request := MetricRequest(objective))
    history = History(run or Run("run", {}, 0), request, log, has_whole_log=run is None)
    stored, warnings = dict(stored or {}), []
    for line in [*lines, None]:
        log.add_text("output", "" if line is None else line + "\n")
        for event in history.update(is_final=line is None):
            match event:
                case Rewound():
                    stored = {step: point for step, point in stored.items() if step < event.step}
                case Point():
                    stored[event.step] = event.metrics
                case Warned():
                    warnings.append(event.message)
    return history, stored, warnings


@pytest.mark.parametrize("seed", range(12))
def test_live_history_ends_equal_to_that_of_the_whole_log(seed):
    log = render_log(seed)
    lines = log.text.replace("\x1b[32m", "").replace("\x1b[0m", "").splitlines()
    assert replay_lines(lines, log.objective)[1] == read_log(log.text, log.objective).build_points()


@pytest.mark.parametrize(
    ("lines", "has_advanced", "expected"),
    [
        (["size=1", "size=2", "size=3", "size=4"], False, {10: 3, 20: 2, 30: 1}),
        (["size=1", "size=2", "size=3", "step 20 loss=5", "step 25 loss=4"], True, {10: 3, 20: 5, 25: 4}),
        (["step 0 size=1", "step 40 loss=5"], True, {10: 3, 20: 2, 30: 1, 40: 5}),
        (["step 30 loss=1"], False, {10: 3, 20: 2, 30: 1}),
    ],
)
def test_run_resumed_without_its_earlier_log_keeps_its_stored_points(lines, has_advanced, expected):
    run = Run("run", {}, 0, files={0: {}}, objective_step=30)
    stored = {10: {"loss": 3}, 20: {"loss": 2}, 30: {"loss": 1}}
    history, stored, _ = replay_lines(lines, run=run, stored=stored)
    assert history.has_advanced == has_advanced
    assert {step: point["loss"] for step, point in stored.items()} == expected


def test_nan_objective_of_any_name_is_a_divergence():
    lines = ["step 1 gain=0.5 size=3", "step 2 gain=nan size=3"]
    history = replay_lines(lines, "gain")[0]
    assert (history.has_diverged, history.classify_result().state) == (False, "diverged")
    assert replay_lines([*lines, "step 3 gain=nan size=3", "step 4 gain=nan size=3"], "gain")[0].has_diverged
    assert replay_lines(lines, "size")[0].classify_result().state == "completed"


def test_ambiguous_objective_is_reported_while_the_run_trains():
    history, _, [warning] = replay_lines(["step 1 val loss: 0.4 | train loss: 0.1"])
    assert "matches 2 series" in warning and "train_loss, as in: step 1 val loss" in warning
    assert history.classify_result().error == warning


def test_fractional_epochs_reach_the_rungs_of_early_stopping_in_turn():
    stopping = Stopping("halving", "loss", "min", grace=0.2, factor=2)
    rungs = [stopping.note(Point("run", step, {"loss": 1}), budget=1) for step in (0.1, 0.2, 0.3, 0.4)]
    assert rungs == [None, (1, 1), None, (2, 1)]


def test_wandb_values_of_a_second_run_and_defined_summaries_are_kept(tmp_path):
    source = """
        import wandb
        with wandb.init() as run:
            run.define_metric("gain", summary="max")
            for step, gain in enumerate([1, 3, 2]):
                run.log({"gain": gain, "loss": 9 - step}, step=10 * step)
        with wandb.init() as run:
            run.log({"loss": 4}, step=5)
            run.summary["note"] = 7
    """
    events = run_program(project(tmp_path / "code", source), Mock(get_free_bytes=lambda: 2**30))
    [summary] = [event.metrics for event in events if isinstance(event, Summary)]
    assert {name: summary[name] for name in ("gain", "loss", "note")} == {"gain": 3, "loss": 4, "note": 7}
    points = {event.step: event.metrics for event in events if isinstance(event, Point)}
    assert (points[20]["gain"], points[25]["loss"]) == (2, 4)


def test_fault_in_the_parser_neither_stops_the_program_nor_loses_its_log(tmp_path, monkeypatch):
    monkeypatch.setattr(RunLog, "add_text", Mock(side_effect=IndexError("fault")))
    source = "import time; print('loss=2', flush=True); time.sleep(0.2); print('loss=1')"
    store = Mock(get_free_bytes=lambda: 2**30)
    *_, ending = run_program(project(tmp_path / "code", source), store)
    assert (ending.state, ending.has_exited_cleanly, "IndexError: fault" in ending.error) == (
        "failed",
        True,
        True,
    )
    assert store.put.call_args.args[1] == b"loss=2\nloss=1\n"
