"""Which of the words before a value name it."""

import re
from dataclasses import dataclass

from sweeplaw_trainers.logs import vocabulary
from sweeplaw_trainers.logs.vocabulary import SPLITS, find_counter, find_split, is_quality_name

_MAX_LABEL_WORDS = 4


@dataclass(frozen=True)
class Label:
    """How one value of a line is named."""

    text: str
    """As it is printed, with words joined by underscores and without a separate word for the split."""
    split_word: str = ""
    is_split_adjacent: bool = False
    """Whether `split_word` directly precedes `text`, as opposed to heading the line."""
    is_explicit: bool = True
    """Whether `=` or `:` binds it to its value. Prose also has words before numbers."""

    @property
    def name(self) -> str:
        return "_".join(filter(None, (self.split_word, self.text)))


def select_label_words(words: list[str], *, is_identifier: bool) -> list[str]:
    """Return those of the words before a value that name it, without the words for splits."""
    words = [word for word in words if word.lower() not in SPLITS]
    if not words:
        return []

    def is_known(word: str) -> bool:
        return word.lower() in vocabulary.QUALIFIERS or is_quality_name(word) or bool(find_split(word))

    def is_prose(word: str) -> bool:
        word = word.lower()
        is_verb = word.endswith(("ed", "ing")) and word != "learning" and not is_known(word)
        return (
            is_verb or word in vocabulary.STOP_WORDS or word in vocabulary.UNITS or bool(find_counter(word))
        )

    if is_identifier or re.search(r"[_/]", words[-1]):
        return [*filter(is_known, words[-_MAX_LABEL_WORDS:-1]), words[-1]]
    if any(map(is_prose, words)) and any(map(is_quality_name, words)):
        # Of a sentence, the metric's name is kept with its qualifiers and the word before it.
        following = [*words[1:], ""]
        return [
            word
            for word, next_word in zip(words, following, strict=True)
            if is_known(word) or (is_quality_name(next_word) and not is_prose(word))
        ]
    return [word for word in words[-_MAX_LABEL_WORDS:-1] if not is_prose(word)] + words[-1:]
