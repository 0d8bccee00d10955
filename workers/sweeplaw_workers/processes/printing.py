"""What users' code prints, caught at the file descriptors, where loggers and C libraries write too.

It goes through a pipe and only its end is kept, so no amount of it fills a disk or the memory. The writer
puts marks in the same pipe to say whose turn it is.
"""

import codecs
import contextlib
import os
import re
import secrets
import sys
from collections.abc import Iterable, Sequence

from sweeplaw_trainers.contract.runs import Output

_MOST_BYTES = 64 * 1024
_READ_BYTES = 2**20
"""More than a pipe holds, so that no mark is read in halves."""


def print_into(pipe: int) -> None:
    for descriptor in (1, 2):
        os.dup2(pipe, descriptor)
    sys.stdout, sys.stderr = (
        os.fdopen(descriptor, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)
        for descriptor in (1, 2)
    )


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        # Users' code may have closed or replaced it.
        with contextlib.suppress(Exception):
            stream.flush()


def mark_turn(pipe: int, mark: bytes, places: Iterable[int]) -> None:
    """What is printed from now on belongs to the runs at these places in the pack."""
    flush()
    for number, place in enumerate(places):
        os.write(pipe, b"%s%s%d;" % (mark, b"+" if number else b"=", place))


class Printed:
    def __init__(self) -> None:
        self.pipe, self.writing_end = os.pipe()
        os.set_blocking(self.pipe, False)
        self.mark = secrets.token_hex(8).encode()
        self._marks = re.compile(self.mark + rb"([=+])(\d+);")
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.begin([])

    def begin(self, run_ids: Sequence[str]) -> None:
        """Until a mark says otherwise, what is printed belongs to all of a pack's runs."""
        self._run_ids, self._printers = run_ids, list(run_ids)
        self._texts: dict[str, str] = {}

    def read(self) -> None:
        try:
            first, *parts = self._marks.split(os.read(self.pipe, _READ_BYTES))
        except BlockingIOError:
            return
        self._keep(first)
        for sign, place, content in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            if sign == b"=":
                self._printers = []
            self._printers.append(self._run_ids[int(place)])
            self._keep(content)

    def take(self) -> list[Output]:
        """What is new, or the end of it."""
        self.read()
        texts, self._texts = self._texts, {}
        return [Output(run_id, text) for run_id, text in texts.items()]

    def last_words(self) -> list[Output]:
        """After a crash. The ends of the runs before went with the process, so those will print again."""
        return [output for output in self.take() if output.run_id in self._printers]

    def _keep(self, content: bytes) -> None:
        if text := self._decoder.decode(content):
            for run_id in self._printers:
                self._texts[run_id] = (self._texts.get(run_id, "") + text)[-_MOST_BYTES:]
