"""Numbers as logs print them. A number is read whole or not at all."""

import math
import re

_MAGNITUDE = r"(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+|\.(?=[eE][-+]?\d))?|\.\d+)"
_NUMBER = rf"[-+−]?(?:{_MAGNITUDE}(?:[eE][-+]?\d+)?|(?ai:nan|inf(?:inity)?)\b)"
_FRACTION_BAR = re.compile(" */ *| out of | of ")
NUMBER = rf"(?P<number>(?>{_NUMBER}))(?:(?:{_FRACTION_BAR.pattern})(?P<total>(?>{_MAGNITUDE})))?"
"""A number, and the denominator or total that follows it."""
CONTINUATION = r"[.,:_'/-]\d"
"""After a number, this shows that it is only the start of a version, a time or another notation."""
_LEADING_NUMBER = re.compile(rf"(?>{NUMBER})(?!{CONTINUATION})")


def parse_number(text: str) -> float:
    """Parse a match of NUMBER. One with a total is a fraction."""
    numerator, *denominator = map(float, _FRACTION_BAR.split(text.replace(",", "").replace("−", "-")))
    if not denominator:
        return numerator
    return numerator / denominator[0] if denominator[0] else math.nan


def parse_leading_number(text: str) -> float | None:
    """Parse the number at the start of `text`, which a unit or punctuation may follow."""
    match = _LEADING_NUMBER.match(text.strip())
    return parse_number(match[0]) if match else None
