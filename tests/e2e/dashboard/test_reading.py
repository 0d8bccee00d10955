"""Figures, failures and logs."""

import re
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from sweeplaw.store.reports import record_events
from sweeplaw_trainers.contract.runs import Output, Point
from tests.support.sweeps import eventually, finish, lawful_sweep, lease_all, small_spec, submit


@pytest.fixture
def screen(each_screen):
    return each_screen


def swipe(page, box, across, up):
    """With a real finger, from the middle of a box."""
    touch, (x, y) = (
        page.context.new_cdp_session(page),
        (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2),
    )
    for step in range(11):
        place = {"x": x + across * step / 10, "y": y - up * step / 10}
        touch.send(
            "Input.dispatchTouchEvent",
            {"type": "touchMove" if step else "touchStart", "touchPoints": [place]},
        )
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_scales_and_zooms_are_in_the_address_and_a_finger_scrolls(site, page, screen):
    site.open(f"/sweeps/{lawful_sweep(site.api, site.database)}")
    figure, state = (
        page.locator("#figure-curves"),
        "['x', 'y'].map((each) => plot._fullLayout[`${each}axis`])",
    )
    assert site.plot("curves", f"{state}.map((axis) => axis.type)") == ["log", "linear"]
    peaks = site.plot("curves", "plot.data.filter((each) => each.error_x).map((each) => each.y[0])")
    assert peaks == site.plot(
        "curves", "plot.data.filter((each) => each.showlegend).map((each) => Math.max(...each.y))"
    )
    for name in ("log x", "log y"):
        figure.get_by_role("button", name=name).click()
    eventually(lambda: site.plot("curves", f"{state}.map((axis) => axis.type)") == ["linear", "log"])

    box = figure.locator(".nsewdrag").first.bounding_box()
    if screen.get("has_touch"):
        before = page.evaluate("scrollY")
        swipe(page, box, 0, 120)
        eventually(lambda: page.evaluate("scrollY") > before + 50)
        assert "range" not in page.url and site.plot("curves", "plot.layout.yaxis.autorange")
        figure.get_by_role("button", name="Zoom").click()
        eventually(lambda: site.plot("curves", "plot.layout.dragmode"))
        swipe(page, figure.locator(".nsewdrag").first.bounding_box(), 0, 80)
    else:
        # Straight up, which zooms one axis alone.
        page.mouse.move(box["x"] + 100, box["y"] + 150)
        page.mouse.down()
        page.mouse.move(box["x"] + 100, box["y"] + 50, steps=5)
        page.mouse.up()
    page.wait_for_url(re.compile("zoom=.*yaxis%22%3A%5B"))
    shown = f"[{state}.map((axis) => axis.type), plot.layout.yaxis.range]"
    zoomed = site.plot("curves", shown)
    page.reload()
    assert site.plot("curves", shown) == zoomed


def test_legends_say_what_differs_and_ticks_keep_apart(site, page):
    start = "checkpoints/a/very/long/folder/in/which/the/weights/of/all/our/earlier/models/lie/"
    rows = [
        f"{start}{name},7,{0.000123456 * 1.5**at},{(at - 6) ** 2 + len(name)}"
        for name in ("a", "bb")
        for at in range(14)
    ]
    site.open(f"/sweeps/{site.imported(chr(10).join(['init,depth,lr,loss', *rows]))}")
    assert site.plot("curves", "plot.data.filter((each) => each.showlegend).map((each) => each.name)") == [
        "…a",
        "…bb",
    ]
    expect(page.locator("#figure-curves .xtick text").first).to_be_visible()
    boxes = [each.bounding_box() for each in page.locator("#figure-curves .xtick text:visible").all()]
    assert len(boxes) > 2 and all(one["x"] + one["width"] < other["x"] for one, other in pairwise(boxes))


def test_failures_are_grouped_and_a_table_keeps_its_place(site, page):
    def fate(config, seed):
        if config["lr"] > 0.2:
            return 0.5
        frames = f'Traceback (most recent call last):\n  File "a.py", line {seed}\n'
        return frames + (f"MemoryError: {seed} bytes" if config["lr"] == 0.1 or seed else "KeyError: 'x'")

    axes = {"lr": [0.1, 0.2, 0.3], "momentum": [0.1, 0.9], "weight_decay": [0, 0.1]}
    finish(site.database, sweep_id := submit(site.api, small_spec(2, **axes)), fate)
    site.open(f"/sweeps/{sweep_id}?tab=runs")
    expect(page.locator("#failures li")).to_have_text(
        [re.compile(each) for each in ("12 failed: MemoryError", "4 failed: KeyError", "See")]
    )
    page.add_style_tag(content="#runs { min-width: 200vw }")
    page.locator("#run-list").evaluate("(list) => { list.scrollLeft = 200; }")
    site.api.post(f"/sweeps/{sweep_id}/retry")
    expect(page.locator("#runs .queued")).to_have_count(16)
    assert page.locator("#run-list").evaluate("(list) => list.scrollLeft") == 200


def test_a_runs_page_has_its_sweep_and_follows_its_log(site, page):
    [run] = lease_all(site.database, submit(site.api, small_spec(name="mine")))
    site.open(f"/runs/{run.id}")
    for step in (1, 2):
        with site.database.write() as connection:
            printed = Output(run.id, "a line\n" * 100 + f"step {step}\n")
            record_events(
                connection, "lease", [printed, Point(run.id, step, {f"m{at}": 1.0 for at in range(10)})]
            )
        expect(page.locator("#log")).to_contain_text(f"step {step}")
        below = page.locator("#log").evaluate(
            "(log) => log.firstChild.getBoundingClientRect().bottom - log.getBoundingClientRect().bottom"
        )
        assert below <= 0
    assert site.plot("history-9", "plot.data[0].x") == [1, 2]
    expect(page.locator("#repeat")).to_contain_text("| sweeplaw submit - --wait")
    page.get_by_role("link", name="mine").click()
    expect(page.locator("h1")).to_contain_text("mine")
