"""A sweep of 10,000 runs of 100 points: the time until its page is drawn, here and in optuna-dashboard.

pip install optuna-dashboard && python -m benchmarks.dashboard

A first visit has nothing cached, and a later one has the scripts. Each server has been asked once before.
"""

import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import optuna
import pandas as pd

from benchmarks.browser import Browser, chromium
from benchmarks.large_sweeps import store_sweep
from sweeplaw.system.settings import Settings
from tests.support.harness import serve
from tests.support.postgres import free_port

_RUNS, _POINTS, _LOADS = 10_000, 100, 5
_DRAWN = ".scatterlayer .trace"
_OURS = {"answer": ".answer", "first figure": _DRAWN, "all figures": f"figure:last-child {_DRAWN}"}


def _store_study(path: Path) -> None:
    """Through SQL, since Optuna's own calls would take half an hour."""
    optuna.create_study(storage=f"sqlite:///{path}", study_name="large", direction="maximize")
    distribution = optuna.distributions.distribution_to_json(optuna.distributions.FloatDistribution(0, 1))
    trials, now = range(1, _RUNS + 1), "2027-01-01 00:00:00.000000"
    tables = {
        "trials (trial_id, number, study_id, state, datetime_start, datetime_complete)": (
            (n, n - 1, 1, "COMPLETE", now, now) for n in trials
        ),
        "trial_values (trial_id, objective, value, value_type)": (
            (n, 0, n * 37 % 101 / 101, "FINITE") for n in trials
        ),
        "trial_params (trial_id, param_name, param_value, distribution_json)": (
            (n, name, n * len(name) % 97 / 97, distribution)
            for n in trials
            for name in ("lr", "batch_size", "width")
        ),
        "trial_intermediate_values (trial_id, step, intermediate_value, intermediate_value_type)": (
            (n, step, step / _POINTS, "FINITE") for n in trials for step in range(_POINTS)
        ),
    }
    with sqlite3.connect(path) as connection:
        for table, rows in tables.items():
            connection.executemany(
                f"INSERT INTO {table} VALUES ({', '.join('?' * (table.count(',') + 1))})", rows
            )


def _ours(browser: Browser, url: str, login: str) -> pd.DataFrame:
    cookies = dict(httpx.get(login, trust_env=False).cookies)
    visits = [browser.visit(url, _OURS, 2, cookies) for _ in range(1 + _LOADS)][1:]
    first, later = (pd.DataFrame(each).median() for each in zip(*visits, strict=True))
    return pd.DataFrame({"first visit": first, "later visit": later})


def _theirs(browser: Browser, study: Path) -> float:
    """One first visit, since each takes long."""
    program, port = Path(sys.executable).with_name("optuna-dashboard"), free_port()
    command = [program, f"sqlite:///{study}", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as rival:
        try:
            time.sleep(5)
            httpx.get(f"http://127.0.0.1:{port}/api/studies/1", timeout=None).raise_for_status()
            [visit] = browser.visit(f"http://127.0.0.1:{port}/dashboard/studies/1", {"": _DRAWN}, times=1)
        finally:
            rival.kill()
    return visit[""]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        sweep_id = store_sweep(Settings(home=Path(folder)), _RUNS, _POINTS)
        with serve(Path(folder), "--cpus", 1) as server:
            server.wait_until_ready()
            ours = _ours(browser, f"{server.client.url}/sweeps/{sweep_id}", server.login)
        print(ours.to_string(float_format="%.2f s"), flush=True)
        _store_study(study := Path(folder, "optuna.db"))
        ratio = (theirs := _theirs(browser, study)) / ours["first visit"]["first figure"]
        print(f"optuna-dashboard: its first figure after {theirs:.1f} s, {ratio:.0f} times as long")


if __name__ == "__main__":
    main()
