"""Lessons from earlier sweeps, measured paces, budgets in GPU-hours, and runs that go on from others."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("sweeps", sa.Column("gpu_seconds_left", sa.Double()))
    op.add_column("sweeps", sa.Column("planned_runs", sa.Integer()))
    op.add_column("runs", sa.Column("parent", sa.String()))
    op.create_table(
        "lessons",
        sa.Column("sweep_id", sa.String(), sa.ForeignKey("sweeps.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("content", sa.JSON(), nullable=False),
    )
    op.create_table(
        "paces",
        sa.Column("kind", sa.String(), primary_key=True),
        sa.Column("device", sa.String(), primary_key=True),
        sa.Column("work", sa.Double(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
    )
