"""Timing page loads in Chromium with its debugger off.

Playwright turns the debugger on, which makes V8 parse plotly.js again for its source positions, and so
doubles a time that no user waits for.
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

_OPTIONS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1280,900 --remote-debugging-pipe"
)
_SETTLE_SECONDS = 2
# A timer that is set in an animation frame fires once that frame has been painted.
_WATCH = """window.painted = Promise.all(%s.map((selector) => new Promise(function look(done) {
  if (document.querySelector(selector)) setTimeout(() => done(performance.now() / 1000));
  else requestAnimationFrame(() => look(done));
})))"""


class Browser:
    def __init__(self, commands: IO[bytes], replies: IO[bytes]) -> None:
        self._commands, self._replies = commands, replies

    def _call(self, method: str, session: str | None = None, **parameters: object) -> Any:
        command = {
            "id": 1,
            "method": method,
            "params": parameters,
            **({"sessionId": session} if session else {}),
        }
        self._commands.write(json.dumps(command).encode() + b"\0")
        self._commands.flush()
        while True:
            reply = json.loads(b"".join(iter(lambda: self._replies.read(1).strip(b"\0"), b"")))
            if "id" in reply:
                return reply["result"]

    def visit(
        self, url: str, selectors: dict[str, str], times: int, cookies: Mapping[str, str] = {}
    ) -> list[dict[str, float]]:
        """The seconds until each selector's element is painted: with an empty cache, then in more tabs."""
        context, visits = self._call("Target.createBrowserContext"), []
        known = [{"name": name, "value": value, "url": url, "path": "/"} for name, value in cookies.items()]
        self._call("Storage.setCookies", cookies=known, **context)
        for _ in range(times):
            tab = self._call("Target.createTarget", url="about:blank", **context)
            session = self._call("Target.attachToTarget", flatten=True, **tab)["sessionId"]
            self._call("Page.enable", session)
            watch = _WATCH % json.dumps(list(selectors.values()))
            self._call("Page.addScriptToEvaluateOnNewDocument", session, source=watch)
            time.sleep(_SETTLE_SECONDS)
            self._call("Page.navigate", session, url=url)
            seconds = self._call(
                "Runtime.evaluate", session, expression="painted", awaitPromise=True, returnByValue=True
            )
            visits.append(dict(zip(selectors, seconds["result"]["value"], strict=True)))
            self._call("Target.closeTarget", **tab)
        self._call("Target.disposeBrowserContext", **context)
        return visits


@contextmanager
def chromium() -> Iterator[Browser]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        options = [*_OPTIONS.split(), f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
        # Chromium reads commands from descriptor 3, and replies on 4.
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *options]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                yield Browser(process.stdin, process.stdout)
            finally:
                process.terminate()
