"""Encrypting sweeps' secret variables with a key that is not in the database."""

import base64
import hmac
import json
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from sweeplaw.core.errors import SweeplawError
from sweeplaw.system.settings import Settings

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


class WrongKeyError(SweeplawError):
    pass


class SecretCipher:
    """The key file is read, or created, only when a sweep has a variable."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def encrypt(self, variables: Mapping[str, str]) -> dict[str, str]:
        return {name: self._fernet.encrypt(value.encode()).decode() for name, value in variables.items()}

    def decrypt(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Raises WrongKeyError."""
        from cryptography.fernet import InvalidToken

        try:
            return {name: self._fernet.decrypt(value).decode() for name, value in variables.items()}
        except InvalidToken:
            raise WrongKeyError(
                f"The secret variables {', '.join(variables)} were encrypted with another key. Restore "
                "sweeplaw-secret-key in the server's home, or set SWEEPLAW_SECRET_KEY, and retry the sweep."
            ) from None

    def compute_digest(self, variables: Mapping[str, str]) -> str:
        """Return a keyed hash, from which a value cannot be found by guessing."""
        return hmac.digest(
            self._derive_key("digest"), json.dumps(variables, sort_keys=True).encode(), "sha256"
        ).hex()

    @cached_property
    def _fernet(self) -> Fernet:
        from cryptography.fernet import Fernet

        return Fernet(base64.urlsafe_b64encode(self._derive_key("encryption")))

    def _derive_key(self, purpose: str) -> bytes:
        return hmac.digest(self._settings.get_secret_key().encode(), purpose.encode(), "sha256")
