"""The commands that act on a stored sweep."""

from typing import Annotated

import typer

from sweeplaw.cli import options
from sweeplaw.cli.inputs import connect, given, read_file
from sweeplaw.cli.options import option
from sweeplaw.core import limits
from sweeplaw.core.errors import SweeplawError


def extend(
    sweep_id: str,
    file: Annotated[
        str | None, typer.Argument(help="New `parameters` or `seeds`, or - for standard input")
    ] = None,
    suggested: Annotated[bool, option("suggested", "Add the runs that the sweep's fit suggests")] = False,
    url: options.Url = None,
    json: options.Json = False,
) -> None:
    """Add values, seeds or longer training to a sweep."""
    from sweeplaw.cli import output

    if suggested == bool(file):
        raise SweeplawError("give either a file or --suggested")
    with connect(url) as client:
        more = (
            read_file(file, "spec", limits.SPEC_BYTES)
            if file
            else client.fit(sweep_id).model_dump().get("suggested", [])
        )
        output.show(client.extend(sweep_id, more), json, output.show_sweep)


def edit(
    sweep_id: str,
    name: Annotated[str | None, typer.Option(help="Rename it")] = None,
    tags: Annotated[str | None, typer.Option(help="With commas, in place of those that it has")] = None,
    note: Annotated[str | None, typer.Option()] = None,
    priority: Annotated[int | None, typer.Option(help="Among your sweeps; the highest go first")] = None,
    max_workers: Annotated[int | None, typer.Option(help="0 lifts the limit", min=0)] = None,
    objective: Annotated[str | None, typer.Option(help="The metric that ranks its runs")] = None,
    goal: Annotated[str | None, typer.Option(help="min or max, if the objective's name does not say")] = None,
    metric: Annotated[
        list[str] | None, typer.Option(help="NAME=PATTERN, in place of its `metrics`; may be repeated")
    ] = None,
    url: options.Url = None,
    home: options.ReadHome = None,
    json: options.Json = False,
) -> None:
    """Set a sweep's name, tags, note, priority, limit on workers, objective or patterns."""
    from sweeplaw.cli import output

    changes = given(name=name, tags=tags, note=note, priority=priority)
    if max_workers is not None:
        changes["max_workers"] = max_workers or None
    if metric:
        if malformed := [pair for pair in metric if "=" not in pair]:
            raise SweeplawError(f"write --metric as NAME=PATTERN, not {malformed[0]!r}")
        changes["metrics"] = dict(pair.split("=", 1) for pair in metric)
    if not (changes or objective or goal):
        raise SweeplawError(
            "give --name, --tags, --note, --priority, --max-workers, --objective, --goal or --metric"
        )
    with connect(url, home) as client:
        if objective or goal:
            changes["objective"] = given(
                metric=objective or client.sweep(sweep_id).objective.metric, goal=goal
            )
        output.show(client.change(sweep_id, **changes), json, output.show_sweep)


def pause(sweep_id: str, url: options.Url = None, json: options.Json = False) -> None:
    """Save a sweep's running runs and free its workers."""
    _act("pause", sweep_id, url, json)


def resume(sweep_id: str, url: options.Url = None, json: options.Json = False) -> None:
    """Go on with a paused or cancelled sweep."""
    _act("resume", sweep_id, url, json)


def cancel(sweep_id: str, url: options.Url = None, json: options.Json = False) -> None:
    """Give up a sweep's unfinished runs."""
    _act("cancel", sweep_id, url, json)


def retry(sweep_id: str, url: options.Url = None, json: options.Json = False) -> None:
    """Train a sweep's failed runs again."""
    _act("retry", sweep_id, url, json)


def delete(sweep_id: str, url: options.Url = None) -> None:
    """Remove a sweep, and those of its runs that no other sweep has."""
    with connect(url) as client:
        client.delete(sweep_id)


def _act(action: str, sweep_id: str, url: str | None, json: bool) -> None:
    from sweeplaw.cli import output

    with connect(url) as client:
        output.show(getattr(client, action)(sweep_id), json, output.show_sweep)
