"""What the commands print. Progress goes to standard error, and results to standard output."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from pydantic_core import to_json
from rich import box
from rich.console import Console
from rich.table import Table

from sweeplaw.client import Client
from sweeplaw.core.errors import SweeplawError
from sweeplaw.figures import display
from sweeplaw.records import (
    Cluster,
    HistoryPoint,
    ImportPreview,
    LogPreview,
    Preview,
    Run,
    RunFile,
    Sweep,
    User,
)

if TYPE_CHECKING:
    from sweeplaw.analysis.best import Best
    from sweeplaw.analysis.estimate import Finding
    from sweeplaw.analysis.importance import Importances
    from sweeplaw.analysis.objectives import Pareto
    from sweeplaw.figures import tables
    from sweeplaw_trainers.catalog import Catalog
    from sweeplaw_trainers.contract.parameters import Parameter

_LONGEST_WHOLE_WORD = 40


def _console(*, stderr: bool = False) -> Console:
    # Names are users' text, and must not be read as markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(text: str, *, stderr: bool = False) -> None:
    _console(stderr=stderr).print(text, soft_wrap=True)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A number or an id is never broken across lines, even if the table is then wider than the terminal."""
    grid, rows = Table(box=box.SIMPLE_HEAD), list(rows)
    for header, *cells in zip(headers, *rows, strict=True):
        longest_word = max(map(len, " ".join([header, *cells]).split()), default=0)
        grid.add_column(header, overflow="fold", min_width=min(longest_word, _LONGEST_WHOLE_WORD))
    for row in rows:
        grid.add_row(*row)
    _console().print(grid, crop=False)


def show[Shown](item: Shown, as_json: bool, for_people: Callable[[Shown], None]) -> None:
    (show_json if as_json else for_people)(item)


def show_json(item: object) -> None:
    print(to_json(item, indent=2).decode())


def announce(sweep: Sweep, url: str, query: str = "", *, stderr: bool = False) -> None:
    say(
        f"Sweep {sweep.id} ({sweep.name}): {sweep.runs:,} runs, {sweep.reused:,} of them reused",
        stderr=stderr,
    )
    say(f"Watch it at {url}/sweeps/{sweep.id}{query}", stderr=stderr)
    warn(sweep.warnings)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"warning: {warning}", stderr=True)


def show_answer(client: Client, sweep: Sweep, *, as_json: bool = False) -> None:
    if sweep.state != "completed":
        raise SweeplawError(f"the sweep is {display.state(sweep)}. {sweep.error or ''}")
    if as_json:
        fit = client.fit(sweep.id) if sweep.fit else None
        front = {"pareto": client.pareto(sweep.id)} if sweep.spec.get("other_objectives") else {}
        return show_json({"sweep": sweep, "best": client.best(sweep.id), "fit": fit} | front)
    warn(warning for warning in sweep.warnings if "objective" in warning)
    if sweep.error:
        warn([f"some runs failed; the first with: {sweep.error}"])
    finding = client.fit(sweep.id) if sweep.fit else None
    say(
        finding.reading
        if finding
        else f"{sweep.objective.goal.capitalize()}imising {sweep.objective.metric}."
    )
    if sweep.spec.get("other_objectives"):
        show_pareto(client.pareto(sweep.id), sweep.swept)
    else:
        show_best(client.best(sweep.id, limit=3), sweep.swept, judged=not finding)
    if finding:
        show_finding(finding.model_copy(update={"reading": ""}))
    if sweep.search_ended:
        say(f"The search ended after {sweep.runs:,} runs: {sweep.search_ended}.")
    return None


def show_importances(importances: Importances) -> None:
    if rows := [
        (name, f"{importances.items[name]:.0%}", f"{interval.low:.0%} to {interval.high:.0%}")
        for name, interval in importances.intervals.items()
    ]:
        table(["Parameter", "Importance", "95% interval"], rows)
    say(importances.summary)


def show_preview(preview: Preview) -> None:
    start = " to begin with" if preview.adaptive else ""
    say(f"{preview.runs:,} runs{start}, {preview.reused:,} of them reused")
    say(display.cost(preview))
    for name, values in preview.axes.items():
        say(f"  {name}: {', '.join(map(display.value, values))}")
    warn(preview.warnings)


def show_import_preview(preview: ImportPreview) -> None:
    say(f"{preview.runs:,} runs. {preview.reading}")
    table(["Column", "Role"], [(column.name, column.role) for column in preview.columns])
    warn(preview.warnings)


def show_sweeps(sweeps: Sequence[Sweep]) -> None:
    rows = [
        (each.id, each.name, each.owner, ", ".join(each.tags), each.state, display.counts(each))
        for each in sweeps
    ]
    table(["Sweep", "Name", "Owner", "Tags", "State", "Runs"], rows) if rows else say("No sweeps were found.")
    warn(f"sweep {sweep.id} waits: {sweep.waiting}" for sweep in sweeps if sweep.waiting)


def show_users(users: Sequence[User]) -> None:
    rows = [
        (each.name, f"{each.created_at:%Y-%m-%d}", "revoked" if each.revoked else "valid") for each in users
    ]
    table(["User", "Added", "Token"], rows) if rows else say("There is only the administrator.")


