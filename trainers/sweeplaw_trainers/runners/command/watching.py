"""Monitoring one attempt of a program, from its launch to its ending."""

import re
import secrets
import signal
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import psutil

from sweeplaw_trainers.contract.runs import Ended, Point, Preempted, Restarted, Rewound, Run, Warned
from sweeplaw_trainers.files.transfer import retry_while_unavailable
from sweeplaw_trainers.logs.run_log import MetricRequest, RunLog
from sweeplaw_trainers.runners.base import Job, Supervision
from sweeplaw_trainers.runners.command.history import History
from sweeplaw_trainers.runners.command.launching import SIGTERM_MARKER, launch
from sweeplaw_trainers.runners.command.output import OutputReader
from sweeplaw_trainers.runners.command.run_directory import RunDirectory
from sweeplaw_trainers.runners.command.saver import Saver
from sweeplaw_trainers.runners.command.stored_log import LogWriter, replay_log
from sweeplaw_trainers.runners.command.tree import find_open_files, marked, send_signal, terminate_processes
from sweeplaw_trainers.runners.command.unsent_files import explain_unsent_file

_OUT_OF_MEMORY = re.compile(r"(?i)out ?of ?memory|MemoryError|bad_alloc|(cannot|can't|unable to) allocate")
_POLL_SECONDS = 0.05
_LOG_POLL_SECONDS = 0.5
_MAX_POLL_LOAD = 0.03
"""The fraction of one core that scanning the directory, or reading log files, may take."""
_MAX_REPORT_LOAD = 0.05
"""The same, for updating the history."""
_SHUTDOWN_SAVE_WAIT = 0.25
"""On a leaving node, the fraction of the grace period for which a save in progress delays SIGTERM."""


