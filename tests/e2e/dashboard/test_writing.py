"""Getting work in."""

import pytest
from playwright.sync_api import expect


@pytest.fixture
def screen(each_screen):
    return each_screen


def test_the_editor_marks_a_line_completes_and_keeps_a_draft(site, page):
    site.open("/new?start=batch-law")
    editor = page.get_by_role("textbox", name="Spec")
    editor.fill("name: mine\nparameters:\n  steps: 5\n  batchsize: 3\n")
    expect(page.locator("#preview")).to_contain_text("Line 4: ")
    expect(page.locator(".cm-lintRange-error").first.locator("xpath=ancestor::div[1]")).to_have_text(
        "batchsize: 3"
    )
    expect(page.locator(".cm-lineNumbers .cm-gutterElement").last).to_be_visible()

    for start, typed, offered in (
        ("parameters:\n  steps: 5\n", "  optim", "optimizer"),
        ("parameters:\n  steps: 5\n  optimizer: ", "muo", "muon"),
        ("parameters: {steps: 5, lr: {min: 1, ", "poi", "points"),
        ("parameters:\n  steps: 5\n", "resou", "resources"),
    ):
        editor.fill(start)
        page.keyboard.type(typed)
        expect(page.locator(".cm-completionLabel").first).to_have_text(offered)
    page.locator(".cm-completionLabel").first.click()
    page.keyboard.type("{timeout: 9}")

    page.get_by_label("Start from").select_option("optimal-batch")
    expect(editor).to_contain_text("name: optimal-batch")
    expect(page.locator("#edited")).to_be_hidden()
    page.get_by_role("link", name="Sweeps", exact=True).click()
    page.get_by_role("link", name="New sweep").first.click()
    expect(editor).to_contain_text("resources: {timeout: 9}")
    expect(page.get_by_label("Start from")).to_have_value("batch-law")
    expect(page.locator("#edited")).to_be_visible()

    page.get_by_role("button", name="Submit").dblclick()
    expect(page.locator("h1 .state")).to_have_text("queued")
    [sweep] = site.api.get("/sweeps").json()["items"]
    assert sweep["spec"]["resources"] == {"timeout": 9}
    site.open("/new")
    expect(editor).to_contain_text("name: optimal-batch")


def test_an_uploads_roles_are_shown_and_can_be_changed_even_where_it_is_unclear(site, page, tmp_path):
    rows = [
        f"{lr},{rep},{(lr - 2) ** 2 + rep / 1e3},{lr + rep / 7}" for lr in (1, 2, 3, 4) for rep in range(3)
    ]
    (tmp_path / "mine.csv").write_text("\n".join(['lr,"k, of: 3",val_loss,other', *rows]))
    site.open("/new")
    page.get_by_label("Table").set_input_files(tmp_path / "mine.csv")
    expect(page.locator("#columns .problem")).to_contain_text("counts repeats")
    page.get_by_label("k, of: 3").select_option("seed")
    expect(page.locator("#columns")).to_contain_text("12 runs")
    assert [each.input_value() for each in page.locator("#columns select").all()] == [
        "parameter",
        "seed",
        "objective",
        "metric",
    ]
    page.locator("#role-4").select_option("objective")
    expect(page.locator("#columns .problem")).to_contain_text("min or max")
    page.get_by_label("Goal").select_option("max")
    expect(page.locator("#role-3")).to_have_value("metric")
    page.get_by_role("button", name="Import").dblclick()
    expect(page.locator("#answer")).to_contain_text("Maximising other. Parameters: lr. Seeds: 3.")
    assert len(site.api.get("/sweeps").json()["items"]) == 1
