"""The tables. Every change here needs a migration, and a test compares the two."""

import sqlalchemy as sa

from sweeplaw.records import ADMINISTRATOR
from sweeplaw_trainers.contract.runs import to_step

metadata = sa.MetaData()


class Step(sa.TypeDecorator[float]):
    """A whole step is read as an int. SQLite keeps a fraction in an integer column as it is."""

    impl: sa.types.TypeEngine[float] = sa.Double().with_variant(sa.BigInteger(), "sqlite")
    cache_ok = True

    def process_result_value(self, value: float | None, dialect: sa.Dialect) -> float | None:
        return None if value is None else to_step(value)


# The administrator has no row.
users = sa.Table(
    "users",
    metadata,
    sa.Column("name", sa.String, primary_key=True),
    # Of the session that their token gives, which is a hash of that in turn. None once it is revoked.
    sa.Column("session_hash", sa.String, unique=True),
    sa.Column("created_at", sa.Double, nullable=False),
)

snapshots = sa.Table(
    "snapshots",
    metadata,
    sa.Column("id", sa.String, primary_key=True),
    sa.Column("archive", sa.LargeBinary, nullable=False),
    sa.Column("uploaded_at", sa.Double),
)

sweeps = sa.Table(
    "sweeps",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("id", sa.String, nullable=False, unique=True),
    sa.Column("owner", sa.String, nullable=False, server_default=ADMINISTRATOR),
    sa.Column("spec", sa.JSON, nullable=False),
    # The values of the variables that the spec hides, each encrypted with the server's secret key.
    sa.Column("secrets", sa.JSON, nullable=False, server_default="{}"),
    sa.Column("swept", sa.JSON, nullable=False),
    sa.Column("derived", sa.JSON, nullable=False),
    sa.Column("extensions", sa.JSON, nullable=False),
    # The code and the data that it was submitted with.
    sa.Column("inputs", sa.JSON, nullable=False),
    sa.Column("snapshot", sa.ForeignKey("snapshots.id")),
    sa.Column("pruner", sa.String),
    # Its wall time: what is left while its clock stands still, and when it ends while the clock runs.
    sa.Column("seconds_left", sa.Double),
    sa.Column("deadline", sa.Double, index=True),
    # What is left of its max_gpu_hours.
    sa.Column("gpu_seconds_left", sa.Double),
    sa.Column("imported", sa.Boolean, nullable=False),
    # Whether the search will add runs, and otherwise why it will not.
    sa.Column("searching", sa.Boolean, nullable=False, index=True),
    sa.Column("search_ended", sa.Text),
    # How many runs the search will make, where it knows.
    sa.Column("planned_runs", sa.Integer),
    sa.Column("warnings", sa.JSON, nullable=False),
    sa.Column("reused", sa.Integer, nullable=False),
    # What the user last asked for: active, paused or cancelled. Or expired, once its time is up.
    sa.Column("control", sa.String, nullable=False),
    # Why it paused itself. Empty once it has been resumed, since it does so only once.
    sa.Column("paused_because", sa.Text),
    # Set, with a new revision, whenever the scheduler should look at the sweep's runs again.
    sa.Column("has_work", sa.Boolean, nullable=False, index=True),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("retry_count", sa.Integer, nullable=False, server_default="0"),
    # Set with has_work, and cleared once its ending has been announced.
    sa.Column("is_watched", sa.Boolean, nullable=False, index=True, server_default=sa.false()),
    # The id of its last ending, so that none is announced twice.
    sa.Column("announced", sa.String),
    sa.Column("idempotency_key", sa.String, unique=True),
    sa.Column("request", sa.String),
    sa.Column("created_at", sa.Double, nullable=False),
)

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", sa.String, primary_key=True),
    # Equal for runs of the same code, data, config and seed. None where no sweep may reuse the run.
    sa.Column("identity", sa.String, index=True),
    sa.Column("config", sa.JSON, nullable=False),
    sa.Column("seed", sa.BigInteger, nullable=False),
    sa.Column("runner", sa.String, nullable=False, server_default="packed"),
    sa.Column("pack_key", sa.String, nullable=False),
    # Equal for runs that are one training, read off at different steps.
    sa.Column("lineage", sa.String, nullable=False, index=True),
    # The id of the run that ends where its last stage begins.
    sa.Column("parent", sa.String),
    sa.Column("dataset", sa.String, nullable=False),
    sa.Column("code", sa.String, nullable=False),
    # Set while all the sweeps that have the run would stop it early by the same rule.
    sa.Column("pruner", sa.String),
    sa.Column("memory", sa.BigInteger, nullable=False),
    sa.Column("work", sa.Double, nullable=False),
    sa.Column("planned_steps", sa.BigInteger, nullable=False),
    sa.Column("state", sa.String, nullable=False),
    # The pack that is training the run. Reports from any other are ignored.
    sa.Column("lease", sa.String, index=True),
    # The detached pack of its latest attempt, whose reports count even after a cancel has ended the lease.
    sa.Column("detached_pack", sa.String, index=True),
    sa.Column("attempt_count", sa.Integer, nullable=False, server_default="0"),
    # Why its latest attempt ended without a result. The next attempt writes this to the log.
    sa.Column("restart_cause", sa.Text),
    # How many attempts in a row failed to resume. It selects the generation that the next one restores.
    sa.Column("fallback_count", sa.Integer, nullable=False, server_default="0"),
    # Which of its files were not stored, or that its objective is ambiguous.
    sa.Column("warning", sa.Text),
    # The command line of a program's latest attempt.
    sa.Column("resolved_command", sa.Text),
    # What the deaths of its workers count against the run.
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("step", Step, nullable=False),
    sa.Column("metrics", sa.JSON, nullable=False),
    sa.Column("error", sa.Text),
    # These two are those of a program's Ended.
    sa.Column("has_exited_cleanly", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("request_digest", sa.String),
    # Whether it may take the fast path, which path it took, and why.
    sa.Column("packing", sa.Boolean, nullable=False, server_default=sa.true()),
    sa.Column("path", sa.String),
    sa.Column("path_reason", sa.Text),
    sa.Column("ended_at", sa.Double),
)

