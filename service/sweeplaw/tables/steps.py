"""Where a run has several rows: the column that identifies runs, and the one that counts along them."""

from collections.abc import Iterable, Sequence

from sweeplaw.tables import vocabulary as known
from sweeplaw.tables.roles import Assignment
from sweeplaw_trainers.contract.metrics import usual_goal


def infer_step(assignment: Assignment) -> None:
    """Assigns the step and `run_id` if there are histories. An id that numbers repeats becomes a seed."""
    table = assignment.table
    by_short_name = {assignment.header.short_names[name]: name for name in assignment.unassigned[::-1]}
    ids = [by_short_name[name] for name in known.RUN_IDS if name in by_short_name]
    counters = [by_short_name[name] for name in known.STEPS if name in by_short_name]
    counters = list(filter(table.is_numeric, counters))
    assignment.assign(ids, "ignored")
    run_id = max(ids, key=table.level_counts.__getitem__, default=None)
    if run_id and table.level_counts[run_id] == table.row_count:
        return
    if run_id and _numbers_repeats(assignment, run_id, counters):
        assignment.assign([run_id], "seed")
    elif run_id and table.is_varying(run_id) and _assign_step_by_id(assignment, run_id, counters):
        return
    _assign_step_by_settings(assignment, counters)


def _numbers_repeats(assignment: Assignment, name: str, counters: Sequence[str]) -> bool:
    """Whether a column such as `run` or `trial` numbers the repeats of each setting."""
    table = assignment.table
    shared_counters = [counter for counter in counters if table.level_counts[counter] <= table.row_count / 2]
    # A column that advances with a counter, as `tokens` does, is no setting.
    settings = [
        column
        for column in assignment.roles.columns("parameter")
        if table.is_varying(column)
        and not assignment.is_duration(column)
        and not any(table.is_function_of(column, [counter]) for counter in shared_counters)
    ]
    settings = settings or [
        column
        for column in assignment.unassigned
        if column not in counters and table.level_counts[column] <= table.row_count / 4
    ]
    return (
        table.is_varying(name)
        and bool(settings)
        and not any(table.is_function_of(column, [name]) for column in settings)
    )


def _assign_step_by_id(assignment: Assignment, run_id: str, counters: Sequence[str]) -> bool:
    """Returns whether the rows of each `run_id` are a history."""
    table = assignment.table
    parameters = assignment.roles.columns("parameter")
    durations = filter(assignment.is_duration, parameters)
    others = [name for name in assignment.unassigned if table.is_numeric(name) and not usual_goal(name)]
    rising = (
        name
        for name in others
        if (table.get_numbers(name).groupby(table.codes[run_id]).diff().dropna() > 0).all()
    )
    if not (
        _assign_step(assignment, [run_id], [*counters, *durations])
        or _assign_step(assignment, [run_id], rising)
    ):
        return False
    assignment.roles.run_id = run_id
    # A learning rate that a schedule changes from row to row is a metric.
    assignment.assign_as_output(
        name
        for name in assignment.roles.columns("parameter")
        if name not in assignment.declared and not table.is_constant_within(name, [run_id])
    )
    return True


def _assign_step_by_settings(assignment: Assignment, counters: Sequence[str]) -> None:
    """With no id, a run is a group of the parameters, the seeds and the other columns with few levels."""
    table = assignment.table
    settings = assignment.roles.columns("parameter", "seed") + [
        name
        for name in assignment.unassigned
        if not assignment.is_measured(name) and table.level_counts[name] <= table.row_count / 2
    ]
    for counter in counters:
        keys = [
            name for name in settings if name not in counters and not table.is_function_of(name, [counter])
        ]
        if _assign_step(assignment, keys, [counter]):
            return


def _assign_step(assignment: Assignment, keys: Sequence[str], candidates: Iterable[str]) -> bool:
    """Assigns the first candidate that varies within the groups of `keys`. Returns whether a step is set."""
    if assignment.roles.columns("step"):
        return True
    table = assignment.table
    run_count = table.count_groups(keys)
    for name in candidates:
        # Logs often give a step a row for training and another for evaluation.
        is_history = (
            table.count_groups([*keys, name]) >= 1.5 * run_count
            and table.level_counts[name] <= table.row_count / 1.5
        )
        if is_history or (run_count == 1 and table.is_varying(name)):
            assignment.assign([name], "step")
            return True
    return False