class Watcher:
    def __init__(self, run: Run, job: Job, supervision: Supervision, directory: RunDirectory) -> None:
        """Raises Stopped if the run is stopped while the log of its earlier attempts is unavailable."""
        self._run = run
        self._job = job
        self._supervision = supervision
        self._directory = directory
        self._request = MetricRequest.from_specs(
            [{"objective": {"metric": job.allowance.objective}, **job.spec}]
        )
        self._log = RunLog(self._request, {*run.config, "seed"})
        has_whole_log = not run.files or replay_log(
            run.log if self._is_first_node else (), self._get_chunk, self._log
        )
        self._history = History(run, self._request, self._log, has_whole_log=has_whole_log)
        self._log_writer = LogWriter(
            run.id, job.placement.rank, bool(run.files), directory.path.parent, supervision.key_prefix
        )
        self._saver = Saver(run, job, supervision, directory, self._log_writer)
        self._output = OutputReader(
            job.channel, self._log, self._log_writer, supervision.redactor, directory.path, self._saver.stamps
        )
        self._reported_length = 0
        self._verdict: Literal["pruned", "diverged", "hung", "stopped"] | None = None
        self._sigterm_marker = directory.path.with_name(SIGTERM_MARKER)
        self._cpu_seconds = 0.0
        self._checked_alive_at = self._next_scan_at = self._next_report_at = time.monotonic()
        self._next_log_read_at = time.monotonic() + _LOG_POLL_SECONDS

    def watch(self) -> None:
        """Run the program, store its files and emit its ending. A program that was stopped has no ending.

        Raises:
            Preempted: A signal from outside terminated the program.
            Stopped: The last generation could not be stored before the supervisor had to exit.
        """
        channel = self._job.channel
        if changed_input := self._directory.find_changed_input():
            return self._reject_attempt(changed_input)
        oom_kill_count, older_pids, mark = _count_oom_kills(), set(psutil.pids()), secrets.token_hex(8)
        try:
            self._process = launch(self._run, self._job, self._directory, mark)
        except (OSError, ValueError) as error:
            return channel.emit(Ended(self._run.id, "failed", f"Its program could not be started: {error}"))
        self._output.attach(self._process)
        self._find_processes = partial(marked, mark, self._process.pid, older_pids)
        try:
            while self._process.poll() is None and not self._verdict:
                self._output.read_output(_POLL_SECONDS)
                self._poll()
            if self._verdict in ("stopped", "pruned"):
                self._suspend_between_saves()
        finally:
            is_complete = self._terminate()
        self._output.read_log_files(self._saver.stamps)
        if self._verdict not in ("pruned", "diverged"):
            self._report_history(
                is_final=not (self._verdict or self._has_received_sigterm or self._process.returncode)
            )
        self._saver.report_upload()
        if changed_input := self._directory.find_changed_input():
            return self._reject_attempt(changed_input)
        try:
            ending = self._classify_exit(was_oom_killed=_count_oom_kills() > oom_kill_count)
        except Preempted:
            self._saver.finish(None, is_complete=is_complete, has_advanced=self._has_advanced)
            raise
        ending = ending and explain_unsent_file(ending, self._directory)
        if ending and ending.state != "not_resumed":
            for event in self._history.summarize():
                channel.emit(event)
            # No request has this digest, so any correction parses the log again.
            digest = "unparsed" if self._output.parser_error else self._request.digest
            ending = replace(ending, request_digest=digest if self._history.has_whole_log else None)
        # A program on another node has no ending, but its files are a result if it exited with 0.
        has_advanced = self._has_advanced or (not ending and not self._verdict)
        return self._saver.finish(ending, is_complete=is_complete, has_advanced=has_advanced)

    def _get_chunk(self, key: str) -> bytes | None:
        return retry_while_unavailable(
            lambda: self._supervision.file_store.get(key),
            lambda: self._job.channel.keep_going(resumable=False),
        )

    @property
    def _is_first_node(self) -> bool:
        return self._job.placement.rank == 0

    @property
    def _has_advanced(self) -> bool:
        """Whether this attempt has trained, which shows that it could load the files it started from."""
        return self._history.has_advanced or self._saver.has_saved_checkpoint

    def _poll(self) -> None:
        now = time.monotonic()
        if now > self._next_scan_at:
            started = time.thread_time()
            if self._observe_directory() and self._saver.is_upload_due:
                # The stored log must reach the checkpoint, since a resumed run's history is read from it.
                self._output.read_output(0)
                self._output.read_log_files(self._saver.stamps)
                self._saver.start_upload(has_advanced=self._has_advanced)
            self._saver.start_log_upload_if_due()
            self._next_scan_at = now + max(_POLL_SECONDS / 2, (time.thread_time() - started) / _MAX_POLL_LOAD)
        # The points that precede a generation must be stored before it.
        has_finished_upload = self._saver.has_finished_upload
        if now > self._next_log_read_at or has_finished_upload:
            started = time.thread_time()
            self._output.read_output(0)
            self._output.read_log_files(self._saver.stamps)
            self._next_log_read_at = now + max(
                _LOG_POLL_SECONDS, (time.thread_time() - started) / _MAX_POLL_LOAD
            )
        if (
            now > self._next_report_at or has_finished_upload
        ) and self._output.text_length > self._reported_length:
            started = time.thread_time()
            self._report_history()
            self._next_report_at = now + (time.thread_time() - started) / _MAX_REPORT_LOAD
        if has_finished_upload:
            self._saver.report_upload()
        if (
            now - max(self._output.last_output_at, self._checked_alive_at) > self._timeout
            and not self._has_computed()
        ):
            self._verdict = self._verdict or "hung"
        if not self._job.channel.keep_going(resumable=False):
            self._verdict = self._verdict or "stopped"

    def _observe_directory(self) -> bool:
        return self._saver.observe(
            lambda: find_open_files(self._find_processes(), self._directory.path), self._log.count_reports()
        )

    def _suspend_between_saves(self) -> None:
        """Wait for a moment with no save in progress, and leave the processes suspended in it.

        The wait is bounded by the grace period. Suspending keeps a save from starting before SIGTERM arrives.
        """
        started = time.monotonic()
        while self._process.poll() is None:
            fraction = _SHUTDOWN_SAVE_WAIT if self._supervision.is_node_leaving() else 1
            if time.monotonic() - started > fraction * self._supervision.grace_seconds:
                return
            if self._observe_directory():
                processes = self._find_processes()
                send_signal(processes, signal.SIGSTOP)
                if self._observe_directory():
                    return
                send_signal(processes, signal.SIGCONT)
            self._output.read_output(_POLL_SECONDS / 2)

    def _terminate(self) -> bool:
        """Terminate the remaining processes, and return whether the directory holds a complete save."""
        has_exited = self._process.poll() is not None
        if self._supervision.is_node_leaving() and has_exited and not self._verdict:
            # Slurm and Kubernetes signal every process, so the exit may be the program's response.
            self._verdict = "stopped"
        elif self._verdict == "stopped" and has_exited and not self._supervision.is_node_leaving():
            self._verdict = None
        if not (has_exited or self._sigterm_marker.exists()):
            # On a full disk the program must still get its grace period.
            with suppress(OSError):
                self._sigterm_marker.touch()
        # The program may be saving, and must not block on a full pipe.
        was_killed = terminate_processes(
            self._find_processes,
            self._supervision.grace_seconds,
            partial(self._output.read_output, _POLL_SECONDS),
        )
        status = self._process.wait()
        self._output.close()
        signal_ns = self._sigterm_marker.stat().st_ctime_ns if self._sigterm_marker.exists() else None
        self._has_received_sigterm = signal_ns is not None or self._output.has_logged_sigterm
        if _get_fatal_signal(status):
            # A handler may save and then raise the signal again, and a wrapper dies while its child saves.
            was_killed |= signal_ns is None or not self._saver.has_written_since(signal_ns)
        is_complete = self._saver.check_final_state(
            signal_ns, self._log.count_reports(), was_killed=was_killed
        )
        return is_complete or not (status or self._verdict or self._has_received_sigterm)

    @property
    def _timeout(self) -> float:
        return self._job.spec.get("resources", {}).get("timeout", 3600)

    def _has_computed(self) -> bool:
        """Since it was last asked. A program may work for hours and print only at the end."""
        seconds = 0.0
        for process in self._find_processes():
            with suppress(psutil.Error):
                seconds += sum(process.cpu_times()[:4])
        previous_seconds, self._cpu_seconds = self._cpu_seconds, seconds
        self._checked_alive_at = time.monotonic()
        return abs(seconds - previous_seconds) > self._timeout / 50

    def _report_history(self, *, is_final: bool = False) -> None:
        self._reported_length = self._output.text_length
        events: list[Point | Rewound | Warned] = []
        with self._output.catch_parser_error():
            events = self._history.update(is_final=is_final)
        if not self._is_first_node:
            return
        stopping, is_running = self._job.allowance.stopping, self._process.returncode is None
        for event in events:
            self._job.channel.emit(event)
            if isinstance(event, Point) and is_running and stopping and stopping.losers([event]):
                self._verdict = self._verdict or "pruned"
        if is_running and self._history.has_diverged:
            self._verdict = "diverged"

    def _reject_attempt(self, changed_input: Path) -> None:
        error = (
            f"Its input {changed_input} changed during the sweep, so its results were discarded. It is "
            "too large to copy for each run: restore it, and make the program write to another path."
        )
        self._job.channel.emit(Restarted((self._run.id,)))
        self._job.channel.emit(Ended(self._run.id, "failed", error, pauses_sweep=True))

    def _classify_exit(self, *, was_oom_killed: bool) -> Ended | None:
        run_id, status, tail = self._run.id, self._process.returncode, self._output.format_tail()
        if self._verdict == "stopped":
            return None
        if self._verdict in ("pruned", "diverged"):
            return Ended(run_id, self._verdict)
        if self._verdict == "hung":
            return Ended(
                run_id, "failed", f"It hung: it neither printed nor computed for {self._timeout:g} s.{tail}"
            )
        fatal_signal = _get_fatal_signal(status)
        if status and (was_oom_killed if fatal_signal == signal.SIGKILL else _OUT_OF_MEMORY.search(tail)):
            return Ended(run_id, "failed", f"It ran out of memory.{tail}")
        if self._has_received_sigterm or fatal_signal in (signal.SIGKILL, signal.SIGTERM):
            name = "SIGKILL" if fatal_signal == signal.SIGKILL else "SIGTERM"
            raise Preempted(f"it received {name} from outside.{tail}")
        if status < 0:
            exit_description = f"was ended by the signal {signal.strsignal(-status)!r}"
        else:
            exit_description = f"exited with status {status}"
        if self._is_first_node and self._run.files and not self._has_resumed(status):
            reason = (
                f"it did not resume from its saved files: it {exit_description} before it advanced.{tail}"
            )
            return Ended(run_id, "not_resumed", reason)
        if status:
            return Ended(run_id, "failed", f"It {exit_description}.{tail}")
        return self._classify_result(tail) if self._is_first_node else None

    def _has_resumed(self, status: int) -> bool:
        is_silent = not self._request.requires_objective
        return self._has_advanced or (status == 0 and is_silent and self._saver.has_changed_state)

    def _classify_result(self, tail: str) -> Ended:
        if error := self._output.parser_error:
            advice = "After an upgrade of sweeplaw, `sweeplaw edit --objective` parses it again."
            message = f"Its log could not be parsed. {advice}\n{error}"
            return Ended(self._run.id, "failed", message, has_exited_cleanly=True)
        ending = self._history.classify_result()
        return replace(ending, error=ending.error + tail) if ending.error else ending


def _get_fatal_signal(status: int) -> int | None:
    """A shell reports a command that a signal terminated as 128 plus the signal's number."""
    if status - 128 in (signal.SIGKILL, signal.SIGTERM):
        return status - 128
    return -status if status < 0 else None


def _count_oom_kills() -> int:
    """Only Linux reports them."""
    with suppress(OSError):
        if match := re.search(r"oom_kill (\d+)", Path("/proc/vmstat").read_text()):
            return int(match[1])
    return 0
