"""What a released sweeplaw stored opens whole, and goes on."""

import httpx
import pytest
import sqlalchemy as sa

from sweeplaw.store.database import Database
from sweeplaw.store.schema import points
from tests.support import released
from tests.support.harness import serve, token_of
from tests.support.sweeps import wait_for


def assert_holds(now, then):
    for name, old in then.items():
        same = ("id", "state", "runs", "counts", "objective", "swept", "imported", "created_at", "spec")
        assert {key: now[name]["sweep"][key] for key in same} == {key: old["sweep"][key] for key in same}
        assert now[name]["sweep"]["owner"] == "administrator"
        for run, old_run in zip(now[name]["runs"], old["runs"], strict=True):
            assert run | old_run == run


@pytest.mark.parametrize("schema", ["0001", "0006"])
def test_a_released_home_opens_whole_and_its_paused_sweeps_end(schema, settings, database_url):
    archive = released.FOLDER / f"{schema}-{'postgresql' if database_url else 'sqlite'}.tar.xz"
    then = released.unpack(archive, settings.home, database_url)
    ids = {name: each["sweep"]["id"] for name, each in then.items()}
    newer = () if schema == "0001" else released.PAUSED_SINCE_0006
    assert ids.keys() == {"imported", *released.FINISHED, *released.PAUSED, *newer}
    options = ["--database-url", database_url] if database_url else []
    with serve(settings.home, "--cpus", 1, *options) as server:
        client = server.client
        headers = {"Authorization": f"Bearer {token_of(client.url)}"}
        with httpx.Client(base_url=f"{client.url}/api/v1", headers=headers, timeout=60) as api:
            assert_holds(now := released.stored(api), then)
        # The notebook's snapshot holds the source that defines SECRET, so look for the stored variable.
        plain_text = f'"API_KEY":"{released.SECRET}"'.encode()
        assert not any(plain_text in path.read_bytes() for path in settings.home.glob("*.db*"))
        assert client.fit(ids["imported"]).law.exponents["lr"].covers(1)
        assert all(b"<h1>" in client.report(each) for each in ids.values())

        unproven = {name for name, each in now.items() if each["runs"][0]["path"] == "unproven"}
        assert unproven == ({"own model"} if schema == "0001" else set())
        assert all("2 of its runs" in now[name]["sweep"]["warnings"][-1] for name in unproven)

        # A run that started again would lose this point.
        [paused], [loop] = then["paused"]["runs"], then["paused loop"]["runs"]
        [model] = then["paused model"]["runs"]
        database = Database(settings)
        with database.write() as connection:
            for run in (paused, model):
                connection.execute(sa.insert(points).values(run_id=run["id"], step=1, metrics={"kept": 1}))
        database.close()
        for name in (*released.PAUSED, *newer):
            assert client.wait(client.resume(ids[name]).id, progress=False).counts["completed"] == 1
        kept, *history = client.points(paused["id"])
        [fresh] = client.iter_runs(wait_for(client, released.PAUSED["paused"] | {"reuse": False}).id)
        assert (kept.metrics, fresh.id != paused["id"]) == ({"kept": 1}, True)
        for ours, theirs in zip(history, client.points(fresh.id), strict=True):
            assert ours.metrics["val_loss"] == pytest.approx(theirs.metrics["val_loss"], rel=1e-4)
        for run in (loop, *(then[name]["runs"][0] for name in newer)):
            assert client.run(run["id"]).metrics["start"] >= run["step"] - 1 > 0
            assert [point.step for point in client.points(run["id"])] == list(range(1, 151))
        if newer:
            assert client.points(model["id"])[0].metrics == {"kept": 1}
            [program] = client.iter_runs(ids["paused program"])
            assert program.metrics["key_length"] == len(released.SECRET)
            assert client.file(program.id, "out/step") == b"150"

        # Its code and its data are the stored ones, since this server has no plugins.
        extended = client.extend(ids["own model"], {"parameters": {"lr": 0.3}})
        assert client.wait(extended.id, progress=False).counts["completed"] == 3
