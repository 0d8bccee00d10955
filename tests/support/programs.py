"""Small programs in folders of their own."""

import contextlib
import io
import sys
import tarfile
import textwrap
from unittest.mock import Mock

import psutil

from sweeplaw_trainers.contract.allowance import Allowance, Placement
from sweeplaw_trainers.contract.runs import Run
from sweeplaw_trainers.runners.base import Job, Supervision
from sweeplaw_trainers.runners.command.runner import CommandRunner
from tests.support.sweeps import eventually, living


def project(folder, source="", **files):
    """`source` is train.py, and `a__b` the file a/b."""
    for name, text in {"train.py": textwrap.dedent(source), **files}.items():
        (path := folder / name.replace("__", "/")).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return folder


def program_spec(command="python train.py {args}", parameters=None, **more):
    return {"command": command, "parameters": parameters or {"x": 1}, "objective": "loss"} | more


def run_program(code, store, config=None, *, files=None, placement=None, **spec):
    """Return the events of one attempt, with no server. The command is `train.py` unless `config` has one."""
    work = code.parent
    channel = Mock()
    supervision = Supervision(code, work, work, work / "unsaved", store, "pack", grace_seconds=1)
    run = Run("run", {"command": f"{sys.executable} train.py"} | (config or {}), 0, files=files or {})
    given = Allowance(objective="loss"), None, None, work, None
    CommandRunner.train(Job([run], "cpu", channel, *given, spec, placement or Placement(), supervision))
    return [call.args[0] for call in channel.emit.call_args_list]


def finished_runs(client, folder, spec):
    sweep_id = client.submit(spec, code=folder).id
    eventually(lambda: client.sweep(sweep_id).finished)
    return list(client.iter_runs(sweep_id))


def archive(*members):
    """Each is a name, a content and any fields of its header."""
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz", compresslevel=1) as written:
        for name, content, *fields in members:
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            for key, value in (fields[0] if fields else {}).items():
                setattr(entry, key, value)
            written.addfile(entry, io.BytesIO(content))
    return file.getvalue()


def processes_with(word):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            found += [process] * any(word in each for each in process.cmdline())
    return living(found)
