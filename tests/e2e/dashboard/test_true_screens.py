"""No screen shows a stale or a partial thing as if it were whole."""

import re

import pytest
from playwright.sync_api import expect

from sweeplaw.store import control
from sweeplaw.store.reports import record_events
from sweeplaw_trainers.contract.runs import Ended, Point
from tests.support.sweeps import finish, lease_all, small_spec, submit


@pytest.fixture
def screen(each_screen):
    return each_screen


def test_a_page_follows_changes_from_elsewhere_and_a_restart(site, page):
    finish(site.database, sweep_id := submit(site.api, small_spec()), lambda *_: 0.5)
    site.open(f"/sweeps/{sweep_id}")
    site.api.post(f"/sweeps/{sweep_id}/extend", json={"seeds": 2})
    site.api.patch(f"/sweeps/{sweep_id}", json={"name": "renamed"})
    expect(page).to_have_title("renamed · sweeplaw")
    expect(page.locator("#pause")).to_be_enabled()

    site.stop()
    expect(page.locator("#trouble")).to_contain_text("may be out of date")
    expect(page.locator("#pause")).to_be_disabled()
    site.start()
    expect(page.locator("#trouble")).to_be_hidden()
    expect(page.locator("#pause")).to_be_enabled()
    site.api.delete(f"/sweeps/{sweep_id}")
    expect(page.locator("h1")).to_have_text("Not Found")
    assert all("Failed to load resource" in each for each in page.faults)
    page.faults.clear()


def test_a_double_click_acts_once_and_an_ended_sweep_shows_how_far_it_got(site, page):
    sweep_id = submit(site.api, small_spec(4) | {"max_seconds": 5})
    site.open(f"/sweeps/{sweep_id}")
    state, changes = page.locator("h1 .state"), []
    page.on(
        "request", lambda request: request.method == "POST" and changes.append(request.url.rpartition("/")[2])
    )
    for name, reached in (("pause", "paused"), ("resume", "queued"), ("cancel", "cancelled")):
        expect(page.locator(f"#{name}")).to_be_enabled()
        box = page.locator(f"#{name}").bounding_box()
        page.mouse.dblclick(box["x"] + 10, box["y"] + 10, delay=150)
        expect(state).to_have_text(reached)
    assert page.locator("progress").evaluate("(bar) => bar.value") == 0
    page.locator("#resume").click()
    expect(state).to_have_text("queued")
    assert changes == ["pause", "resume", "cancel", "resume"]

    with site.database.write() as connection:
        control.expire(connection, sweep_id)
    expect(state).to_have_text("out of time")
    page.locator("#resume").click()
    expect(state).to_have_text("queued")


def test_logging_in_keeps_the_filters_and_only_an_owner_gets_the_forms(site, page):
    owner, other = (
        site.api.post("/users", json={"name": name}).json()["token"] for name in ("owner", "other")
    )
    site.api.post(
        "/sweeps",
        json=small_spec(name="theirs") | {"tags": ["a"]},
        headers={"Authorization": f"Bearer {owner}"},
    )
    submit(site.api, small_spec(name="untagged"))
    for token in (other, owner):
        page.goto(f"{site.url}/?tag=a&state=queued")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("tbody tr")).to_have_count(1)
        assert page.url == f"{site.url}/?tag=a&state=queued"
        page.get_by_role("link", name="theirs").click()
        expect(page.locator("#status")).to_contain_text("by owner")
        assert page.locator("#pause, #cancel, #delete, #editing").count() == (4 if token == owner else 0)
        if token == other:
            page.get_by_role("button", name="Log out").click()
            expect(page.locator("h1")).to_have_text("Log in")

    page.get_by_text("Edit", exact=True).click()
    for label, text in {"Tags": "b, c", "Most workers": "2", "Note": "Why\nit ran"}.items():
        page.get_by_label(label).fill(text)
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#status")).to_contain_text(re.compile(r"at most 2 at once\s+b c\s+Why\s+it ran"))
    page.get_by_role("link", name="c", exact=True).click()
    page.get_by_label("Tag", exact=True).fill("")
    page.get_by_label("Owner").select_option("administrator")
    expect(page.locator("tbody td:first-child")).to_have_text(["untagged"])


