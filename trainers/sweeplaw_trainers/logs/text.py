"""From what a program writes to a terminal to whole lines of plain text."""

import codecs
import re

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_CONTROL_CHARACTERS = dict.fromkeys([*range(8), 11, 12, *range(14, 32)])
_HAS_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_BACKSPACES = re.compile(r"\x08+")
_NEWLINE_WITH_RETURN = re.compile(r"\r+\n")
_MAX_PARTIAL_LINE_LENGTH = 2**20


class LineDecoder:
    """Its text has no escape sequences, and ends with `\\n`, or with `\\r` after a line that is redrawn."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._partial_line = ""

    def decode(self, content: bytes, *, is_final: bool = False) -> str:
        """Return the lines that `content` completes."""
        text = self._partial_line + self._decoder.decode(content, is_final)
        if (is_final and text) or len(text) - max(
            text.rfind("\n"), text.rfind("\r")
        ) > _MAX_PARTIAL_LINE_LENGTH:
            text += "" if text.endswith("\n") else "\n"
        # A carriage return at the very end may be the first half of a Windows line ending.
        end = max(text.rfind("\n"), text.rstrip("\r").rfind("\r")) + 1
        text, self._partial_line = text[:end], text[end:][-_MAX_PARTIAL_LINE_LENGTH:]
        if _HAS_CONTROL_CHARACTER.search(text):
            text = _BACKSPACES.sub("\r", _ESCAPE_SEQUENCE.sub("", text)).translate(_CONTROL_CHARACTERS)
        return _NEWLINE_WITH_RETURN.sub("\n", text) if "\r" in text else text


def drop_redrawn_lines(text: str) -> str:
    """Return `text` with only the last state of each progress bar."""
    return "\n".join(line.rpartition("\r")[2] for line in text.split("\n")) if "\r" in text else text
