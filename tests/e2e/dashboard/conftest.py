"""A real server and browser, with no scheduler: tests play the workers."""

from contextlib import ExitStack, closing

import httpx
import pytest
from playwright.sync_api import expect

from sweeplaw.store.database import Database
from sweeplaw.system.settings import Settings
from sweeplaw.web.server import running_service
from tests.support.postgres import free_port

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 900}},
    "phone": {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True},
}
expect.set_options(timeout=60_000)


class Site:
    def __init__(self, home, page):
        self.settings, self.page, self._port, self._serving = (
            Settings(home=home),
            page,
            free_port(),
            ExitStack(),
        )
        self.start()
        self.database = Database(self.settings)
        headers = {"Authorization": f"Bearer {self.settings.api_token()}"}
        self.api = httpx.Client(base_url=f"{self.url}/api/v1", headers=headers, trust_env=False)

    def start(self):
        service = running_service(self.settings, port=self._port, train=False, login_key="key")
        self.url = self._serving.enter_context(service)

    def stop(self):
        self._serving.close()

    def open(self, path):
        self.page.goto(f"{self.url}{path}{'&' if '?' in path else '?'}login=key")

    def settled(self):
        expect(self.page.locator("body")).not_to_have_attribute("aria-busy", "true")

    def imported(self, table):
        return self.api.post("/imports", content=table).json()["id"]

    def plot(self, name, expression):
        """Of a figure, once it has been drawn. The expression has `plot`."""
        self.page.locator(f"#figure-{name}").scroll_into_view_if_needed()
        self.page.wait_for_selector(f"#figure-{name} .main-svg")
        return self.page.locator(f"#figure-{name} .plot").evaluate(f"(plot) => {expression}")


@pytest.fixture(params=SCREENS)
def each_screen(request):
    return SCREENS[request.param]


@pytest.fixture
def site(tmp_path, page):
    site = Site(tmp_path / "home", page)
    with closing(site.database), site.api:
        yield site
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
        page.goto("about:blank")
        site.stop()
