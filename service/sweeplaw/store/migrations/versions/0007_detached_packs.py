"""Packs that outlive the scheduler, attempts, generations of files, logs, fractional steps and secrets."""

import sqlalchemy as sa
from alembic import context, op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("sweeps", sa.Column("retry_count", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("detached_pack", sa.String()))
    op.add_column("runs", sa.Column("attempt_count", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("restart_cause", sa.Text()))
    op.add_column("runs", sa.Column("fallback_count", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("warning", sa.Text()))
    op.add_column("runs", sa.Column("resolved_command", sa.Text()))
    op.create_index("ix_runs_detached_pack", "runs", ["detached_pack"])
    # An imported run has no lineage.
    op.execute(
        "UPDATE runs SET attempt_count = 1 "
        "WHERE lineage != '' AND (step > 0 OR state NOT IN ('queued', 'cancelled'))"
    )
    op.add_column(
        "run_files", sa.Column("is_complete", sa.Boolean(), nullable=False, server_default=sa.true())
    )
    op.add_column("run_files", sa.Column("previous_files", sa.JSON(), nullable=False, server_default="{}"))
    op.create_table(
        "pack_parts",
        sa.Column("pack_id", sa.String(), primary_key=True),
        sa.Column("rank", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("sweep_id", sa.String(), nullable=False),
        sa.Column("runner", sa.String(), nullable=False),
        sa.Column("workers", sa.JSON(), nullable=False),
        sa.Column("stored_sequence", sa.BigInteger(), nullable=False),
        sa.Column("ending", sa.JSON()),
        sa.Column("is_lost", sa.Boolean(), nullable=False),
        sa.Column("has_orphans", sa.Boolean(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("charged_at", sa.Double(), nullable=False),
    )
    op.create_table(
        "garbage",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("store", sa.String(), nullable=False),
        sa.Column("keys", sa.JSON(), nullable=False),
    )
    _add_logs()
    _encrypt_secrets()


def _add_logs() -> None:
    op.add_column(
        "runs", sa.Column("has_exited_cleanly", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("runs", sa.Column("request_digest", sa.String()))
    op.create_table(
        "log_chunks",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("run_id", sa.String(), sa.ForeignKey("runs.id", ondelete="CASCADE"), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("attempt_id", sa.String(), nullable=False),
        sa.Column("is_resumed", sa.Boolean(), nullable=False),
        sa.Column("stream", sa.String(), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
    )
    op.create_index("ix_log_chunks_run_id", "log_chunks", ["run_id"])
    if op.get_bind().dialect.name == "postgresql":
        for table in ("runs", "points", "run_files"):
            op.alter_column(table, "step", type_=sa.Double())


def _encrypt_secrets() -> None:
    attributes = context.config.attributes
    sweeps = sa.table("sweeps", sa.column("id", sa.String), sa.column("secrets", sa.JSON))
    connection = op.get_bind()
    rows = connection.execute(sweeps.select()).all()
    for sweep_id, secrets in rows:
        if secrets:
            encrypted = attributes["cipher"].encrypt(secrets)
            connection.execute(sweeps.update().where(sweeps.c.id == sweep_id).values(secrets=encrypted))
    # Free pages may hold the plain text, also of sweeps that were deleted earlier.
    attributes["needs_vacuum"] = bool(rows)
