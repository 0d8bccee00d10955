"""Each column's role, from the options, the exporter's marks, its name, its values and the other columns."""

from sweeplaw.core.errors import InvalidInput
from sweeplaw.spec.options import ImportOptions, Role, names
from sweeplaw.tables import vocabulary as known
from sweeplaw.tables.design import infer_parameters
from sweeplaw.tables.header import Header
from sweeplaw.tables.objective import choose_objective, find_column
from sweeplaw.tables.roles import Assignment, Roles
from sweeplaw.tables.scales import assign_scales
from sweeplaw.tables.steps import infer_step
from sweeplaw.tables.structure import Columns, TableStructure
from sweeplaw_trainers.contract.metrics import usual_goal
from sweeplaw_trainers.contract.names import usual_name, words


def assign_roles(columns: Columns, header: Header, options: ImportOptions) -> Roles:
    """Raises InvalidInput that lists the candidates where two readings are plausible."""
    assignment = Assignment(TableStructure(columns), header)
    roles = assignment.roles
    _assign_from_options(assignment, options)
    is_own_export = _assign_own_export(assignment, options)
    are_parameters_listed = bool(options.parameters or header.marked or is_own_export)
    for name in assignment.unassigned:
        if role := _get_role_from_name(assignment, name, options, are_parameters_listed):
            roles.of[name] = role
    if not roles.columns("objective"):
        roles.of[choose_objective(assignment)] = "objective"
    infer_step(assignment)
    if not are_parameters_listed:
        infer_parameters(assignment)
    assignment.assign_as_output(assignment.unassigned)
    if not is_own_export:
        assign_scales(assignment, may_add_parameters=not options.parameters)
    roles.of = {name: roles.of[name] for name in columns}
    return roles


def _assign_from_options(assignment: Assignment, options: ImportOptions) -> None:
    roles = assignment.roles
    for part in names(options.parameters):
        name, colon, column = (piece.strip() for piece in part.partition(":"))
        if not colon or part in assignment.table.columns:
            name = column = part
        if name in roles.renamed.values() or not name:
            raise InvalidInput("parameters", f"{part!r:.80} needs a name of its own, as in batch_size:bs")
        roles.renamed[_declare_role(assignment, "parameters", column, "parameter")] = name
    by_option: dict[str, tuple[Role, list[str]]] = {
        "objective": ("objective", [options.objective] if options.objective else []),
        "seed": ("seed", names(options.seed)),
        "step": ("step", [options.step] if options.step else []),
        "ignore": ("ignored", names(options.ignore)),
    }
    for option, (role, columns) in by_option.items():
        for column in columns:
            _declare_role(assignment, option, column, role)
    for column, role in options.given_roles.items():
        _declare_role(assignment, "roles", column, role)
    for role in ("objective", "step", "state"):
        columns = roles.columns(role)
        if len(columns) > 1:
            raise InvalidInput(
                "roles", f"{columns[0]!r:.80} and {columns[1]!r:.80} cannot both be the {role}"
            )


def _declare_role(assignment: Assignment, option: str, name: str, role: Role) -> str:
    """Returns the column that `name` refers to."""
    column = find_column(option, name, assignment.table.columns)
    if column in assignment.declared:
        raise InvalidInput(
            option, f"{column!r:.80} is the {assignment.roles.of[column]} already; name it once"
        )
    assignment.roles.of[column] = role
    assignment.declared.add(column)
    return column


def _assign_own_export(assignment: Assignment, options: ImportOptions) -> bool:
    """Returns whether the table is sweeplaw's own export, whose parameters lie between `seed` and `step`."""
    columns = list(assignment.table.columns)
    if columns[:3] != ["run_id", "state", "seed"] or "step" not in columns:
        return False
    for name in [] if options.parameters else columns[3 : columns.index("step")]:
        if assignment.table.columns[name].notna().any():
            assignment.roles.of.setdefault(name, "parameter")
            assignment.declared.add(name)
    assignment.roles.of.setdefault("step", "metric")
    assignment.roles.of["run_id"] = "ignored"
    return True


def _get_role_from_name(
    assignment: Assignment, name: str, options: ImportOptions, are_parameters_listed: bool
) -> Role | None:
    table = assignment.table
    short_name = assignment.header.short_names[name].lower()
    is_marked = name in assignment.header.marked
    if table.columns[name].isna().all() or (known.is_an_exporters_own(name) and not is_marked):
        return "ignored"
    if _is_named_as_seed(assignment, name, short_name):
        return "seed"
    if is_marked:
        # Each run's name or output directory is often among its settings.
        is_unique = table.level_counts[name] == table.row_count > 4
        if is_unique and short_name in (*known.RUN_IDS, *known.BOOKKEEPING):
            return "ignored"
        return None if options.parameters else "parameter"
    if not assignment.roles.columns("state") and _holds_states(table, name, short_name):
        return "state"
    if usual_name(name) in known.BOOKKEEPING:
        return "ignored"
    if short_name in known.PARAMETERS and not (are_parameters_listed or known.marked_as_metric(name)):
        return "parameter"
    return None


def _is_named_as_seed(assignment: Assignment, name: str, short_name: str) -> bool:
    """By the head word: `init_seed` and `seed_id` are seeds, and `n_seeds` is not."""
    if short_name in ("run", "trial"):
        table = assignment.table
        return name in assignment.header.marked and table.level_counts[name] < table.row_count
    parts = [word for word in words(short_name) if word not in ("id", "idx", "index", "no", "nr", "number")]
    return bool(parts) and parts[0] not in ("n", "num") and parts[-1] in known.SEEDS and not usual_goal(name)


def _holds_states(table: TableStructure, name: str, short_name: str) -> bool:
    if words(short_name)[-1:] not in (["state"], ["status"], ["outcome"]):
        return False
    return any(known.state_of(str(value)) for value in table.columns[name].dropna().unique())
