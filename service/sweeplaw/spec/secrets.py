"""Which of a spec's variables are secret."""

import re
from collections.abc import Mapping

from sweeplaw_trainers.contract.redaction import RANDOM_TOKEN, URL_PASSWORD

_PASSWORD_NAME = re.compile(
    r"(?i)secret|passw|passphrase|credential|webhook|authorization|(pass|pwd)(_|\d*$)"
)
_AMBIGUOUS_NAME = re.compile(r"(?i)(key|token|(^|_)pat|auth|dsn|cookie)(_|\d*$)")
_SETTING_VALUE = re.compile(r"(?i)-?\d{1,7}(\.\d+)?|true|false|yes|no|on|off")
"""Under an ambiguous name such as MAX_TOKEN, these are settings."""


def secrets_among(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if _is_secret(name, value)}


def _is_secret(name: str, value: str) -> bool:
    if _PASSWORD_NAME.search(name) or URL_PASSWORD.search(value) or RANDOM_TOKEN.search(value):
        return True
    return bool(_AMBIGUOUS_NAME.search(name)) and not _SETTING_VALUE.fullmatch(value)
