"""The tab Runs: a page of the table, and learning curves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sweeplaw.actions.base import Context
from sweeplaw.actions.runs import get_history
from sweeplaw.analysis.axes import is_numeric, plain
from sweeplaw.figures import display
from sweeplaw.figures.exploring import history_figure
from sweeplaw.figures.plotting import Figure, some_drawn
from sweeplaw.records import RunState
from sweeplaw.web.dashboard.content import Content
from sweeplaw.web.dashboard.controls import select
from sweeplaw.web.dashboard.question import Question

_RUNS_ON_A_PAGE = 50


def list_runs(context: Context, question: Question, ticked: Sequence[str]) -> Content:
    results, asked = question.results, question.asked
    columns = {"state": results.state, "seed": results.seed}
    columns |= {name: results.parameters[name] for name in question.sweep.swept}
    for name in sorted(results.metrics, key=lambda name: name != results.metric):
        columns[f"{name}_metric" if name in columns else name] = results.metrics[name]
    sort = asked.get("sort", f"-{results.metric}" if results.goal == "max" else results.metric)
    order = columns.get(sort.removeprefix("-"), results.seed * 0)
    order = order if is_numeric(order) else order.astype(str)
    order = order[results.state == asked["state"]] if asked.get("state") else order
    ids = order.sort_values(ascending=not sort.startswith("-"), kind="stable").index
    pages, wanted = max(-(-len(ids) // _RUNS_ON_A_PAGE), 1), asked.get("page", "")[:9]
    page = max(min(int(wanted), pages), 1) if wanted.isdecimal() else 1
    shown = ids[(page - 1) * _RUNS_ON_A_PAGE : page * _RUNS_ON_A_PAGE]
    cells = zip(*(column[shown].tolist() for column in columns.values()), strict=True)
    rows = {run: [display.value(plain(cell)) for cell in row] for run, row in zip(shown, cells, strict=True)}
    # A ticked run stays drawn when a filter hides its row.
    drawn = [run for run in dict.fromkeys(ticked) if run in question.all_results.state.index] or list(
        shown[:3]
    )
    more = {"columns": list(columns), "rows": rows, "sort": sort, "chosen": ticked, "count": len(ids)}
    return Content(
        figures=list(learning_curves(context, question, drawn)),
        controls=[select("state", "State", RunState, asked.get("state"), "any")],
        more=more | {"page": page, "pages": pages},
    )


def learning_curves(context: Context, question: Question, wanted: Sequence[str]) -> Iterator[Figure]:
    results, run_ids = question.all_results, wanted[: 2 * _RUNS_ON_A_PAGE]
    histories = [get_history(context, run).items for run in run_ids]
    settings = [
        {name: plain(results.parameters[name][run]) for name in question.sweep.swept}
        | {"seed": int(results.seed[run])}
        for run in run_ids
    ]
    if any(histories):
        lines = [
            (name, results.metric, own)
            for name, own in zip(display.legends(settings), histories, strict=True)
        ]
        figure = history_figure("learning", "learning curves", results.metric, lines)
        caption = figure.caption + some_drawn(run_ids, wanted, "runs")
        yield replace(figure, caption=caption, sources=[f"/api/v1/runs/{run}/history" for run in run_ids])
