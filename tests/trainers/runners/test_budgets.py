import pytest

from sweeplaw_trainers.contract.budgets import LoopScale


@pytest.mark.parametrize(
    ("completed", "config", "last_step"),
    [
        ([], {"max_iters": 500, "warmup_steps": 20}, 500),
        ([], {"epochs": 3}, None),
        ([({"epochs": 3}, 3)], {"epochs": 6, "batch_size": 8}, 6),
        ([({"num_epochs": 2, "batch_size": 10}, 200)], {"num_epochs": 4, "batch_size": 50}, 80),
        ([({"lr": 0.1}, 12), ({"lr": 0.2}, 40)], {"lr": 0.3}, 40),
    ],
)
def test_a_loops_length_is_known_in_the_steps_that_it_reports(completed, config, last_step):
    assert LoopScale.of(completed).last_step(config) == last_step
