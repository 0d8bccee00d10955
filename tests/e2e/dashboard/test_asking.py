"""Any question can be asked, and lives in the address."""

import math
import re
from itertools import product
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.sweeps import finish, lawful_sweep, peak_at_160_lr, small_spec, submit


@pytest.fixture
def screen(each_screen):
    return each_screen


def asked(page):
    return dict(parse_qsl(urlsplit(page.url).query, keep_blank_values=True))


def table(groups=("adam",)):
    """The best lr is width to a power, which each group has of its own."""
    rows, rates = [], [0.001 * 2**at for at in range(8)]
    for (at, group), width, size, lr in product(
        enumerate(groups), (8, 16, 32, 64), (4, 8, 16, 32, 64), rates
    ):
        best = 0.03 / (width / 8) ** (0.2 + 0.15 * at)
        loss = 2 + 0.05 * math.log(lr / best) ** 2 + 0.02 * math.log(size / 16) ** 2
        rows.append(f"{group},{width},{size},{lr},{loss}")
    return "\n".join(["optimizer,width,batch_size,lr,val_loss", *rows])


def test_the_law_of_the_best_lr_is_had_from_the_controls_and_its_report_shows_it(site, page):
    site.open(f"/sweeps/{site.imported(table())}")
    page.get_by_label(re.compile("^Fit ")).select_option("optimum")
    page.get_by_label(re.compile("^Parameter")).select_option("lr")
    site.settled()
    page.get_by_role("group", name="Tuned").get_by_label("batch size").check()
    expect(page.locator(".answer").first).to_contain_text(re.compile(r"lr = \S+ × width\^.0\.2"))
    page.get_by_label("Predict at width").fill("wide")
    page.keyboard.press("Enter")
    expect(page.locator("#option-predict-box .problem")).to_be_visible()
    expect(page.locator(".answer").first).to_contain_text("width^")
    assert site.plot("law-0", "plot.data.length") > 2

    page.get_by_label("Predict at width").fill("256")
    page.keyboard.press("Enter")
    expect(page.locator(".answer").last).to_contain_text("At width = 256")
    expect(page.locator(".problem")).to_have_count(0)
    assert asked(page) == {
        "kind": "optimum",
        "parameter": "lr",
        "tuned": "batch_size",
        "predict": "width:256",
    }
    with page.expect_download() as download:
        page.get_by_role("link", name="Report").click()
    assert "At width = 256" in download.value.path().read_text()


def test_every_groups_law_is_shown_and_one_group_can_be_chosen(site, page):
    groups = [f"optimiser{letter}" for letter in "abcdefgh"]
    site.open(f"/sweeps/{site.imported(table(groups))}?parameter=lr&tuned=batch_size")
    expect(page.locator('h2:text-is("Each group\'s law") + div tbody tr')).to_have_count(8)
    assert site.plot("law-0-7", "plot.data.length") > 2
    page.get_by_label("Only optimizer").select_option(groups[4])
    expect(page.locator(".answer")).to_contain_text(re.compile(r"width\^.0\.8"))
    assert asked(page)["where"] == f"optimizer:{groups[4]}"


def test_a_target_goes_with_its_metric(site, page):
    spec = small_spec(batch_size=[2, 4, 8, 16]) | {"fit": {"kind": "critical-batch-size", "target": 0.25}}
    finish(site.database, sweep_id := submit(site.api, spec), lambda *_: 0.5)
    site.open(f"/sweeps/{sweep_id}")
    expect(page.get_by_role("textbox", name="Target")).to_have_value("0.25")
    page.get_by_role("textbox", name="Target").fill("0.3")
    page.keyboard.press("Enter")
    site.settled()
    page.locator("#option-metric").focus()
    page.locator("#option-metric").select_option("val_loss")
    expect(page.locator("#option-goal")).to_have_value("min")
    expect(page.get_by_role("textbox", name="Target")).to_have_value("")
    page.locator("#option-goal").select_option("max")
    expect(page.locator("#answer")).to_contain_text("Maximising val_loss")
    assert asked(page) == {"metric": "val_loss", "goal": "max"}


def test_the_button_for_suggested_runs_says_what_it_adds_and_a_copy_keeps_them(site, page):
    sweep_id = submit(site.api, small_spec(2, lr=[0.1, 0.2], batch_size=[1, 2, 4]))
    finish(site.database, sweep_id, peak_at_160_lr)
    site.open(f"/sweeps/{sweep_id}")
    expect(page.locator("#cost")).to_contain_text(re.compile(r"\d+ runs.*Its time is unknown"))
    expect(page.locator("#suggested li").first).to_contain_text("batch_size: 8")
    total = 12 + int(page.inner_text("#cost").split()[0])
    page.locator("#extend").dblclick()
    expect(page.locator("#status")).to_contain_text(f"{total - 12} queued")
    page.get_by_role("link", name="Copy").click()
    expect(page.locator("#preview")).to_contain_text(f"{total} runs, {total} of them reused")


def test_compare_tells_sets_apart_and_overlays_laws(site, page):
    ours, rates = lawful_sweep(site.api, site.database), [0.2, 0.1, 0.05]
    sizes = [128, 64, 32, 16, 8, 4, 2, 3, 6, 12]
    spec = small_spec(2, "other", lr=rates, batch_size=sizes) | {"objective": "val_loss"}
    finish(site.database, theirs := submit(site.api, spec), peak_at_160_lr)
    site.open(f"/sweeps/{ours}?tab=compare")
    page.get_by_label("Compare with").select_option(theirs)
    expect(page.locator("#tables tbody td:first-child")).to_have_text(["objective", "seeds", "batch_size"])
    expect(page.locator("#tables tbody td").last).to_have_text("2, 3, 4, 6, 8, 12, 16, 32, 64, 128")
    names = site.plot("laws-0", "plot.data.filter((each) => each.showlegend).map((each) => each.name)")
    assert [name.split()[0] for name in names] == ["lawful", "other"] and all(
        "slope" in name for name in names
    )
