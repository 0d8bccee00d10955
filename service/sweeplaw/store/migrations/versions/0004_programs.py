"""Runs' files, uploaded code, secret variables, and sweeps that pause themselves."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("snapshots", sa.Column("uploaded_at", sa.Double()))
    op.add_column("sweeps", sa.Column("secrets", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("sweeps", sa.Column("paused_because", sa.Text()))
    op.create_table(
        "run_files",
        sa.Column("run_id", sa.String(), sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("rank", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("files", sa.JSON(), nullable=False),
        sa.Column("score", sa.Double()),
        sa.Column("step", sa.BigInteger(), nullable=False),
    )
    table = op.create_table("database_id", sa.Column("id", sa.String(), primary_key=True))
    op.bulk_insert(table, [{"id": secrets.token_hex(8)}])
