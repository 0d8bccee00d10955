"""Analyses of one sweep take turns, and those that wait together share their work.

Python computes one thing at a time anyway, and each reading of a large sweep holds hundreds of megabytes. No
answer is stale: a caller shares only a reading that began after it had asked.
"""

import itertools
import threading
from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakValueDictionary

_clock = itertools.count()


class Turns:
    """It lasts only while someone waits in it, and so does what it holds."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._read_at = -1
        self._what: Hashable = None
        self._table: Any = None
        self._answers: dict[Hashable, Any] = {}

    def take[Table, Answer](
        self, what: Hashable, read: Callable[[], Table], question: Hashable, answer: Callable[[Table], Answer]
    ) -> Answer:
        """Equal `what`s name the same table, and equal `question`s the same answer to it."""
        asked_at = next(_clock)
        with self._lock:
            if self._read_at < asked_at or self._what != what:
                self._read_at, self._table, self._answers = -1, None, {}
                began_at = next(_clock)
                self._table, self._what, self._read_at = read(), what, began_at
            if question not in self._answers:
                self._answers[question] = answer(self._table)
            return self._answers[question]


_turns = WeakValueDictionary[Hashable, Turns]()
_turns_lock = threading.Lock()


def turns_at(subject: Hashable) -> Turns:
    with _turns_lock:
        return _turns.setdefault(subject, Turns())
