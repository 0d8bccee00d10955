"""A process that trains packs: those of built-in code, or those of one sweep of a user's."""

import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from sweeplaw_workers.loading import loading_libraries

with loading_libraries():
    import torch
    import yaml  # noqa: F401  Every supervisor would import it again.
    from threadpoolctl import threadpool_limits

    from sweeplaw_trainers.catalog.plugins import Plugins
    from sweeplaw_trainers.contract.data import RawData
    from sweeplaw_trainers.contract.runs import Ended, Event, Stopped, Turn, Weights
    from sweeplaw_trainers.engine import device_answers, warm_up
    from sweeplaw_trainers.runners import RUNNERS
    from sweeplaw_trainers.runners.base import Job
    from sweeplaw_workers.detached.supervisor import Supervise, become_supervisor
    from sweeplaw_workers.file_store.access import NodeFileStore
    from sweeplaw_workers.processes import datasets, forking, printing
    from sweeplaw_workers.processes.leaks import Leaks, has_children
    from sweeplaw_workers.processes.orders import Ask, News, Setup, Train, Tried, WindDown
    from sweeplaw_workers.processes.weights import upload_weights
    from sweeplaw_workers.protocol import Device, Pack, StopRequest
    from sweeplaw_workers.watchdog import start_watchdog

_STAND_IN = "SWEEPLAW_CPU_STANDS_IN_FOR_GPU"
"""For tests of scheduling on a machine without one."""
_CHILD_GRACE_SECONDS = 10.0
"""For the processes that a loop leaves behind."""


class _Mailbox:
    """The line between the thread that trains a pack and the one that answers the worker."""

    def __init__(self, pack: Pack, setup: Setup, pipe: int | None) -> None:
        self.stop_request: StopRequest = "go"
        self.alive_at = time.monotonic()
        self.is_done = False
        self.has_news = threading.Event()
        """Set where the worker should not wait for its usual moment."""
        self.is_spent = False
        self.failure: str | None = None
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._places = {run.id: place for place, run in enumerate(pack.runs)}
        self._pack, self._node_key = pack, setup.node_key
        self._pipe, self._mark = pipe, setup.mark

    def emit(self, event: Event) -> None:
        if isinstance(event, Weights) and (address := self._pack.file_store):
            store = NodeFileStore(self._node_key, lambda: address)
            event = upload_weights(event, store, self._pack.id, lambda: self.keep_going(resumable=False))
        if not isinstance(event, Turn):
            if isinstance(event, Ended):
                printing.flush()
            self._events.put(event)
        elif self._pipe is not None and len(self._places) > 1:
            printing.mark_turn(self._pipe, self._mark, map(self._places.__getitem__, event.run_ids))

    def keep_going(self, resumable: bool = True) -> bool:
        self.alive_at = time.monotonic()
        return self.stop_request == "go" or (self.stop_request == "yield" and not resumable)

    def collect(self) -> list[Event]:
        return [self._events.get() for _ in range(self._events.qsize())]


