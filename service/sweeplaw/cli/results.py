"""The commands that analyse, import and export results."""

import sys
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from sweeplaw.cli import options
from sweeplaw.cli.inputs import connect, given, read_file
from sweeplaw.cli.options import option
from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput

Objective = Annotated[str | None, option("objective", "A table's column of results")]
Parameters = Annotated[str | None, option("parameters", "A table's parameter columns, as batch_size:bs,lr")]
Seed = Annotated[str | None, option("seed", "A table's columns that count repeats")]
Step = Annotated[str | None, option("step", "The column that counts along each run's rows")]
Ignore = Annotated[str | None, option("ignore", "A table's columns to leave out")]
Sheet = Annotated[str | None, option("sheet", "Of a workbook with several, or an Optuna study")]
Where = Annotated[str | None, option("where", "The runs to keep, as lr:0.1,optimizer:adam")]
Metric = Annotated[str | None, option("metric", "In place of the sweep's objective")]
Goal = Annotated[str | None, option("goal", "min or max")]


def fit(
    source: Annotated[
        str, typer.Argument(metavar="SWEEP_OR_FILE", help="A sweep's id, or a file of results")
    ],
    kind: Annotated[
        str | None, typer.Argument(help="As in the API; by default, what suits the sweep")
    ] = None,
    where: Where = None,
    metric: Metric = None,
    goal: Goal = None,
    point: options.Point = None,
    objective: Objective = None,
    parameters: Parameters = None,
    seed: Seed = None,
    step: Step = None,
    ignore: Ignore = None,
    sheet: Sheet = None,
    url: options.Url = None,
    home: options.ReadHome = None,
    json: options.Json = False,
    **of_fits: str | None,
) -> None:
    """Fit a law to a sweep, or to a table of results with no server at all."""
    from sweeplaw.cli import output

    asked = given(kind=kind, where=where, metric=metric, goal=goal, point=point, **of_fits)
    if source.isalnum() and not Path(source).is_file():
        with connect(url, home) as client:
            finding = client.fit(source, **asked)
    else:
        columns = given(parameters=parameters, seed=seed, step=step, ignore=ignore, sheet=sheet)
        return _fit_file(source, given(objective=objective or metric, goal=goal) | columns, asked, json)
    return output.show(finding, json, output.show_finding)


def declare_options_of_fits() -> None:
    """As flags of `fit`. Importing the fits takes a moment, which no other command should wait for."""
    from sweeplaw.fits import FITS
    from sweeplaw.system.settings import Settings

    *own, _ = signature(fit).parameters.values()
    flags = {each.name: each for each in own}
    for definition in FITS.values():
        for name, field in definition.options.model_fields.items():
            flag = option(name.replace("_", "-"), field.description or "")
            if name in Settings.model_fields:
                flag.envvar = None  # SWEEPLAW_DATA is the data folder, and not a fit's column.
            text: Any = Annotated[str | None, flag]
            flags.setdefault(name, Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=text))
    fit.__signature__ = Signature(list(flags.values()))  # type: ignore[attr-defined]
    fit.__annotations__ = {name: each.annotation for name, each in flags.items()}


def _fit_file(path: str, reading: dict[str, Any], asked: dict[str, Any], json: bool) -> None:
    from sweeplaw.analysis.best import rank_configs
    from sweeplaw.cli import output
    from sweeplaw.fits import choose_fit, run_fit
    from sweeplaw.spec.options import ImportOptions
    from sweeplaw.tables.table import read_results

    imported = read_results(read_file(path, "table", limits.CSV_BYTES), ImportOptions.read(reading))
    output.warn(imported.warnings)
    results, asked = (
        imported.results,
        {name: value for name, value in asked.items() if name not in ("metric", "goal")},
    )
    if asked.get("point") == "best":
        raise InvalidInput("point", "a file is read at each run's last step; import it to read the best one")
    if not (imported.fit or asked):
        best = rank_configs(results, limit=10)
        if not json:
            output.say(imported.reading)
        return output.show(best, json, lambda _: output.show_best(best, results.swept))
    finding = run_fit(*choose_fit(imported.fit, asked), results)
    finding.reading = imported.reading + (f" Only runs with {asked['where']}." if "where" in asked else "")
    return output.show(finding, json, output.show_finding)


