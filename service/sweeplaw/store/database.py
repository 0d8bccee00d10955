"""Connections, transactions and migrations."""

import itertools
import logging
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json, to_json
from sqlalchemy.dialects import postgresql, sqlite

from sweeplaw.core.errors import InvalidInput, SweeplawError
from sweeplaw.system.encryption import SecretCipher
from sweeplaw.system.mounts import network_file_system
from sweeplaw.system.settings import Settings
from sweeplaw_workers import private

_logger = logging.getLogger("sweeplaw")
_RECONNECT_SECONDS = 0.2
_WAIT_FOR_WRITER_SECONDS = 120
_WRITERS_LOCK = 0x73776C77
_CONNECTIONS = 20
_DRIVERS = {"postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg", "sqlite": "sqlite"}


class Database:
    def __init__(self, settings: Settings, *, waits_for_server: bool = False) -> None:
        """With `waits_for_server`, a transaction does not fail to begin while PostgreSQL is unreachable."""
        private.make_folder(settings.home)
        self.cipher = SecretCipher(settings)
        url = database_url(settings)
        self._name = url.set(query={}).render_as_string(hide_password=True)
        is_sqlite = url.get_backend_name() == "sqlite"
        self._engine = sa.create_engine(
            url,
            connect_args={"timeout": _WAIT_FOR_WRITER_SECONDS, "isolation_level": None}
            if is_sqlite
            # PgBouncer in transaction mode hands a prepared statement's next use to another connection.
            else {"connect_timeout": 10, "prepare_threshold": None},
            json_serializer=as_json,
            json_deserializer=from_json,
            pool_size=_CONNECTIONS,
            max_overflow=-1 if is_sqlite else 0,
            pool_timeout=_WAIT_FOR_WRITER_SECONDS,
            pool_pre_ping=not is_sqlite,
            hide_parameters=True,
        )
        self._is_sqlite, self._waits_for_server = is_sqlite, waits_for_server and not is_sqlite
        if is_sqlite:
            require_a_recent_sqlite()
            _make_private(file := Path(str(url.database)))
            # WAL keeps its index in shared memory, which machines do not share.
            journal = "DELETE" if network_file_system(file) else "WAL"
            sa.event.listen(self._engine, "connect", partial(_configure_sqlite, journal))
            self._begin_read, self._begin_write = "BEGIN", "BEGIN IMMEDIATE"
        else:
            self._begin_read = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
            # The timeout frees the lock of a machine that has dropped off the network.
            self._begin_write = (
                "SELECT set_config('idle_in_transaction_session_timeout', '60s', true), "
                f"pg_advisory_xact_lock({_WRITERS_LOCK})"
            )
        # SQLite's own lock is polled, which starves writers when there are many.
        self._writer = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A consistent snapshot."""
        with self._connect() as connection, connection.begin():
            connection.exec_driver_sql(self._begin_read)
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that has the database to itself, so what it reads stays true until it commits."""
        with self._writer, self._connect() as connection, connection.begin():
            connection.exec_driver_sql(self._begin_write)
            yield connection

    def migrate(self, revision: str = "head") -> None:
        from alembic import command, config, util

        alembic = config.Config()
        alembic.set_main_option(
            "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
        )
        try:
            with self.write() as connection:
                alembic.attributes.update(connection=connection, cipher=self.cipher)
                command.upgrade(alembic, revision)
        except util.CommandError as error:
            raise SweeplawError(f"a newer sweeplaw wrote this database; upgrade ({error})") from None
        except sa.exc.DBAPIError as error:
            raise SweeplawError(f"cannot open the database {self._name}: {error.orig}") from None
        if alembic.attributes.get("needs_vacuum"):
            self._run_maintenance("VACUUM" if self._is_sqlite else "VACUUM FULL sweeps")
            self.truncate_log()

    def truncate_log(self) -> None:
        """Remove deleted rows from SQLite's write-ahead log. PostgreSQL recycles its own."""
        if self._is_sqlite:
            self._run_maintenance("PRAGMA wal_checkpoint(TRUNCATE)")

    def _run_maintenance(self, statement: str) -> None:
        try:
            with self._writer, self._engine.connect() as connection:
                connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(statement)
                connection.invalidate()  # Resetting its isolation level would undo `connect_args`.
        except sa.exc.DBAPIError as error:
            _logger.warning("%s failed: %s", statement, error.orig)

    def _connect(self) -> sa.Connection:
        is_first_failure = True
        while True:
            try:
                return self._engine.connect()
            except sa.exc.OperationalError as error:
                if not self._waits_for_server:
                    raise
                if is_first_failure:
                    _logger.warning("Waiting for the database: %s", error.orig)
            is_first_failure = False
            time.sleep(_RECONNECT_SECONDS)

    def close(self) -> None:
        self._engine.dispose()


def database_url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        return sa.URL.create("sqlite", database=str(settings.home / "sweeplaw.db"))
    try:
        url = sa.make_url(settings.database_url.get_secret_value())
        # An unescaped @ would put the rest of the password into the host, and so into errors.
        if "@" not in (url.host or "") and url.database not in (None, "", ":memory:"):
            return url.set(drivername=_DRIVERS[url.get_backend_name()])
    except sa.exc.ArgumentError, ValueError, KeyError:
        pass
    forms = "postgresql://USER:PASSWORD@HOST/NAME, with the password percent-encoded, or sqlite:///PATH"
    raise InvalidInput("--database-url", f"write it as {forms}")


def _make_private(database: Path) -> None:
    """SQLite gives the files that it makes beside the database the database's own mode."""
    # Not by opening one that exists: closing it would drop this process's locks on it.
    with suppress(OSError):
        database.touch(mode=0o600, exist_ok=False)
    for ending in ("", "-wal", "-shm"):
        if (file := database.with_name(database.name + ending)).is_file():
            private.restrict(file)


def as_json(value: object) -> str:
    return to_json(value, inf_nan_mode="null").decode()


def insert_many(connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """Whole rows, with JSON already as text, by each database's fastest way."""
    if not rows:
        return
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(str(table.insert().compile(connection)), list(rows))
        return
    with connection.connection.cursor().copy(
        f"COPY {table.name} ({', '.join(table.c.keys())}) FROM STDIN"
    ) as copy:
        for row in rows:
            copy.write_row(row)


def upsert(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)
    changes = {column.name: insert.excluded[column.name] for column in table.c if not column.primary_key}
    connection.execute(insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes), rows)


def storable(text: str) -> str:
    """PostgreSQL refuses NUL, and both databases half a surrogate pair."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


def require_a_recent_sqlite() -> None:
    """RETURNING came with 3.35."""
    if sqlite3.sqlite_version_info < (3, 35):
        raise SweeplawError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and sweeplaw needs 3.35 or later; "
            "use a Python from uv or conda, or give a PostgreSQL --database-url"
        )


def _configure_sqlite(journal: str, connection: sqlite3.Connection, _: object) -> None:
    connection.execute(f"PRAGMA journal_mode = {journal}")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")


def in_batches[Item](items: Iterable[Item]) -> Iterator[list[Item]]:
    """Databases cap the number of values in one statement."""
    return map(list, itertools.batched(items, 5_000, strict=False))
