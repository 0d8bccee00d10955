"""The commands that train: run, serve, worker and submit."""

import ctypes
import platform
import secrets
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

from sweeplaw.cli import options
from sweeplaw.cli.inputs import connect, folder_of, read_spec, settings_from
from sweeplaw.cli.options import option
from sweeplaw.core.errors import SweeplawError
from sweeplaw_workers import private
from sweeplaw_workers.loading import loading_libraries

if TYPE_CHECKING:
    from sweeplaw.client import Client
    from sweeplaw.system.settings import Settings

_M_ARENA_MAX = -8


def run(
    source: options.SpecSource,
    home: options.Home = None,
    data: options.Data = None,
    cpus: options.Cpus = None,
    gpus: options.Gpus = None,
    database_url: options.DatabaseUrl = None,
    plugins: options.Plugins = None,
    code: options.Code = None,
    files: options.Files = None,
    grace_seconds: options.GraceSeconds = None,
    json: options.Json = False,
) -> None:
    """Train a sweep here, print its answer, write a report and exit."""
    spec = read_spec(source)
    settings = settings_from(
        home=home,
        data=data,
        cpus=cpus,
        gpus=gpus,
        database_url=database_url,
        plugins=plugins,
        files=files,
        grace_seconds=grace_seconds,
    )
    with _service(settings) as (url, login), _own_client(url, settings) as client:
        from sweeplaw.cli import output

        started = datetime.now(UTC)
        client.folder = None if plugins else folder_of(source)
        sweep = client.submit(spec, resume=True, code=code)
        try:
            output.announce(sweep, url, login, stderr=json)
            if sweep.created_at < started:
                output.say(
                    "It goes on where it stopped. Under another `name` it would start afresh.", stderr=json
                )
            sweep = client.wait(sweep.id)
        finally:
            # Or the next command on this folder would pick it up again. Finished runs are kept.
            if not client.sweep(sweep.id).finished:
                with suppress(SweeplawError):  # It may have ended just now.
                    client.cancel(sweep.id)
        output.show_answer(client, sweep, as_json=json)
        report = settings.home / "reports" / f"{sweep.id}.html"
        with private.writing(report) as file:
            file.write(client.report(sweep.id))
        output.say(f"Report: {report}", stderr=json)


def serve(
    host: options.Host = options.DEFAULT_HOST,
    port: options.Port = options.DEFAULT_PORT,
    home: options.Home = None,
    data: options.Data = None,
    database_url: options.DatabaseUrl = None,
    plugins: options.Plugins = None,
    files: options.Files = None,
    token: options.Token = None,
    cpus: options.Cpus = None,
    gpus: options.Gpus = None,
    packs_per_gpu: Annotated[int | None, option("packs-per-gpu", "How many packs share a GPU")] = None,
    cluster: options.Cluster = None,
    ray_address: Annotated[str | None, option("ray-address", "HOST:PORT of an existing Ray cluster")] = None,
    cluster_token: options.ClusterToken = None,
    idle_seconds: Annotated[float | None, option("idle-seconds", "When an idle slot is given back")] = None,
    webhook: Annotated[
        str | None, option("webhook", "URLs, with spaces between, to tell when a sweep ends")
    ] = None,
    checkpoint_seconds: Annotated[
        float | None, option("checkpoint-seconds", "How often runs are saved")
    ] = None,
    grace_seconds: options.GraceSeconds = None,
    kept_checkpoints_gb: Annotated[
        float | None, option("kept-checkpoints-gb", "Room for the checkpoints of runs that have ended")
    ] = None,
) -> None:
    """Serve the API and the dashboard, and train what is submitted."""
    settings = settings_from(
        **{name: each for name, each in locals().items() if name not in ("host", "port")}
    )
    with _service(settings, host, port) as (url, login):
        if settings.plugins:
            threading.Thread(target=_inspect_plugins, args=(settings,), daemon=True).start()
        print(f"sweeplaw is at {url} and its API reference at {url}/docs", flush=True)
        print(f"This link logs a browser in: {url}/{login}", flush=True)
        if settings.cluster:
            secret = "" if settings.cluster_token else f", with the token in {settings.cluster_token_file}"
            print(f"Add a machine with `sweeplaw worker --address {settings.cluster}`{secret}", flush=True)
        with suppress(KeyboardInterrupt):
            while True:
                signal.pause()