def import_results(
    file: Annotated[str, typer.Argument(help="A table of results, or - for standard input")],
    name: Annotated[str | None, option("name", "The file's name by default")] = None,
    preview: Annotated[bool, option("preview", "Only show how it would be read")] = False,
    objective: Objective = None,
    goal: Goal = None,
    parameters: Parameters = None,
    seed: Seed = None,
    step: Step = None,
    ignore: Ignore = None,
    sheet: Sheet = None,
    url: options.Url = None,
    home: options.ReadHome = None,
    json: options.Json = False,
) -> None:
    """Store results from anywhere as a completed sweep."""
    from sweeplaw.cli import output

    table = read_file(file, "table", limits.CSV_BYTES)
    reading = given(
        objective=objective,
        goal=goal,
        parameters=parameters,
        seed=seed,
        step=step,
        ignore=ignore,
        sheet=sheet,
    )
    with connect(url, home, create=True) as client:
        if preview:
            return output.show(client.preview_import(table, **reading), json, output.show_import_preview)
        sweep = client.import_results(table, name=name or Path(file).stem, **reading)
    return output.show(sweep, json, output.show_sweep)


def export(
    sweep_id: str,
    path: Annotated[Path | None, option("output", "A file to write, in place of standard output")] = None,
    report: Annotated[bool, option("report", "The self-contained HTML report, in place of CSV")] = False,
    point: options.Point = None,
    url: options.Url = None,
    home: options.ReadHome = None,
) -> None:
    """Write a sweep's runs as CSV."""
    with connect(url, home) as client:
        content = client.report(sweep_id) if report else client.export(sweep_id, point)
    (path.write_bytes if path else sys.stdout.buffer.write)(content)


def best(
    sweep_id: str,
    limit: Annotated[int, option("limit", "How many configs")] = 10,
    metric: Metric = None,
    goal: Goal = None,
    point: options.Point = None,
    url: options.Url = None,
    home: options.ReadHome = None,
    json: options.Json = False,
) -> None:
    """Rank a sweep's configs by their mean over seeds."""
    from sweeplaw.cli import output

    with connect(url, home) as client:
        ranked = client.best(sweep_id, limit=limit, metric=metric, goal=goal, point=point)
        output.show(ranked, json, lambda ranked: output.show_best(ranked, client.sweep(sweep_id).swept))


def pareto(
    sweep_id: str,
    point: options.Point = None,
    url: options.Url = None,
    home: options.ReadHome = None,
    json: options.Json = False,
) -> None:
    """List the best trade-offs between a sweep's objectives."""
    from sweeplaw.cli import output

    with connect(url, home) as client:
        front = client.pareto(sweep_id, point=point)
        output.show(front, json, lambda _: output.show_pareto(front, client.sweep(sweep_id).swept))


def importances(
    sweep_id: str,
    metric: Metric = None,
    goal: Goal = None,
    point: options.Point = None,
    url: options.Url = None,
    home: options.ReadHome = None,
    json: options.Json = False,
) -> None:
    """Rank a sweep's parameters by how much they matter."""
    from sweeplaw.cli import output

    with connect(url, home) as client:
        found = client.importances(sweep_id, metric=metric, goal=goal, point=point)
    output.show(found, json, output.show_importances)


def summary(
    sweep_id: str,
    x: Annotated[
        str | None, typer.Argument(help="A parameter or metric. Left out, the best so far is shown")
    ] = None,
    group: Annotated[str | None, option("group", "A parameter whose values each get a series")] = None,
    where: Where = None,
    metric: Metric = None,
    goal: Goal = None,
    point: options.Point = None,
    url: options.Url = None,
    home: options.ReadHome = None,
    json: options.Json = False,
) -> None:
    """Show a metric's mean at each value of a parameter."""
    from sweeplaw.cli import output

    judging = given(metric=metric, goal=goal, point=point)
    with connect(url, home) as client:
        if x is None:
            records = client.best_so_far(sweep_id, **judging)
            return output.show(
                records, json, lambda _: output.show_rows([vars(each) for each in records.items])
            )
        found = client.summary(sweep_id, x, group=group, where=where, **judging)
    rows = [{"group": series.group} | vars(each) for series in found.series for each in series.points]
    return output.show(found, json, lambda _: output.show_rows(rows))
