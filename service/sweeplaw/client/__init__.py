"""A client of the REST API."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, urlsplit

import httpx
from pydantic_core import to_json

from sweeplaw.core.errors import SweeplawError
from sweeplaw.core.limits import PAGE_ITEMS
from sweeplaw.records import (
    Cluster,
    Failure,
    Failures,
    Health,
    History,
    HistoryPoint,
    ImportPreview,
    LogPreview,
    NewUser,
    Preview,
    Run,
    RunFile,
    RunFiles,
    RunPage,
    RunState,
    Sweep,
    SweepPage,
    Upload,
    User,
    Users,
)
from sweeplaw.system.settings import Settings
from sweeplaw.system.tokens import server_at
from sweeplaw_workers import private
from sweeplaw_workers.ray.addresses import is_loopback

if TYPE_CHECKING:
    import pandas as pd

    from sweeplaw.analysis.best import Best
    from sweeplaw.analysis.exploring import BestSoFar, Summary
    from sweeplaw.analysis.importance import Importances
    from sweeplaw.analysis.objectives import Pareto
    from sweeplaw_trainers.catalog import Catalog

_PATIENCE_SECONDS = 60

Spec = str | bytes | Mapping[str, Any]
"""A mapping, or the text of a YAML or JSON document."""


class Unreachable(SweeplawError):
    pass


class Client:
    def __init__(self, url: str = "127.0.0.1:8000", token: str | None = None) -> None:
        """`token` is by default SWEEPLAW_TOKEN, or else that of this user's own server at the URL."""
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self.folder: Path | None = Path()
        """Where a spec's program or plugins are looked for."""
        local = is_loopback(urlsplit(self.url).hostname or "")
        # A proxy named in the environment has no way to this machine's loopback.
        self._http = httpx.Client(timeout=httpx.Timeout(300, connect=10), trust_env=not local)
        secret = Settings.read(token=token).token
        self._http.auth = partial(_authorize, secret.get_secret_value() if secret else None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def health(self) -> Health:
        return Health(**self._api("GET", "health"))

    def preview(self, spec: Spec, *, code: str | Path | None = None) -> Preview:
        return Preview(**self._api("POST", "sweeps", "preview", **self._with_code(spec, code)))

    def cluster(self) -> Cluster:
        return Cluster(**self._api("GET", "cluster"))

    def drain(self, node: str) -> None:
        """`node` is a name or an id."""
        self._request("POST", "api", "v1", "nodes", node, "drain")

    def undrain(self, node: str) -> None:
        self._request("POST", "api", "v1", "nodes", node, "undrain")

    def users(self) -> list[User]:
        return Users(**self._api("GET", "users")).items

    def add_user(self, name: str) -> NewUser:
        return NewUser(**self._api("POST", "users", body={"name": name}))

    def revoke_user(self, name: str) -> None:
        self._request("DELETE", "api", "v1", "users", name)

    def submit(
        self,
        spec: Spec,
        idempotency_key: str | None = None,
        *,
        resume: bool = False,
        code: str | Path | None = None,
    ) -> Sweep:
        """With `resume`, the latest sweep of the same spec and code goes on, if it was left unfinished.

        `code` is the folder to send. By default it is the client's `folder`, if the spec needs it.
        """
        headers = {"Idempotency-Key": idempotency_key.encode()} if idempotency_key else None
        request = self._with_code(spec, code)
        return Sweep(**self._api("POST", "sweeps", **request, headers=headers, resume=resume or None))

    def _with_code(self, spec: Spec, code: str | Path | None) -> dict[str, Any]:
        from sweeplaw.client.cells import from_cells
        from sweeplaw.client.code import folder_files, folder_to_send, packed
        from sweeplaw.spec.document import parse_document

        if isinstance(spec, Mapping):
            spec, files = from_cells(spec)
            document = spec
        else:
            try:
                document, files = from_cells(parse_document(spec.encode() if isinstance(spec, str) else spec))
            except SweeplawError:
                return {"body": spec}  # The server says what is wrong with it.
        settings = Settings.read()
        skipped, folder = (settings.home, settings.data), Path(code).expanduser().resolve() if code else None
        if self.folder and not (folder or files or document.get("code")):
            folder = folder_to_send(document, self.folder.resolve(), skipped)
        if folder:
            files |= folder_files(folder, document, skipped)
        return {
            "body": spec,
            "code": Upload(**self._api("POST", "code", body=packed(files))).id if files else None,
        }

    def sweep(self, sweep_id: str) -> Sweep:
        return Sweep(**self._api("GET", "sweeps", sweep_id))

    def sweeps(self, limit: int = 50, **filters: str | Sequence[str] | None) -> list[Sweep]:
        """The newest ones. `filters` are owner, tag, state, name and text."""
        return SweepPage(**self._api("GET", "sweeps", limit=limit, **filters)).items

    def change(self, sweep_id: str, **changes: Any) -> Sweep:
        """`changes` are name, tags, note, priority and max_workers."""
        return Sweep(**self._api("PATCH", "sweeps", sweep_id, body=changes))

    def cancel(self, sweep_id: str) -> Sweep:
        return Sweep(**self._api("POST", "sweeps", sweep_id, "cancel"))

    def pause(self, sweep_id: str) -> Sweep:
        return Sweep(**self._api("POST", "sweeps", sweep_id, "pause"))

    def resume(self, sweep_id: str) -> Sweep:
        return Sweep(**self._api("POST", "sweeps", sweep_id, "resume"))

    def retry(self, sweep_id: str) -> Sweep:
        return Sweep(**self._api("POST", "sweeps", sweep_id, "retry"))

    def delete(self, sweep_id: str) -> None:
        self._request("DELETE", "api", "v1", "sweeps", sweep_id)

    def follow(self, sweep_id: str) -> Iterator[Sweep]:
        """The sweep as it goes on, ending with it finished. It waits out a restart of the server."""
        seen = False
        while True:
            asked = time.monotonic()
            sweep = self._patiently(lambda: self.sweep(sweep_id)) if seen else self.sweep(sweep_id)
            seen = True
            answered = time.monotonic()
            yield sweep
            if sweep.finished:
                return
            # Programs that lack the objective train to their end, since it can be corrected.
            if sweep.paused_because and not sweep.counts[RunState.RUNNING]:
                raise SweeplawError(sweep.paused_because)
            if not sweep.counts[RunState.RUNNING] and (problem := self._patiently(self.health).problem):
                raise SweeplawError(problem)
            # A huge sweep takes longer to count, and is asked about less often, as is one far from its end.
            pause = max(0.05, 15 * (answered - asked), min((sweep.seconds_left or 0) / 10, 0.3))
            time.sleep(min(pause, 2))

    def wait(self, sweep_id: str, progress: bool = True) -> Sweep:
        """The finished sweep."""
        from sweeplaw.client.progress import show_progress

        return show_progress(self.follow(sweep_id)) if progress else deque(self.follow(sweep_id), 1)[0]

    def _patiently[Reply](self, ask: Callable[[], Reply]) -> Reply:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(Unreachable):
                return ask()
            time.sleep(0.5)
        return ask()

    def iter_runs(self, sweep_id: str, **options: str | None) -> Iterator[Run]:
        """`options` are state and point."""
        cursor: str | None = "0"
        while cursor:
            page = RunPage(
                **self._api("GET", "sweeps", sweep_id, "runs", limit=PAGE_ITEMS, cursor=cursor, **options)
            )
            yield from page.items
            cursor = page.next

    def failures(self, sweep_id: str) -> list[Failure]:
        return Failures(**self._api("GET", "sweeps", sweep_id, "failures")).items

    def run(self, run_id: str) -> Run:
        return Run(**self._api("GET", "runs", run_id))

    def points(self, run_id: str) -> list[HistoryPoint]:
        return History(**self._api("GET", "runs", run_id, "history")).items

    def history(self, run_id: str) -> pd.DataFrame:
        """A row for each step, which is the index, and a column for each metric."""
        import pandas as pd

        points = self.points(run_id)
        steps = pd.Index([point.step for point in points], name="step")
        return pd.DataFrame([point.metrics for point in points], steps, dtype=float)

    def files(self, run_id: str) -> list[RunFile]:
        return RunFiles(**self._api("GET", "runs", run_id, "files")).items

    def file(self, run_id: str, path: str) -> bytes:
        return self._request("GET", "api", "v1", "runs", run_id, "files", path).content

    def download(self, run_id: str, folder: str | Path, paths: Sequence[str] = ()) -> list[Path]:
        """Writes these of a run's files into the folder, or else all of them."""
        written, root = [], Path(folder).expanduser().resolve()
        for path in paths or [file.path for file in self.files(run_id)]:
            if not (target := root / path).resolve().is_relative_to(root):
                raise SweeplawError(f"{path!r} would lie outside {root}")
            with self._stream("GET", "api", "v1", "runs", run_id, "files", path) as response:
                target.parent.mkdir(parents=True, exist_ok=True)
                with private.writing(target) as file:
                    file.writelines(response.iter_bytes())
            written.append(target)
        return written

    def output(self, run_id: str) -> str:
        return self._request("GET", "api", "v1", "runs", run_id, "output").text

    def runs(self, sweep_id: str, **options: str | None) -> pd.DataFrame:
        """A row for each run, indexed by its id. A metric with a parameter's name gets `_metric` added."""
        import pandas as pd

        runs = list(self.iter_runs(sweep_id, **options))
        index = pd.Index([run.id for run in runs], name="id")
        heads = [run.model_dump(mode="json", include={"state", "seed", "step", "error"}) for run in runs]
        table = pd.DataFrame(heads, index)
        for suffix, part in (
            ("_parameter", pd.DataFrame([run.config for run in runs], index)),
            ("_metric", pd.DataFrame([run.metrics for run in runs], index, dtype=float)),
        ):
            table = table.join(part.rename(columns={name: name + suffix for name in table}))
        return table

    def best(self, sweep_id: str, limit: int = 10, **options: str | None) -> Best:
        """`options` are metric, goal, point and where, here and in `pareto` and `importances`."""
        from sweeplaw.analysis.best import Best

        return Best(**self._api("GET", "sweeps", sweep_id, "best", limit=limit, **options))

    def pareto(self, sweep_id: str, **options: str | None) -> Pareto:
        from sweeplaw.analysis.objectives import Pareto

        return Pareto(**self._api("GET", "sweeps", sweep_id, "pareto", **options))

    def importances(self, sweep_id: str, **options: str | None) -> Importances:
        from sweeplaw.analysis.importance import Importances

        return Importances(**self._api("GET", "sweeps", sweep_id, "importances", **options))

    def summary(self, sweep_id: str, x: str, **options: str | None) -> Summary:
        """`options` are group, where, metric, goal and point."""
        from sweeplaw.analysis.exploring import Summary

        return Summary(**self._api("GET", "sweeps", sweep_id, "summary", x=x, **options))

    def best_so_far(self, sweep_id: str, **options: str | None) -> BestSoFar:
        from sweeplaw.analysis.exploring import BestSoFar

        return BestSoFar(**self._api("GET", "sweeps", sweep_id, "best-so-far", **options))

    def catalog(self) -> Catalog:
        from sweeplaw_trainers.catalog import Catalog

        return Catalog(**self._api("GET", "catalog"))

    def fit(self, sweep_id: str, kind: str | None = None, **options: Any) -> Any:
        """A typed answer. `kind` and `options` are the endpoint's, and by default the sweep's own."""
        from sweeplaw.fits import FITS, choose_fit

        sweep, asked = self.sweep(sweep_id), options | ({"kind": kind} if kind else {})
        chosen, options = choose_fit(sweep.fit, asked, sweep.objective.metric)
        drawn = self._api("GET", "sweeps", sweep_id, "fits", chosen, "figures", **options)
        return FITS[chosen].answer.model_validate(drawn["fit"]).with_figures(drawn["figures"])

    def extend(self, sweep_id: str, more: Spec | Sequence[Any]) -> Sweep:
        """`more` holds `parameters` or `seeds`, or is a list of such, as a fit's `suggested` is."""
        return Sweep(**self._api("POST", "sweeps", sweep_id, "extend", body=more))

    def import_results(self, table: str | bytes, **options: str | None) -> Sweep:
        """`table` is a file's content. `options` are the endpoint's."""
        return Sweep(**self._api("POST", "imports", body=table, **options))

    def preview_import(self, table: str | bytes, **options: str | None) -> ImportPreview:
        return ImportPreview(**self._api("POST", "imports", "preview", body=table, **options))

    def preview_metrics(self, log: str | bytes, objective: str | None = None) -> LogPreview:
        """Return the series in a program's log, or the one that `objective` means."""
        return LogPreview(**self._api("POST", "metrics", "preview", body=log, objective=objective))

    def export(self, sweep_id: str, point: str | None = None) -> bytes:
        """The runs as CSV."""
        return self._request("GET", "api", "v1", "sweeps", sweep_id, "runs.csv", point=point).content

    def report(self, sweep_id: str, **view: str | None) -> bytes:
        """A self-contained HTML page. `view` is the query of the sweep's page, such as its metric."""
        return self._request("GET", "sweeps", sweep_id, "report.html", **view).content

    def _api(self, method: str, *path: str, **arguments: Any) -> Any:
        return self._request(method, "api", "v1", *path, **arguments).json()

    def _request(self, method: str, *path: str, **arguments: Any) -> httpx.Response:
        with self._stream(method, *path, **arguments) as response:
            response.read()
        return response

    @contextmanager
    def _stream(
        self, method: str, *path: str, body: object = None, headers: Any = None, **query: Any
    ) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(
                method,
                "/".join([self.url, *(quote(part, safe="") for part in path)]),
                content=body if isinstance(body, str | bytes | None) else to_json(body, fallback=_plain),
                headers=headers,
                params={name: value for name, value in query.items() if value is not None},
            ) as response:
                if response.is_success:
                    yield response
                    return
                response.read()
        except (httpx.TransportError, httpx.InvalidURL) as error:
            raise Unreachable(f"no server answers at {self.url} ({error})") from None
        if response.headers.get("content-type") == "application/problem+json":
            raise (Unreachable if response.status_code == 503 else SweeplawError)(response.json()["detail"])
        raise SweeplawError(f"{response.url} answered {response.status_code} {response.reason_phrase}")


def _authorize(token: str | None, request: httpx.Request) -> httpx.Request:
    """A server is looked up for each request, so that its token never goes to whoever listens after it."""
    url = request.url
    if not token and url.scheme == "http" and (server := server_at(url.host, url.port or 80)):
        token, request.url = server.token, url.copy_with(host=server.address)
    if token:
        request.headers["Authorization"] = f"Bearer {token}"
    return request


def _plain(value: Any) -> Any:
    """What a notebook puts into a spec: numpy's arrays and numbers, and ranges."""
    if not hasattr(value, "tolist") and not isinstance(value, range):
        raise TypeError(f"a spec cannot hold a {type(value).__name__}")
    return list(value) if isinstance(value, range) else value.tolist()
