"""From a command's arguments to a spec, settings or a client."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweeplaw.cli.options import DEFAULT_URL
from sweeplaw.core import limits
from sweeplaw.core.errors import SweeplawError, TooLarge
from sweeplaw.studies import bundled_studies
from sweeplaw_trainers.contract.names import unknown_name

if TYPE_CHECKING:
    from sweeplaw.client import Client
    from sweeplaw.system.settings import Settings


def read_file(source: str, what: str, limit_bytes: int) -> bytes:
    """`-` is standard input."""
    with nullcontext(sys.stdin.buffer) if source == "-" else Path(source).open("rb") as file:
        content = file.read(limit_bytes + 1)
    if len(content) > limit_bytes:
        raise TooLarge(what, limit_bytes)
    return content


def read_spec(source: str) -> bytes:
    if source == "-" or (Path(source).exists() and not Path(source).is_dir()):
        return read_file(source, "spec", limits.SPEC_BYTES)
    if source in (studies := bundled_studies()):
        return studies[source].encode()
    raise SweeplawError(f"no such file, and {unknown_name('study', source, studies)}")


def folder_of(source: str) -> Path:
    """Where a spec's program or plugins are looked for."""
    return Path(source).parent if Path(source).is_file() else Path()


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def settings_from(**options: Any) -> Settings:
    from sweeplaw.system.settings import Settings

    return Settings.read(**options)


@contextmanager
def connect(url: str | None, home: Path | None = None, *, create: bool = False) -> Iterator[Client]:
    """A client of the server at `url`, or else of one started on `home` that trains nothing."""
    from sweeplaw.client import Client, Unreachable

    with ExitStack() as stack:
        token = None
        if home and not url:
            from sweeplaw.web.server import running_service

            if not (create or home.expanduser().is_dir()):
                raise SweeplawError(f"there is no folder {home}")
            settings = settings_from(home=home)
            url, token = stack.enter_context(running_service(settings, train=False)), settings.api_token()
        try:
            yield stack.enter_context(Client(url or DEFAULT_URL, token))
        except Unreachable as error:
            raise SweeplawError(f"{error}; start one with `sweeplaw serve`, or give its --url") from None
