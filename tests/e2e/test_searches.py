"""Searches that need real workers."""

import pytest
from playwright.sync_api import expect

from tests.support.sweeps import eventually, small_spec, wait_for

STAGED = {"search": "pbt", "population": 4, "generations": 3, "objective": "val_loss"}
LOOP = """
from sweeplaw_trainers import trainer

@trainer("adding")
def adding(config, report, lr: float, epochs: int):
    done, total = report.restored or (0, 0)
    for epoch in range(done + 1, epochs + 1):
        print("epoch", epoch)
        report(step=epoch, val_loss=1 / (total := total + lr))
        report.save((epoch, total))
"""


def test_pbt_on_the_engine_shows_its_winning_schedule_and_runs_it_on_fresh_seeds(server, page, logged_in):
    spec = small_spec(lr={"min": 0.01, "max": 1, "log": True}, steps=60, data_seed=20) | STAGED
    sweep = wait_for(server.client, spec | {"confirm": {"leaders": 1, "seeds": 2}})
    assert sweep.counts["completed"] == 14
    best = server.client.best(sweep.id)
    assert [stage["steps"] for stage in best.schedule] == [20, 40, 60]
    for run_id in best.items[0].run_ids:
        assert list(server.client.history(run_id).index) == [20, 40, 60]
    page.goto(f"{server.client.url}/sweeps/{sweep.id}")
    expect(page.locator("#tables")).to_contain_text("The winning schedule")


def test_pbt_goes_on_from_a_loops_checkpoints_or_else_trains_every_stage(server, tmp_path):
    (tmp_path / "adding.py").write_text(LOOP)
    spec = STAGED | {"trainer": "adding", "parameters": {"lr": {"min": 0.1, "max": 1}, "epochs": 6}}
    sweep_id = server.client.submit(spec | {"confirm": {"leaders": 1, "seeds": 1}}, code=tmp_path).id
    eventually(lambda: server.client.sweep(sweep_id).finished)
    best = server.client.best(sweep_id)
    total = sum(2 * stage["lr"] for stage in best.schedule)
    for run_id, epochs_trained in zip(best.items[0].run_ids, (2, 6), strict=True):
        history = server.client.history(run_id)["val_loss"]
        assert (list(history.index), history[6]) == ([1, 2, 3, 4, 5, 6], pytest.approx(1 / total))
        assert server.client.output(run_id).count("epoch") == epochs_trained


def test_the_default_search_trades_off_two_objectives_and_draws_their_front(server, page, logged_in):
    spec = small_spec(lr={"min": 0.01, "max": 3, "log": True}, width={"min": 2, "max": 64})
    spec |= {"objective": ["val_loss", {"metric": "width", "goal": "min"}], "max_runs": 12}
    assert server.client.preview(spec).seconds.estimate > 0
    sweep = wait_for(server.client, spec)
    assert (sweep.spec["search"], sweep.runs) == ("gp", 12)
    widths = [item.means["width"] for item in server.client.pareto(sweep.id).items]
    assert len(widths) > 1 and widths == sorted(widths, reverse=True)
    page.goto(f"{server.client.url}/sweeps/{sweep.id}")
    expect(page.locator("#figure-pareto-0 .legendtext").last).to_have_text("the front")
