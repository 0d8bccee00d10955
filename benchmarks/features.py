"""Tables, programs and text files through each interface, at a usual size and at ten times that.

python -m benchmarks.features
"""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import pandas as pd

from benchmarks.browser import chromium
from sweeplaw.client import Client
from tests.support.harness import SWEEPLAW, serve, token_of
from tests.support.programs import archive, program_spec, project

_FIGURE = ".scatterlayer .trace"
_PROGRAM = """
    import os, sys
    size = int(sys.argv[1])
    for step in range(1000 * size):
        print(f"step={step} loss={1 / (step + 1)} accuracy=0.5")
    for number in range(50 * size):
        open(f"part{number}", "wb").write(os.urandom(400_000))
"""
_rng = np.random.default_rng(0)


class Feature(NamedTuple):
    name: str
    rest: Callable[[], object] | None = None
    client: Callable[[], object] | None = None
    cli: tuple[object, ...] = ()
    page: str = ""


def _grouped(groups: int, steps: int = 1) -> pd.DataFrame:
    grid = product(range(groups), 0.025 * 2.0 ** np.arange(4), 2 ** np.arange(1, 9), range(3), range(steps))
    table = pd.DataFrame(grid, columns=["task", "lr", "batch_size", "seed", "step"])
    best = 16 * (table["lr"] / 0.1) ** (table["task"] % 2)
    loss = 0.02 * np.log(table["batch_size"] / best) ** 2 + 1 / (1 + table["step"])
    return table.assign(
        task="t" + table["task"].astype(str), val_loss=loss + _rng.normal(0, 0.002, len(table))
    )


def _tables(api: httpx.Client, client: Client, folder: Path, size: int) -> Iterator[Feature]:
    _grouped(2 * size, 100).to_parquet(path := folder / "curves.parquet")
    table = path.read_bytes()
    for name, route, call, flags in (
        ("Previewing", "imports/preview", client.preview_import, ["--preview"]),
        ("Importing", "imports", client.import_results, []),
    ):
        yield Feature(
            f"{name} 19,000 rows of curves",
            lambda route=route: api.post(route, content=table),
            lambda call=call: call(table),
            ("import", path, *flags),
        )
    params, tokens = np.exp(_rng.uniform([17, 20], [22, 25], (250 * size, 2))).round().T
    loss = (1.8 + 480 / params**0.35 + 2100 / tokens**0.37) * _rng.lognormal(0, 0.005, len(params))
    for name, kind, rows in (
        ("The laws of 4 groups", "optimal-batch-size", _grouped(4 * size).drop(columns="step")),
        (
            "The scaling law of 250 runs",
            "scaling-law",
            pd.DataFrame({"params": params, "tokens": tokens, "loss": loss}),
        ),
    ):
        sweep = client.import_results(rows.to_csv(index=False)).id
        yield Feature(
            name,
            lambda sweep=sweep, kind=kind: api.get(f"sweeps/{sweep}/fits/{kind}"),
            lambda sweep=sweep: client.fit(sweep),
            ("fit", sweep),
            f"sweeps/{sweep}",
        )


def _programs(api: httpx.Client, client: Client, folder: Path, size: int) -> Iterator[Feature]:
    modules = {f"m{number}.py": f"X = '{_rng.bytes(5000).hex()}'" for number in range(200 * size)}
    spec = program_spec("python train.py {x}", {"x": size})
    code = project(folder / "code", _PROGRAM, **modules, **{"sweep.json": json.dumps(spec)})
    packed = archive(*((path.name, path.read_bytes()) for path in code.iterdir()))
    yield Feature(
        "Previewing a program of 200 files",
        lambda: api.post(
            "sweeps/preview", json=spec, params={"code": api.post("code", content=packed).json()["id"]}
        ),
        lambda: client.preview(spec, code=code),
        ("submit", code / "sweep.json", "--preview"),
    )
    yield Feature(
        "Its run, which prints 1,000 steps and writes 20 MB in 50 files",
        client=lambda: client.wait(client.submit(spec, code=code).id, progress=False),
        cli=("submit", code / "sweep.json", "--wait"),
    )
    [run] = client.iter_runs(client.sweeps()[0].id)
    files = client.files(run.id)
    assert len(files) == 50 * size + 1
    yield Feature(
        "That run's history",
        lambda: api.get(f"runs/{run.id}/history"),
        lambda: client.history(run.id),
        ("history", run.id),
        f"runs/{run.id}",
    )
    yield Feature(
        "Fetching its files",
        lambda: [api.get(f"runs/{run.id}/files/{each.path}") for each in files],
        lambda: client.download(run.id, folder / "by client"),
        ("files", run.id, "--output", folder / "by CLI"),
    )


def _texts(api: httpx.Client, client: Client, folder: Path, size: int) -> Iterator[Feature]:
    def fresh() -> dict[str, object]:
        """A file of its own for each interface, as a file is read only once."""
        path = folder.parent / "data" / f"{_rng.bytes(4).hex()}.txt"
        path.write_bytes(_rng.choice(np.frombuffer(b"etaoin shrdlu\n", np.uint8), 5_000_000 * size).tobytes())
        return {"parameters": {"dataset": path.stem, "model": "decoder", "context": 64, "steps": 100}}

    for_rest, for_client = fresh(), fresh()
    (folder / "text.json").write_text(json.dumps(fresh()))
    yield Feature(
        "Previewing a decoder on 5 MB of text",
        lambda: api.post("sweeps/preview", json=for_rest),
        lambda: client.preview(for_client),
        ("submit", folder / "text.json", "--preview"),
    )


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _check(response: httpx.Response) -> None:
    assert response.is_success, response.read()


def measure(root: Path) -> dict[str, dict[str, list[float]]]:
    (root / "data").mkdir()
    found: dict[str, dict[str, list[float]]] = {}
    with serve(root / "home", "--cpus", 1, "--data", root / "data") as server, chromium() as browser:
        server.wait_until_ready()
        client, cookies = server.client, dict(httpx.get(server.login, trust_env=False).cookies)
        headers = {"Authorization": f"Bearer {token_of(client.url)}"}
        api = httpx.Client(base_url=f"{client.url}/api/v1/", headers=headers, timeout=None)
        api.event_hooks["response"].append(_check)
        for size, features in product((1, 10), (_tables, _programs, _texts)):
            for each in features(api, client, Path(tempfile.mkdtemp(dir=root)), size):
                command = [*SWEEPLAW, *map(str, each.cli), "--url", client.url]
                row = {
                    name: _seconds(work)
                    for name, work in (("REST", each.rest), ("Client", each.client))
                    if work
                }
                row["CLI"] = _seconds(
                    lambda own=command: subprocess.run(own, stdout=subprocess.DEVNULL, check=True)
                )
                if each.page:
                    [visit] = browser.visit(f"{client.url}/{each.page}", {"": _FIGURE}, 1, cookies)
                    row["Dashboard"] = visit[""]
                for name, seconds in row.items():
                    found.setdefault(each.name, {}).setdefault(name, []).append(seconds)
    return found


if __name__ == "__main__":
    columns = "REST", "Client", "CLI", "Dashboard"
    print("| Seconds: as named, and ten times as large |", " | ".join(columns), "|")
    with tempfile.TemporaryDirectory() as temporary:
        for title, cells in measure(Path(temporary)).items():
            texts = (", ".join(f"{each:.2f}" for each in cells.get(name, ())) for name in columns)
            print("|", " | ".join([title, *texts]), "|")
