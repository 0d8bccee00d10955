"""Child processes that leave nothing behind, however they or their parent end."""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, NoReturn

import psutil

from sweeplaw.core.errors import SweeplawError

# Ray puts its sockets under the scratch folder, and a socket's path is short.
_LONGEST_TEMP_PATH = 22
_REFUSED = 2
_FAREWELL_SECONDS = 2.0

_scratch: list[Path] = []
_ending = threading.Lock()
_farewells: list[Callable[[], object]] = []


class Child:
    """`python -m module` in a session of its own, with a scratch folder. The module calls `run_as_child`."""

    def __init__(
        self, module: str, message: str, environment: Mapping[str, str], log: IO[bytes] | None
    ) -> None:
        temp = tempfile.gettempdir()
        folder = Path(temp if len(temp) <= _LONGEST_TEMP_PATH else "/tmp")
        _remove_abandoned_scratch(folder)
        self._scratch = tempfile.mkdtemp(prefix="sweeplaw-", dir=folder)
        self._claim = (Path(self._scratch) / "claim").open("wb", buffering=0)
        fcntl.flock(self._claim, fcntl.LOCK_EX)
        self._claim.write(_claim_on(Path(self._scratch)))
        self._process = subprocess.Popen(
            # -P: a file in the working directory must not stand in for a library.
            [sys.executable, "-P", "-m", module, self._scratch],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env={**os.environ, **environment},
            start_new_session=True,
            bufsize=0,
        )
        assert self._process.stdin is not None
        self._lifeline = self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            # Not an argument, which other users could read.
            self._lifeline.write(f"{message}\n".encode())

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def refused(self) -> bool:
        """Whether it ended with an error that is meant for the user, and that a restart would not mend."""
        return self._process.returncode == _REFUSED

    def terminate(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        _kill_session(self._process.pid)
        self._process.wait()
        self._lifeline.close()
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._claim.close()


def _remove_abandoned_scratch(folder: Path) -> None:
    """What a parent and its child left when they were killed together."""
    for claim in folder.glob("sweeplaw-*/claim"):
        with contextlib.suppress(OSError):
            if claim.parent.lstat().st_uid != os.getuid() or not claim.is_file():
                continue
            with claim.open("rb") as file:
                if file.read(200) == _claim_on(claim.parent):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(claim.parent)


def _claim_on(scratch: Path) -> bytes:
    """What tells a scratch folder from a user's folder with such a name, and from a copy of one."""
    return b"sweeplaw may remove " + os.fsencode(scratch.name)


def run_as_child(work: Callable[[str, Path], object]) -> NoReturn:
    """Call `work(message, scratch)`. The whole session dies with it, a vital thread or the parent."""
    message = sys.stdin.readline()
    # Users' code that parses its arguments must find none of ours.
    _scratch.append(scratch := Path(sys.argv.pop()))
    start_vital_thread(sys.stdin.read)
    _end_session_after(lambda: work(message, scratch))


def before_exit(farewell: Callable[[], object]) -> None:
    """A courtesy that nothing may rely on: a child that is killed makes none."""
    _farewells.append(farewell)


def start_vital_thread(work: Callable[[], object]) -> None:
    threading.Thread(target=_end_session_after, args=(work,), daemon=True).start()


def _end_session_after(work: Callable[[], object]) -> NoReturn:
    status = 1
    try:
        work()
    except SweeplawError as error:
        status = _REFUSED
        print(f"error: {error}", file=sys.stderr, flush=True)
    except BaseException:
        traceback.print_exc()
    finally:
        _ending.acquire()
        _kill_session(os.getpid())
        for farewell in _farewells:
            (thread := threading.Thread(target=farewell, daemon=True)).start()
            thread.join(_FAREWELL_SECONDS)
        for scratch in _scratch:
            shutil.rmtree(scratch, ignore_errors=True)
        os._exit(status)


def _kill_session(session: int) -> None:
    """SIGKILL, since SQL holds all state: a stop is just a crash, and needs no second way to recover."""
    while members := [pid for pid in psutil.pids() if pid != os.getpid() and _lives_in(pid, session)]:
        for pid in members:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)


def _lives_in(pid: int, session: int) -> bool:
    try:
        return os.getsid(pid) == session and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except OSError, psutil.Error:
        return False
