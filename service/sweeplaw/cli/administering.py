"""The administrator's commands."""

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from sweeplaw.cli import options
from sweeplaw.cli.inputs import connect, settings_from
from sweeplaw.cli.options import option
from sweeplaw.core.errors import SweeplawError

users = typer.Typer(help="Add users, list them and revoke their tokens.", no_args_is_help=True)


@users.command("list")
def list_users(url: options.Url = None, json: options.Json = False) -> None:
    """List the users."""
    from sweeplaw.cli import output

    with connect(url) as client:
        output.show(client.users(), json, output.show_users)


@users.command()
def add(name: str, url: options.Url = None, json: options.Json = False) -> None:
    """Add a user, and print their token. It is not shown again."""
    from sweeplaw.cli import output

    with connect(url) as client:
        output.show(client.add_user(name), json, lambda user: print(user.token))


@users.command()
def revoke(name: str, url: options.Url = None) -> None:
    """End a user's token. Their sweeps go on, and `add` gives them a new one."""
    with connect(url) as client:
        client.revoke_user(name)


def drain(node: str, url: options.Url = None) -> None:
    """Give a node no more work, and move its runs at their next checkpoint."""
    with connect(url) as client:
        client.drain(node)


def undrain(node: str, url: options.Url = None) -> None:
    """Let a drained node train again."""
    with connect(url) as client:
        client.undrain(node)


def doctor(
    host: options.Host = options.DEFAULT_HOST,
    port: options.Port = options.DEFAULT_PORT,
    home: options.Home = None,
    data: options.Data = None,
    database_url: options.DatabaseUrl = None,
    cluster: options.Cluster = None,
    address: Annotated[
        str | None, option("address", "Check this machine as a worker of that cluster")
    ] = None,
    url: Annotated[str | None, option("url", "Check that server too")] = None,
) -> None:
    """Look for a driver, a port, a version or a file system that will not work here."""
    from sweeplaw.cli import checks, output
    from sweeplaw.system.tokens import local_servers
    from sweeplaw_workers.ray.addresses import Address

    settings = settings_from(
        home=home,
        data=data,
        database_url=database_url,
        cluster=None if address else cluster,
        ray_address=address,
    )
    wanted: dict[str, Callable[[], str]] = {
        "Versions": checks.libraries,
        "GPUs": checks.gpus,
        "Shared memory": checks.shared_memory,
        "Temporary folder": lambda: checks.folder(Path(tempfile.gettempdir())),
    }
    if not address:
        wanted["Home"] = lambda: checks.folder(settings.home)
        wanted["Data folder"] = lambda: checks.folder(settings.data)
        wanted["Database"] = lambda: checks.database(settings)
        wanted["Port"] = lambda: checks.listening(Address(host, port))
    if ray := settings.ray:
        is_yet_to_start = settings.cluster and not any(local_servers(port))
        wanted["Cluster"] = lambda: checks.listening(ray) if is_yet_to_start else checks.reaching(ray)
    if url:
        wanted["Server"] = lambda: checks.server(url)
    failed = []
    for name, check in wanted.items():
        try:
            output.say(f"ok       {name}: {check()}")
        except checks.Doubtful as doubt:
            output.say(f"warning  {name}: {doubt}")
        except (SweeplawError, OSError, subprocess.TimeoutExpired) as error:
            output.say(f"FAILED   {name}: {error}")
            failed.append(name)
    if failed:
        raise SweeplawError(f"this will not work: {', '.join(failed)}")
