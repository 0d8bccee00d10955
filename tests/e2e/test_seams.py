"""A new fit, task or search is one module and one line. Here each is added to a copy of the source."""

import os
import shutil
import subprocess
import textwrap
from pathlib import Path

import httpx
import numpy as np
import pytest

import sweeplaw
import sweeplaw_trainers
from tests.support.harness import SWEEPLAW, serve, token_of
from tests.support.sweeps import small_spec, wait_for

FIT = """
    from sweeplaw.analysis.estimate import Finding
    from sweeplaw.figures.plotting import Figure
    from sweeplaw.figures.tables import Table
    from sweeplaw.fits.base import FitDefinition
    from sweeplaw.spec.options import FitOptions

    class SpreadOptions(FitOptions):
        in_units_of: float = 1.0

    class SpreadFit(Finding):
        spread: float

    class Spread(FitDefinition):
        name, options, answer = "spread", SpreadOptions, SpreadFit

        def suits(self, outline):
            return {} if "data_seed" in outline.levels else None

        def compute(self, results, options):
            spread = (results.scores.max() - results.scores.min()) / options.in_units_of
            return SpreadFit(spread=spread, summary=f"They span {spread:.5f}.", notes=[])

        def tables(self, fit):
            yield Table("Spread", ["How far apart"], [[f"{fit.spread:.2f}"]])

        def figures(self, fit, results):
            yield Figure(id="b", title="toy bar", caption="", rows=[], data=[{"y": [fit.spread]}], layout={})
"""
TASK = """
    from sweeplaw_trainers.tasks.base import Task

    class Tagging(Task):
        metric_kinds = ("loss", "accuracy")

        def loss(self, outputs, targets):
            return (outputs.exp().log1p() - outputs * targets).mean(-1).sum()

        def errors(self, outputs, targets):
            return ((outputs > 0) != (targets > 0)).any(-1)

        def sums(self, errors, targets):
            return [errors.sum(1)]

        def metrics(self, split, loss, count, sums):
            return {f"{split}_loss": loss, f"{split}_accuracy": 1 - sums[0] / count}
"""
SEARCH = """
    from sweeplaw.planning.plan import Trial
    from sweeplaw.searches.base import Proposal, Search

    class Doubling(Search):
        def start(self):
            return self._trying(0.01)

        def go_on(self, results):
            return self._trying(2 * results.parameters["lr"].max())

        def _trying(self, lr):
            space = self._planner.space
            point = {name: space.values(name)[0] for name in space.free if name != "lr"}
            return Proposal([Trial(point | {"lr": float(lr)}, [0])], last=lr > 0.05)
"""
PLUGIN = """
    import numpy as np
    from sweeplaw_trainers import dataset

    @dataset(task="tagging")
    def signs():
        inputs = np.random.RandomState(0).normal(size=(500, 3))
        return inputs, inputs > 0
"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    root = tmp_path_factory.mktemp("source")
    for package in (sweeplaw, sweeplaw_trainers):
        shutil.copytree(Path(package.__file__).parent, root / package.__name__)
    for folder, source, line in (
        ("sweeplaw/fits", FIT, '"toy:Spread",'),
        ("sweeplaw_trainers/tasks", TASK, '"tagging": "toy:Tagging",'),
        ("sweeplaw/searches", SEARCH, '"doubling": "toy:Doubling",'),
    ):
        (root / folder / "toy.py").write_text(textwrap.dedent(source))
        lines = (root / folder / "__init__.py").read_text().splitlines()
        lines.insert(1 + next(at for at, each in enumerate(lines) if each.startswith("_CLASSES")), line)
        (root / folder / "__init__.py").write_text("\n".join(lines))
    (root / "plugins").mkdir()
    (root / "plugins" / "signs.py").write_text(textwrap.dedent(PLUGIN))
    return os.environ | {"PYTHONPATH": str(root), "SWEEPLAW_PLUGINS": str(root / "plugins")}


@pytest.fixture(scope="module")
def client(environment, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("home"), "--cpus", 1, environment=environment) as server:
        yield server.client


def test_a_new_fit_is_in_the_api_the_cli_and_the_dashboard(client, environment):
    sweep = wait_for(client, small_spec(data_seed=[0, 1, 2]))
    spread = np.ptp(client.runs(sweep.id)["val_accuracy"])
    assert (sweep.fit, spread > 0) == ({"kind": "spread"}, True)
    with httpx.Client(
        base_url=client.url, headers={"Authorization": f"Bearer {token_of(client.url)}"}
    ) as web:
        answer = web.get(f"/api/v1/sweeps/{sweep.id}/fits/spread?in_units_of=0.5").json()
        page = web.get(f"/sweeps/{sweep.id}").text
    assert answer["spread"] == pytest.approx(2 * spread)
    for shown in (f"They span {spread:.5f}.", "How far apart", "toy bar", '<option value="spread"'):
        assert shown in page
    command = [*SWEEPLAW, "fit", sweep.id, "--in-units-of", "0.5", "--url", client.url]
    printed = subprocess.check_output(command, env=environment, text=True)
    assert f"They span {2 * spread:.5f}." in printed
    assert "How far apart" in printed


def test_a_new_task_is_trained_in_a_pack_as_by_a_plain_loop(client):
    spec = {"parameters": {"dataset": "signs", "model": "linear", "lr": [1, 3], "steps": 300}, "seeds": 2}
    fast, plain = (client.runs(wait_for(client, spec | {"packing": each}).id) for each in (True, False))
    assert {client.run(run_id).path for run_id in fast.index} == {"fast"}
    assert fast["val_accuracy"].min() > 0.9
    assert fast["val_loss"].tolist() == pytest.approx(plain["val_loss"].tolist(), rel=1e-4)


def test_a_new_search_is_asked_round_after_round(client):
    sweep = wait_for(client, small_spec(lr={"min": 0.01, "max": 1}) | {"search": "doubling"})
    assert client.runs(sweep.id)["lr"].tolist() == [0.01, 0.02, 0.04, 0.08]
