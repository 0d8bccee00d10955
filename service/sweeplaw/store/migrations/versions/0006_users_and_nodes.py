"""Users and their sweeps, drained nodes, and the endings that webhooks are yet to hear of."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("sweeps", sa.Column("owner", sa.String(), nullable=False, server_default="administrator"))
    op.add_column("sweeps", sa.Column("is_watched", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("sweeps", sa.Column("announced", sa.String()))
    op.create_index("ix_sweeps_is_watched", "sweeps", ["is_watched"])
    op.execute("UPDATE sweeps SET is_watched = has_work AND control = 'active'")
    op.create_table(
        "users",
        sa.Column("name", sa.String(), primary_key=True),
        sa.Column("session_hash", sa.String(), unique=True),
        sa.Column("created_at", sa.Double(), nullable=False),
    )
    op.create_table("drained_nodes", sa.Column("name", sa.String(), primary_key=True))
    op.create_table(
        "announcements",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("address", sa.String(), nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
    )
