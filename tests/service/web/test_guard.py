import subprocess

import pytest

from sweeplaw.client import Client
from sweeplaw.core.errors import SweeplawError
from sweeplaw.store.database import Database
from sweeplaw.system.settings import Settings
from sweeplaw.system.tokens import server_at
from sweeplaw.web.server import running_service
from tests.support.harness import SWEEPLAW, serve
from tests.support.postgres import free_port
from tests.support.sweeps import small_spec

TOKEN = "correct-horse"
with_token = pytest.mark.parametrize("more_settings", [{"token": TOKEN}])


@pytest.fixture
def database_url():
    return None


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:9"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
    ],
    ids=str,
)
def test_another_sites_page_can_neither_drive_nor_read(api, headers):
    assert api.post("/sweeps", json=small_spec(), headers=headers).status_code == 403
    assert api.get("/sweeps", headers=headers).status_code == 403
    assert api.get("/sweeps").json()["items"] == []


def test_its_own_pages_and_links_from_elsewhere_work(api):
    own = {"Host": "localhost:8000", "Origin": "http://localhost:8000", "Sec-Fetch-Site": "same-origin"}
    assert api.post("/sweeps", json=small_spec(), headers=own).status_code == 201
    page = api.get(
        "http://127.0.0.1/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    )
    assert (page.status_code, page.headers["X-Frame-Options"]) == (200, "DENY")


@pytest.mark.parametrize("more_settings", [{}, {"token": TOKEN}])
def test_every_address_but_health_needs_the_token(api):
    paths = api.get("http://127.0.0.1/openapi.json").json()["paths"]
    del api.headers["Authorization"]
    asked = [(method, path) for path, methods in paths.items() for method in methods]
    asked += [("get", path) for path in ("/", "/docs", "/sweeps/a/report.html")]
    for headers in (
        {},
        {"Authorization": "Bearer wrong"},
        {"Authorization": "Bearer"},
        {"Cookie": f"sweeplaw_session={TOKEN}"},
    ):
        answers = {
            path: api.request(method, f"http://127.0.0.1{path}", headers=headers) for method, path in asked
        }
        assert [path for path, answer in answers.items() if answer.status_code != 401] == ["/api/v1/health"]


@with_token
@pytest.mark.parametrize(
    ("wanted", "lands"), [("/docs", "/docs"), ("//elsewhere.example", "/"), ("/\\x", "/")]
)
def test_a_browser_logs_in_and_stays_on_the_site(api, wanted, lands):
    def log_in(token):
        url = "http://127.0.0.1/login"
        return api.post(url, params={"next": wanted}, data={"token": token}, follow_redirects=False)

    del api.headers["Authorization"]
    assert "not a token of this server" in log_in("wrong").text
    assert api.get("/sweeps").status_code == 401
    response = log_in(TOKEN)
    assert response.headers["Location"] == lands
    assert TOKEN not in response.headers["Set-Cookie"]
    assert api.get("/sweeps").status_code == 200


def test_a_link_with_the_key_logs_in_and_drops_the_key(api):
    del api.headers["Authorization"]
    for query in ("?login=wrong", "?login=", ""):
        assert api.get(f"http://127.0.0.1/new{query}").status_code == 401
    assert api.get("http://127.0.0.1/new?login=key").url == "http://127.0.0.1/new"
    assert api.get("/sweeps").status_code == 200


def test_a_servers_own_user_needs_no_token_and_no_one_else_has_it(settings, monkeypatch, tmp_path):
    def printed_token(*options):
        return subprocess.check_output([*SWEEPLAW, "token", *options], text=True).strip()

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "this user"))
    with running_service(settings, train=False) as url:
        for address in (url, url.replace("127.0.0.1", "localhost")):
            assert Client(address).sweeps() == []
        assert printed_token() == printed_token("--url", url) == settings.api_token()
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
        with pytest.raises(SweeplawError, match="sweeplaw token"):
            Client(url).sweeps()
    assert printed_token("--home", settings.home) == settings.api_token()
    assert len(settings.api_token()) >= 32


def test_a_dead_servers_token_is_not_sent_to_whoever_has_its_port(tmp_path):
    with serve(tmp_path, "--cpus", 0) as server:
        port = int(server.client.url.rpartition(":")[2])
        assert server_at("127.0.0.1", port)
        server.process.kill()
        server.process.wait()
    assert server_at("127.0.0.1", port) is None


@pytest.mark.parametrize(
    "options",
    [
        {"database_url": "postgresql://me:hunter2@127.0.0.1:{port}/db"},
        {"database_url": "postgresql://127.0.0.1:{port}/db?password=hunter2"},
        {"database_url": "postgresql://me:a@hunter2@127.0.0.1:{port}/db"},
        {"database_url": "postgresql://me:hunter2/db"},
        {"database_url": "mysql://me:hunter2@127.0.0.1:{port}/db"},
        {"token": "hunter2 é"},
    ],
    ids=str,
)
def test_errors_hold_no_secret(tmp_path, options):
    given = {name: text.format(port=free_port()) for name, text in options.items()}
    with pytest.raises(SweeplawError) as caught:
        Database(Settings.read(home=tmp_path, **given)).migrate()
    assert "hunter2" not in str(caught.value)