sweep_runs = sa.Table(
    "sweep_runs",
    metadata,
    sa.Column("sweep_id", sa.ForeignKey("sweeps.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("run_id", sa.ForeignKey("runs.id"), nullable=False, index=True),
)

points = sa.Table(
    "points",
    metadata,
    sa.Column("run_id", sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("step", Step, primary_key=True),
    sa.Column("metrics", sa.JSON, nullable=False),
)

outputs = sa.Table(
    "outputs",
    metadata,
    sa.Column("run_id", sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("text", sa.Text, nullable=False),
)

mistakes = sa.Table(
    "mistakes",
    metadata,
    sa.Column("run_id", sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

checkpoints = sa.Table(
    "checkpoints",
    metadata,
    sa.Column("run_id", sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("step", sa.BigInteger, nullable=False),
    # Each part's key in the file store.
    sa.Column("parts", sa.JSON, nullable=False, server_default="{}"),
    sa.Column("bytes", sa.BigInteger, nullable=False),
    sa.Column("saved_at", sa.Double, nullable=False),
)

run_files = sa.Table(
    "run_files",
    metadata,
    sa.Column("run_id", sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    # Of the node that wrote them.
    sa.Column("rank", sa.Integer, primary_key=True, autoincrement=False),
    # The latest generation: by path, the fields of a StoredFile.
    sa.Column("files", sa.JSON, nullable=False),
    sa.Column("is_complete", sa.Boolean, nullable=False, server_default=sa.true()),
    # The complete generation before it, or an empty one.
    sa.Column("previous_files", sa.JSON, nullable=False, server_default="{}"),
    sa.Column("score", sa.Double),
    sa.Column("step", Step, nullable=False),
)

# The fields of each LogChunk, in the order in which they were reported.
log_chunks = sa.Table(
    "log_chunks",
    metadata,
    sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("run_id", sa.ForeignKey("runs.id", ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("rank", sa.Integer, nullable=False),
    sa.Column("attempt_id", sa.String, nullable=False),
    sa.Column("is_resumed", sa.Boolean, nullable=False),
    sa.Column("stream", sa.String, nullable=False),
    sa.Column("key", sa.String, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
)

# One row for each node of a detached pack, from its lease until its release.
pack_parts = sa.Table(
    "pack_parts",
    metadata,
    sa.Column("pack_id", sa.String, primary_key=True),
    sa.Column("rank", sa.Integer, primary_key=True, autoincrement=False),
    # Not a foreign key: the programs of a deleted sweep must still be stopped.
    sa.Column("sweep_id", sa.String, nullable=False),
    sa.Column("runner", sa.String, nullable=False),
    sa.Column("workers", sa.JSON, nullable=False),
    # Of the last batch of events that has been stored.
    sa.Column("stored_sequence", sa.BigInteger, nullable=False),
    # For a run on several nodes, this node's ending, until every node has ended.
    sa.Column("ending", sa.JSON),
    # Its node did not rejoin in time, or its supervisor died. The row stays until nothing can resume it.
    sa.Column("is_lost", sa.Boolean, nullable=False),
    # Whether it may have uploaded chunks that no generation names.
    sa.Column("has_orphans", sa.Boolean, nullable=False),
    sa.Column("started_at", sa.Double, nullable=False),
    # Until when its GPU time has been charged to its sweep.
    sa.Column("charged_at", sa.Double, nullable=False),
)

# Objects that a row has stopped naming. Nothing else is ever deleted from a file store.
garbage = sa.Table(
    "garbage",
    metadata,
    sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    # `checkpoints` or `files`.
    sa.Column("store", sa.String, nullable=False),
    sa.Column("keys", sa.JSON, nullable=False),
)

# What a sweep has taken from earlier ones, which may since have been deleted.
lessons = sa.Table(
    "lessons",
    metadata,
    sa.Column("sweep_id", sa.ForeignKey("sweeps.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("content", sa.JSON, nullable=False),
)

# For each model or program, the seconds that its recent packs took, and the work that they were.
paces = sa.Table(
    "paces",
    metadata,
    sa.Column("kind", sa.String, primary_key=True),
    sa.Column("device", sa.String, primary_key=True),
    sa.Column("work", sa.Double, nullable=False),
    sa.Column("seconds", sa.Double, nullable=False),
)

drained_nodes = sa.Table("drained_nodes", metadata, sa.Column("name", sa.String, primary_key=True))

# What is yet to reach a webhook.
announcements = sa.Table(
    "announcements",
    metadata,
    sa.Column("id", sa.String, primary_key=True),
    # A hash, since a webhook's URL is its secret.
    sa.Column("address", sa.String, nullable=False),
    sa.Column("body", sa.JSON, nullable=False),
    sa.Column("tries", sa.Integer, nullable=False),
    sa.Column("due_at", sa.Double, nullable=False),
)

# One row. It names the database's own folder in a file store that others may use too.
database_id = sa.Table("database_id", metadata, sa.Column("id", sa.String, primary_key=True))

# One row, held by the one scheduler that may train this database's runs.
leader_lock = sa.Table(
    "leader_lock",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("holder", sa.String, nullable=False),
    sa.Column("seen_at", sa.Double, nullable=False),
    sa.Column("status", sa.JSON, nullable=False),
)