class _Trainer:
    def __init__(self, line: Connection[Any, Any], setup: Setup, pipe: int | None) -> None:
        self._line, self._setup, self._pipe = line, setup, pipe
        if self._setup.folder:
            os.environ.update(self._setup.environment)
            start_watchdog(_CHILD_GRACE_SECONDS, self._setup.scratch)
        if (threads := os.environ["OMP_NUM_THREADS"]).isdecimal() and int(threads) > 1:
            torch.set_num_threads(int(threads))
            threadpool_limits(int(threads))
        self._device = _device_for(self._setup.device)
        self._plugins = Plugins(self._setup.folder)
        self._is_loaded = False
        self._leaks = Leaks()
        self._packs: queue.SimpleQueue[tuple[Train, _Mailbox]] = queue.SimpleQueue()

    def serve(self) -> NoReturn:
        """Training has the main thread, where users' code can set signal handlers."""
        if not self._setup.folder:
            self._line.send(_try(self._device))
        threading.Thread(target=self._answer, daemon=True).start()
        while True:
            (pack, data_file), mailbox = self._packs.get()
            try:
                self._train(pack, datasets.mapped(data_file) if data_file else None, mailbox)
                mailbox.is_spent = mailbox.is_spent or not self._is_fresh() or self._must_end(mailbox)
            except Stopped:
                mailbox.is_spent = True
            except Exception:
                mailbox.failure = traceback.format_exc()
            printing.flush()
            mailbox.is_done = True
            mailbox.has_news.set()

    def _answer(self) -> NoReturn:
        try:
            while True:
                match order := self._line.recv():
                    case Train():
                        mailbox = _Mailbox(order.pack, self._setup, self._pipe)
                        self._packs.put((order, mailbox))
                    case WindDown():
                        mailbox.stop_request = order.stop_request
                    case Ask():
                        mailbox.has_news.wait(0 if mailbox.is_done else order.seconds)
                        mailbox.has_news.clear()
                        done = mailbox.is_done
                        silent, events = time.monotonic() - mailbox.alive_at, pickle.dumps(mailbox.collect())
                        fate = mailbox.is_spent, mailbox.failure
                        self._line.send(News(events, silent, done, *fate, self._plugins.stamps))
        except EOFError:
            pass
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _train(self, pack: Pack, data: RawData | None, mailbox: _Mailbox) -> None:
        if pack.code and not self._is_loaded:
            try:
                self._plugins.load(pack.code.modules)
            except Exception, SystemExit:
                for run in pack.runs:
                    mailbox.emit(Ended(run.id, "failed", traceback.format_exc()))
                mailbox.is_spent = True
                return
            self._plugins.note_state()
            self._is_loaded = True
        given = pack.allowance, self._plugins, data, pack.data_folder, self._is_fresh
        job = Job(pack.runs, self._device, mailbox, *given, pack.spec, pack.placement)
        RUNNERS[pack.runner].train(job)

    def _must_end(self, mailbox: _Mailbox) -> bool:
        """Whether users' code may have left a process behind, which the end of this one takes along."""
        return bool(self._setup.folder) and (mailbox.stop_request == "stop" or has_children())

    def _is_fresh(self) -> bool:
        """Whether a run that began now would find the process as the first one did."""
        # Asking would take some of the memory of a GPU that only a program uses.
        is_untouched = self._device == "cuda" and not torch.cuda.is_initialized()
        if not (is_untouched or device_answers(self._device)):
            return False
        return not (self._setup.folder and (self._plugins.why_not_fresh() or self._leaks.have_built_up()))


def _device_for(slot: Device) -> str:
    return "cuda" if slot == "gpu" and not os.environ.get(_STAND_IN) else "cpu"


def _try(device: str) -> Tried:
    try:
        # Where the driver is too old for torch, this raises and says so.
        gpu_memory = torch.cuda.mem_get_info()[1] if device == "cuda" else None
        with loading_libraries():
            warm_up(device)
    except Exception as error:
        return Tried(
            None, f"it cannot train on its {'GPU' if device == 'cuda' else 'CPU'}: {str(error)[-300:]}"
        )
    return Tried(gpu_memory, None)


def _outlast_sigterm() -> None:
    """Where its node has it blocked. It must live to save its runs, but its children must stay mortal."""
    if signal.SIGTERM in signal.pthread_sigmask(signal.SIG_BLOCK, ()):
        signal.signal(signal.SIGTERM, lambda *_: None)
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})


def _work(line: int, pipe: int | None = None) -> NoReturn:
    _outlast_sigterm()
    connection: Connection[Any, Any] = Connection(line)
    order = connection.recv()
    if isinstance(order, Supervise):
        become_supervisor(order, confirm_start=lambda: connection.send(None))
    if pipe is not None:
        printing.print_into(pipe)
    _Trainer(connection, order, pipe).serve()


if __name__ == "__main__":
    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    sys.argv[0] = "sweeplaw"
    forking.serve(_work)
