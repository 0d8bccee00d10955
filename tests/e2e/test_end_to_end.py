import json
import subprocess

import httpx
import pytest

from sweeplaw.studies import bundled_studies
from sweeplaw.system.settings import Settings
from sweeplaw_trainers.datasets import load_dataset
from tests.support.harness import SWEEPLAW, token_of
from tests.support.plain_loop import plain_loop
from tests.support.sweeps import small_spec, wait_for


def get(server, path):
    headers = {"Authorization": f"Bearer {token_of(server.client.url)}"}
    return httpx.get(f"{server.client.url}/api/v1{path}", headers=headers, trust_env=False).json()


def test_the_optimal_batch_study_finds_linear_scaling_and_is_trained_once(server):
    study = bundled_studies()["optimal-batch"]
    sweep = wait_for(server.client, study)
    assert sweep.counts["completed"] + sweep.counts["diverged"] == 96
    exponent = server.client.fit(sweep.id).law.exponents["lr"]
    assert exponent.low < exponent.estimate < exponent.high
    assert exponent.estimate == pytest.approx(1, abs=0.3)

    assert "fast" in {run.path for run in server.client.iter_runs(sweep.id)}
    assert not any("unlike" in run.path_reason for run in server.client.iter_runs(sweep.id))

    again = server.client.submit(study)
    assert (again.state, again.reused) == ("completed", 96)


def test_stored_histories_are_those_of_a_plain_loop_beside_a_diverging_mate(server):
    sweep = wait_for(server.client, small_spec(2, lr=[0.05, 0.1, 1e30], momentum=0.9))
    data = load_dataset("mnist-5k", Settings().data)
    assert (sweep.state, sweep.counts["completed"], sweep.counts["diverged"]) == ("completed", 4, 2)
    for run in get(server, f"/sweeps/{sweep.id}/runs?state=completed")["items"]:
        expected = list(plain_loop(run["config"], run["seed"], data))
        history = get(server, f"/runs/{run['id']}/history")["items"]
        assert [point["step"] for point in history] == [step for step, _ in expected] == [10, 20]
        assert run["metrics"] == history[-1]["metrics"]
        assert run["metrics"]["val_loss"] == pytest.approx(expected[-1][1]["val_loss"], rel=1e-4)


def test_the_cli_submits_follows_and_fits(server, tmp_path):
    def sweeplaw(*arguments):
        return subprocess.run(
            [*SWEEPLAW, *arguments, "--url", server.client.url], capture_output=True, text=True
        )

    path = tmp_path / "spec.json"
    path.write_text(json.dumps(small_spec(2, "[bold]mine", lr=[0.1, 0.2], batch_size=[2, 8, 32])))
    assert "12 runs" in sweeplaw("submit", path, "--preview").stdout
    sweep = json.loads(sweeplaw("submit", path, "--wait", "--json").stdout)
    assert sweep["state"] == "completed"
    assert "([bold]mine) is completed" in sweeplaw("status", sweep["id"]).stdout
    assert sweep["id"] in sweeplaw("status").stdout
    assert "lr = 0.2" in sweeplaw("fit", sweep["id"]).stdout
    mistyped = sweeplaw("submit", "optimal-btach")
    assert mistyped.returncode == 1
    assert "did you mean 'optimal-batch'" in mistyped.stderr


def test_a_law_search_finds_the_law_with_a_fraction_of_the_grids_work(server):
    sweep = wait_for(server.client, bundled_studies()["optimal-batch-search"])
    exponent = server.client.fit(sweep.id).law.exponents["lr"]
    assert exponent.estimate == pytest.approx(1, abs=0.3)
    runs = get(server, f"/sweeps/{sweep.id}/runs?limit=1000")["items"]
    examples = sum(run["config"]["batch_size"] * run["config"]["steps"] for run in runs)
    assert examples < 3 * 510 * 7500 / 3


def quick_answer(server, name):
    sweep = wait_for(server.client, bundled_studies()[f"{name}-quick"])
    assert sweep.counts["failed"] == 0
    return server.client.fit(sweep.id)


def test_the_quick_batch_law_finds_the_exponents_of_lr_and_momentum(server):
    fit = quick_answer(server, "batch-law")
    assert fit.budget == "lr × steps / (1 − momentum)"
    assert fit.law.exponents["lr"].estimate == pytest.approx(1, abs=0.35)
    assert fit.law.exponents["momentum"].estimate == pytest.approx(-1, abs=0.5)


def test_the_quick_descent_ridge_peaks_past_the_interpolation_threshold(server):
    fit = quick_answer(server, "descent-ridge")
    assert fit.interpolation_threshold.low <= fit.peak.estimate < 64
    assert fit.second_descent.estimate > 0.02
    assert fit.plot().data[0].type == "heatmap"


def test_the_quick_decay_ridge_removes_the_peak_along_width(server):
    best = quick_answer(server, "decay-ridge").best_decay
    assert best.untuned.peak and not best.tuned.peak
    assert best.gain.low > 0.1
