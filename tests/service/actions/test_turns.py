import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from sweeplaw.actions import turns
from tests.support.sweeps import eventually


def test_those_who_wait_share_a_reading_that_began_after_they_asked(monkeypatch):
    stored, readings, answered, may_end, ticks = ["old"], [], [], threading.Event(), []
    monkeypatch.setattr(turns, "_clock", (ticks.append(0) or len(ticks) for _ in range(99)))

    def read():
        readings.append(stored[0])
        may_end.wait()
        return readings[-1]

    def ask(question):
        return turns.turns_at("sweep").take(
            None, read, question, lambda own: answered.append(own) or own + question
        )

    with ThreadPoolExecutor(7) as threads:
        first = threads.submit(ask, "a")
        eventually(lambda: readings)
        stored[0] = "new"
        later = threads.map(ask, "ababab")
        eventually(lambda: len(ticks) == 8)
        assert turns.turns_at("another sweep").take(None, lambda: 1, None, str) == "1"
        may_end.set()
        assert (first.result(), list(later)) == ("olda", ["newa", "newb"] * 3)
    assert (readings, answered) == (["old", "new"], ["old", "new", "new"])
    kept = weakref.ref(turns.turns_at("sweep"))
    assert kept() is None


def test_a_reading_that_fails_is_not_shared():
    own = turns.Turns()
    with pytest.raises(ZeroDivisionError):
        own.take(None, lambda: 1 / 0, None, str)
    assert own.take(None, lambda: 1, None, str) == "1"
