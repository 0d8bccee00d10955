"""The contract of a task."""

import subprocess
import sys

import pytest
import torch

from sweeplaw_trainers.contract.data import DataShape
from sweeplaw_trainers.engine.evaluation import evaluate
from sweeplaw_trainers.tasks import TASKS, task_of
from sweeplaw_trainers.tasks.base import Examples, Task

RUNS, BATCH, OUTPUTS = 2, 6, 4


@pytest.fixture(params=[*(name for name in TASKS if TASKS[name].has_a_loss), "classification squared"])
def task(request):
    name, _, loss = request.param.partition(" ")
    return task_of({"loss": loss or "cross_entropy"}, DataShape((OUTPUTS,), OUTPUTS, name))


@pytest.fixture
def batches(task):
    """Outputs and targets, for each of a few runs."""
    torch.manual_seed(0)
    places = (RUNS, BATCH, 5) if task.reads_tokens else (RUNS, BATCH)
    outputs = torch.randn(*places, OUTPUTS)
    return outputs, torch.randint(OUTPUTS, places) if task.classifies or task.reads_tokens else outputs.flip(
        1
    )


def test_its_gradient_is_that_of_each_runs_mean_loss(task, batches):
    outputs, targets = batches
    leaf, before = outputs.clone().requires_grad_(), outputs.clone()
    sum(task.loss(leaf[run], targets[run]) / task.count(targets[run]) for run in range(RUNS)).backward()
    torch.testing.assert_close(task.gradient(outputs, targets), leaf.grad)
    torch.testing.assert_close(Task.gradient(task, outputs, targets), leaf.grad)
    assert torch.equal(outputs, before)


def test_it_reports_the_metrics_that_it_names_however_a_split_is_cut(task, batches, monkeypatch):
    splits = dict.fromkeys(["train", "val", "test"], Examples(batches[0][0], batches[1][0]))
    whole = evaluate(torch.nn.Identity(), task, splits).metrics
    assert list(whole) == task.metric_names(list(splits))
    monkeypatch.setattr(task, "piece_size", lambda _: 4)
    assert evaluate(torch.nn.Identity(), task, splits).metrics == pytest.approx(whole)


def test_outputs_of_another_shape_are_refused(task, batches):
    outputs, targets = batches[0][0], batches[1][0]
    task.check(outputs, targets)
    for wrong in (outputs[1:], outputs[..., :1], outputs.sum(), (outputs,), None):
        with pytest.raises(ValueError, match="the model must return"):
            task.check(wrong, targets)


def test_planning_needs_no_torch():
    code = "import sys, sweeplaw_trainers.runners, sweeplaw_trainers.tasks; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
