"""The Tune trial that trains one pack."""

import os
import queue
import signal
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray import tune

from sweeplaw_workers.detached.attachment import Attachment
from sweeplaw_workers.detached.node import NodeDirectory
from sweeplaw_workers.processes.orders import Tried
from sweeplaw_workers.processes.pool import ProcessPool
from sweeplaw_workers.protocol import Pack, Progress, StopRequest
from sweeplaw_workers.ray.slots import WorkerInfo, cores_beside
from sweeplaw_workers.version import source_fingerprint

_IDLE_SECONDS = 0.15
_LARGE_REPORT_BYTES = 2**20


class Report:
    """News for the driver. Tune formats every result as text and keeps the last, so this hides the events."""

    def __init__(self, info: WorkerInfo, news: list[Progress], *, is_node_leaving: bool) -> None:
        self.info = info
        self._news = news
        # `sweeplaw worker` has it blocked here, so it stays pending.
        self.is_signalled = is_node_leaving or signal.SIGTERM in signal.sigpending()

    def take(self) -> list[Progress]:
        news, self._news = self._news, []
        return news


class PackTrainable(tune.Trainable):
    """Starts idle and is handed its pack once it is warm, so that no run waits on an actor that cannot start.

    Training has a process of its own, and goes on while reports make their way to the driver. The
    driver's own calls come on a second thread, and only queue a command for `step`.
    """

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([config["request"]])

    def setup(self, config: dict[str, Any]) -> None:
        self._node = NodeDirectory.from_environment(ray.get_runtime_context().get_node_id())
        self._pool, self._info = self._warm_up(config)
        self._gap = 0.0
        self._commands: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.reset_config(config)

    def _warm_up(self, config: dict[str, Any]) -> tuple[ProcessPool, WorkerInfo]:
        node: Any = ray._private.worker.global_worker.node
        session = Path(node.get_session_dir_path())
        node_id = ray.get_runtime_context().get_node_id()
        share = config["request"].get("GPU")
        cores = cores_beside(share, node_id) if share else 1
        pool = ProcessPool("gpu" if share else "cpu", session, cores, self._node.key)
        gpu = "".join(map(str, ray.get_gpu_ids()[:1]))
        gpu_memory, problem = self._probe_device(pool, gpu)
        pack_ids = tuple(spool.pack_id for spool in self._node.list_spools())
        return pool, WorkerInfo(node_id, gpu_memory, source_fingerprint(), problem, cores, gpu, pack_ids)

    def _probe_device(self, pool: ProcessPool, gpu: str) -> Tried:
        """A GPU is not probed while programs run, since a CUDA context could exhaust their memory."""
        cached = self._node.path / f"gpu-memory-{gpu}"
        if self._node.has_running_packs and cached.exists():
            return Tried(int(cached.read_text() or 0) or None, None)
        tried = pool.probe_device()
        if tried.gpu_memory:
            cached.write_text(str(tried.gpu_memory))
        return tried

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._idle_since = time.monotonic()
        self._pack_id = ""
        """Of the pack that is being followed."""
        self._attachment: Attachment | None = None
        self._is_done = False
        self._stop_requests: dict[str, StopRequest] = {}
        self._obeyed: StopRequest = "go"
        return True

    def pace(self, gap: float) -> None:
        """The least seconds between reports, short of urgent news."""
        self._gap = gap

    def assign(self, pack: Pack, references: list[Any]) -> None:
        """The references are in a list, since Ray would fetch a bare one for every pack."""
        self._commands.put(partial(self._start_pack, _apply_node_settings(pack), *references))

    def reattach(self, pack: Pack, stored_sequence: int) -> None:
        self._commands.put(partial(self._reattach_pack, _apply_node_settings(pack), stored_sequence))

    def acknowledge(self, stored_sequence: int) -> None:
        if self._attachment:
            self._attachment.acknowledge(stored_sequence)

    def close_pack(self) -> None:
        """End the trial of a detached pack, whose spool is kept until the scheduler has released it."""
        self._commands.put(self._close_attachment)

    def discard_spools(self, pack_id: str) -> None:
        for spool in self._node.list_spools():
            if spool.pack_id == pack_id:
                spool.remove()

    def wind_down(self, pack_id: str, stop_request: StopRequest) -> None:
        if self._stop_requests.get(pack_id) != "stop":
            self._stop_requests[pack_id] = stop_request

    def step(self) -> dict[str, Any]:
        if not self._pack_id:
            self._run_next_command()
        news = self._follow() if self._pack_id else []
        if news and news[-1].done:
            self._pack_id, self._is_done = "", self._attachment is None
        return {
            "done": self._is_done,
            "report": Report(self._info, news, is_node_leaving=self._node.is_leaving),
        }

    def _run_next_command(self) -> None:
        self._pool.end_idle_processes()
        # Each report has the driver look for work, which is likeliest just after the last.
        idle = time.monotonic() - self._idle_since
        try:
            command = self._commands.get(timeout=max(min(0.005 + idle / 20, _IDLE_SECONDS), self._gap))
        except queue.Empty:
            return
        command()

    def _start_pack(self, pack: Pack, data: Any, archive: Any) -> None:
        self._pack_id = pack.id
        if pack.is_detached:
            self._attachment = Attachment(self._node, pack, stored_sequence=0)
            self._attachment.start(ray.get(archive), partial(self._pool.start_supervisor, self._node))
        else:
            self._pool.begin(pack, lambda: ray.get(data), lambda: ray.get(archive))

    def _reattach_pack(self, pack: Pack, stored_sequence: int) -> None:
        self._pack_id = pack.id
        self._attachment = Attachment(self._node, pack, stored_sequence)
        self._attachment.reattach(partial(self._pool.start_supervisor, self._node))

    def _close_attachment(self) -> None:
        assert self._attachment is not None
        self._attachment.close()
        self._is_done = True

    def _follow(self) -> list[Progress]:
        training = self._attachment or self._pool
        news: list[Progress] = []
        due, size = time.monotonic() + self._gap, 0
        while not (news and (news[-1].done or time.monotonic() > due or size > _LARGE_REPORT_BYTES)):
            if (stop_request := self._stop_requests.get(self._pack_id, "go")) != self._obeyed:
                training.wind_down(stop_request)
                self._obeyed = stop_request
            news.append(training.progress())
            size += len(news[-1].pickled_events)
        return news


def _apply_node_settings(pack: Pack) -> Pack:
    """The node's own data directory and grace period take precedence over the server's."""
    return replace(
        pack,
        data_folder=Path(os.environ.get("SWEEPLAW_DATA") or pack.data_folder).expanduser(),
        grace_seconds=float(os.environ.get("SWEEPLAW_GRACE_SECONDS") or pack.grace_seconds),
    )
