"""Every route, as nobody, another user, the owner and the administrator."""

import re
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from sweeplaw.store import inputs, nodes
from sweeplaw.store.schema import metadata, runs
from sweeplaw.web.app import PAGES
from tests.support.programs import archive
from tests.support.sweeps import lease_all, small_spec, submit

ROLES = ("nobody", "other", "owner", "administrator")
OPEN = {"GET /api/v1/health", "GET /login", "POST /login", "POST /logout"}
# Any other request that is not a GET must be listed here, or is the owner's.
ANYONES = {
    f"POST /api/v1/{each}" for each in ("code", "sweeps", "sweeps/preview", "imports", "imports/preview")
}
ANYONES |= {
    "POST /api/v1/metrics/preview",
    "POST /new/preview",
    "POST /new/table",
    "POST /sweeps/{sweep_id}/cost",
    "POST /api/v1/sweeps/{sweep_id}/extend/preview",
}
TABLE = "lr,loss\n1,3\n2,1\n4,2"
BODIES = {
    "POST /api/v1/code": {"content": archive(("train.py", b""))},
    "POST /api/v1/sweeps": {"json": small_spec()},
    "POST /api/v1/sweeps/preview": {"json": small_spec()},
    "POST /api/v1/imports": {"content": TABLE},
    "POST /api/v1/imports/preview": {"content": TABLE},
    "POST /api/v1/sweeps/{sweep_id}/extend": {"json": {"seeds": 2}},
    "POST /api/v1/sweeps/{sweep_id}/extend/preview": {"json": {"seeds": 2}},
    "POST /sweeps/{sweep_id}/cost": {"json": {"seeds": 2}},
    "PATCH /api/v1/sweeps/{sweep_id}": {"json": {"name": "mine now"}},
    "POST /api/v1/users": {"json": {"name": "newcomer"}},
}


@pytest.fixture
def people(api):
    def client(name):
        headers = {"Authorization": f"Bearer {api.post('/users', json={'name': name}).json()['token']}"}
        return TestClient(api.app, base_url=api.base_url, headers=headers)

    nobody = TestClient(api.app, base_url=api.base_url)
    return SimpleNamespace(nobody=nobody, other=client("other"), owner=client("owner"), administrator=api)


def everything(database):
    with database.read() as connection:
        return [connection.execute(sa.select(table)).all() for table in metadata.sorted_tables]


def allowed(route):
    if route in OPEN:
        return ROLES
    if route.startswith("GET") or route in ANYONES:
        return ROLES[1:]
    return ROLES[2:] if "{sweep_id}" in route else ROLES[3:]


@pytest.mark.parametrize("database_url", [None])
def test_every_route_admits_exactly_those_that_it_should(people, database):
    schema = people.administrator.app.openapi()["paths"]
    walked = [f"{method.upper()} {path}" for path, methods in schema.items() for method in methods]
    walked += [f"{min(each.methods)} {each.path}" for router in PAGES for each in router.routes]
    assert len(walked) > 60 and {*walked} >= OPEN | ANYONES | BODIES.keys()
    people.administrator.post("/users", json={"name": "leaver"})
    for route, role in ((route, role) for route in walked for role in ROLES):
        if role == ROLES[0] or not route.startswith("GET"):
            sweep_id = submit(people.owner, small_spec() | {"reuse": False})
            run_id = people.owner.get(f"/sweeps/{sweep_id}/runs").json()["items"][0]["id"]
        with database.write() as connection:
            nodes.set_drained(connection, "node1", True)
        name = "live.js" if "static" in route else "leaver"
        values = {"sweep_id": sweep_id, "run_id": run_id, "node": "node1", "name": name}
        method, path = re.sub(r"{(\w+).*?}", lambda it, own=values: own.get(it[1], "none"), route).split()
        before = everything(database)
        answer = getattr(people, role).request(method, f"http://127.0.0.1{path}", **BODIES.get(route, {}))
        if role not in allowed(route):
            assert answer.status_code == (401 if role == "nobody" else 403), (route, role)
        elif method == "GET":
            # A fit may well refuse a sweep of one run, and the run has no files.
            assert answer.status_code in (200, 404, 422), (route, role)
        else:
            assert answer.is_success, (route, role, answer.text)
        if role not in allowed(route) or method == "GET":
            assert everything(database) == before, (route, role)


def test_a_token_is_shown_once_and_stored_hashed_and_its_revocation_ends_its_sessions(api, database):
    made = api.post("/users", json={"name": "Zoë B."}).json()
    browser, headers = TestClient(api.app), {"Authorization": f"Bearer {made['token']}"}
    assert "Zoë B." in browser.post("/login", data={"token": made["token"]}).text
    sweep = browser.post("/api/v1/sweeps", json=small_spec()).json()
    assert sweep["owner"] == "Zoë B."
    for secret in (made["token"], *browser.cookies.values()):
        assert secret not in str(everything(database)) + api.get("/users").text
    assert api.post("/users", json={"name": "zoë b."}).status_code == 409

    assert api.delete("/users/ZOË B.").status_code == 204
    assert browser.get("/api/v1/sweeps").status_code == api.get("/sweeps", headers=headers).status_code == 401
    assert [(each["name"], each["revoked"]) for each in api.get("/users").json()["items"]] == [
        ("Zoë B.", True)
    ]
    token = api.post("/users", json={"name": "zoë b."}).json()["token"]
    assert api.get("/sweeps", headers=headers).status_code == 401
    assert (
        api.delete(f"/sweeps/{sweep['id']}", headers={"Authorization": f"Bearer {token}"}).status_code == 204
    )


@pytest.mark.parametrize(
    ("name", "status"),
    [("Administrator", 409), ("", 422), ("a/b", 422), (" a", 422), ("..", 422), (None, 422)],
)
@pytest.mark.parametrize("database_url", [None])
def test_a_name_that_would_mislead_is_refused(api, name, status):
    assert api.post("/users", json={"name": name}).status_code == status


def test_users_keys_and_unfinished_sweeps_are_their_own(people):
    spec = small_spec() | {"reuse": False}
    for way in ({"headers": {"Idempotency-Key": "1"}}, {"params": {"resume": True}}):
        first, again, others = (
            each.post("/sweeps", json=spec, **way).json()
            for each in (people.owner, people.owner, people.other)
        )
        assert first["id"] == again["id"] != others["id"]
        assert (first["owner"], others["owner"]) == ("owner", "other")


def test_deleting_a_sweep_leaves_another_its_shared_runs_and_their_code(people, database, monkeypatch):
    def submit_with(person, readme):
        files = ("train.py", b"print('loss=1')"), ("README.md", readme.encode())
        code = person.post("/code", content=archive(*files)).json()["id"]
        spec = {"command": "python train.py {args}", "objective": "loss", "parameters": {"x": [1, 2]}}
        return person.post("/sweeps", json=spec | {"code": code, "reuse": True}).json()

    first, second = submit_with(people.owner, "one"), submit_with(people.other, "two")
    assert (second["reused"], first["spec"]["code"] != second["spec"]["code"]) == (2, True)
    monkeypatch.setattr(inputs, "_UNCLAIMED_SECONDS", -1)
    people.owner.delete(f"/sweeps/{first['id']}")
    assert len(lease_all(database, second["id"])) == 2
    with database.read() as connection:
        [code] = set(connection.scalars(sa.select(runs.c.code)))
        assert inputs.get_archive(connection, code.partition("/")[0])
    people.other.delete(f"/sweeps/{second['id']}")
    with database.read() as connection:
        assert inputs.get_archive(connection, first["spec"]["code"]) is None
