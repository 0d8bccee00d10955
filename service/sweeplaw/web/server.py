"""The whole service in this process: the store, the supervised scheduler and the web server."""

import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from sweeplaw.client import Client
from sweeplaw.core.errors import SweeplawError
from sweeplaw.scheduler.supervisor import Supervisor
from sweeplaw.store.database import Database
from sweeplaw.store.run_files import open_store
from sweeplaw.system.settings import Settings
from sweeplaw.system.tokens import announced


@contextmanager
def running_service(
    settings: Settings,
    host: str = "127.0.0.1",
    port: int = 0,
    *,
    train: bool = True,
    login_key: str | None = None,
) -> Iterator[str]:
    """Serve in the background, and give the URL. Without `train`, no scheduler is started.

    An address with `?login=` and the key logs a browser in.
    """
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        stack.enter_context(announced(host, listener, settings.home, settings.api_token()))
        database = stack.enter_context(closing(Database(settings)))
        database.migrate()
        with database.read() as connection:
            open_store(connection, settings)  # So that a wrong --files is refused now.
        supervisor = stack.enter_context(Supervisor(settings, database)) if train else None

        # Imported only now, so that Ray starts meanwhile.
        import uvicorn

        from sweeplaw.actions.base import Context
        from sweeplaw.web.app import create_app

        context = Context(settings, database, None, lambda: supervisor.problem if supervisor else None)
        app = create_app(context, login_key)
        server = uvicorn.Server(
            uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=3, timeout_keep_alive=75)
        )
        thread = threading.Thread(target=server.run, args=([listener],), name="web", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        yield f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise SweeplawError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    # Inherited by each connection. Without it a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def embedded(*, port: int = 0, **options: Any) -> Iterator[Client]:
    """Start a service on loopback, and stop it on leaving. `options` are those of `sweeplaw serve`.

    With a `port`, it prints a link to the dashboard that logs a browser in.
    """
    settings, key = Settings.read(**options), secrets.token_hex(16)
    with (
        running_service(settings, port=port, login_key=key) as url,
        Client(url, settings.api_token()) as client,
    ):
        if port:
            print(f"The dashboard is at {url}/?login={key}", flush=True)
        yield client
