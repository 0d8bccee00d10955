"""Reading a program's output and log files."""

import fcntl
import os
import re
import select
import subprocess
import time
import traceback
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sweeplaw_trainers.contract.redaction import Redactor
from sweeplaw_trainers.contract.runs import Channel, Output, Stream
from sweeplaw_trainers.logs.run_log import RunLog
from sweeplaw_trainers.logs.text import LineDecoder, drop_redrawn_lines
from sweeplaw_trainers.runners.command.launching import METRICS
from sweeplaw_trainers.runners.command.record_files import JsonLinesReader, TensorBoardReader
from sweeplaw_trainers.runners.command.stored_log import LogWriter
from sweeplaw_trainers.runners.opaque import OUTPUT_FOLLOWS

_LIGHTNING_SIGTERM = re.compile(r"\[rank: \d+\] Received SIGTERM: 15")
_PIPE_BYTES = 2**20
_TAIL_LINES, _TAIL_LINE_LENGTH = 20, 500


class OutputReader:
    def __init__(
        self,
        channel: Channel,
        log: RunLog,
        log_writer: LogWriter,
        redactor: Redactor,
        directory: Path,
        restored: Iterable[str],
    ) -> None:
        """`restored` are the paths in `directory` that an earlier attempt wrote."""
        self._channel = channel
        self._log = log
        self._log_writer = log_writer
        self._redactor = redactor
        self.has_logged_sigterm = False
        """Lightning logs the signal and exits with 0, which a launcher or a shell script passes on."""
        self.last_output_at = time.monotonic()
        self.parser_error: str | None = None
        self.text_length = 0
        """How much has been added to the log."""
        self._json_lines = JsonLinesReader(directory.with_name(METRICS))
        self._tensorboard = TensorBoardReader(directory, restored)
        self._decoder = LineDecoder()
        self._tail: deque[str] = deque(maxlen=_TAIL_LINES)

    def attach(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout is not None
        self._process = process
        self._pipe = process.stdout
        # With a larger buffer, `print` does not block while a large directory is scanned. Only Linux has it.
        with suppress(OSError, AttributeError):
            fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def read_output(self, timeout: float) -> bool:
        """Process the available output, waiting up to `timeout` seconds. Return whether there was any."""
        if not select.select([self._pipe], [], [], timeout)[0]:
            return False
        if content := os.read(self._pipe.fileno(), _PIPE_BYTES):
            self.last_output_at = time.monotonic()
            self._add_output(self._decoder.decode(content))
        else:
            time.sleep(min(timeout, 0.001))
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout)
        return bool(content)

    def read_log_files(self, paths: Iterable[str]) -> None:
        self._add_text("records", self._json_lines.read_new_lines() + self._tensorboard.read_new_lines(paths))

    def close(self) -> None:
        """Process the rest of the output, once every process has exited."""
        deadline = time.monotonic() + 1
        while self.read_output(0) and time.monotonic() < deadline:
            pass
        self._add_output(self._decoder.decode(b"", is_final=True))
        self._pipe.close()

    @contextmanager
    def catch_parser_error(self) -> Iterator[None]:
        """A fault in the parser must not end hours of training, whose log can be parsed again later."""
        try:
            yield
        except Exception:
            self.parser_error = self.parser_error or traceback.format_exc()

    def format_tail(self) -> str:
        """Return the last lines, as the end of an error message."""
        lines = "".join(f"\n  {self._redactor.redact_text(line)[:_TAIL_LINE_LENGTH]}" for line in self._tail)
        return f" {OUTPUT_FOLLOWS}{lines}" if lines else " It printed nothing."

    def _add_output(self, text: str) -> None:
        self._add_text("output", text)
        self.has_logged_sigterm |= bool(_LIGHTNING_SIGTERM.search(text))
        if lines := drop_redrawn_lines(text):
            self._tail += filter(str.strip, lines.split("\n"))
            self._channel.emit(Output(self._log_writer.run_id, lines))

    def _add_text(self, stream: Stream, text: str) -> None:
        if text:
            self.text_length += len(text)
            self._log_writer.append(stream, self._redactor.redact_text(text))
            with self.catch_parser_error():
                self._log.add_text(stream, text)
