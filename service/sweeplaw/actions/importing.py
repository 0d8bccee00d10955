"""Results from elsewhere."""

from sweeplaw.actions.base import Context, action
from sweeplaw.actions.sweeps import get_sweep
from sweeplaw.records import ImportColumn, ImportPreview, Sweep
from sweeplaw.spec.options import ImportOptions
from sweeplaw.store import imports, submission
from sweeplaw.store.submission import IdempotencyKey
from sweeplaw.tables.table import column_names, read_results


@action
def import_table(context: Context, table: bytes, options: ImportOptions, key: IdempotencyKey | None) -> Sweep:
    imported = read_results(table, options)
    with context.database.write() as connection:
        if not (sweep_id := submission.made_before(connection, key)):
            sweep_id = imports.import_sweep(connection, str(context.user), options.name, imported)
            submission.remember(connection, sweep_id, key)
    return get_sweep(context, sweep_id)


@action
def preview_import(context: Context, table: bytes, options: ImportOptions) -> ImportPreview:
    imported = read_results(table, options)
    return ImportPreview(
        columns=[ImportColumn(name=name, role=role) for name, role in imported.roles.of.items()],
        goal=imported.results.goal,
        runs=len(imported.results.state),
        reading=imported.reading,
        warnings=imported.warnings,
    )


@action
def list_columns(context: Context, table: bytes, options: ImportOptions) -> list[str]:
    return column_names(table, options)