def test_the_administrator_makes_and_revokes_a_token(site, page):
    site.open("/users")
    page.get_by_label("Name").fill("O'Neil")
    page.get_by_role("button", name="Make a token").dblclick()
    expect(page.locator("#token")).to_contain_text("O'Neil")
    headers = {"Authorization": f"Bearer {page.inner_text('#token').split()[-1]}"}
    theirs = site.api.get(f"{site.url}/users", headers=headers).text
    assert "Neil" in theirs and "Revoke" not in theirs and "Make a token" not in theirs
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Revoke").click()
    expect(page.locator("tbody")).to_contain_text("revoked")
    assert site.api.get("/sweeps", headers=headers).status_code == 401


def test_explore_filters_every_figure_and_nothing_is_left_out_silently(site, page):
    sweep_id = submit(site.api, small_spec(lr=[0.1, 0.2, 0.4, 0.8], width=[4, 8, 16], batch_size=[2, 4, 8]))
    with_metrics = {f"metric{at}": 1.0 for at in range(9)}
    events = [
        event
        for run in lease_all(site.database, sweep_id)
        for event in (
            Point(
                run.id,
                20,
                {"val_accuracy": run.config["lr"] / run.config["batch_size"] + run.config["width"] / 100}
                | with_metrics,
            ),
            Ended(run.id, "completed"),
        )
    ]
    with site.database.write() as connection:
        record_events(connection, "lease", events)
        connection.exec_driver_sql("UPDATE runs SET state = 'pruned' WHERE config ->> 'lr' = 0.1")
    site.open(f"/sweeps/{sweep_id}?tab=explore")
    figures = "() => JSON.parse(document.getElementById('figure-data').textContent)"
    before = page.evaluate(figures)
    page.get_by_label("Only batch size").select_option("8")
    expect(page.locator("#answer")).to_contain_text("9 completed runs, and leave out 3 pruned")
    after = page.evaluate(figures)
    assert len(after) == 5 and all(
        one["rows"] != other["rows"] for one, other in zip(before, after, strict=True)
    )
    assert all("where=batch_size%3A8" in each["sources"][0] for each in after)
    assert page.request.get(site.url + after[3]["sources"][0]).json()["runs"] == 12
    assert "1 pruned" in site.plot("summary", "plot.data.flatMap((each) => each.hovertext)")

    ticked = "".join(f"&run={each.run_id}" for each in events[:40:2])
    site.open(f"/sweeps/{sweep_id}?tab=runs{ticked}")
    expect(page.get_by_role("columnheader", name="metric8")).to_have_count(1)
    assert site.plot("learning", "new Set(plot.data.map((each) => each.name)).size") == 20


def test_a_value_with_commas_or_quotes_can_be_filtered_by(site, page):
    values = {"64": 1, "64,64": 2, '{"a": 1, "b": 2}': 3}
    rows = [f"{lr}\t{layers}\t{loss + lr}" for layers, loss in values.items() for lr in (0.1, 0.2)]
    sweep_id = site.imported("\n".join(["lr\tlayers\tloss", *rows]))
    site.open(f"/sweeps/{sweep_id}?tab=explore")
    choice = page.locator("[data-option=where] [data-key=layers] select")
    for layers, loss in reversed(values.items()):
        site.settled()
        with page.expect_response(lambda response: "where=" in response.url):
            choice.select_option(label=layers)
        best = site.api.get(f"/sweeps/{sweep_id}/best?{page.url.rpartition('&')[2]}").json()["items"]
        assert [each["mean"] for each in best] == pytest.approx([loss + 0.1, loss + 0.2])
        site.settled()
        expect(choice.locator("option:checked")).to_have_text(layers)
    refused = site.api.get(f"/sweeps/{sweep_id}/best", params={"where": 'layers:"64,64'})
    assert "closing quote" in refused.text
