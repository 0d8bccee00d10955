"""The commands that show what there is."""

from pathlib import Path
from typing import Annotated

import typer

from sweeplaw.cli import options
from sweeplaw.cli.inputs import connect, read_spec, settings_from
from sweeplaw.cli.options import option
from sweeplaw.studies import bundled_studies


def status(
    sweep_id: Annotated[str | None, typer.Argument(help="Left out, the newest sweeps are listed")] = None,
    wait: Annotated[bool, option("wait", "Show the progress until the sweep ends")] = False,
    owner: Annotated[str | None, option("owner", "List only this user's")] = None,
    tag: Annotated[list[str] | None, option("tag", "List only those with this tag")] = None,
    state: Annotated[str | None, option("state", "List only those in this state")] = None,
    text: Annotated[str | None, option("text", "Words in the name, the tags or the note")] = None,
    limit: Annotated[int, option("limit", "How many to list")] = 50,
    url: options.Url = None,
    home: options.ReadHome = None,
    json: options.Json = False,
) -> None:
    """Show how one sweep is doing, or list them."""
    from sweeplaw.cli import output

    with connect(url, home) as client:
        if sweep_id is None:
            found = client.sweeps(limit, owner=owner, tag=tag, state=state and state.lower(), text=text)
            output.show(found, json, output.show_sweeps)
        else:
            output.show(client.wait(sweep_id) if wait else client.sweep(sweep_id), json, output.show_sweep)


def studies(
    name: Annotated[str | None, typer.Argument(help="Print this study's spec")] = None,
    json: options.Json = False,
) -> None:
    """List the bundled studies."""
    if name:
        return print(read_spec(name).decode(), end="")
    from sweeplaw.cli import output

    if json:
        return output.show_json(bundled_studies())
    rows = [(name, spec.splitlines()[0].removeprefix("# ")) for name, spec in bundled_studies().items()]
    return output.table(["Study", "What it asks"], rows)


def cluster(url: options.Url = None, json: options.Json = False) -> None:
    """Show the nodes and their load."""
    from sweeplaw.cli import output

    with connect(url) as client:
        output.show(client.cluster(), json, output.show_cluster)


def health(url: options.Url = None, json: options.Json = False) -> None:
    """Say whether the server is up, and its workers ready."""
    from sweeplaw.cli import output

    with connect(url) as client:
        output.show(
            client.health(), json, lambda it: output.say(it.problem or ("ready" if it.ready else "not ready"))
        )


def catalog(
    plugins: options.Plugins = None,
    data: options.Data = None,
    url: options.Url = None,
    json: options.Json = False,
) -> None:
    """List what a spec can name: here, or on the server at --url."""
    from sweeplaw.catalog.inputs import SweepInputs
    from sweeplaw.cli import output

    if url:
        with connect(url) as client:
            return output.show(client.catalog(), json, output.show_catalog)
    return output.show(
        SweepInputs(settings_from(plugins=plugins, data=data)).everything(), json, output.show_catalog
    )


def runs(
    sweep_id: str,
    state: Annotated[str | None, option("state", "Only the runs in this state")] = None,
    point: options.Point = None,
    url: options.Url = None,
    home: options.ReadHome = None,
    json: options.Json = False,
) -> None:
    """List a sweep's runs."""
    from sweeplaw.cli import output

    with connect(url, home) as client:
        listed = list(client.iter_runs(sweep_id, state=state, point=point))
        output.show(listed, json, lambda runs: output.show_runs(runs, client.sweep(sweep_id)))


def history(
    run_id: str, url: options.Url = None, home: options.ReadHome = None, json: options.Json = False
) -> None:
    """Show one run: its config, its metrics along the way, what it printed and any traceback."""
    from sweeplaw.cli import output

    with connect(url, home) as client:
        run, points, printed = client.run(run_id), client.points(run_id), client.output(run_id)
    output.show(
        {"run": run, "items": points, "output": printed},
        json,
        lambda _: output.show_run(run, points, printed),
    )


def files(
    run_id: str,
    paths: Annotated[list[str] | None, typer.Argument(help="Only these")] = None,
    folder: Annotated[Path | None, option("output", "Fetch them into this folder")] = None,
    url: options.Url = None,
    home: options.ReadHome = None,
    json: options.Json = False,
) -> None:
    """List the files that a run has written, or fetch them."""
    from sweeplaw.cli import output

    with connect(url, home) as client:
        if folder:
            client.download(run_id, folder, paths or ())
        output.show(
            [each for each in client.files(run_id) if not paths or each.path in paths],
            json,
            output.show_files,
        )


def parse_log(
    file: Annotated[
        typer.FileBinaryRead, typer.Argument(help="What a program printed, or - for standard input")
    ],
    objective: Annotated[str | None, option("objective", "Show only the series that this name means")] = None,
    json: options.Json = False,
) -> None:
    """List the metrics that a sweep would read from a log."""
    from sweeplaw.catalog.log_preview import BLOCK_BYTES, preview_log
    from sweeplaw.cli import output

    blocks = iter(lambda: file.read(BLOCK_BYTES), b"")
    output.show(preview_log(blocks, objective), json, output.show_log_preview)
