"""Each run's runner, checkpoints as named parts, and the field's own names."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.rename_table("engine_seat", "leader_lock")
    op.alter_column("sweeps", "kit", new_column_name="inputs")
    op.alter_column("runs", "losses", new_column_name="failures")
    op.add_column("runs", sa.Column("runner", sa.String(), nullable=False, server_default="packed"))
    op.execute("UPDATE runs SET runner = 'loop' WHERE pack_key = 'loops'")
    op.add_column("checkpoints", sa.Column("parts", sa.JSON(), nullable=False, server_default="{}"))
    checkpoints = sa.table("checkpoints", sa.column("run_id"), sa.column("parts", sa.JSON))
    connection = op.get_bind()
    query = sa.text("SELECT id, runner, file FROM checkpoints JOIN runs ON runs.id = run_id")
    for run_id, runner, file in connection.execute(query).all():
        parts = {"state" if runner == "loop" else "unnamed": file}
        connection.execute(checkpoints.update().filter_by(run_id=run_id).values(parts=parts))
    op.drop_column("checkpoints", "file")
