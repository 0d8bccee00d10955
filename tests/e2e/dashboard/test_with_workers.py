import re

from playwright.sync_api import expect

from tests.support.harness import token_of
from tests.support.sweeps import eventually, small_spec, wait_for

MARKUP = "<img src=x onerror=alert(1)></script><a href='/x'>y</a>"


def lawful_table():
    rows = [
        f"{lr},{size},{seed},{0.9 - 0.02 * (size.bit_length() - best) ** 2 + (seed * size % 7) / 3000}"
        for lr, best in ((0.1, 4), (0.2, 5), (0.4, 6))
        for size in (2, 4, 8, 16, 32, 64, 128)
        for seed in range(3)
    ]
    return "\n".join(["lr,batch_size,seed,accuracy", *rows])


def figure_text(page):
    return " ".join(page.locator("figure svg text").all_text_contents())


def test_a_sweep_is_written_submitted_watched_extended_and_deleted(server, page, logged_in):
    page.goto(server.client.url)
    page.get_by_role("link", name="New sweep").first.click()
    expect(page.locator("#preview")).to_contain_text("96 runs")
    page.get_by_role("textbox", name="Spec").fill("parameters: {batchsize: 3, steps: 1}")
    expect(page.locator("#preview")).to_contain_text("did you mean 'batch_size'")
    parameters = (
        "{image_size: 7, train_size: 300, lr: [0.3, 0.5], batch_size: [1, 2, 4], steps: 20000, width: 8}"
    )
    page.get_by_role("textbox", name="Spec").fill(f"name: typed\nseeds: 2\nparameters: {parameters}")
    expect(page.locator("#preview")).to_contain_text("12 runs")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("h1 .state")).to_have_text("completed")
    expect(page.locator("#figure-curves .legendtext")).to_have_text(["lr 0.3", "lr 0.5"])

    page.get_by_role("button", name="Add the runs that the fit suggests").click()
    expect(page.locator("h1 .state")).to_have_text("running")
    page.get_by_role("button", name="Pause").click()
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("h1 .state")).to_have_text("completed")
    assert server.client.sweep(page.url.rpartition("/")[2]).runs > 12
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("h1")).to_have_text("Sweeps")
    expect(page.get_by_role("link", name="typed")).to_have_count(0)


def test_an_uploaded_table_gives_its_law_a_prediction_and_downloads(server, page, tmp_path, logged_in):
    (tmp_path / "mine.csv").write_text(lawful_table())
    page.goto(f"{server.client.url}/new")
    page.get_by_label("Table").set_input_files(tmp_path / "mine.csv")
    page.get_by_role("button", name="Import").click()
    expect(page.locator(".answer")).to_contain_text(re.compile(r"lr\^(0\.9[5-9]|1\.0[0-5])"))
    page.get_by_label("Predict at learning rate").fill("0.8")
    page.keyboard.press("Enter")
    expect(page.locator(".answer").last).to_contain_text(re.compile(r"extrapolates: batch_size 6\d"))
    assert "predict=lr%3A0.8" in page.url

    law = page.locator("#figure-law-0")
    for button, start in {"SVG": b"<svg", "PNG": b"\x89PNG", "Data": b'"kind","lr"'}.items():
        with page.expect_download() as download:
            law.get_by_role("button", name=button).click()
        assert download.value.path().read_bytes().startswith(start)
    law.get_by_role("button", name="curl").click()
    address = re.search(r"'(http.*)'", law.locator("pre").inner_text())[1]
    assert page.request.get(address).json()["prediction"]["at"] == {"lr": 0.8}


def test_an_update_keeps_the_zoom_and_the_selection_and_the_address_holds_both(server, page, logged_in):
    client = server.client
    sweep = wait_for(client, small_spec(lr=[0.1, 0.2], width=[5, 6], evaluations=10))
    page.goto(f"{client.url}/sweeps/{sweep.id}?tab=runs")
    page.locator("#runs").get_by_role("checkbox").nth(3).check()
    expect(page.locator("#figure-learning .scatterlayer .trace")).to_have_count(1)
    plot = "document.querySelector('#figure-learning .plot')"
    page.evaluate(f"Plotly.relayout({plot}, {{'xaxis.range': [4, 9]}})")
    client.wait(client.extend(sweep.id, {"seeds": 2}).id, progress=False)
    for update in (lambda: page.evaluate("page.refresh(false)"), page.reload):
        update()
        expect(page.locator("#runs").get_by_role("checkbox")).to_have_count(8)
        expect(page.locator("#runs input:checked")).to_have_count(1)
        page.wait_for_function(f"() => String({plot}?.layout?.xaxis.range) === '4,9'")
    page.get_by_role("button", name="width").click()
    expect(page.locator("th[aria-sort=ascending]")).to_have_text("width")


def test_markup_stays_text_everywhere_and_a_token_is_asked_for(server, page, tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "marked.py").write_text(
        "from sweeplaw_trainers import trainer\n"
        "@trainer\n"
        "def marked(config, report):\n"
        f"    print(markup := {MARKUP!r})\n"
        "    for step in range(3): report({markup: config['x'] + step + len(config[markup])})\n"
        "    assert config['x'] < 4, markup\n"
    )
    spec = {"name": MARKUP, "trainer": "marked", "parameters": {"x": [1, 2, 3, 4], MARKUP: [MARKUP, "b"]}}
    spec |= {"objective": {"metric": MARKUP, "goal": "min"}}
    sweep, twin = (server.client.submit(spec, code=tmp_path / "plugins") for _ in range(2))
    eventually(lambda: all(server.client.sweep(each.id).finished for each in (sweep, twin)))
    failed = next(server.client.iter_runs(sweep.id, state="failed"))
    address = f"{server.client.url}/sweeps/{sweep.id}"
    page.goto(address)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not a token of this server")
    page.get_by_label("Token").fill(token_of(server.client.url))
    page.keyboard.press("Enter")
    page.wait_for_url(address)
    tabs = ("", "?tab=explore", "?tab=runs", f"?tab=compare&with={twin.id}", "/report.html")
    for url in (*(address + tab for tab in tabs), f"{server.client.url}/runs/{failed.id}"):
        page.goto(url)
        page.wait_for_selector("figure .scatterlayer .trace", state="attached")
        assert "<img src=x" in page.inner_text("main")
        assert "<img src=x" in figure_text(page)
        assert page.locator("main img, main a[href='/x'], figure svg a").count() == 0
    assert f"AssertionError: {MARKUP}" in page.inner_text("pre.problem")


def test_the_api_reference_needs_no_other_host(server, page, logged_in):
    page.goto(f"{server.client.url}/docs")
    assert page.wait_for_selector("[data-path='/api/v1/sweeps/preview']")


def test_a_table_of_sizes_and_tokens_is_drawn_as_a_scaling_law(server, page, tables, logged_in):
    sweep = server.client.import_results((tables / "marin-dclm.csv").read_bytes())
    page.goto(f"{server.client.url}/sweeps/{sweep.id}")
    page.get_by_label("FLOPs to spend").fill("1e23")
    page.keyboard.press("Enter")
    expect(page.locator(".answer").last).to_contain_text("The best use of 1e+23 FLOPs")
    for figure in ("frontier", "isoflops-0", "residuals"):
        page.locator(f"#figure-{figure}").scroll_into_view_if_needed()
        expect(page.locator(f"#figure-{figure} .scatterlayer .point").first).to_be_visible()
