"""Training processes that start in milliseconds: each is forked from one that has only imported torch.

A Ray worker cannot be forked, as it has threads. multiprocessing's fork server would import the worker's main
module, and with it Ray, in every child.
"""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import Any, NoReturn

_PARENT = os.getppid()
_SERVERS_OWN = frozenset(
    {
        f"SWEEPLAW_{name}"
        for name in ("TOKEN", "CLUSTER_TOKEN", "DATABASE_URL", "FILES", "WEBHOOK", "SECRET_KEY")
    }
    | {f"PG{name}" for name in ("HOST", "HOSTADDR", "DATABASE", "USER", "PASSWORD", "PASSFILE", "SERVICE")}
    | {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}
)
_LAUNCHER_VARIABLE = re.compile(
    r"SLURM_(?!TMPDIR$|CONF$).*|(PMI|PMIX|OMPI_COMM_WORLD|TORCHELASTIC|JSM_NAMESPACE)_.*|(LOCAL_)?(RANK|WORLD_SIZE)"
)
"""These describe the worker's own job. Lightning, Accelerate and JAX would take them for the run's."""


def users_environment() -> dict[str, str]:
    """This process's, without its launcher's variables or the server's secrets, which code may log."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.upper() not in _SERVERS_OWN and not _LAUNCHER_VARIABLE.fullmatch(name)
    }


def _start(module: str, end: socket.socket, environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        # -P: a file in the working directory must not stand in for a library.
        [sys.executable, "-P", "-m", module, str(end.fileno())],
        stdin=subprocess.DEVNULL,
        env=environment,
        pass_fds=[end.fileno()],
        # Ray kills a worker's process group, which would leave no one to kill the children.
        process_group=0,
    )


def share(module: str, path: Path) -> None:
    """Start importing it now, once for all the ForkServers that are given the path."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen(socket.SOMAXCONN)
        _start(module, listener, users_environment())


class ForkServer:
    """`python -m module`, where the module calls `serve`. It and its children end when this process does."""

    def __init__(self, module: str, environment: Mapping[str, str], shared: str | None = None) -> None:
        environment, ours = {**users_environment(), **environment}, socket.socket(socket.AF_UNIX)
        if shared is None or ours.connect_ex(shared):
            ours.close()
            ours, theirs = socket.socketpair()
            with theirs:
                self._process = _start(module, theirs, environment)
        self._line: Connection[Any, Any] = Connection(ours.detach())
        self._line.send((environment, os.nice(0)))

    @property
    def is_alive(self) -> bool:
        """It speaks only when it is asked, so a line that can be read has been closed."""
        return not self._line.poll()

    def fork(self, descriptors: Sequence[int]) -> int:
        """The id of a new process, which is given copies of the descriptors."""
        self._line.send(("fork", len(descriptors)))
        for descriptor in descriptors:
            send_handle(self._line, descriptor, 0)
        return self._line.recv()

    def kill(self, pid: int) -> int:
        """With all that it has started. Returns its exit code, which is minus the signal that ended it."""
        self._line.send(("kill", pid))
        return self._line.recv()


def serve(work: Callable[..., object]) -> NoReturn:
    """Each child calls `work` with its descriptors."""
    end = socket.socket(fileno=int(sys.argv.pop()))
    line: Connection[Any, Any] = Connection((end if _is_connected(end) else _fork_for_each(end)).detach())
    children: set[int] = set()
    # A parent that ignores this hands that down, and no exit code could then be read.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        environment, niceness = line.recv()
        os.environ.update(environment)
        # Ray lowers its workers' priority, and training must not starve them or the server.
        os.nice(max(niceness - os.nice(0), 0))
        while True:
            order, number = line.recv()
            if order == "kill":
                children.remove(number)
                line.send(_kill(number))
                continue
            descriptors = [recv_handle(line) for _ in range(number)]
            if not (pid := os.fork()):
                line.close()
                _be_a_child(work, descriptors)
            os.setpgid(pid, pid)
            children.add(pid)
            for descriptor in descriptors:
                os.close(descriptor)
            line.send(pid)
    finally:
        for pid in children:
            _kill(pid)
        os._exit(0)


def _is_connected(end: socket.socket) -> bool:
    try:
        end.getpeername()
    except OSError:
        return False
    return True


def _fork_for_each(listener: socket.socket) -> socket.socket:
    """Returns in a new process for each connection."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So that they leave no zombies.
    listener.settimeout(1)
    while os.getppid() == _PARENT:
        with contextlib.suppress(TimeoutError):
            connection, _ = listener.accept()
            if not os.fork():
                listener.close()
                return connection
            connection.close()
    os._exit(0)


def _be_a_child(work: Callable[..., object], descriptors: Sequence[int]) -> NoReturn:
    try:
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        work(*descriptors)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)


def _kill(pid: int) -> int:
    # macOS refuses to signal a group whose processes have all ended.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
