"""Reading runs and their results."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice

from sweeplaw.actions.base import Context, action
from sweeplaw.actions.turns import turns_at
from sweeplaw.analysis.results import Results
from sweeplaw.catalog.log_preview import BLOCK_BYTES, preview_log
from sweeplaw.core.errors import Forbidden, NotFound
from sweeplaw.records import Failures, History, LogPreview, Run, RunFile, RunFiles, RunPage, RunState, Sweep
from sweeplaw.spec.options import Judging, Which
from sweeplaw.store import run_files, runs
from sweeplaw.store.failures import failures_of
from sweeplaw.store.results import load_results
from sweeplaw.store.sweeps import get_secrets_of_run, sweeps_of_run
from sweeplaw.system.encryption import WrongKeyError
from sweeplaw.tables.export import write_csv
from sweeplaw_trainers.contract.redaction import Redactor
from sweeplaw_trainers.contract.runs import StoredFile

_PIECE_LENGTH = 2**18


@action
def get_results(context: Context, sweep_id: str, judging: Judging | None = None) -> Results:
    """What every analysis and fit is a pure function of. Callers may share it, so none may change it."""
    return analyse(context, sweep_id, judging or Judging(), "the table", lambda results: results)


@action
def analyse[Answer](
    context: Context, sweep_id: str, options: Judging, name: str, analysis: Callable[[Results], Answer]
) -> Answer:
    """Callers who wait together with one `name` and equal `options` get one answer, which none may change."""
    return turns_at((context.database, sweep_id)).take(
        (options.metric, options.goal, options.point),
        lambda: load_results(context.database, sweep_id, options),
        (name, repr(options)),
        analysis,
    )


@action
def list_runs(
    context: Context,
    sweep_id: str,
    limit: int,
    cursor: int | None,
    state: RunState | None,
    point: Which | None,
) -> RunPage:
    with context.database.read() as connection:
        return runs.page_of_runs(connection, sweep_id, limit, cursor, state, point)


@action
def export_runs(context: Context, sweep_id: str, point: Which | None) -> Iterator[str]:
    """CSV in pieces. It goes through a file, so that a slow reader holds neither memory nor the database."""
    file = tempfile.TemporaryFile("w+", encoding="utf-8", newline="")  # noqa: SIM115  The pieces close it.
    with context.database.read() as connection:
        write_csv(lambda: runs.each_run(connection, sweep_id, point), file)
    file.seek(0)

    def pieces() -> Iterator[str]:
        with file:
            while piece := file.read(_PIECE_LENGTH):
                yield piece

    return pieces()


@action
def list_failures(context: Context, sweep_id: str) -> Failures:
    with context.database.read() as connection:
        return Failures(items=failures_of(connection, sweep_id))


@action
def get_sweeps_of_run(context: Context, run_id: str) -> list[Sweep]:
    with context.database.read() as connection:
        return sweeps_of_run(connection, runs.get_run(connection, run_id).id)


@action
def get_run(context: Context, run_id: str) -> Run:
    with context.database.read() as connection:
        return runs.get_run(connection, run_id)


@action
def get_history(context: Context, run_id: str) -> History:
    with context.database.read() as connection:
        return runs.get_history(connection, run_id)


@action
def get_output(context: Context, run_id: str) -> str:
    with context.database.read() as connection:
        return runs.get_output(connection, run_id)


@action
def preview_metrics(_: Context, log: bytes, objective: str | None) -> LogPreview:
    return preview_log(
        (log[start : start + BLOCK_BYTES] for start in range(0, len(log), BLOCK_BYTES)), objective
    )


@action
def list_files(context: Context, run_id: str) -> RunFiles:
    files = _get_visible_files(context, run_id)
    return RunFiles(items=[RunFile(path=path, size=file.size) for path, file in files.items()])


@action
def read_file(context: Context, run_id: str, path: str) -> tuple[int, Iterator[bytes]]:
    """Its size, and its content in pieces."""
    if not (file := _get_visible_files(context, run_id).get(path)):
        raise NotFound(f"the run has no file {path!r:.80}")
    with context.database.read() as connection:
        store = run_files.open_store(connection, context.settings)

    def read(key: str) -> bytes:
        if (content := store.get(key)) is None:
            raise NotFound(f"{path!r:.80} is not in this server's file store; check its --files and --home")
        return content

    # The first is read now, while an error can still be the answer.
    pieces = map(read, file.chunks)
    return file.size, chain(list(islice(pieces, 1)), pieces)


def _get_visible_files(context: Context, run_id: str) -> dict[str, StoredFile]:
    """A run may write a secret into any file, in any encoding, so only its owners get its files."""
    with context.database.read() as connection:
        files = run_files.by_path(connection, run_id)
        sweeps = get_secrets_of_run(connection, run_id)
    secrets: list[str] = []
    for sweep in (sweep for sweep in sweeps if sweep.secrets and files):
        if not any(context.may_change(other.owner) for other in sweeps):
            raise Forbidden("the run's sweep has secret variables, so only its owner may read its files")
        with suppress(WrongKeyError):
            secrets += context.database.cipher.decrypt(sweep.secrets).values()
    redactor = Redactor(secrets)
    return {redactor.redact_text(path): file for path, file in files.items()}
