"""Tags, notes and names, and finding sweeps by them."""

import pytest

from sweeplaw.store import sweeps
from tests.support.sweeps import finish, small_spec, submit


def test_each_filter_finds_its_sweeps_across_pages(api, database, monkeypatch):
    monkeypatch.setattr(sweeps, "_ROWS_AT_ONCE", 2)
    token = api.post("/users", json={"name": "Second"}).json()["token"]
    submit(api, small_spec(name="Größe", lr=0.1) | {"tags": ["GPT", 2027], "note": "a 100% new\nwarm-up"})
    finish(
        database, submit(api, small_spec(name="b", lr=0.2) | {"tags": "gpt, baseline,, Gpt"}), lambda *_: 0.5
    )
    api.post(
        "/sweeps",
        json=small_spec(name="c") | {"tags": ["gpt-2"]},
        headers={"Authorization": f"Bearer {token}"},
    )
    api.post("/imports?name=d", content="lr,loss\n1,3\n2,1")

    def found(query):
        names, cursor = [], ""
        while cursor is not None:
            page = api.get(f"/sweeps?limit=1&{query}{cursor}").json()
            names += [each["name"] for each in page["items"]]
            cursor = page["next"] and f"&cursor={page['next']}"
        return " ".join(names)

    expected = {
        "owner=&tag=&text=": "d c b Größe",
        "tag=gpt": "b Größe",
        "tag=gpt&tag=2027": "Größe",
        "tag=baseline,GPT": "b",
        "owner=second": "c",
        "owner=administrator&state=completed": "d b",
        "text=WARM-UP größe": "Größe",
        "text=gpt": "c b Größe",
        "text=%25": "Größe",
        "text=%00": "",
        "name=GRÖ": "Größe",
    }
    assert {query: found(query) for query in expected} == expected


def test_a_change_touches_only_what_it_names(api):
    sweep_id = submit(api, small_spec(lr=[0.1, 0.2]) | {"tags": ["a"], "resources": {"timeout": 9}})
    path = f"/sweeps/{sweep_id}"
    before = api.get(path).json()
    after = api.patch(path, content="name: other\npriority: -3\nmax_workers: 2").json()
    assert {key for key in before if before[key] != after[key]} == {"name", "priority", "max_workers", "spec"}
    assert after["spec"]["resources"] == {"timeout": 9, "max_workers": 2}
    after = api.patch(path, json={"tags": [], "note": "<b>why</b>", "max_workers": None}).json()
    assert (after["name"], after["tags"], after["max_workers"]) == ("other", [], None)
    assert "&lt;b&gt;why" in api.get(f"http://127.0.0.1{path}").text
    assert api.post(f"{path}/extend", json={"seeds": 2}).json()["runs"] == 4
    assert api.post("/sweeps", json=after["spec"]).json()["reused"] == 2


@pytest.mark.parametrize(
    "changes",
    [
        {"name": ""},
        {"name": None},
        {"owner": "me"},
        {"tags": [{"a": 1}]},
        {"tags": list(range(33))},
        {"note": "\0"},
        {"note": "x" * 10_001},
        {"priority": 1.5},
        {"priority": 10**9},
        {"max_workers": 0},
    ],
    ids=lambda it: str(it)[:30],
)
@pytest.mark.parametrize("database_url", [None])
def test_a_bad_change_is_refused_by_name(api, changes):
    sweep_id = submit(api, small_spec())
    before, answer = api.get(f"/sweeps/{sweep_id}").json(), api.patch(f"/sweeps/{sweep_id}", json=changes)
    assert (answer.status_code, next(iter(changes)) in answer.json()["detail"]) == (422, True)
    assert api.get(f"/sweeps/{sweep_id}").json() == before
