"""Users' loops as they are really written."""

import pytest

from sweeplaw_trainers.contract.allowance import Placement
from sweeplaw_workers.processes.pool import ProcessPool
from tests.workers.processes.test_processes import loops, reported


def test_a_loop_that_parses_arguments_gets_its_defaults(training):
    body = """
        parser = __import__("argparse").ArgumentParser()
        parser.add_argument("--depth", default=3)
        report(depth=parser.parse_args().depth)
    """
    assert reported(loops(training, body, 1).finish(), "depth") == [3]


@pytest.mark.parametrize(
    "body",
    [
        "return 0.3",
        "return torch.tensor(0.3, dtype=torch.float64)",
        "report(score=0.3); return 'out/model.pt'",
        "return {'score': 0.3, 'path': 'out/model.pt'}",
    ],
)
def test_what_a_loop_returns_is_its_result_where_it_is_a_number(training, body):
    assert reported(loops(training, body, 1).finish(objective="score"), "score") == [0.3]


@pytest.mark.parametrize(
    ("lost", "state", "points"), [("step >= 5", "diverged", 8), ("step == 5", "completed", 50)]
)
def test_a_loss_that_stays_nan_ends_the_run(training, lost, state, points):
    body = f"for step in range(50): report(step=step, loss=float('nan') if {lost} else 1)"
    sweep = loops(training, body, 1).finish()
    assert (sweep.endings["0"].state, len(sweep.points["0"])) == (state, points)


def test_a_loop_is_told_its_device_and_its_cores(tmp_path):
    body = "report(on_a_cpu=report.device == 'cpu', cores=report.cores, threads=torch.get_num_threads())"
    sweep = loops(ProcessPool("cpu", tmp_path, cores=2), body, 1)
    sweep.placement = Placement(cores=2)
    [points] = sweep.finish().points.values()
    assert list(points.values()) == [{"on_a_cpu": 1, "cores": 2, "threads": 2}]
