import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from sweeplaw.core.errors import InvalidInput
from sweeplaw.scheduler.announcing import Announcer
from sweeplaw.store import announcements, leases
from sweeplaw.system.settings import Settings
from tests.support.postgres import free_port
from tests.support.sweeps import finish, small_spec, submit


@pytest.fixture
def hook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def more_settings(hook):
    return {
        "webhook": f"http://127.0.0.1:{free_port()}/dead-secret http://127.0.0.1:{hook.server_port}/secret"
    }


@pytest.fixture
def announce(settings, database, monkeypatch):
    """As a scheduler that has just started."""
    monkeypatch.setattr(announcements, "_FIRST_PAUSE_SECONDS", 0)

    def announce(own=settings):
        with database.write() as connection:
            for row in leases.sweeps_with_work(connection).values():
                leases.mark_idle(connection, row.id, row.revision)
        Announcer(own, database).announce()

    return announce


def test_each_ending_is_told_once_even_past_a_failure(api, database, hook, announce, caplog):
    sweep_id = submit(api, small_spec(name="<!channel>"))
    announce()
    assert hook.heard == []
    finish(database, sweep_id, lambda *_: 0.5)
    hook.status = 500
    announce()
    hook.status = 200
    for _ in range(2):
        announce()
        api.post(f"/sweeps/{sweep_id}/resume")
    first, second = hook.heard
    assert first == second and (first["sweep"]["id"], first["sweep"]["state"]) == (sweep_id, "completed")
    assert "<" not in first["text"] and "did not take" in caplog.text and "secret" not in caplog.text

    api.post(f"/sweeps/{sweep_id}/extend", json={"seeds": 2})
    for action in ("pause", "cancel", "cancel"):
        api.post(f"/sweeps/{sweep_id}/{action}")
        announce()
    assert [each["sweep"]["state"] for each in hook.heard[2:]] == ["cancelled"]
    for _ in range(13):
        announce()
    with database.read() as connection:
        assert announcements.due(connection) == []


def test_a_new_webhook_hears_nothing_of_earlier_endings(api, database, settings, hook, announce):
    finish(database, submit(api, small_spec()), lambda *_: 0.5)
    announce(settings.model_copy(update={"webhook": None}))
    announce()
    assert hook.heard == []


def test_an_address_that_is_no_url_is_refused_without_being_shown():
    with pytest.raises(InvalidInput, match="--webhook: each must be a URL") as refusal:
        Settings.read(webhook="example.org/secret")
    assert "secret" not in str(refusal.value)
