import pytest

from sweeplaw.fits.optimum.answer import OptimumFit
from sweeplaw.fits.optimum.figures import optimum_figures
from tests.support.sweeps import finish, lawful_sweep, small_spec, submit


def test_the_figures_show_the_numbers_that_rest_returns(api, database):
    fit = OptimumFit(**api.get(f"/sweeps/{lawful_sweep(api, database)}/fits/optimal-batch-size").json())
    estimates = [optimum["batch_size"].estimate for optimum in fit.optima]
    law, curves, _ = optimum_figures(fit)
    assert [trace["x"][0] for trace in curves.data if "error_x" in trace] == estimates
    _, line, _, points = law.data
    assert points["y"] == pytest.approx(estimates)
    slope = fit.law.exponents["lr"].estimate
    assert line["y"] == pytest.approx(
        [fit.law.coefficient.estimate * lr**slope for lr in line["x"]], rel=0.01
    )
    assert (law.layout["xaxis"]["type"], law.layout["yaxis"]["type"]) == ("log", "log")


def test_a_figures_table_holds_the_data_with_its_intervals(api, database):
    fit = OptimumFit(**api.get(f"/sweeps/{lawful_sweep(api, database)}/fits/optimal-batch-size").json())
    header, *rows = next(optimum_figures(fit)).rows
    columns = dict(zip(header, zip(*rows, strict=True), strict=True))
    assert columns["lr"] == (0.05, 0.1, 0.2)
    assert columns["batch_size_low"] == tuple(optimum["batch_size"].low for optimum in fit.optima)


def page(api, path):
    response = api.get(api.base_url.join(path))
    assert response.status_code == 200
    return response.text


def test_the_report_shows_the_fit_and_the_prediction_that_were_asked_for(api, database):
    report = f"/sweeps/{lawful_sweep(api, database)}/report.html"
    asked = page(api, f"{report}?metric=val_loss&predict=lr:0.4")
    assert "Minimising val_loss" in asked
    assert "lr = 0.4" in asked
    assert "lr = 0.4" not in page(api, report)


@pytest.mark.parametrize(
    "axes", [{"lr": [1, 10, 100]}, {"width": [4, 8]}, {"batch_size": [2, 4], "lr": [5, 50]}]
)
def test_a_sweep_whose_runs_all_diverged_has_every_page(api, database, axes):
    finish(database, sweep_id := submit(api, small_spec(2, **axes)), lambda *_: float("nan"))
    assert api.get(f"/sweeps/{sweep_id}/best").status_code == 200
    for path in ("", "?tab=explore", "?tab=runs", "/report.html"):
        assert "diverged" in page(api, f"/sweeps/{sweep_id}{path}")


def test_the_answer_can_be_narrowed_to_one_group(api, database):
    spec = small_spec(optimizer=["sgd", "adam"], lr=[0.01, 0.03, 0.1, 0.3])
    finish(database, sweep_id := submit(api, spec), lambda config, _: 0.9 - abs(config["lr"] - 0.1))
    assert 'data-key="optimizer"' in page(api, f"/sweeps/{sweep_id}")
    assert "Only runs with optimizer:adam" in page(api, f"/sweeps/{sweep_id}?where=optimizer:adam")
