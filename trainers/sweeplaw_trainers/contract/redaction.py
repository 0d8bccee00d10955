"""Removing the values of a sweep's secret variables from what its runs report."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from sweeplaw_trainers.contract.runs import Ended, Event, Launched, Output, Point, Routed, Summary, Warned

HIDDEN = "<secret>"
URL_PASSWORD = re.compile(r"://(?:[^/:@\s]*:)?([^/\s]+)@")
RANDOM_TOKEN = re.compile(r"[A-Za-z0-9]{20,}")
"""Most API keys contain one, and few paths or settings do."""
_MIN_SECRET_LENGTH = 4
"""Redacting a shorter value would garble the log, and thereby reveal the value."""
_FRAGMENT_LENGTH = 8
"""A substring of a secret is distinctive from this length on."""
_CANDIDATE_FRAGMENT = re.compile(rf"[A-Za-z0-9]{{{_FRAGMENT_LENGTH},}}")


class Redactor:
    def __init__(self, secrets: Iterable[str] = (), public_names: Collection[str] = ()) -> None:
        """`public_names` are metric names that the spec shows anyway, and that must stay intact."""
        values = {
            value.strip()
            for secret in secrets
            for value in (*secret.splitlines(), *URL_PASSWORD.findall(secret))
        }
        values = {value for value in values if len(value) >= _MIN_SECRET_LENGTH and value not in public_names}
        alternatives = [_make_pattern(value) for value in sorted(values, key=len, reverse=True)]
        self._pattern = re.compile("|".join(alternatives)) if values else None
        self._public_names = public_names
        self._fragments = {
            fragment
            for value in values
            for token in RANDOM_TOKEN.findall(value)
            for fragment in _list_fragments(token)
        }

    def redact_text(self, text: str) -> str:
        """Replace each secret, and each part of a key that truncation or line wrapping has left."""
        if self._pattern is None:
            return text
        text = self._pattern.sub(HIDDEN, text)
        return _CANDIDATE_FRAGMENT.sub(self._redact_fragment, text) if self._fragments else text

    def redact_event(self, event: Event) -> Event:
        """File paths stay intact, because a restored run needs them."""
        if self._pattern is None:
            return event
        match event:
            case Output():
                return replace(event, text=self.redact_text(event.text))
            case Ended(error=str(error)):
                return replace(event, error=self.redact_text(error))
            case Launched():
                return replace(event, command=self.redact_text(event.command))
            case Routed():
                return replace(event, reason=self.redact_text(event.reason))
            case Warned():
                return replace(event, message=self.redact_text(event.message))
            case Point():
                return event._replace(metrics=self._redact_names(event.metrics))
            case Summary():
                return replace(event, metrics=self._redact_names(event.metrics))
        return event

    def _redact_names(self, metrics: dict[str, float]) -> dict[str, float]:
        return {
            name if name in self._public_names else self.redact_text(name): value
            for name, value in metrics.items()
        }

    def _redact_fragment(self, match: re.Match[str]) -> str:
        return match[0] if self._fragments.isdisjoint(_list_fragments(match[0])) else HIDDEN


def _make_pattern(value: str) -> str:
    """A short value matches only as a whole token: "1024" must not match inside "0.10245"."""
    if len(value) >= _FRAGMENT_LENGTH:
        return re.escape(value)
    return rf"(?<![A-Za-z0-9])(?<!\d\.){re.escape(value)}(?![A-Za-z0-9]|\.\d)"


def _list_fragments(token: str) -> list[str]:
    """Digit-only substrings are omitted, because they also occur in metric values."""
    fragments = (
        token[start : start + _FRAGMENT_LENGTH] for start in range(len(token) - _FRAGMENT_LENGTH + 1)
    )
    return [fragment for fragment in fragments if not fragment.isdigit()]
