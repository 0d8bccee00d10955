import pytest

from sweeplaw_trainers.contract.allowance import Allowance, Stopping
from sweeplaw_trainers.contract.runs import Point
from sweeplaw_trainers.engine import train_pack
from sweeplaw_trainers.engine.strategy import Strategy
from tests.support.training import DEVICE, Recorder, assert_equals_reference, make_runs, sample


def test_halving_inside_a_pack_keeps_the_best_third_and_leaves_it_as_it_was():
    runs, channel = (
        make_runs(*({"lr": 0.01 * n} for n in range(6)), steps=30, evaluations=10, seed=0),
        Recorder(),
    )
    stopping = Stopping("halving", "val_loss", "min", 0.1, 3, {run.id: 30 for run in runs})
    train_pack(runs, sample(), DEVICE, channel, Strategy(6), Allowance(stopping=stopping))
    assert [(channel.ending(run).state, len(channel.points(run))) for run in runs[:4]] == [("pruned", 1)] * 4
    for run in runs[4:]:
        assert_equals_reference(channel, run)


@pytest.mark.parametrize("rule", ["halving", "median"])
def test_runs_are_compared_at_equal_shares_of_their_budgets(rule):
    budgets = {"long": 10_000} | {str(number): 100 for number in range(5)}
    stopping = Stopping(rule, "loss", "min", 0.1, 3, budgets)
    assert not stopping.losers(Point(str(number), 10, {"loss": 1.0}) for number in range(5))
    assert not stopping.losers([Point("long", 10, {"loss": 9.0})])
    assert stopping.losers([Point("long", 1_000, {"loss": 2.0})]) == {"long"}
