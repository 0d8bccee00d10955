"""A run's identity apart from its id, and the path that trained it."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_REASON = "an earlier fast path may have trained another model than yours; it is worth running again"
_WARNING = (
    "An earlier fast path, which was wrong for some models, may have trained {count:,} of its runs. "
    "They are worth running again: submit the spec anew."
)


def upgrade() -> None:
    op.add_column("runs", sa.Column("identity", sa.String()))
    op.add_column("runs", sa.Column("packing", sa.Boolean(), nullable=False, server_default=sa.true()))
    op.add_column("runs", sa.Column("path", sa.String()))
    op.add_column("runs", sa.Column("path_reason", sa.Text()))
    op.create_index("ix_runs_identity", "runs", ["identity"])
    _mark_unproven_results()


def _mark_unproven_results() -> None:
    """Those of users' models. With no identity, no run from before is ever reused."""
    runs = sa.table("runs", *map(sa.column, ("id", "code", "pack_key", "state", "path", "path_reason")))
    members = sa.table("sweep_runs", sa.column("sweep_id"), sa.column("run_id"))
    sweeps = sa.table("sweeps", sa.column("id"), sa.column("warnings", sa.JSON))
    connection = op.get_bind()
    of_a_model = (runs.c.code != "") & (runs.c.pack_key != "loops")
    has_result = runs.c.state.in_(("completed", "diverged", "pruned"))
    connection.execute(
        runs.update().where(of_a_model, has_result).values(path="unproven", path_reason=_REASON)
    )
    counts = (
        sa.select(members.c.sweep_id, sa.func.count())
        .join(runs, runs.c.id == members.c.run_id)
        .where(runs.c.path == "unproven")
        .group_by(members.c.sweep_id)
    )
    for sweep_id, count in connection.execute(counts).all():
        warnings = connection.execute(sa.select(sweeps.c.warnings).filter_by(id=sweep_id)).scalar_one()
        changes = {"warnings": [*warnings, _WARNING.format(count=count)]}
        connection.execute(sweeps.update().filter_by(id=sweep_id).values(changes))
