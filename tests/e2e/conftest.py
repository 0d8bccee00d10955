import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.harness import serve


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """One real server with its own Ray, shared by the tests that do it no harm."""
    with serve(tmp_path_factory.mktemp("server"), "--cpus", "2") as server:
        server.wait_until_ready()
        yield server


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def screen():
    return {}


@pytest.fixture
def page(browser, screen):
    """A page that fails its test on a console error or a request to another host."""
    page, faults = browser.new_page(**screen), []
    page.faults = faults
    page.set_default_timeout(60_000)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)

    def only_local(route):
        if route.request.url.startswith(("http://127.0.0.1:", "file:")):
            return route.continue_()
        faults.append(route.request.url)
        return route.abort()

    page.route("**/*", only_local)
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def logged_in(server, page):
    page.goto(server.login)