def show_sweep(sweep: Sweep) -> None:
    state = f"{display.state(sweep)}, {sweep.progress:.0%} done"
    say(f"{sweep.id} ({sweep.name}) is {state}: {display.counts(sweep)}")
    say(f"Owner: {sweep.owner}" + "".join(f"; {each}" for each in display.claim(sweep)))
    if sweep.tags:
        say(f"Tags: {', '.join(sweep.tags)}")
    if sweep.note:
        say(f"Note: {sweep.note}")
    if left := display.time_left(sweep):
        say(left[0].upper() + left[1:])
    if sweep.commit:
        say(f"Its code is {display.commit(sweep)}")
    warn([*sweep.warnings, *filter(None, [sweep.paused_because or sweep.error, sweep.waiting])])


def show_files(files: Sequence[RunFile]) -> None:
    rows = [(file.path, f"{file.size:,}") for file in files]
    table(["File", "Bytes"], rows) if rows else say("The run has no files.")


def show_cluster(cluster: Cluster) -> None:
    rows = [
        (
            node.id,
            node.name,
            node.state,
            f"{node.devices} {node.device}",
            f"{node.memory_gb} GiB",
            f"{node.busy} of {node.slots}",
            ", ".join(f"{each.name} ({each.owner})" for each in node.work),
        )
        for node in cluster.nodes
    ]
    headers = ["Node", "Name", "State", "Devices", "Memory", "Busy", "With"]
    table(headers, rows) if rows else say("No scheduler is running.")
    warn([cluster.problem] if cluster.problem else [])
    warn(f"node {node.id} is not used: {node.problem}" for node in cluster.nodes if node.problem)
    warn(f"sweep {sweep_id} waits: {reason}" for sweep_id, reason in cluster.waiting.items())


def show_best(best: Best, swept: Sequence[str], *, judged: bool = True) -> None:
    """`judged` adds whether the winner is real."""
    from sweeplaw.figures.tables import best_table, schedule_table, winner_notes

    ranked, schedule = best_table(best, swept), schedule_table(best)
    table(ranked.headers, ranked.rows) if ranked.rows else say("No run has a result to rank.")
    if schedule.rows:
        say(f"{schedule.title}:")
        table(schedule.headers, schedule.rows)
    for note in winner_notes(best) if judged else ():
        say(note)


def show_pareto(front: Pareto, swept: Sequence[str]) -> None:
    from sweeplaw.figures.tables import pareto_sentence, pareto_table

    if not front.items:
        return say("No config has every result and keeps every constraint.")
    own = pareto_table(front, swept)
    table(own.headers, own.rows)
    return say(pareto_sentence(front))


def show_finding(finding: Finding) -> None:
    from sweeplaw.fits import definition_of

    definition = definition_of(finding)
    show_parts(finding, definition.tables(finding), definition.sentences(finding))


def show_parts(finding: Finding, details: Iterable[tables.Table], sentences: Iterable[str]) -> None:
    if finding.reading:
        say(finding.reading)
    for each in details:
        if each.rows:
            table(each.headers, each.rows)
    for sentence in (*sentences, *(f"note: {note}" for note in finding.notes)):
        say(sentence)


def show_runs(runs: Sequence[Run], sweep: Sweep) -> None:
    metric = sweep.objective.metric
    rows = [
        [run.id, run.state, run.seed, *map(run.config.get, sweep.swept), run.metrics.get(metric)]
        for run in runs
    ]
    table(["Run", "State", "Seed", *sweep.swept, metric], ([*map(display.value, row)] for row in rows))


def show_run(run: Run, history: Sequence[HistoryPoint], printed: str) -> None:
    say(f"{run.id} is {run.state}: {display.point({**run.config, 'seed': run.seed})}")
    if run.path:
        say(display.path(run))
    if run.resolved_command:
        say(f"Command: {run.resolved_command}")
    names = list(run.metrics)
    table(
        ["Step", *names],
        ([str(each.step), *map(display.value, map(each.metrics.get, names))] for each in history),
    )
    for text in filter(None, [printed, run.error]):
        say(text)
    warn([run.warning] if run.warning else [])


def show_catalog(catalog: Catalog) -> None:
    def listed(parameters: dict[str, Parameter]) -> str:
        return ", ".join(
            name if each.default is None else f"{name}={each.default}" for name, each in parameters.items()
        )

    rows = [
        (kind, name, entry.origin, listed(entry.parameters))
        for kind in ("trainer", "model", "dataset", "optimizer", "schedule")
        for name, entry in catalog.table(kind).items()
    ]
    table(
        ["Kind", "Name", "From", "Parameters"], [*rows, ("any run", "", "built-in", listed(catalog.training))]
    )
    warn(f"the plugin {module} failed to import:\n{why}" for module, why in catalog.problems.items())


def show_rows(rows: Sequence[dict[str, object]]) -> None:
    if not rows:
        return say("No run has a result.")
    return table(list(rows[0]), ([*map(display.value, row.values())] for row in rows))


def show_log_preview(preview: LogPreview) -> None:
    def format_value(value: float | None) -> str:
        return "not finite" if value is None else f"{value:.10g}"

    for series in preview.items:
        first = f"{format_value(series.first_value)} at {series.step_unit} {series.first_step}"
        last = f"{format_value(series.last_value)} at {series.last_step}"
        say(
            f"{series.name}: "
            + (f"{series.count:,} values, from {first} to {last}" if series.count > 1 else first)
        )
        say(f"    {series.line}")
    if not preview.items:
        say("The log holds no metric. A pattern under the spec's `metrics` can read any line.")
