"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000
DEFAULT_URL = f"http://{DEFAULT_HOST}:{DEFAULT_PORT}"


def option(name: str, help: str, **more: Any) -> Any:
    """`--some-name`, which is also the variable `SWEEPLAW_SOME_NAME`."""
    return typer.Option(f"--{name}", help=help, envvar=f"SWEEPLAW_{name.upper().replace('-', '_')}", **more)


SpecSource = Annotated[
    str,
    typer.Argument(
        metavar="STUDY_OR_FILE", help="A bundled study, a YAML or JSON file, or - for standard input"
    ),
]
Home = Annotated[Path | None, option("home", "The folder for the database, logs and reports")]
Data = Annotated[Path | None, option("data", "The folder for datasets")]
Plugins = Annotated[Path | None, option("plugins", "A folder of your models, datasets and trainers")]
Point = Annotated[str | None, option("point", "final, or best for each run's best validation point")]
Cpus = Annotated[int | None, option("cpus", "How many cores train; all by default", min=0)]
Gpus = Annotated[int | None, option("gpus", "How many GPUs train; all by default", min=0)]
DatabaseUrl = Annotated[str | None, option("database-url", "postgresql://…; SQLite in the home by default")]
Token = Annotated[str | None, option("token", "What clients must show; the server's own by default")]
ClusterToken = Annotated[str | None, option("cluster-token", "What workers must show. Prefer the variable")]
Url = Annotated[str | None, option("url", "The server", show_default=DEFAULT_URL)]
ReadHome = Annotated[Path | None, option("home", "Read this folder's database, where no --url is given")]
Json = Annotated[bool, option("json", "Print the API's JSON")]
Code = Annotated[
    Path | None, option("code", "The folder to send; by default the spec file's, if it needs it")
]
GraceSeconds = Annotated[float | None, option("grace-seconds", "How long a run has to save after SIGTERM")]
Files = Annotated[
    str | None, option("files", "A folder or a URL, as s3://…, for runs' files; the home by default")
]
Host = Annotated[str, option("host", "The address to listen on")]
Port = Annotated[int, option("port", "0 picks a free one", min=0, max=65535)]
Cluster = Annotated[str | None, option("cluster", "HOST:PORT at which workers may join")]