@contextmanager
def _service(
    settings: Settings, host: str = options.DEFAULT_HOST, port: int = 0
) -> Iterator[tuple[str, str]]:
    """Its URL, and the query that logs a browser in until the server stops. That holds no token."""
    _share_one_heap()
    key = secrets.token_hex(16)
    with ExitStack() as stack:
        with loading_libraries():
            from sweeplaw.web.server import running_service

            url = stack.enter_context(running_service(settings, host, port, login_key=key))
            import pyarrow

            # pandas keeps text in Arrow, whose own allocator has heaps for each thread too.
            pyarrow.set_memory_pool(pyarrow.system_memory_pool())
        yield url, f"?login={key}"


def _share_one_heap() -> None:
    """glibc gives threads heaps of their own, and each would keep the memory of a large sweep's reading."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _own_client(url: str, settings: Settings) -> Client:
    from sweeplaw.client import Client

    return Client(url, settings.api_token())


def _inspect_plugins(settings: Settings) -> None:
    """Importing them takes seconds, which the first submit would wait for. That reports any fault."""
    from sweeplaw.catalog.inputs import SweepInputs

    with suppress(SweeplawError, OSError):
        SweepInputs(settings).everything()


def token(
    home: Annotated[Path | None, option("home", "The server's folder")] = None, url: options.Url = None
) -> None:
    """Print the token of your server on this machine."""
    from sweeplaw.system.tokens import local_servers, server_at

    settings = settings_from(home=home)
    if settings.token:
        return print(settings.api_token())
    if url:
        address = urlsplit(url if "://" in url else f"//{url}")
        if not (server := server_at(address.hostname or "", address.port or 80)):
            raise SweeplawError(
                f"no server of yours is running at {url}; run this on its machine and account"
            )
        return print(server.token)
    running = list(local_servers())
    found = [each for each in running if Path(each.home).resolve() == settings.home.resolve()]
    if not home:
        found = [each for each in running if each.port == options.DEFAULT_PORT] or found or running
    if len({each.token for each in found}) > 1:
        raise SweeplawError("several servers of yours are running; choose one with --url")
    return print(found[0].token if found else settings.api_token())


def worker(
    address: Annotated[str, option("address", "HOST:PORT, as given to the server's --cluster")],
    cpus: options.Cpus = None,
    gpus: options.Gpus = None,
    cluster_token: options.ClusterToken = None,
    home: Annotated[Path | None, option("home", "A server's folder on this machine, for its token")] = None,
    node_name: Annotated[str | None, option("node-name", "The host's name by default")] = None,
    data: options.Data = None,
    grace_seconds: options.GraceSeconds = None,
) -> None:
    """Join this machine's GPUs, or its cores, to a server's cluster."""
    from sweeplaw.scheduler.node import stay_joined

    settings = settings_from(
        ray_address=address,
        cpus=cpus,
        gpus=gpus,
        cluster_token=cluster_token,
        home=home,
        data=data,
        node_name=node_name,
        grace_seconds=grace_seconds,
    )
    with suppress(KeyboardInterrupt):
        stay_joined(settings)


def submit(
    source: options.SpecSource,
    wait: Annotated[bool, option("wait", "Show the progress, and then the answer")] = False,
    preview: Annotated[bool, option("preview", "Only check the spec and count its runs")] = False,
    key: Annotated[str | None, option("idempotency-key", "Sending it again makes no second sweep")] = None,
    code: options.Code = None,
    url: options.Url = None,
    json: options.Json = False,
) -> None:
    """Send a sweep to a server."""
    from sweeplaw.cli import output

    with connect(url) as client:
        client.folder = folder_of(source)
        if preview:
            return output.show(client.preview(read_spec(source), code=code), json, output.show_preview)
        sweep = client.submit(read_spec(source), key, code=code)
        if not json:
            output.announce(sweep, client.url)
        if wait:
            sweep = client.wait(sweep.id)
        if json:
            output.show_json(sweep)
        elif wait:
            output.show_answer(client, sweep)
        return None
