"""Deleting runs' unreferenced files, on a thread of its own because an object store can be slow."""

import logging
import time
from typing import NoReturn

from sweeplaw.store import pack_parts, run_files
from sweeplaw.store.database import Database
from sweeplaw.store.garbage import add_garbage
from sweeplaw_workers.file_store.backends import StorageBackend, open_backend

_logger = logging.getLogger("sweeplaw")
_INTERVAL_SECONDS = 2.0


def collect_files(database: Database, store: StorageBackend) -> None:
    """Raises OSError if `store` is unavailable."""
    with database.read() as connection:
        lost_packs = pack_parts.list_unrecoverable_packs(connection)
    for pack_id, has_orphans in lost_packs.items():
        orphans = run_files.find_orphans(database, store, pack_id) if has_orphans else ()
        with database.write() as connection:
            add_garbage(connection, "files", orphans)
            pack_parts.delete_parts(connection, pack_id)
    run_files.collect_unreferenced_chunks(database, store)


def collect_files_forever(database: Database, store_location: str) -> NoReturn:
    while True:
        time.sleep(_INTERVAL_SECONDS)
        try:
            collect_files(database, open_backend(store_location))
        except OSError as error:
            _logger.warning("Unreferenced files could not be deleted yet: %s", error)
