"""Where a service keeps its state and what it runs on."""

import os
import secrets
from pathlib import Path
from typing import Annotated, Any, Self

from platformdirs import user_cache_path, user_data_path
from pydantic import (
    AfterValidator,
    DirectoryPath,
    Field,
    HttpUrl,
    PlainSerializer,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from sweeplaw.core.errors import InvalidInput, invalid_input
from sweeplaw_workers import private
from sweeplaw_workers.ray.addresses import Address


def _fits_a_header(token: SecretStr) -> SecretStr:
    text = token.get_secret_value().strip()
    if not (text and text.isascii() and text.isprintable() and " " not in text):
        raise ValueError("a token is ASCII text without spaces")
    return SecretStr(text)


def _are_addresses(text: SecretStr) -> SecretStr:
    for address in text.get_secret_value().split():
        try:
            HttpUrl(address)
        except ValidationError:
            raise ValueError("each must be a URL that begins with https:// or http://") from None
    return text


Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
HostAndPort = Annotated[str, AfterValidator(lambda text: str(Address.parse(text)))]
# Settings become JSON only on their way down a pipe to a child process.
Secret = Annotated[SecretStr, PlainSerializer(SecretStr.get_secret_value, return_type=str, when_used="json")]
Token = Annotated[Secret, AfterValidator(_fits_a_header)]


class Settings(BaseSettings):
    """Each field is also a `SWEEPLAW_*` variable. docs/cli.md describes them."""

    model_config = SettingsConfigDict(
        env_prefix="SWEEPLAW_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    home: Folder = Field(default_factory=lambda: user_data_path("sweeplaw"))
    data: Folder = Field(default_factory=lambda: user_cache_path("sweeplaw") / "data")
    plugins: Annotated[DirectoryPath, AfterValidator(Path.absolute)] | None = None
    database_url: Secret | None = None
    files: Secret | None = None
    token: Token | None = None
    secret_key: Token | None = None
    cpus: int | None = Field(None, ge=0)
    gpus: int | None = Field(None, ge=0)
    packs_per_gpu: int = Field(1, ge=1, le=64)
    cluster: HostAndPort | None = None
    ray_address: HostAndPort | None = None
    cluster_token: Token | None = None
    node_name: Annotated[str, Field(pattern=r"^\w[\w.:@-]*$", max_length=253)] | None = None
    grace_seconds: float = Field(25.0, ge=0, le=86_400)
    reattach_seconds: float = Field(60.0, gt=0)
    unclaimed_seconds: float = Field(900.0, gt=0)
    idle_seconds: float = Field(300.0, ge=1)
    webhook: Annotated[Secret, AfterValidator(_are_addresses)] | None = None
    checkpoint_seconds: float = Field(30.0, gt=0)
    kept_checkpoints_gb: float = Field(2.0, ge=0)

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.cluster and self.ray_address:
            raise InvalidInput(
                "--cluster", "it starts a cluster and --ray-address joins one; keep one of them"
            )
        return self

    @classmethod
    def read(cls, **options: Any) -> Self:
        """An option that is None takes its variable, or its default."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            fault = invalid_input(error.errors()[0])
            raise InvalidInput(f"--{fault.field.replace('_', '-')}", fault.message) from None

    @property
    def ray(self) -> Address | None:
        """Where the cluster that other machines can join is, if there is one."""
        return Address.parse(text) if (text := self.cluster or self.ray_address) else None

    @property
    def webhooks(self) -> list[str]:
        return self.webhook.get_secret_value().split() if self.webhook else []

    @property
    def cluster_token_file(self) -> Path:
        return self.home / "cluster-token"

    def api_token(self) -> str:
        """The one given, or else the one kept in the home folder."""
        if self.token:
            return self.token.get_secret_value()
        return private.lasting_secret(self.home / "sweeplaw-token", secrets.token_hex(24))

    def get_secret_key(self) -> str:
        """Return the key of sweeps' secret variables: the one given, or else the one kept in the home."""
        if self.secret_key:
            return self.secret_key.get_secret_value()
        return private.lasting_secret(self.home / "sweeplaw-secret-key", secrets.token_hex(32))

    def ray_token(self) -> str:
        """The one given, or else the one kept in the home folder. A private cluster gets a fresh one."""
        if self.cluster_token:
            return self.cluster_token.get_secret_value()
        if not self.ray:
            return secrets.token_hex(32)
        if self.cluster:
            return private.lasting_secret(self.cluster_token_file, secrets.token_hex(32))
        if self.ray_address and (token := os.environ.get("RAY_AUTH_TOKEN")):
            return token
        if not self.cluster_token_file.exists():
            raise InvalidInput("--cluster-token", "set SWEEPLAW_CLUSTER_TOKEN to the cluster's token")
        return self.cluster_token_file.read_text().strip()
