"""The child process that runs users' code at submit, where it can harm neither the API nor the scheduler."""

import importlib
import json
import os
import re
import tempfile
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

from pydantic import TypeAdapter

from sweeplaw.catalog.storage import keep_dataset
from sweeplaw_trainers.catalog import entry_of
from sweeplaw_trainers.catalog.plugins import Plugins, unpack
from sweeplaw_trainers.contract.data import DatasetUnavailable, DataShape
from sweeplaw_trainers.contract.registry import registered
from sweeplaw_trainers.datasets import load_dataset, sketch_dataset
from sweeplaw_trainers.measures import Undefined
from sweeplaw_workers.loading import loading_libraries
from sweeplaw_workers.processes import forking
from sweeplaw_workers.watchdog import start_watchdog


@loading_libraries()
def _catalog(plugins: Plugins, job: dict[str, Any], mailbox: Path) -> dict[str, Any]:
    tables: dict[str, dict[str, Any]] = {
        kind: {} for kind in ("models", "datasets", "optimizers", "trainers")
    }
    problems = {}
    for module in job["modules"]:
        (mailbox / "importing").write_text(module)
        before = {(kind, name) for kind, name, _ in registered().entries()}
        try:
            plugins.load([module])
            fresh = [
                (kind, name, entry_of(each))
                for kind, name, each in registered().entries()
                if (kind, name) not in before
            ]
        except BaseException:
            problems[module], fresh = _traceback(), []
        for kind, name, entry in fresh:
            tables.setdefault(kind, {})[name] = entry.model_dump() | {"module": module}
    return {"tables": tables, "problems": problems, "stamps": plugins.stamp_outside_files()}


def _dataset(plugins: Plugins, job: dict[str, Any], _: Path) -> dict[str, Any]:
    with loading_libraries():
        plugins.load(job["modules"])
    given = job["name"], Path(job["folder"]), job["arguments"]
    if job["sampling"]:
        return sketch_dataset(*given).model_dump()
    data = load_dataset(*given)
    return (data.describe() if data.draw or data.lazy else keep_dataset(Path(job["home"]), data)).model_dump()


def _measures(plugins: Plugins, job: dict[str, Any], _: Path) -> dict[str, Any]:
    from sweeplaw_trainers.engine.measuring import check_structure

    plugins.load(job["modules"])
    check_structure(job["config"], TypeAdapter(DataShape).validate_python(job["shape"]))
    return {}


def _traceback() -> str:
    """Without the frames of the import machinery, or the snapshot's own place on disk."""
    text = traceback.format_exc()
    frames = re.split(r'(?m)^(?=  File "|\S)', text)
    own = (frame for frame in frames if not re.match(r'  File "(<frozen|.*/(importlib|sweeplaw\w*)/)', frame))
    return re.sub(r'"[^"]*/sweeplaw-\w+/snapshot/', '"', "".join(own))[-8_000:]


def _main(line: int, log: int) -> NoReturn:
    for stream in (1, 2):
        os.dup2(log, stream)
    mailbox, environment = (parent := Connection(line)).recv()
    os.environ.update(environment)
    scratch = Path(tempfile.mkdtemp(prefix="sweeplaw-"))
    start_watchdog(grace_seconds=0, scratch=scratch)
    importlib.invalidate_caches()
    unpack((mailbox / "archive").read_bytes(), scratch / "snapshot")
    job, plugins = json.loads((mailbox / "job").read_text()), Plugins(scratch / "snapshot")
    try:
        answer = {"catalog": _catalog, "dataset": _dataset, "measures": _measures}[job["kind"]](
            plugins, job, mailbox
        )
    except (DatasetUnavailable, Undefined) as error:
        answer = {"error": str(error)}
    except BaseException:
        answer = {"error": _traceback()}
    (mailbox / "answer").write_text(json.dumps(answer))
    parent.send("done")
    os._exit(0)


if __name__ == "__main__":
    with loading_libraries():
        importlib.import_module(os.environ["SWEEPLAW_PROBES_IMPORT"])
    forking.serve(_main)
